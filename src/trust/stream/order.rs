//! How far a stream's order can be held against it.

use serde::{Deserialize, Serialize};

use super::{STRETCH, thinned};
use crate::trust::{
    Error,
    lstm::{Class, Network, State},
};

/// A class has a place if the LSTM gives it this probability, on average, when it comes.
const PLACED: f32 = 0.4;
/// Work overlaps if, when the median such class comes, the others together have this probability.
const CONTESTED: f32 = 0.04;

/// What the LSTM has made of a stream. By default, nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Order {
    /// For each class, whether the LSTM sees it coming. Others, such as probes, may come at any time.
    placed: Vec<bool>,
    /// Lines of several requests or jobs were mixed in training. More load mixes them more, up to any order at all.
    pub overlaps: bool,
}

impl Order {
    /// Has `network` read `tape`.
    pub fn learn(network: &Network, tape: &[Class]) -> Result<Self, Error> {
        let classes = network.classes();
        // For each class, the sum of the forecasts that came before it.
        let (mut forecasts, mut state) = (vec![vec![0.0; classes]; classes], State::new(1));
        for batch in thinned(tape).collect::<Vec<_>>().chunks(STRETCH) {
            for (forecast, next) in network.predict(batch, &mut state)?.chunks(classes).zip(&batch[1..]) {
                forecasts[next.index()].iter_mut().zip(forecast).for_each(|(sum, it)| *sum += it.exp());
            }
        }
        let mean = |before: usize, of: usize| forecasts[before][of] / forecasts[before].iter().sum::<f32>().max(1.0);
        let placed: Vec<bool> = (0..classes).map(|class| mean(class, class) >= PLACED).collect();
        let with_a_place = || (0..classes).filter(|&class| placed[class]);
        let rivals =
            |class| with_a_place().filter(|&other| other != class).map(|other| mean(class, other)).sum::<f32>();
        let contested = with_a_place().filter(|&class| rivals(class) >= CONTESTED).count();
        Ok(Self { overlaps: 2 * contested > with_a_place().count(), placed })
    }

    /// What this and `other` agree can be held against a stream.
    pub fn and(&self, other: &Self) -> Self {
        let placed = self.placed.iter().zip(&other.placed).map(|(a, b)| a & b).collect();
        Self { placed, overlaps: self.overlaps || other.overlaps }
    }

    /// Whether nearly as much can be held against a stream by this as by `other`.
    pub fn is_about_as_firm_as(&self, other: &Self) -> bool {
        let places = |order: &Self| order.placed.iter().filter(|&&placed| placed).count();
        self.overlaps == other.overlaps && 4 * places(self) >= 3 * places(other)
    }

    pub fn is_learned(&self) -> bool {
        !self.placed.is_empty()
    }

    pub fn has_place(&self, class: Class) -> bool {
        self.placed.get(class.index()) == Some(&true)
    }
}
