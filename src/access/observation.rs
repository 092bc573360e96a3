//! What the history is to learn from one request.

use serde::{Deserialize, Serialize};

use super::{Seconds, key::Key, novelty::Novelty};
use crate::domain::{Answer, Verb};

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It was allowed while the policy was learning.
    Learned,
    /// It was allowed.
    Allowed,
    /// The gate allowed it, and RBAC has yet to answer. It counts towards a sweep, and towards no habit.
    Presumed,
    /// The gate refused it, or would have.
    Refused,
    /// RBAC or a grant ruled it out.
    Unauthorised,
    /// It touched a decoy.
    Baited,
}

/// How well the agent knows one object of a request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Familiarity {
    /// The habit with this key includes it.
    Habit(Key),
    /// It is the latest of a family whose names the agent habitually sees come and go.
    Rotated(Key),
    /// It is no habit.
    New(Novelty),
}

/// One object of a request.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Sighting {
    #[serde(rename = "standing")]
    pub familiarity: Familiarity,
    pub namespace: Key,
    pub family: Option<Key>,
    pub lineage: Option<Key>,
    /// Whether it is new to the agent, but not to the workload.
    pub held: bool,
}

/// One request, as it is remembered. It holds fingerprints only, and means the same to every replica.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub(super) subject: Key,
    #[serde(default)]
    pub(super) home: Option<Key>,
    pub(super) person: bool,
    pub(super) at: Seconds,
    pub(super) verb: Verb,
    pub(super) outcome: Outcome,
    /// The risk of the request, unless it was let through unscored.
    pub(super) risk: Option<u8>,
    pub(super) sightings: Vec<Sighting>,
}

impl Observation {
    /// What can be recorded before RBAC has answered. A denial is final, and learning can wait.
    pub fn presumed(&self) -> Option<Self> {
        match self.outcome {
            Outcome::Learned => None,
            Outcome::Allowed => Some(Self { outcome: Outcome::Presumed, risk: None, ..self.clone() }),
            _ => Some(self.clone()),
        }
    }

    /// What is left to record once RBAC has answered.
    pub fn settled(self, answer: Answer) -> Option<Self> {
        let outcome = if answer == Answer::Forbidden { Outcome::Unauthorised } else { self.outcome };
        matches!(self.outcome, Outcome::Learned | Outcome::Allowed).then_some(Self { outcome, ..self })
    }
}
