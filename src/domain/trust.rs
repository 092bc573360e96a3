//! How far a subject is trusted.

use std::{cmp::Ordering, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Period;

/// How workloads are scored from their logs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TrustPolicy {
    /// How long a container's logs are gathered, at least, before its model is trained.
    pub learn_for: Period,
    /// How long a workload stays Untrusted after its last unexpected behaviour.
    pub hold_for: Period,
}

impl Default for TrustPolicy {
    fn default() -> Self {
        Self { learn_for: Period::hours(1), hold_for: Period::minutes(15) }
    }
}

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

/// A state with its score, where there is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The state.
    pub state: TrustState,
    /// Absent while there is no evidence.
    pub score: Option<TrustScore>,
}

impl Standing {
    /// The smallest move of a score that is worth a write to the API server.
    const LARGE_MOVE: u8 = 15;

    /// A state without a score.
    pub const fn unscored(state: TrustState) -> Self {
        Self { state, score: None }
    }

    /// The one in the worse state or, in the same state, with the lower score.
    pub fn worst(self, other: Self) -> Self {
        match self.state.cmp(&other.state) {
            Ordering::Less => other,
            Ordering::Equal => Self { score: self.score.min(other.score), ..self },
            Ordering::Greater => self,
        }
    }

    /// What to show in place of `shown`: the same again, unless the state changed or the score moved far.
    pub fn steadied(self, shown: Option<Self>) -> Self {
        let near = |shown: &Self| match (self.score, shown.score) {
            (Some(new), Some(old)) => new.0.abs_diff(old.0) < Self::LARGE_MOVE,
            (new, old) => new == old,
        };
        shown.filter(|shown| shown.state == self.state).filter(near).unwrap_or(self)
    }
}
