//! The paper's learner: a network with 20 hidden units, trained by REINFORCE (equations 4 and 5).
//!
//! One network scores each choice, which is to book a visible job or to let a step pass, and a softmax draws one.

use std::{array::from_fn, ops::Range};

use rand::{RngExt, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use smallvec::SmallVec;

use super::{
    Mitigation,
    machine::{Job, Machine, SLOTS, T1, T2, VISIBLE},
};
use crate::{
    ml::adam::Adam,
    placement::{
        arithmetic::{accumulate, dot},
        exposure::together,
    },
};

const INPUTS: usize = 13;
const HIDDEN: usize = 20;
const RATE: f32 = 0.003;
/// Episodes on one set of jobs, whose mean is the baseline of each.
const EPISODES: usize = 12;

/// A row for each input, and last the output's.
type Weights = [[f32; HIDDEN]; INPUTS + 1];

pub struct Agent {
    weights: Weights,
    adam: Adam,
}

/// One thing that the agent could do.
struct Choice {
    place: Option<usize>,
    inputs: [f32; INPUTS],
    hidden: [f32; HIDDEN],
    probability: f32,
}

type Choices = SmallVec<[Choice; VISIBLE + 1]>;

impl Agent {
    pub fn new(rng: &mut ChaCha8Rng) -> Self {
        let weights = from_fn(|_| from_fn(|_| 0.2 * rng.sample::<f32, _>(StandardNormal)));
        Self { weights, adam: Adam::new((INPUTS + 1) * HIDDEN) }
    }

    pub fn act(&self, machine: &Machine, rng: &mut ChaCha8Rng) -> Option<usize> {
        let choices = self.choices(machine);
        choices[draw(&choices, rng)].place
    }

    /// Plays `jobs` several times, and takes one gradient step.
    pub fn learn(&mut self, jobs: &[Job], mitigation: Mitigation, rng: &mut ChaCha8Rng) {
        let mut decisions = Vec::new();
        let episodes: [_; EPISODES] = from_fn(|episode| {
            Machine::run(jobs, |machine| {
                let choices = self.choices(machine);
                let chosen = draw(&choices, rng);
                let place = choices[chosen].place;
                decisions.extend((choices.len() > 1).then_some((episode, machine.now as usize, choices, chosen)));
                place
            })
        });
        let returns = episodes.each_ref().map(|episode| {
            let mut returns = episode.rewards(mitigation);
            (1..returns.len()).rev().for_each(|step| returns[step - 1] += returns[step]);
            returns
        });

        let mut gradient: Weights = Default::default();
        for (episode, step, choices, chosen) in &decisions {
            let baseline = returns.iter().filter_map(|it| it.get(*step)).sum::<f64>() / EPISODES as f64;
            let advantage = (returns[*episode][*step] - baseline) as f32;
            for (number, choice) in choices.iter().enumerate() {
                // The slope of -advantage × log(probability of the chosen), by this choice's score.
                self.propagate(choice, advantage * (choice.probability - f32::from(number == *chosen)), &mut gradient);
            }
        }
        self.adam.descend(self.weights.as_flattened_mut(), gradient.as_flattened(), RATE);
    }

    fn propagate(&self, choice: &Choice, slope: f32, gradient: &mut Weights) {
        let output = &self.weights[INPUTS];
        let by_sum: [f32; HIDDEN] = from_fn(|unit| if choice.hidden[unit] > 0.0 { slope * output[unit] } else { 0.0 });
        for (row, input) in gradient.iter_mut().zip(choice.inputs) {
            *row = accumulate(*row, &[input], &[by_sum]);
        }
        gradient[INPUTS] = accumulate(gradient[INPUTS], &[slope], &[choice.hidden]);
    }

    fn choices(&self, machine: &Machine) -> Choices {
        let (first, output) = (self.weights.first_chunk().expect("the inputs' rows come first"), &self.weights[INPUTS]);
        let score = |(place, inputs)| {
            let hidden = accumulate([0.0; HIDDEN], &inputs, first).map(|it| it.max(0.0));
            Choice { place, inputs, hidden, probability: dot(&hidden, output) }
        };
        let bookings = (machine.visible().iter().enumerate())
            .filter_map(|(place, job)| Some((Some(place), inputs(machine, Some((job, machine.earliest(job)?))))));
        // Waiting beside an idle machine could go on for ever.
        let waiting = (machine.free(machine.now) != [SLOTS; 2]).then(|| (None, inputs(machine, None)));
        let mut choices: Choices = bookings.chain(waiting).map(score).collect();

        let top = choices.iter().map(|it| it.probability).fold(f32::MIN, f32::max);
        choices.iter_mut().for_each(|it| it.probability = (it.probability - top).exp());
        let sum: f32 = choices.iter().map(|it| it.probability).sum();
        choices.iter_mut().for_each(|it| it.probability /= sum);
        choices
    }
}

/// The paper's state (its Table 2) as it bears on one booking, or on waiting.
fn inputs(machine: &Machine, booking: Option<(&Job, Range<i64>)>) -> [f32; INPUTS] {
    let [cpu, memory] = machine.free(machine.now);
    let mut inputs = [0.0; INPUTS];
    inputs[..3].copy_from_slice(&[1.0, machine.queue.len() as f32 / 10.0, (cpu + memory) as f32 / SLOTS as f32]);
    let Some((job, stay)) = booking else {
        inputs[3] = 1.0;
        return inputs;
    };
    let shared = machine.booked.iter().map(|(_, other)| together(&stay, other)).max().unwrap_or(0);
    inputs[4..].copy_from_slice(&[
        f32::from(stay.start > machine.now),
        (stay.start - machine.now) as f32 / 5.0,
        job.length as f32 / 10.0,
        1.0 / job.length as f32,
        job.demand[0].max(job.demand[1]) as f32 / SLOTS as f32,
        job.demand[0].min(job.demand[1]) as f32 / SLOTS as f32,
        machine.alignment(job) as f32 / (SLOTS * SLOTS) as f32,
        (shared - T1).max(0) as f32 / 2.0,
        f32::from(shared >= T2),
    ]);
    inputs
}

fn draw(choices: &[Choice], rng: &mut ChaCha8Rng) -> usize {
    let mut left: f32 = rng.random();
    let reached = |choice: &Choice| {
        left -= choice.probability;
        left < 0.0
    };
    choices.iter().position(reached).unwrap_or(choices.len() - 1)
}
