//! What is about to become risky? After Jain, Buduru and Chhabra, *An approach to predictively securing critical cloud
//! infrastructures through probabilistic modeling*.
//!
//! A [`Rule`] bins rows of signals and says which are risky. The visited bins are clustered into abstract states, an
//! [`Mdp`] over those is solved, and its policy shapes a [`Tree`] of futures whose leaves sum to the forecast. A
//! [`Watch`] does all that for one namespace, as its signals come in.

mod abstraction;
mod chain;
mod mdp;
mod memory;
mod model;
mod rule;
mod settings;
mod skill;
mod solver;
mod source;
mod states;
mod stored;
#[cfg(test)]
mod tests;
mod tree;
mod watch;

pub use abstraction::{Abstraction, Partition, Points};
pub use mdp::{Action, Choice, Mdp, Members, accuracy};
pub use model::{DISCOUNT, Model, Step};
pub use rule::{ALPHA, Rule, Signal};
pub use settings::Settings;
pub use skill::{Band, Skill};
pub use solver::{Solution, Solver};
pub use source::Source;
pub use states::State;
pub use tree::Tree;
pub use watch::{Reading, Watch};

/// A model could not be fitted or read.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The rule can never be met.
    #[error("no row could ever be risky: give some column a weight")]
    NeverRisky,
    /// The tree would have no leaves, or no branches.
    #[error("the solver's policy takes one action in every state, so it cannot tell risky ones; try another solver")]
    OneAction,
    /// The bytes are something else.
    #[error("it is not {0}")]
    Foreign(&'static str),
    /// The bytes are from another release.
    #[error("it has format version {found}, and this Wardkeep reads up to version {known}")]
    Version {
        /// The version of the bytes.
        found: u8,
        /// The latest version that is understood.
        known: u8,
    },
    /// The bytes were cut short or changed, or would unpack to too many.
    #[error("it is damaged, or too large")]
    Damaged,
    /// The checksum is right, but no fit gives such a model.
    #[error("its parts do not fit together, so it was changed after `forecast fit` wrote it; fit it again")]
    Incoherent,
}
