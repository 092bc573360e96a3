//! A stacked LSTM that predicts the next event: an embedding, two layers and a softmax.
//!
//! It is trained by the loop in `pass` and `train`, and served as an ONNX graph by `network`.

mod cell;
mod network;
mod pass;
mod train;

use rand::{Rng, RngExt};

pub use network::{Network, State};
pub use train::Trainer;

use super::text::EventId;

/// The width of the embedding and of each layer, chosen so that a stored model is about 32 KiB.
const WIDTH: usize = 24;
const LAYERS: usize = 2;
/// A layer's gates, in ONNX's order: input, output, forget, cell.
const GATES: usize = 4 * WIDTH;
/// A layer's weights: on its input, on its own last output, then the bias.
const LAYER: usize = 2 * GATES * WIDTH + GATES;
/// A class's weights: its embedding, its row of the output layer, then its bias.
const ROW: usize = 2 * WIDTH + 1;
/// Events beyond the most frequent share the last class.
const MAX_CLASSES: usize = 128;
/// Surprise begins at this many nats and is complete at twice as many: at probabilities of 8% and 0.7%.
const UNSURPRISING: f32 = 2.5;
/// The bias of a class that is never forecast.
const NEVER: f32 = -30.0;
/// The share of a weight that a rollout keeps. The rest is random, or weights would grow until they no longer learn.
const KEPT: f32 = 0.8;

/// What the network reads and predicts: an event, or the boundary of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class(u8);

impl Class {
    /// Comes before and after each session. The network reads it with an empty memory.
    pub const BOUNDARY: Self = Self(0);

    /// The class of `event`.
    pub fn of(event: EventId) -> Self {
        Self((usize::from(event) + 1).min(MAX_CLASSES - 1) as u8)
    }

    /// The most frequent event of this class.
    pub fn event(self) -> Option<EventId> {
        self.0.checked_sub(1).map(EventId::from)
    }

    /// The class with the highest of `log_probabilities`.
    pub fn likeliest(log_probabilities: &[f32]) -> Self {
        let best = log_probabilities.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
        Self(best.map_or(0, |(class, _)| class as u8))
    }

    /// A class drawn at random by `log_probabilities`.
    pub fn draw(log_probabilities: &[f32], random: &mut impl Rng) -> Self {
        let mut left: f32 = random.random();
        let drawn = log_probabilities.iter().position(|it| {
            left -= it.exp();
            left <= 0.0
        });
        drawn.map_or_else(|| Self::likeliest(log_probabilities), |class| Self(class as u8))
    }

    /// From 0 to 1, how surprising this class is after a forecast of `log_probabilities`.
    ///
    /// It is capped because training data is too small to tell one in a thousand from one in a million.
    pub fn surprise(self, log_probabilities: &[f32]) -> f32 {
        (-log_probabilities[self.index()] / UNSURPRISING - 1.0).clamp(0.0, 1.0)
    }

    /// Its place among the network's outputs.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// All weights in one slice: the layers, then a row for each class.
#[derive(Clone)]
pub struct Weights(Vec<f32>);

impl Weights {
    /// Untrained weights for a vocabulary of `events`.
    pub fn new(events: usize, random: &mut impl Rng) -> Self {
        let bound = (WIDTH as f32).sqrt().recip();
        let mut weights = Vec::new();
        for _ in 0..LAYERS {
            weights.extend((0..LAYER - GATES).map(|_| random.random_range(-bound..bound)));
            // Forget gates start open (Jozefowicz, Zaremba and Sutskever, 2015).
            weights.extend((0..GATES).map(|gate| f32::from(gate / WIDTH == 2)));
        }
        Self(weights).grown(events, random)
    }

    /// These weights, with untrained rows added for a vocabulary that has grown to `events`.
    pub fn grown(mut self, events: usize, random: &mut impl Rng) -> Self {
        for _ in self.classes()..classes_for(events) {
            self.0.extend((0..ROW).map(|at| random.random_range(-1.0..1.0) * if at < WIDTH { 1.0 } else { 0.1 }));
        }
        self
    }

    /// These weights for a vocabulary that has grown to `events`, with every forecast as it was.
    pub fn padded(mut self, events: usize) -> Self {
        for _ in self.classes()..classes_for(events) {
            self.0.extend([0.0; ROW - 1].into_iter().chain([NEVER]));
        }
        self
    }

    /// Weights to start from for another vocabulary, given for each of its events which of ours it is, if any.
    pub fn handed_on(&self, events: &[Option<EventId>], random: &mut impl Rng) -> Self {
        let blend = |new: &mut [f32], old: &[f32]| {
            new.iter_mut().zip(old).for_each(|(new, old)| *new += KEPT * (old - *new));
        };
        let mut weights = Self::new(events.len(), random);
        let (layers, rows) = weights.0.split_at_mut(LAYERS * LAYER);
        blend(layers, &self.0);
        for (row, old) in rows.chunks_mut(ROW).skip(1).zip(events) {
            old.inspect(|&old| blend(row, &self.rows()[Class::of(old).index() * ROW..]));
        }
        weights
    }

    fn classes(&self) -> usize {
        self.rows().len() / ROW
    }

    fn layer(&self, layer: usize) -> [&[f32]; 3] {
        let (on_input, rest) = self.0[layer * LAYER..][..LAYER].split_at(GATES * WIDTH);
        let (on_output, bias) = rest.split_at(GATES * WIDTH);
        [on_input, on_output, bias]
    }

    fn rows(&self) -> &[f32] {
        &self.0[LAYERS * LAYER..]
    }
}

fn classes_for(events: usize) -> usize {
    (events + 1).min(MAX_CLASSES)
}
