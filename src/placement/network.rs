//! The policy network: one hidden layer beside a linear term, as training runs it and as an ONNX file.
//!
//! Two things hold by construction. Risk bypasses the hidden layer and has a negative weight, so a higher threat never
//! makes sharing more attractive. And weights, like features, lie on a grid coarse enough that no sum is ever rounded,
//! so training and both ONNX back ends compute the same scores, in whatever order they add.

use rand::Rng;
use rand_distr::{Distribution, StandardNormal};

use super::features::{CONTEXT, Features, NODE, RISK};
use crate::ml::onnx::{Axis, Element, Model};

const HIDDEN: usize = 16;
/// How many numbers training adjusts.
pub const PARAMETERS: usize = (NODE - 1 + CONTEXT + 1) * HIDDEN + NODE;

/// The metadata key that marks a placement model, and its value, which changes with the meaning of any feature.
pub const FORMAT: (&str, &str) = ("wardkeep.placement.format", "1");
/// The name of the model's output.
pub const SCORES: &str = "scores";

/// A score for each candidate: the higher, the better.
pub struct Network {
    node: [[f32; HIDDEN]; NODE],
    context: [[f32; HIDDEN]; CONTEXT],
    output: [f32; HIDDEN],
    linear: [f32; NODE],
}

impl Network {
    /// Random parameters to start from.
    pub fn initial(rng: &mut impl Rng) -> Vec<f32> {
        StandardNormal.sample_iter(rng).take(PARAMETERS).map(|it: f32| 0.2 * it).collect()
    }

    pub fn new(parameters: &[f32]) -> Self {
        let mut parameters = parameters.iter().copied();
        let mut next = || parameters.next().expect("there are PARAMETERS of them");
        let grid = |weight: f32, steps: f32| (weight * steps).round() / steps;
        let mut layer = |steps| std::array::from_fn(|_| grid(next(), steps));
        let node = std::array::from_fn(|feature| if feature == RISK { [0.0; HIDDEN] } else { layer(64.0) });
        let context = std::array::from_fn(|_| layer(64.0));
        let output = layer(32.0);
        let linear = std::array::from_fn(|it| grid(if it == RISK { -1.0 - next().abs() } else { next() }, 64.0));
        Self { node, context, output, linear }
    }

    pub fn scores(&self, features: &Features) -> impl Iterator<Item = f32> {
        let shared = accumulate([0.0; HIDDEN], &features.context, &self.context);
        features.nodes.iter().map(move |row| {
            let hidden = accumulate(shared, row, &self.node).map(|it| if it > 0.0 { it } else { 0.0 });
            dot(&hidden, &self.output) + dot(row, &self.linear)
        })
    }

    pub fn to_onnx(&self) -> Model {
        let mut model = Model::new("placement");
        model
            .set_metadata(FORMAT.0, FORMAT.1)
            .input("nodes", Element::Float, &[Axis::Free("candidates"), Axis::Fixed(NODE)])
            .input("context", Element::Float, &[Axis::Fixed(1), Axis::Fixed(CONTEXT)])
            .floats("node_weights", &[NODE, HIDDEN], self.node.as_flattened())
            .floats("context_weights", &[CONTEXT, HIDDEN], self.context.as_flattened())
            .floats("output_weights", &[HIDDEN, 1], &self.output)
            .floats("linear_weights", &[NODE, 1], &self.linear)
            .node("MatMul", &["nodes", "node_weights"], &["own"], vec![])
            .node("MatMul", &["context", "context_weights"], &["shared"], vec![])
            .node("Add", &["own", "shared"], &["sum"], vec![])
            .node("Relu", &["sum"], &["hidden"], vec![])
            .node("MatMul", &["hidden", "output_weights"], &["deep"], vec![])
            .node("MatMul", &["nodes", "linear_weights"], &["linear"], vec![])
            .node("Add", &["deep", "linear"], &[SCORES], vec![])
            .output(SCORES, Element::Float, &[Axis::Free("candidates"), Axis::Fixed(1)]);
        model
    }
}

/// The place of the first of the highest scores.
pub fn best(scores: impl Iterator<Item = f32>) -> usize {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best }).0
}

fn accumulate<const N: usize>(
    mut sums: [f32; HIDDEN],
    inputs: &[f32; N],
    weights: &[[f32; HIDDEN]; N],
) -> [f32; HIDDEN] {
    for (input, weights) in inputs.iter().zip(weights) {
        for (sum, weight) in sums.iter_mut().zip(weights) {
            *sum += input * weight;
        }
    }
    sums
}

/// In four lanes, which the compiler turns into vector instructions.
fn dot<const N: usize>(left: &[f32; N], right: &[f32; N]) -> f32 {
    const { assert!(N.is_multiple_of(4)) };
    let mut lanes = [0.0; 4];
    for (left, right) in left.as_chunks::<4>().0.iter().zip(right.as_chunks::<4>().0) {
        lanes = std::array::from_fn(|lane| lanes[lane] + left[lane] * right[lane]);
    }
    lanes.iter().sum()
}
