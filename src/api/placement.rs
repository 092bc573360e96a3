//! What a RiskPolicy's status says of placement. It holds counts and stages, and nothing that grows with the clock.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Denial;

/// Who shares nodes with whom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementStatus {
    /// The pairs of pods of different tenants on one node, of which the policy governs at least one.
    pub exposure: ExposureStatus,
    /// An estimate of how many pairs there would be, had every covered pod been steered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairs_if_steered: Option<i64>,
    /// The ten most exposed tenants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<Exposed>,
    /// The ten nodes with the most exposure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Exposed>,
    /// The pods that were handed to Wardkeep's scheduler.
    pub steered: i64,
    /// The other pods.
    pub not_steered: NotSteered,
    /// How hard isolation holds, while it is enforced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<IsolationStatus>,
    /// What rotation has spent of its budget, while it is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evictions_in_last_hour: Option<i64>,
    /// The latest refusal for aiming, or would-be refusal, of each of the last ten identities that had one this week.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
}

/// Cross-tenant pairs, by the stage that an attack between them could have reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExposureStatus {
    /// All pairs.
    pub pairs: i64,
    /// Together for less than probeTime.
    pub probe: i64,
    /// Between probeTime and attackTime.
    pub construct: i64,
    /// Past attackTime.
    pub launch: i64,
    /// The pairs past probeTime, each weighted by both pods' threats.
    pub weight: i64,
}

/// The exposure of a tenant or a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exposed {
    /// Its name.
    pub name: String,
    /// Its pairs.
    #[serde(flatten)]
    pub exposure: ExposureStatus,
}

/// Pods that Wardkeep's scheduler did not place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NotSteered {
    /// Created while steering was off or suspended, or with a nodeName.
    pub default_scheduler: i64,
    /// They name another scheduler.
    pub other_scheduler: i64,
    /// Made by a DaemonSet.
    pub daemon_set: i64,
    /// Static pods.
    pub r#static: i64,
}

/// The pods that hard isolation does not serve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IsolationStatus {
    /// Created before it was enforced. A restart of their workload protects them.
    pub unprotected: i64,
    /// On a node, or beside a pod, that it would not accept now.
    pub exposed: i64,
    /// With no node yet.
    pub waiting: i64,
}
