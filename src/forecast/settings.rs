//! The choices that a fit leaves open.

use super::{Abstraction, Solver};

/// How to fit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The most abstract states. By default the root of the number of rows, from 16 to 64.
    pub states: Option<usize>,
    /// How binned states are clustered, where there are more.
    pub abstraction: Abstraction,
    /// How the process is solved.
    pub solver: Solver,
    /// The seed of the clustering.
    pub seed: u64,
}
