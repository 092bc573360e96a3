//! Trains the network by policy gradient, on generated traces.
//!
//! The gradient is the likelihood-ratio estimate of the paper's equations 4 and 5, with the exploration moved from the
//! actions to the weights (parameter-exploring policy gradients, PGPE). An episode has thousands of decisions whose
//! cost shows much later, so a random action's effect is lost among the others', while a random change of the weights
//! acts on all of them alike. Each change is played forwards and backwards on one trace, each the other's baseline.

use std::convert::Infallible;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{
    PROBE_SECONDS, Trace,
    features::Features,
    generator,
    index::{Index, Member},
    network::{self, Network, PARAMETERS},
    strategy,
};
use crate::ml::adam::Adam;

/// The steps that the shipped model was trained for.
pub const STEPS: u32 = 200;
/// Traces in one step.
const BATCH: u64 = 64;
const CHECKPOINTS: u32 = 12;
const VALIDATION_TRACES: u64 = 96;
/// Exposure below this many neighbours for each pod counts as next to none.
const NEGLIGIBLE: f64 = 0.02;

/// One point of the learning curve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    /// The steps taken.
    pub step: u32,
    /// The geometric mean, over generated traces that training never plays, of exposure over greedy's.
    pub versus_greedy: f64,
}

/// The result of training.
pub struct Trained {
    /// The contents of the model's file.
    pub onnx: Vec<u8>,
    /// Every checkpoint, from before the first step.
    pub curve: Vec<Checkpoint>,
    /// The best of them, which the model is.
    pub kept: Checkpoint,
}

/// Trains from random weights, calling `stepped` after each step. The result depends on `seed` and `steps` alone.
pub fn train(seed: u64, steps: u32, mut stepped: impl FnMut()) -> Trained {
    let validation = Validation::new(seed, VALIDATION_TRACES.min(steps.into()));
    let mut parameters = Network::initial(&mut stream(seed, 0));
    let mut adam = Adam::new(PARAMETERS);
    let checkpoint = |step, parameters: &[f32]| {
        let network = Network::new(parameters);
        (Checkpoint { step, versus_greedy: validation.versus_greedy(&network) }, network)
    };
    let mut checkpoints = vec![checkpoint(0, &parameters)];
    for step in 1..=steps {
        let remaining = 1.0 - (step - 1) as f32 / steps as f32;
        let gradient = gradient(&parameters, seed, step);
        adam.descend(&mut parameters, &gradient, 0.04 * (0.1 + 0.9 * remaining));
        if step == steps || step.is_multiple_of(steps.div_ceil(CHECKPOINTS)) {
            checkpoints.push(checkpoint(step, &parameters));
        }
        stepped();
    }
    let curve = checkpoints.iter().map(|(point, _)| *point).collect();
    let (kept, network) = checkpoints
        .into_iter()
        .min_by(|one, other| one.0.versus_greedy.total_cmp(&other.0.versus_greedy))
        .expect("there is one before the first step");
    Trained { onnx: network.to_onnx().to_bytes(), curve, kept }
}

/// The direction, up to a factor, in which the mean logarithm of exposure rises.
fn gradient(parameters: &[f32], seed: u64, step: u32) -> Vec<f32> {
    let sigma = 0.1;
    let sample = |episode| {
        let mut rng = stream(seed, u64::from(step) << 32 | episode);
        let trace = training_trace(&mut rng);
        let noise: Vec<f32> = rng.sample_iter(StandardNormal).take(PARAMETERS).collect();
        let [forwards, backwards] = [sigma, -sigma].map(|reach| {
            let explored: Vec<_> = parameters.iter().zip(&noise).map(|(it, noise)| it + reach * noise).collect();
            learned_cost(&trace, &Network::new(&explored))
        });
        // About half the logarithm of their ratio, but bounded, so that no one trace decides a step.
        let clip = 0.25;
        ((((forwards - backwards) / (forwards + backwards)) as f32).clamp(-clip, clip), noise)
    };
    // Summed in order, so that the number of threads changes nothing.
    let samples: Vec<_> = (0..BATCH).into_par_iter().map(sample).collect();
    let mut gradient = vec![0.0; PARAMETERS];
    for (harm, noise) in samples {
        gradient.iter_mut().zip(noise).for_each(|(slope, noise)| *slope += harm * noise);
    }
    gradient
}

fn training_trace(rng: &mut ChaCha8Rng) -> Trace {
    if rng.random_bool(0.15) {
        return generator::quiet(rng);
    }
    let nodes = if rng.random_bool(0.1) { 3.0..12.0 } else { 12.0..48.0 };
    let nodes = generator::log_uniform(rng, nodes);
    generator::busy(rng, nodes as usize)
}

/// Traces kept apart from training, with greedy's cost on each. Many are larger than any that training plays.
struct Validation(Vec<(Trace, f64)>);

impl Validation {
    fn new(seed: u64, traces: u64) -> Self {
        let case = |number| {
            let mut rng = stream(seed, 1 + number);
            let nodes = generator::log_uniform(&mut rng, 10.0..160.0);
            let trace = generator::busy(&mut rng, nodes as usize);
            let greedy = cost(&trace, |index, pod, nodes, _| strategy::greedy(index, pod, nodes));
            (trace, greedy)
        };
        Self((0..traces.max(1)).into_par_iter().map(case).collect())
    }

    fn versus_greedy(&self, network: &Network) -> f64 {
        let logs: Vec<_> =
            self.0.par_iter().map(|(trace, greedy)| (learned_cost(trace, network) / greedy).ln()).collect();
        (logs.iter().sum::<f64>() / logs.len() as f64).exp()
    }
}

fn learned_cost(trace: &Trace, network: &Network) -> f64 {
    let mut features = Features::default();
    cost(trace, |index, pod, nodes, now| {
        features.describe(index, pod, nodes, now);
        nodes[network::best(network.scores(&features))]
    })
}

/// Exposure, raised a little so that a ratio of two is never one of next to nothing.
fn cost(trace: &Trace, mut policy: impl FnMut(&Index, &Member, &[usize], i64) -> usize) -> f64 {
    let Ok(placements) = trace.replay(|index, pod, nodes, now| Ok::<_, Infallible>(policy(index, pod, nodes, now)));
    let pod_seconds: i64 = trace.jobs.iter().map(|job| job.duration).sum();
    trace.summary(&placements, PROBE_SECONDS).exposure + NEGLIGIBLE * pod_seconds as f64 + 1.0
}

/// One of a seed's independent sequences.
fn stream(seed: u64, number: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(number);
    rng
}
