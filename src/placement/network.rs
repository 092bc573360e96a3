//! The policy network, as training runs it and as an ONNX file.
//!
//! From the context, through one hidden layer and directly, it sets a price on each node feature. A node's score is the
//! sum of its features at those prices, so a candidate costs one short dot product.
//!
//! Three things hold by construction. The price of risk is always -1, the unit of all others, so a higher threat always
//! makes sharing less attractive. A node that the tenant has to itself is worth more than any other. And weights, like
//! features, lie on a grid so coarse that floats hold every sum exactly, so training and both ONNX back ends compute
//! the same scores, in whatever order they add.

use std::array::from_fn;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::{
    arithmetic::{accumulate, dot},
    features::{CONTEXT, EMPTY, Features, HOST_SIZE, LAST_HOME, NEWCOMER, NODE, OWN, OWN_ROOM, RISK, SMALL_STRAY},
};
use crate::ml::onnx::{Axis, Element, Model, Value};

const HIDDEN: usize = 8;
const WEIGHT_STEPS: f32 = 32.0;
const PRICE_STEPS: f32 = 128.0;
/// The features whose price follows the context. The rest have one price each, as every parameter adds noise to training.
const CONTEXTUAL: [usize; 4] = [EMPTY, NEWCOMER, LAST_HOME, HOST_SIZE];

/// How many numbers training adjusts: base prices but for the two fixed ones, contextual prices, and the hidden layer.
pub const PARAMETERS: usize = NODE - 2 + (CONTEXT - 1 + HIDDEN) * CONTEXTUAL.len() + CONTEXT * HIDDEN;

/// The metadata key that marks a placement model, and its value, which changes with the meaning of any feature.
pub const FORMAT: (&str, &str) = ("wardkeep.placement.format", "3");
/// The name of the model's output.
pub const SCORES: &str = "scores";

/// A score for each candidate: the higher, the better.
pub struct Network {
    hidden: [[f32; HIDDEN]; CONTEXT],
    /// The first of the context is always 1, so the first row holds the base prices.
    direct: [[f32; NODE]; CONTEXT],
    output: [[f32; NODE]; HIDDEN],
}

impl Network {
    /// The warm start: the network whose parameters are all zero.
    ///
    /// It is much like greedy: the tenant's fullest node, else the least risk, staying where it has pods. But it is too
    /// loath to give a small tenant's stray replica an empty node. From greedy itself no small change ever tries
    /// sharing while a node is empty, so training would not learn when that pays.
    pub fn start(rng: &mut impl Rng) -> Self {
        let mut direct = [[0.0; NODE]; CONTEXT];
        for (feature, price) in [(RISK, -1.0), (OWN, 32.0), (OWN_ROOM, -2.0), (NEWCOMER, -0.75)] {
            direct[0][feature] = price;
        }
        direct[SMALL_STRAY][EMPTY] = -1.5;
        let hidden = from_fn(|_| from_fn(|_| 0.5 * rng.sample::<f32, _>(StandardNormal)));
        Self { hidden, direct, output: [[0.0; NODE]; HIDDEN] }.moved(&[0.0; PARAMETERS])
    }

    /// Reads back what [`to_onnx`](Self::to_onnx) wrote.
    pub fn from_onnx(model: &Model) -> Option<Self> {
        fn matrix<const N: usize, const M: usize>(model: &Model, name: &str) -> Option<[[f32; M]; N]> {
            model.weights(name)?.as_chunks().0.try_into().ok()
        }
        let (hidden, direct) = (matrix(model, "hidden_weights")?, matrix(model, "direct_weights")?);
        Some(Self { hidden, direct, output: matrix(model, "output_weights")? })
    }

    /// This network with `parameters` added to its adjustable weights.
    pub fn moved(&self, parameters: &[f32; PARAMETERS]) -> Self {
        let Self { mut hidden, mut direct, mut output } = *self;
        let mut parameters = parameters.iter();
        let mut adjust = |weight: &mut f32, scale: f32| {
            let change = scale * parameters.next().expect("PARAMETERS counts the weights below");
            *weight = ((*weight + change) * WEIGHT_STEPS).round() / WEIGHT_STEPS;
        };
        (0..NODE)
            .filter(|&feature| feature != RISK && feature != OWN)
            .for_each(|feature| adjust(&mut direct[0][feature], 1.25));
        for feature in CONTEXTUAL {
            // What an empty node is worth depends on the context far more than the others do.
            let scale = if feature == EMPTY { 1.5 } else { 0.6 };
            direct[1..].iter_mut().for_each(|prices| adjust(&mut prices[feature], scale));
            output.iter_mut().for_each(|prices| adjust(&mut prices[feature], scale / 4.0));
        }
        hidden.as_flattened_mut().iter_mut().for_each(|weight| adjust(weight, 0.5));
        Self { hidden, direct, output }
    }

    pub fn scores(&self, features: &Features) -> impl Iterator<Item = f32> {
        let hidden = accumulate([0.0; HIDDEN], &features.context, &self.hidden).map(|it| it.max(0.0));
        let prices = accumulate(accumulate([0.0; NODE], &features.context, &self.direct), &hidden, &self.output);
        let prices = prices.map(|price| (price * PRICE_STEPS).floor());
        features.nodes.iter().map(move |row| dot(row, &prices))
    }

    pub fn to_onnx(&self) -> Model {
        let mut model = Model::new("placement");
        model
            .set_metadata(FORMAT.0, FORMAT.1)
            .input("nodes", Element::Float, &[Axis::Free("candidates"), Axis::Fixed(NODE)])
            .input("context", Element::Float, &[Axis::Fixed(1), Axis::Fixed(CONTEXT)])
            .floats("hidden_weights", &[CONTEXT, HIDDEN], self.hidden.as_flattened())
            .floats("direct_weights", &[CONTEXT, NODE], self.direct.as_flattened())
            .floats("output_weights", &[HIDDEN, NODE], self.output.as_flattened())
            .floats("price_steps", &[1, 1], &[PRICE_STEPS])
            .node("MatMul", &["context", "hidden_weights"], &["sums"], vec![])
            .node("Relu", &["sums"], &["hidden"], vec![])
            .node("MatMul", &["hidden", "output_weights"], &["deep"], vec![])
            .node("MatMul", &["context", "direct_weights"], &["direct"], vec![])
            .node("Add", &["deep", "direct"], &["fine"], vec![])
            .node("Mul", &["fine", "price_steps"], &["scaled"], vec![])
            .node("Floor", &["scaled"], &["prices"], vec![])
            .node("Transpose", &["prices"], &["column"], vec![("perm", Value::Ints(vec![1, 0]))])
            .node("MatMul", &["nodes", "column"], &[SCORES], vec![])
            .output(SCORES, Element::Float, &[Axis::Free("candidates"), Axis::Fixed(1)]);
        model
    }
}

/// The place of the first of the highest scores.
pub fn best(scores: impl Iterator<Item = f32>) -> usize {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best }).0
}
