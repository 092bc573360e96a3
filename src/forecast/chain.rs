//! The transitions that the tree follows: the paper's counts (6), kept for each state together with its memory, and
//! still counting.
//!
//! A step is counted in two parts: whether it ended in a leaf, by state and cue; and in which leaf or other state, by
//! state alone. Splitting it so keeps the counts dense.

use serde::{Deserialize, Serialize};

use super::memory::{CUE_VALUES, CUES, Cues};

/// What is left of a count after each further visit, so that about the last fifty decide.
const KEPT: f32 = 0.98;
/// A finer count outweighs the coarser estimate behind it after this many visits.
const CONFIDENCE: f32 = 6.0;
/// A step that has faded below this count is forgotten.
const FADED: f32 = 0.01;
/// The chance of a leaf is estimated once by each cue, and once from the state alone.
const ESTIMATES: usize = CUES + 1;
/// An estimate's weight falls by this power of e for each unit of squared error that it has lately made.
const STRICTNESS: f32 = 2.0;
const ERROR_KEPT: f32 = 0.995;

/// What is known of a state before any step from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// Whether the policy remains here.
    pub leaf: bool,
    /// The assumed chance of a leaf next. It counts as one visit.
    pub prior: f32,
    /// States of one group share their counts until they have their own.
    pub group: usize,
    /// The nearest state in which the policy does the opposite.
    pub opposite: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Count {
    leaves: f32,
    visits: f32,
}

impl Count {
    fn add(&mut self, leaf: bool) {
        *self = Self { leaves: KEPT * self.leaves + f32::from(leaf), visits: KEPT * self.visits + 1.0 };
    }

    fn refine(self, estimate: f32, confidence: f32) -> f32 {
        (self.leaves + confidence * estimate) / (self.visits + confidence)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chain {
    origins: Vec<Origin>,
    plain: Vec<Count>,
    /// By state, cue and the cue's value; the groups follow the states.
    cued: Vec<Count>,
    /// By state, the steps to states that are not leaves and to those that are.
    steps: Vec<[Vec<(usize, f32)>; 2]>,
    errors: [f32; ESTIMATES],
    weights: [f32; ESTIMATES],
}

impl Chain {
    pub fn new(origins: Vec<Origin>) -> Self {
        let (states, groups) = (origins.len(), origins.iter().map(|it| it.group + 1).max().unwrap_or(0));
        Self {
            origins,
            plain: vec![Count::default(); states],
            cued: vec![Count::default(); (states + groups) * CUES * CUE_VALUES],
            steps: vec![Default::default(); states],
            errors: [0.0; ESTIMATES],
            weights: [1.0; ESTIMATES],
        }
    }

    /// Whether it has counts for this many `states` and their groups, leads to no other state, and gives probabilities.
    pub fn is_coherent(&self, states: usize) -> bool {
        let groups = (self.cued.len() / (CUES * CUE_VALUES)).saturating_sub(states);
        let is_origin = |it: &Origin| it.group < groups && it.opposite < states && (0.0..=1.0).contains(&it.prior);
        let is_step = |&(to, count): &(usize, f32)| to < states && count > 0.0 && count.is_finite();
        let counts = self.plain.iter().chain(&self.cued).flat_map(|count| [count.leaves, count.visits]);
        [self.origins.len(), self.plain.len(), self.steps.len()] == [states; 3]
            && self.origins.iter().all(is_origin)
            && self.steps.iter().flatten().flatten().all(is_step)
            && self.weights.iter().sum::<f32>() > 0.0
            && counts.chain(self.errors).chain(self.weights).all(|it| it >= 0.0 && it.is_finite())
    }

    pub fn states(&self) -> usize {
        self.origins.len()
    }

    pub fn is_leaf(&self, state: usize) -> bool {
        self.origins[state].leaf
    }

    /// Counts a step.
    pub fn learn(&mut self, from: usize, cues: Cues, to: usize) {
        let leaf = self.is_leaf(to);
        let estimates = self.estimates(from, cues);
        for (error, estimate) in self.errors.iter_mut().zip(estimates) {
            *error = ERROR_KEPT * *error + (estimate - f32::from(leaf)).powi(2);
        }
        for cue in 0..CUES {
            self.cells(from, cue, cues).into_iter().for_each(|cell| self.cued[cell].add(leaf));
        }
        let least = self.errors.into_iter().fold(f32::INFINITY, f32::min);
        self.weights = self.errors.map(|error| (STRICTNESS * (least - error)).exp());
        self.plain[from].add(leaf);

        let steps = &mut self.steps[from][usize::from(leaf)];
        steps.iter_mut().for_each(|(_, count)| *count *= KEPT);
        steps.retain(|(_, count)| *count > FADED);
        match steps.iter_mut().find(|(known, _)| *known == to) {
            Some((_, count)) => *count += 1.0,
            None => steps.push((to, 1.0)),
        }
    }

    /// Calls `branch` with each state that may follow `from`, and its probability. Those sum to one.
    pub fn branches(&self, from: usize, cues: Cues, mut branch: impl FnMut(usize, f64)) {
        let weighted =
            self.estimates(from, cues).into_iter().zip(self.weights).map(|(estimate, weight)| estimate * weight);
        let to_leaf = f64::from(weighted.sum::<f32>() / self.weights.iter().sum::<f32>()).clamp(0.0, 1.0);
        for (leaf, mass) in [(false, 1.0 - to_leaf), (true, to_leaf)] {
            let steps = &self.steps[from][usize::from(leaf)];
            let total: f64 = steps.iter().map(|&(_, count)| f64::from(count)).sum();
            steps.iter().for_each(|&(to, count)| branch(to, mass * f64::from(count) / total));
            if steps.is_empty() {
                branch(if self.is_leaf(from) == leaf { from } else { self.origins[from].opposite }, mass);
            }
        }
    }

    /// The chance that the next state is a leaf.
    fn estimates(&self, from: usize, cues: Cues) -> [f32; ESTIMATES] {
        let plain = self.plain[from].refine(self.origins[from].prior, 1.0);
        let refine = |estimate, cell: usize| self.cued[cell].refine(estimate, CONFIDENCE);
        std::array::from_fn(|cue| {
            if cue < CUES { self.cells(from, cue, cues).into_iter().fold(plain, refine) } else { plain }
        })
    }

    /// Where the group's count and the state's own are.
    fn cells(&self, state: usize, cue: usize, cues: Cues) -> [usize; 2] {
        let owners = [self.states() + self.origins[state].group, state];
        owners.map(|owner| (owner * CUES + cue) * CUE_VALUES + usize::from(cues[cue]))
    }
}
