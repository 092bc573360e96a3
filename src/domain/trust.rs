//! How far a subject is trusted.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Trust from 0 (none) to 100 (behaves just as learned).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "u8")]
pub struct TrustScore(u8);

impl TrustScore {
    /// The highest score.
    pub const FULL: Self = Self(100);

    /// The score as a number from 0 to 100.
    pub const fn get(self) -> u8 {
        self.0
    }
}

impl From<u8> for TrustScore {
    fn from(score: u8) -> Self {
        Self(score.min(100))
    }
}

impl fmt::Display for TrustScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What is known of a subject, ordered from best to worst. Only `Suspect` and `Untrusted` are bad evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TrustState {
    /// Watched, and behaving as learned.
    Trusted,
    /// No model yet.
    Learning,
    /// Nobody is watching.
    Unknown,
    /// Unusual, but short of the alarm.
    Suspect,
    /// The alarm.
    Untrusted,
}

impl TrustState {
    /// Every state.
    pub const ALL: [Self; 5] = [Self::Trusted, Self::Learning, Self::Unknown, Self::Suspect, Self::Untrusted];
}

impl fmt::Display for TrustState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
