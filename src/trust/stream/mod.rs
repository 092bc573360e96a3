//! Judges an endless stream of lines.
//!
//! Each line is charged from 0 to 1 for being unseen, for coming far too often, or for coming where the LSTM did not
//! expect it. The charges in a sliding window are compared with what held-out training data ran up.

mod accept;
mod evidence;
mod judge;
mod learn;
mod monitor;

use serde::{Deserialize, Serialize};

pub use accept::accept;
pub use learn::learn;
pub use monitor::Monitor;

use super::verdict::Scale;

/// Lines in a window.
pub const WINDOW: usize = 100;

/// What is normal in a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Norms {
    /// For each event, the most lines of it that a window may hold free of charge.
    allowances: Vec<u8>,
    /// For each class, whether the LSTM has learned where it belongs. Others, such as probes, may come at any time.
    ordered: Vec<bool>,
    scale: Scale,
}

impl Norms {
    /// Whether these can be the norms of a vocabulary of `events`.
    pub fn fit(&self, events: usize) -> bool {
        self.allowances.len() == events
    }
}
