//! What models of streams and of sessions have in common.

use super::{lstm::Network, text::Vocabulary};

/// A subject's events, and the network that predicts them.
pub struct Predictor {
    pub vocabulary: Vocabulary,
    pub network: Network,
    /// How many lines it was learned from.
    pub lines: u64,
    /// How many batches its first training took.
    pub batches: usize,
}
