//! The experiment of the paper itself (Cui and Homsi, section 5), in which a scheduler orders jobs on one machine.

mod agent;
mod machine;

use std::{cmp::Reverse, fmt};

use agent::Agent;
use machine::{Job, Machine, T1, T2, VISIBLE};
use rand::{RngExt, rngs::ChaCha8Rng};
use rayon::prelude::*;

use super::training::stream;

/// The sets of jobs that every method is judged on. Training plays none of them.
const TEST_SETS: usize = 500;
/// A learning curve has this many points, each on this many of the test sets.
const CURVE_POINTS: u32 = 50;
const CURVE_SETS: usize = 100;

/// How much a pair's time together weighs (equation 2).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mitigation {
    /// For each step beyond t1.
    pub k: f64,
    /// Added from t2 on.
    pub k2: f64,
}

/// The settings of the paper's Figures 8 and 9.
pub const MITIGATIONS: [Mitigation; 5] = [
    Mitigation { k: 0.0, k2: 0.0 },
    Mitigation { k: 1.0, k2: 0.0 },
    Mitigation { k: 2.0, k2: 0.0 },
    Mitigation { k: 2.0, k2: 1.0 },
    Mitigation { k: 2.0, k2: 2.0 },
];

impl Mitigation {
    fn factor(self, together: i64) -> f64 {
        self.k * (together - T1).max(0) as f64 + if together >= T2 { self.k2 } else { 0.0 }
    }
}

impl fmt::Display for Mitigation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.k2 == 0.0 { write!(f, "k={}", self.k) } else { write!(f, "k={} k2={}", self.k, self.k2) }
    }
}

/// A way to choose the next job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Any visible place in the queue, or none.
    Random,
    /// The shortest job that can start now.
    Sjf,
    /// The job that can start now and best matches the free resources.
    Tetris,
    /// The network, trained for this reward.
    Drl(Mitigation),
}

/// Means over episodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measures {
    /// The total reward under each of [`MITIGATIONS`].
    pub rewards: [f64; MITIGATIONS.len()],
    /// A job's time from arrival to end, in lengths of the job.
    pub slowdown: f64,
    /// The pairs that reach t2.
    pub attacks: f64,
}

/// How one method did.
pub struct Report {
    /// Which.
    pub method: Method,
    /// On the test sets.
    pub measures: Measures,
    /// For a learner: how it did after so many iterations.
    pub curve: Vec<(u32, Measures)>,
}

/// Trains a learner for each mitigation, calling `iterated` at each iteration of each, and judges every method.
pub fn run(seed: u64, iterations: u32, iterated: impl Fn() + Sync) -> Vec<Report> {
    let mut rng = stream(seed, 0);
    let tests: Vec<_> = (0..TEST_SETS).map(|_| machine::jobs(&mut rng)).collect();
    let report = |method| {
        let (mut rng, mut curve) = (stream(seed, 1), Vec::new());
        let measures = match method {
            Method::Random => judge(&tests, |_| Some(rng.random_range(..=VISIBLE))),
            Method::Sjf => judge(&tests, |machine| first_by(machine, |job| job.length)),
            Method::Tetris => judge(&tests, |machine| first_by(machine, |job| Reverse(machine.alignment(job)))),
            Method::Drl(mitigation) => {
                let agent = train(mitigation, iterations, &mut rng, |iteration, agent| {
                    if iteration.is_multiple_of(iterations.div_ceil(CURVE_POINTS)) {
                        let mut rng = stream(seed, 2);
                        curve.push((iteration, judge(&tests[..CURVE_SETS], |machine| agent.act(machine, &mut rng))));
                    }
                    iterated();
                });
                judge(&tests, |machine| agent.act(machine, &mut rng))
            }
        };
        Report { method, measures, curve }
    };
    let methods = [Method::Random, Method::Sjf, Method::Tetris].into_iter().chain(MITIGATIONS.map(Method::Drl));
    methods.collect::<Vec<_>>().into_par_iter().map(report).collect()
}

/// `watch` is shown the agent before each iteration.
fn train(mitigation: Mitigation, iterations: u32, rng: &mut ChaCha8Rng, mut watch: impl FnMut(u32, &Agent)) -> Agent {
    // Every learner meets the same jobs in the same order, so that their curves can be compared.
    let (mut agent, mut lessons) = (Agent::new(rng), stream(rng.random(), 0));
    for iteration in 0..iterations {
        watch(iteration, &agent);
        agent.learn(&machine::jobs(&mut lessons), mitigation, rng);
    }
    agent
}

/// The place of the visible job with the least `key`, of those that can start now.
fn first_by<K: Ord>(machine: &Machine, key: impl Fn(&Job) -> K) -> Option<usize> {
    let starts_now = |job: &Job| machine.earliest(job).is_some_and(|stay| stay.start == machine.now);
    let jobs = machine.visible().iter().enumerate().filter(|(_, job)| starts_now(job));
    jobs.min_by_key(|(_, job)| key(job)).map(|(place, _)| place)
}

fn judge(tests: &[Vec<Job>], mut scheduler: impl FnMut(&Machine) -> Option<usize>) -> Measures {
    let episodes: Vec<_> = tests.iter().map(|jobs| Machine::run(jobs, &mut scheduler)).collect();
    let mean = |of: &dyn Fn(&Machine) -> f64| episodes.iter().map(of).sum::<f64>() / episodes.len() as f64;
    Measures {
        rewards: MITIGATIONS.map(|mitigation| mean(&|it| it.rewards(mitigation).iter().sum())),
        slowdown: mean(&Machine::slowdown),
        attacks: mean(&|it| it.attacks() as f64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn training_raises_the_reward_and_prevents_attacks() {
        let (mut rng, setting) = (stream(1, 1), 2);
        let tests: Vec<_> = (0..40).map(|_| machine::jobs(&mut rng)).collect();
        let [before, after] = [0, 120].map(|iterations| {
            let agent = train(MITIGATIONS[setting], iterations, &mut rng, |_, _| ());
            judge(&tests, |machine| agent.act(machine, &mut rng))
        });
        assert!(after.rewards[setting] > 0.7 * before.rewards[setting], "{before:?} {after:?}");
        assert!(after.attacks < 0.5 * before.attacks, "{before:?} {after:?}");
    }
}
