//! Judges an endless stream of lines.
//!
//! Each line is charged from 0 to 1 for being unseen, for coming far too often, or for coming where the LSTM did not
//! expect it. The charges in a sliding window are compared with what held-out training data ran up.

mod adapt;
mod drift;
mod evidence;
mod heritage;
mod judge;
mod learn;
mod order;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use adapt::{accept, follow};
pub use drift::Drift;
pub use evidence::evidence;
pub use heritage::Heritage;
pub use judge::{Judge, Judged, Ledger, Seen};
pub use learn::{FEWEST_EVENTS, FEWEST_FOR_ORDER, FEWEST_WITHOUT_SLACK, learn};

use self::{
    judge::{Fault, Level, charged},
    order::Order,
};
use super::{
    lstm::Class,
    text::EventId,
    verdict::{Deviation, Scale},
};
use crate::domain::TrustState;

/// Lines in a window.
pub const WINDOW: usize = 100;
/// The most lines in a piece of training data, and in one run of the network.
const STRETCH: usize = 10 * WINDOW;
/// The most lines that the network reads to calibrate, or to see what it has learned.
const MAX_CHECKED: usize = 20_000;
/// Where work overlaps, order alone gets no further than this, which lowers the score and leaves the state alone.
const MAX_DISORDER: f32 = 0.5;
/// A few lines are out of order by chance. A window needs this many more than is normal to show a new order.
const CHANCE_DISORDER: f32 = 2.0;

/// What is normal in a stream.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Norms {
    /// For each event, the most lines of it that a window may hold free of charge.
    allowances: Vec<u8>,
    /// The events that only a model before a rollout saw, and in order those that drift added. The LSTM knows neither.
    inherited: Range<EventId>,
    followed: Vec<EventId>,
    order: Order,
    /// The charge that is waived for each line, because training was too short to show every kind of line.
    slack: u32,
    /// The scale of all charges, and of those that are not for order.
    all: Scale,
    without_order: Scale,
}

impl Norms {
    /// Whether these can be the norms of a vocabulary of `events`.
    pub fn fit(&self, events: usize) -> bool {
        self.allowances.len() == events && usize::from(self.inherited.end) <= events
    }

    /// Whether training was too short to judge by in full.
    pub fn is_provisional(&self) -> bool {
        self.slack > 0 || !self.order.is_learned()
    }

    /// Whether the LSTM reads lines of this event.
    fn reads(&self, event: EventId) -> bool {
        !self.inherited.contains(&event) && self.followed.binary_search(&event).is_err()
    }

    /// What the LSTM reads of `events`.
    fn read(&self, events: impl Iterator<Item = EventId>) -> Vec<Class> {
        events.filter(|&event| self.reads(event)).map(Class::of).collect()
    }

    /// Whether more lines of `window` are unseen than is normal.
    fn is_novel<'a>(&self, window: impl Iterator<Item = &'a Judged>) -> bool {
        charged(window, Fault::Unseen) > self.without_order.high
    }

    /// Whether more lines of `window` are out of order than is normal. Where work overlaps, that is only load.
    fn is_disordered<'a>(&self, window: impl Iterator<Item = &'a Judged>) -> bool {
        !self.order.overlaps && charged(window, Fault::OutOfOrder) >= self.all.high + CHANCE_DISORDER
    }

    /// The state at `level` of a stream that was in state `before`, and how far it deviates.
    pub fn rate(&self, level: Level, before: TrustState) -> (TrustState, Deviation) {
        let [all, without_order] =
            [self.all.deviation(level.all).0, self.without_order.deviation(level.without_order).0];
        let worst = Deviation(without_order.max(if self.order.overlaps { all.min(MAX_DISORDER) } else { all }));
        (if self.order.overlaps { Deviation(without_order) } else { worst }.state(before), worst)
    }
}

/// Evenly spaced stretches of `lines`, about `MAX_CHECKED` in all.
fn thinned<T: Copy>(lines: &[T]) -> impl Iterator<Item = T> {
    lines.chunks(STRETCH).step_by(lines.len().div_ceil(MAX_CHECKED).max(1)).flatten().copied()
}
