//! RiskPolicy: what the security team asks for.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{AccessPolicy, Mode, PlacementPolicy, Policy, Selector, TrustPolicy};

/// Which namespaces are covered, and how far Wardkeep goes in them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "wardkeep.dev", version = "v1alpha1", kind = "RiskPolicy")]
#[serde(rename_all = "camelCase")]
pub struct RiskPolicySpec {
    /// The namespaces to cover; `{}` selects all. kube-system and Wardkeep's own namespace are never covered.
    pub namespace_selector: Selector,
    /// Of the policies that select a namespace, the highest priority governs it; on a tie, the first name.
    #[serde(default)]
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
}

impl From<&RiskPolicy> for Policy {
    fn from(resource: &RiskPolicy) -> Self {
        let RiskPolicySpec { namespace_selector, priority, mode, trust, access, placement } = resource.spec.clone();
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
        }
    }
}
