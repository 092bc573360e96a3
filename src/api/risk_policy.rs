//! RiskPolicy: what the security team asks for.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AccessStatus, PlacementStatus, TrustSummary};
use crate::domain::{
    AccessPolicy, ForecastPolicy, ForecastStatus, Mode, PlacementPolicy, Policy, Selector, TrustPolicy,
};

/// Which namespaces are covered, and how far Wardkeep goes in them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "wardkeep.dev", version = "v1alpha1", kind = "RiskPolicy", category = "wardkeep")]
#[kube(status = "RiskPolicyStatus", doc = "Which namespaces Wardkeep covers, and how far it goes in them.")]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"))]
#[kube(printcolumn(name = "Namespaces", type_ = "integer", json_path = ".status.namespaces"))]
#[kube(printcolumn(name = "Access", type_ = "string", json_path = ".status.conditions[?(@.type=='Gating')].reason"))]
#[kube(printcolumn(
    name = "Placement",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Steering')].reason"
))]
#[kube(printcolumn(name = "Untrusted", type_ = "integer", json_path = ".status.trust.untrusted"))]
#[kube(printcolumn(name = "Denied", type_ = "integer", json_path = ".status.access.openDenials"))]
#[kube(printcolumn(name = "At risk", type_ = "integer", json_path = ".status.forecast.alarms"))]
#[kube(printcolumn(name = "Pairs", type_ = "integer", json_path = ".status.placement.exposure.pairs"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"))]
#[kube(printcolumn(name = "Doors", type_ = "string", json_path = ".status.access.doors", priority = "1"))]
#[kube(printcolumn(
    name = "Learns until",
    type_ = "string",
    json_path = ".status.access.learningUntil",
    priority = "1"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RiskPolicySpec {
    /// The namespaces to cover; `{}` selects all. The kube-* system namespaces and Wardkeep's own are never covered.
    pub namespace_selector: Selector,
    /// Of the policies that select a namespace, the highest priority governs it; on a tie, the first name.
    #[serde(default)]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: i32,
    /// How far Wardkeep goes.
    #[serde(default)]
    pub mode: Mode,
    /// How workloads are scored from their logs.
    #[serde(default)]
    pub trust: TrustPolicy,
    /// How access to Secrets and other data is gated.
    #[serde(default)]
    pub access: AccessPolicy,
    /// How tenants are kept off each other's nodes.
    #[serde(default)]
    pub placement: PlacementPolicy,
    /// How each namespace's risk is forecast.
    #[serde(default)]
    pub forecast: ForecastPolicy,
}

/// What the policy covers, and what it has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RiskPolicyStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready: the webhooks are registered. Gating: unusual access is refused. Steering: pods go to Wardkeep's scheduler.
    /// Isolating, under hard isolation: it holds for every pod.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many namespaces the policy governs.
    pub namespaces: i32,
    /// How their workloads stand.
    #[serde(default)]
    pub trust: TrustSummary,
    /// The state of the gate.
    pub access: AccessStatus,
    /// Who shares nodes with whom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<PlacementStatus>,
    /// What is about to become risky.
    #[serde(default)]
    pub forecast: ForecastStatus,
}

impl From<&RiskPolicy> for Policy {
    fn from(resource: &RiskPolicy) -> Self {
        let RiskPolicySpec { namespace_selector, priority, mode, trust, access, placement, forecast } =
            resource.spec.clone();
        let since = resource.creation_timestamp().map(|time| time.0).unwrap_or_default();
        Self {
            name: resource.name_any(),
            since,
            selector: namespace_selector,
            priority,
            mode,
            trust,
            access,
            placement,
            forecast,
        }
    }
}
