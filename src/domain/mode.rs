//! Audit, Warn and Enforce.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far Wardkeep goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    /// Refuse nothing and reroute nothing; show what Enforce would have done.
    #[default]
    Audit,
    /// As Audit, and tell the caller.
    Warn,
    /// Refuse and reroute.
    Enforce,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
