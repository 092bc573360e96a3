//! Trains the network by truncated backpropagation through time.

use rand::{Rng, RngExt};

use super::{
    Class, Weights,
    pass::{Batch, LANES, Pass, STEPS},
};
use crate::ml::adam::Adam;

const RATE: f32 = 0.02;
/// Longer gradients are shortened to this length.
const CLIP: f32 = 1.0;
/// Batches between two looks at the held-out loss.
const ROUND: usize = 25;
/// The most rounds, which bounds the time that training takes however much data there is.
const MAX_ROUNDS: usize = 32;
/// The rate is halved after each round that gains less than this, in nats an event; the fourth such round is the last.
const GAIN: f32 = 0.001;
const MAX_SETBACKS: i32 = 4;
/// The most batches in which the held-out loss is measured.
const CHECKED: usize = 10;

/// Sequences end to end, read as a loop. It is never empty.
type Tape = [Class];

/// Where on a tape each lane is.
struct Heads([usize; LANES]);

impl Heads {
    fn spread(tape: &Tape, offset: usize) -> Self {
        Self(std::array::from_fn(|lane| offset + lane * tape.len() / LANES))
    }

    /// The next inputs, and what follows each.
    fn read(&mut self, tape: &Tape) -> [Batch; 2] {
        let batch = |ahead| std::array::from_fn(|row| tape[(self.0[row % LANES] + row / LANES + ahead) % tape.len()]);
        let batches = [0, 1].map(batch);
        self.0.iter_mut().for_each(|head| *head += STEPS);
        batches
    }
}

/// Weights being fitted to a tape.
pub struct Trainer<'a> {
    weights: Weights,
    tape: &'a Tape,
    heads: Heads,
    pass: Pass,
    adam: Adam,
}

impl<'a> Trainer<'a> {
    /// Starts from `weights`.
    pub fn new(weights: Weights, tape: &'a Tape, random: &mut impl Rng) -> Self {
        let (heads, adam) = (Heads::spread(tape, random.random_range(0..tape.len())), Adam::new(weights.0.len()));
        Self { weights, tape, heads, pass: Pass::new(), adam }
    }

    /// Trains until the loss on `held_out` stops falling, and returns the weights with which it was lowest and
    /// how many batches it took.
    pub fn fit(mut self, held_out: &Tape) -> (Weights, usize) {
        let (mut best, mut lowest, mut setbacks) = (self.weights.clone(), f32::INFINITY, 0);
        for round in 1..=MAX_ROUNDS {
            self.round(0.5f32.powi(setbacks));
            let loss = self.loss(held_out);
            setbacks += i32::from(loss > lowest - GAIN);
            if loss < lowest {
                (best, lowest) = (self.weights.clone(), loss);
            }
            if setbacks == MAX_SETBACKS {
                return (best, round * ROUND);
            }
        }
        (best, MAX_ROUNDS * ROUND)
    }

    /// Trains on a few batches, at a `share` of the full rate.
    pub fn round(&mut self, share: f32) -> &Weights {
        let mut gradient = vec![0.0; self.weights.0.len()];
        for _ in 0..ROUND {
            let [inputs, targets] = self.heads.read(self.tape);
            self.pass.forward(&self.weights, &inputs, &targets);
            self.pass.backward(&self.weights, &inputs, &mut gradient);
            let scale = (CLIP / gradient.iter().map(|it| it * it).sum::<f32>().sqrt()).min(1.0);
            gradient.iter_mut().for_each(|slope| *slope *= scale);
            self.adam.descend(&mut self.weights.0, &gradient, RATE * share);
        }
        &self.weights
    }

    fn loss(&self, tape: &Tape) -> f32 {
        let (mut heads, mut pass) = (Heads::spread(tape, 0), Pass::new());
        let mut next = || {
            let [inputs, targets] = heads.read(tape);
            pass.forward(&self.weights, &inputs, &targets)
        };
        // Lanes start in mid-sequence, so the first batch only fills their memories.
        next();
        let batches = tape.len().div_ceil(LANES * STEPS).min(CHECKED);
        (0..batches).map(|_| next()).sum::<f32>() / batches as f32
    }
}
