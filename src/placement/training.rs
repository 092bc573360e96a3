//! Trains the network by policy gradient, on generated traces or on samples of a real one.
//!
//! The gradient is the likelihood-ratio estimate of the paper's equations 4 and 5, with the exploration moved from the
//! actions to the weights (parameter-exploring policy gradients, PGPE). An episode has thousands of decisions whose
//! cost shows much later, so a random action's effect is lost among the others', while a random change of the weights
//! acts on all of them alike. Each change is played forwards and backwards on one trace, each the other's baseline.

use std::{array::from_fn, convert::Infallible};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{
    Fleet, PROBE_SECONDS, Trace,
    features::Features,
    generator,
    index::{Index, Member},
    network::{self, Network, PARAMETERS},
    replay::Replay,
    sample::Source,
    scorer::SHIPPED,
    strategy,
};
use crate::ml::{adam::Adam, onnx::Model};

/// The steps that the shipped model was trained for.
const STEPS: u32 = 400;
const FINE_TUNING_STEPS: u32 = 100;
/// Traces in one step.
const BATCH: u64 = 96;
/// The standard deviation of the exploration.
const SIGMA: f32 = 0.2;
/// Adam's first step size, which falls to a tenth.
const RATE: f32 = 0.04;
/// Draws parameters back to the start, so that those which hardly matter do not wander.
const DECAY: f32 = 0.04;
/// The most that one trace may say for or against a change.
const CLIP: f64 = 0.12;
/// Exposure of this many neighbours for each pod counts as little.
const LITTLE: f64 = 0.06;
const CHECKPOINTS: u32 = 10;
const VALIDATION_TRACES: u32 = 128;

/// One point of the learning curve.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint {
    /// The steps taken.
    pub step: u32,
    /// The geometric mean, over traces that training never plays, of the cost as a share of greedy's.
    pub versus_greedy: f64,
}

/// The result of training.
pub struct Trained {
    /// The contents of the model's file.
    pub onnx: Vec<u8>,
    /// From before the first step to after the last.
    pub curve: Vec<Checkpoint>,
    /// The point of the curve whose model this is.
    pub kept: Checkpoint,
}

/// What to train on.
pub enum Course<'a> {
    /// Generated workloads, from the warm start.
    Generated,
    /// Samples of one trace, from the shipped model.
    Own(Source<'a>),
}

impl<'a> Course<'a> {
    /// Fine-tuning on `trace`; `None` unless it has two tenants and two nodes.
    pub fn on(trace: &'a Trace) -> Option<Self> {
        Source::new(trace).map(Self::Own)
    }

    /// The usual number of steps.
    pub fn steps(&self) -> u32 {
        match self {
            Self::Generated => STEPS,
            Self::Own(_) => FINE_TUNING_STEPS,
        }
    }

    /// Trains a model, calling `stepped` after each step. The number of threads does not change the result.
    pub fn train(&self, seed: u64, steps: u32, mut stepped: impl FnMut()) -> Trained {
        // A short trial run is not kept waiting for a full validation.
        let validation = Validation::new(self, seed, VALIDATION_TRACES.min(steps).max(1));
        let start = match self {
            Self::Generated => Network::start(&mut stream(seed, 0)),
            Self::Own(_) => (Model::from_bytes(SHIPPED).ok().as_ref().and_then(Network::from_onnx))
                .expect("the shipped model is one that training wrote"),
        };
        let (mut parameters, mut adam) = ([0.0; PARAMETERS], Adam::new(PARAMETERS));
        let checkpoint =
            |step, network| (Checkpoint { step, versus_greedy: validation.versus_greedy(&network) }, network);
        let mut checkpoints = vec![checkpoint(0, start.moved(&parameters))];
        for step in 1..=steps {
            let rate = RATE * (1.0 - 0.9 * step as f32 / steps as f32);
            let gradient = self.gradient(&start, &parameters, seed, step);
            adam.descend(&mut parameters, &gradient, rate);
            parameters.iter_mut().for_each(|it| *it *= 1.0 - DECAY * rate);
            if step == steps || step.is_multiple_of(steps.div_ceil(CHECKPOINTS)) {
                checkpoints.push(checkpoint(step, start.moved(&parameters)));
            }
            stepped();
        }
        let kept = match self {
            Self::Generated => checkpoints.last(),
            // A trace may have nothing to teach, and then the shipped model comes back.
            Self::Own(_) => {
                checkpoints.iter().min_by(|one, other| one.0.versus_greedy.total_cmp(&other.0.versus_greedy))
            }
        };
        let (kept, network) = kept.expect("the start is a checkpoint");
        Trained { onnx: network.to_onnx().to_bytes(), curve: checkpoints.iter().map(|it| it.0).collect(), kept: *kept }
    }

    /// The direction, up to a factor, in which the mean logarithm of the cost rises.
    fn gradient(&self, start: &Network, parameters: &[f32; PARAMETERS], seed: u64, step: u32) -> [f32; PARAMETERS] {
        let sample = |episode| {
            let mut rng = stream(seed, u64::from(step) << 32 | episode);
            let trace = self.lesson(&mut rng);
            let noise: [f32; PARAMETERS] = from_fn(|_| rng.sample(StandardNormal));
            let [forwards, backwards] = [SIGMA, -SIGMA]
                .map(|reach| learned_cost(&trace, &start.moved(&from_fn(|it| parameters[it] + reach * noise[it]))));
            // About half the logarithm of their ratio.
            (((forwards - backwards) / (forwards + backwards)).clamp(-CLIP, CLIP) as f32, noise)
        };
        // Summed in order, so that the number of threads changes nothing.
        let samples: Vec<_> = (0..BATCH).into_par_iter().map(sample).collect();
        samples.iter().fold([0.0; PARAMETERS], |sum, (harm, noise)| from_fn(|it| sum[it] + harm * noise[it]))
    }

    /// Even in fine-tuning some traces are of a quiet cluster, which a busy one's trace never shows.
    fn lesson(&self, rng: &mut ChaCha8Rng) -> Trace {
        match self {
            _ if rng.random_bool(0.2) => generator::quiet(rng),
            Self::Own(source) => source.draw(rng),
            Self::Generated => {
                let nodes = if rng.random_bool(0.12) { 3.0..32.0 } else { 32.0..64.0 };
                let nodes = generator::log_uniform(rng, nodes);
                generator::busy(rng, nodes as usize)
            }
        }
    }

    /// Many generated ones are larger than any lesson.
    fn exam(&self, rng: &mut ChaCha8Rng) -> Trace {
        match self {
            Self::Own(source) => source.draw(rng),
            Self::Generated => {
                let nodes = generator::log_uniform(rng, 20.0..200.0);
                generator::busy(rng, nodes as usize)
            }
        }
    }
}

/// Traces kept apart from training, with greedy's cost on each.
struct Validation(Vec<(Trace, f64)>);

impl Validation {
    fn new(course: &Course, seed: u64, traces: u32) -> Self {
        let case = |number| {
            let trace = course.exam(&mut stream(seed, u64::from(number)));
            let greedy = cost(&trace, |index, pod, nodes, _| strategy::greedy(index, pod, nodes));
            (trace, greedy)
        };
        Self((1..=traces).into_par_iter().map(case).collect())
    }

    fn versus_greedy(&self, network: &Network) -> f64 {
        let logs: Vec<_> =
            self.0.par_iter().map(|(trace, greedy)| (learned_cost(trace, network) / greedy).ln()).collect();
        (logs.iter().sum::<f64>() / logs.len() as f64).exp()
    }
}

fn learned_cost(trace: &Trace, network: &Network) -> f64 {
    let (mut features, mut own) = (Features::default(), Vec::new());
    cost(trace, |index, pod, nodes, now| {
        // No other node can outscore one of the tenant's own, and describing them would take most of the time.
        own.clear();
        own.extend(nodes.iter().filter(|&&node| index.node(node).is_own(pod)));
        let nodes = match own[..] {
            [] => nodes,
            [only] => return only,
            _ => &own,
        };
        features.describe(index, pod, nodes, now);
        nodes[network::best(network.scores(&features))]
    })
}

/// Exposure, raised so that the ratio of two costs is never that of two trifles.
fn cost(trace: &Trace, mut policy: impl FnMut(&Index, &Member, &[usize], i64) -> usize) -> f64 {
    let policy =
        |index: &Index, pod: &Member, nodes: &[usize], now| Ok::<_, Infallible>(policy(index, pod, nodes, now));
    let Ok(outcome) = Replay::new(trace, policy, Fleet::Fixed).run();
    let pod_seconds: i64 = trace.jobs.iter().map(|job| job.duration).sum();
    trace.summary(&outcome.placements, PROBE_SECONDS).exposure + LITTLE * pod_seconds as f64 + 1.0
}

/// One of a seed's independent sequences.
pub(super) fn stream(seed: u64, number: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(number);
    rng
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::Scorer;

    #[test]
    fn training_plays_the_very_policy_that_is_served() {
        let network = Network::from_onnx(&Model::from_bytes(SHIPPED).unwrap()).unwrap();
        let scorer = Scorer::shipped().unwrap();
        for number in 0..8 {
            let trace = Course::Generated.lesson(&mut stream(7, number));
            let served = cost(&trace, |index, pod, nodes, now| scorer.best(index, pod, nodes, now).unwrap());
            assert_eq!(learned_cost(&trace, &network), served);
        }
    }
}
