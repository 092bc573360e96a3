//! The answer to a request for data.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What Enforce does with a request, from mildest to hardest. The mode is applied afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    /// Let it through.
    Allow,
    /// Let it through and tell the caller.
    Warn,
    /// Refuse it.
    Deny,
}

/// Which step of the gate settled a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    /// The request reaches no protected data, or comes from a part of Kubernetes itself.
    Exempt,
    /// The agent is in a break-glass group.
    BreakGlass,
    /// A person has quarantined the agent.
    Quarantine,
    /// The policy is still learning.
    Learning,
    /// The agent habitually uses all that it asks for.
    Habit,
    /// The request touches a decoy.
    Decoy,
    /// The request lies outside a data class's grant.
    Grant,
    /// The agent has no history, and the policy says what such agents get.
    UnknownAgent,
    /// The boosted trees.
    Classifier,
}

impl Cause {
    /// Whether a person settled it, so that the history has no part in it.
    pub fn is_a_ruling(self) -> bool {
        matches!(self, Self::BreakGlass | Self::Quarantine)
    }
}

/// A verdict with its grounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// What Enforce does.
    pub verdict: Verdict,
    /// What settled it.
    pub cause: Cause,
    /// From 0 to 100.
    pub risk: u8,
    /// Why, in words, the weightiest first.
    pub reasons: Vec<String>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
