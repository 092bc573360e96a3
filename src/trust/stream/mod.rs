//! Judges an endless stream of lines.
//!
//! Each line is charged from 0 to 1 for being unseen, for coming far too often, or for coming where the LSTM did not
//! expect it. The charges in a sliding window are compared with what held-out training data ran up.

mod accept;
mod evidence;
mod judge;
mod learn;
mod monitor;
mod order;

use serde::{Deserialize, Serialize};

pub use accept::accept;
pub use learn::learn;
pub use monitor::Monitor;

use self::{judge::Level, order::Order};
use super::verdict::{Deviation, Scale};
use crate::domain::TrustState;

/// Lines in a window.
pub const WINDOW: usize = 100;
/// Where work overlaps, order alone gets no further than this, which is Suspect.
const MAX_DISORDER: f32 = 0.75;

/// What is normal in a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Norms {
    /// For each event, the most lines of it that a window may hold free of charge.
    allowances: Vec<u8>,
    order: Order,
    /// The scale of all charges, and of those that are not for order.
    all: Scale,
    without_order: Scale,
}

impl Norms {
    /// Whether these can be the norms of a vocabulary of `events`.
    pub fn fit(&self, events: usize) -> bool {
        self.allowances.len() == events
    }

    /// The state at `level` of a stream that was in state `before`, and how far it deviates.
    fn rate(&self, level: Level, before: TrustState) -> (TrustState, Deviation) {
        let [all, without_order] =
            [self.all.deviation(level.all).0, self.without_order.deviation(level.without_order).0];
        let (alarming, worst) = match self.order.overlaps {
            true => (Deviation(without_order), Deviation(without_order.max(all.min(MAX_DISORDER)))),
            false => (Deviation(without_order.max(all)), Deviation(without_order.max(all))),
        };
        (alarming.state(before).max(worst.state(TrustState::Trusted)), worst)
    }
}
