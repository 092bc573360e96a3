//! Trust from logs, after "A Deep Learning-Based Trust Assessment Method for Cloud Users" (Ma, Zhou, Hu and Wang).
//!
//! `text` turns lines into events and `lstm` predicts them. A [`Model`] judges either a `stream` of lines, through a
//! [`Monitor`], or whole sessions. In a cluster, a [`Sampler`] on each node feeds a [`Corpus`] from which to [`learn`];
//! offline, a [`Recording`] takes its place.

mod census;
mod corpus;
mod lstm;
mod model;
mod monitor;
mod predictor;
mod recording;
mod sample;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

pub use census::{Census, Template};
pub use corpus::{Corpus, MIN_EVENTS};
pub use model::{Model, Summary, learn};
pub use monitor::{BATCH, Monitor};
pub use recording::Recording;
pub use sample::{Sample, Sampler};
pub use stream::{FEWEST_EVENTS, FEWEST_WITHOUT_SLACK, WINDOW};
pub use text::Line;
pub use verdict::{Assessment, Evidence};

use crate::ml::runtime;

/// A model could not be learned, loaded or used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// There is too little to both train on and hold out.
    #[error("too little to learn from: {found} {unit}, and at least {needed} are needed")]
    TooLittle {
        /// How many there are.
        found: usize,
        /// How many it takes.
        needed: usize,
        /// Of what.
        unit: &'static str,
    },
    /// The bytes are something else.
    #[error("not a trust model")]
    NotAModel,
    /// The bytes have changed since they were written.
    #[error("the trust model is damaged; learn it again")]
    Damaged,
    /// Another version of Wardkeep wrote the model.
    #[error("the trust model has format version {0}, and this version of Wardkeep reads only {v}", v = model::VERSION)]
    Version(u32),
    /// A model of sessions was given a stream.
    #[error("the model was learned from sessions, and cannot judge a stream of lines")]
    NeedsSessions,
    /// A model of a stream was given sessions.
    #[error("the model was learned from a stream of lines, and cannot judge sessions")]
    NeedsStream,
    /// The network did not run.
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}
