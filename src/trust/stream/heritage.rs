//! What a model takes over from the one before a rollout: its events, their limits and its weights.

use rand::Rng;

use super::Norms;
use crate::trust::{
    lstm::Weights,
    predictor::Predictor,
    text::{EventId, Vocabulary},
};

/// Of the events that the old model had itself only inherited, the most recent are kept: this many, in this many bytes.
const MAX_HANDED_ON: (usize, usize) = (256, 16 << 10);

/// The model before a rollout.
#[derive(Clone, Copy)]
pub struct Heritage<'a> {
    vocabulary: &'a Vocabulary,
    weights: &'a Weights,
    pub norms: &'a Norms,
}

impl<'a> Heritage<'a> {
    pub fn of(old: &'a Predictor, norms: &'a Norms) -> Self {
        Self { vocabulary: &old.vocabulary, weights: old.network.weights(), norms }
    }

    /// Whether the old model knew lines of this shape.
    pub fn knows(self, shape: &str) -> bool {
        self.vocabulary.find(shape).is_some()
    }

    /// `new`, followed by the old events that it lacks, the most recently seen first.
    pub fn events(self, new: Vocabulary) -> Vocabulary {
        let shape = |event| self.vocabulary.shape(event);
        let own = (0..self.vocabulary.len() as EventId).filter(|event| !self.norms.inherited.contains(event));
        let older = self.norms.inherited.clone().map(shape).take(MAX_HANDED_ON.0).scan(MAX_HANDED_ON.1, |room, it| {
            *room = room.checked_sub(it.len())?;
            Some(it)
        });
        new.keeping(own.map(shape).chain(older))
    }

    /// Raises the `allowances` of the events of `new` to what the old model allowed.
    pub fn allow(self, new: &Vocabulary, allowances: &mut [u8]) {
        for (old, &allowed) in (0..).zip(&self.norms.allowances) {
            if let Some(event) = new.find(self.vocabulary.shape(old)).map(usize::from) {
                allowances[event] = allowances[event].max(allowed);
            }
        }
    }

    /// The weights from which a network for `new` starts.
    pub fn weights(self, new: &Vocabulary, random: &mut impl Rng) -> Weights {
        let old = |event| self.vocabulary.find(new.shape(event)).filter(|&old| self.norms.reads(old));
        self.weights.handed_on(&(0..new.len() as EventId).map(old).collect::<Vec<_>>(), random)
    }
}
