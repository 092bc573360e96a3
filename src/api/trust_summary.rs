//! What a RiskPolicy's status says of its namespaces' profiles, so that nobody need list them all.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TrustProfile;
use crate::domain::{TrustState, Workload};

const LISTED: usize = 10;

/// How many workloads are in each state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrustSummary {
    /// They log as they did.
    pub trusted: i32,
    /// They have no model yet.
    pub learning: i32,
    /// No pod runs, or no agent reports.
    pub unknown: i32,
    /// They log unusually, short of an alarm.
    pub suspect: i32,
    /// A finding stands against them.
    pub untrusted: i32,
    /// Up to ten of the Untrusted and Suspect, the former first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub worst: Vec<Distrusted>,
}

/// A workload against which there is evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distrusted {
    /// Which.
    #[serde(flatten)]
    pub workload: Workload,
    /// Untrusted or Suspect.
    pub state: TrustState,
}

impl<'a> FromIterator<&'a TrustProfile> for TrustSummary {
    fn from_iter<I: IntoIterator<Item = &'a TrustProfile>>(profiles: I) -> Self {
        let mut summary = Self::default();
        for profile in profiles {
            let state = profile.state();
            *match state {
                TrustState::Trusted => &mut summary.trusted,
                TrustState::Learning => &mut summary.learning,
                TrustState::Unknown => &mut summary.unknown,
                TrustState::Suspect => &mut summary.suspect,
                TrustState::Untrusted => &mut summary.untrusted,
            } += 1;
            if state >= TrustState::Suspect {
                summary.worst.push(Distrusted { workload: profile.workload(), state });
            }
        }
        summary.worst.sort_by(|a, b| (Reverse(a.state), &a.workload).cmp(&(Reverse(b.state), &b.workload)));
        summary.worst.truncate(LISTED);
        summary
    }
}

impl TrustProfile {
    /// Its state, which is Learning until a status is written.
    pub fn state(&self) -> TrustState {
        self.status.as_ref().map_or(TrustState::Learning, |status| status.state)
    }
}
