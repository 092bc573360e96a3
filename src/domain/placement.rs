//! The placement section of a RiskPolicy. Its comments are what `kubectl explain` shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, Mode, Period, Tenant};

/// How tenants are kept off each other's nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "duration(self.attackTime) > duration(self.probeTime)",
        "message": "must be longer than probeTime; the defaults are 10m and 5m",
        "fieldPath": ".attackTime",
    },
    {
        "rule": "self.isolation != 'None' || self.rotation.maxEvictionsPerHour == 0",
        "message": "rotation needs steering, and isolation is None",
        "fieldPath": ".rotation.maxEvictionsPerHour",
    },
]))]
pub struct PlacementPolicy {
    /// Overrides the policy's mode for placement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// How pods are kept apart. Under AvoidUntrusted and Dedicated, no pod is created while Wardkeep is down.
    pub isolation: Isolation,
    /// A namespace label whose value names the tenant. Without it, each namespace is a tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')",
        "message": "must be a label's key, such as example.com/tenant",
    }]))]
    pub tenant_label: Option<String>,
    /// Namespaces whose pods hard isolation does not repel, such as that of a storage system with a pod on each node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")))]
    pub allow_neighbours: Vec<String>,
    /// How long a side-channel attack probes. Pods that have shared a node for less are not exposed.
    pub probe_time: Period,
    /// After how long on one node an attack is ready to launch.
    pub attack_time: Period,
    /// Evicting pods to break up the riskiest pairs.
    pub rotation: Rotation,
    /// The ways in which a workload may choose its neighbours. Enforce refuses the others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3), extend("x-kubernetes-list-type" = "set"))]
    pub allow_aiming: Vec<Aiming>,
    /// The schedulers that a workload may name, beside the default one and Wardkeep's. Their pods are not steered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub allow_schedulers: Vec<String>,
}

impl Default for PlacementPolicy {
    fn default() -> Self {
        Self {
            mode: None,
            isolation: Isolation::Steer,
            tenant_label: None,
            allow_neighbours: Vec::new(),
            probe_time: Period::minutes(5),
            attack_time: Period::minutes(10),
            rotation: Rotation::default(),
            allow_aiming: Vec::new(),
            allow_schedulers: Vec::new(),
        }
    }
}

impl PlacementPolicy {
    /// The key and value of the label that names the tenant of a namespace with these labels, if one does.
    pub fn naming_label<'a>(&self, labels: &'a Labels) -> Option<(&'a String, &'a String)> {
        labels.get_key_value(self.tenant_label.as_ref()?)
    }

    /// The tenant that owns a namespace with these labels.
    pub fn tenant(&self, namespace: &str, labels: &Labels) -> Tenant {
        match self.naming_label(labels) {
            // The `=` keeps a label's value apart from a namespace of the same name.
            Some((key, value)) => format!("{key}={value}").as_str().into(),
            None => namespace.into(),
        }
    }
}

/// How pods are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Isolation {
    /// Leave placement to the default scheduler.
    None,
    /// Rank the feasible nodes with the learned scorer.
    Steer,
    /// Steer, and never start on an Untrusted node or beside another tenant's Untrusted pod.
    AvoidUntrusted,
    /// Steer, and never start on an Untrusted node or beside any pod of another tenant.
    Dedicated,
}

impl Isolation {
    /// Whether it rules nodes out, and so can leave a pod waiting.
    pub fn is_hard(self) -> bool {
        matches!(self, Self::AvoidUntrusted | Self::Dedicated)
    }
}

/// Evicting pods to break up the riskiest pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Rotation {
    /// The most pods to evict in any hour, over all of the policy's namespaces. 0 turns rotation off.
    #[schemars(range(min = 0, max = 600))]
    pub max_evictions_per_hour: i32,
}

/// A way for a workload to choose its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Aiming {
    /// Setting nodeName, which passes every scheduler by.
    NodeName,
    /// A node selector or required node affinity that names hosts and leaves only one.
    OneHost,
    /// Affinity to the pods of another tenant.
    OtherTenants,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_cannot_join_a_tenant_by_taking_its_name() {
        let placement = PlacementPolicy { tenant_label: Some("team".into()), ..PlacementPolicy::default() };
        let labels = Labels::from([("team".into(), "shop".into())]);
        assert_eq!(placement.tenant("a", &labels), placement.tenant("b", &labels));
        assert_ne!(placement.tenant("a", &labels), placement.tenant("shop", &Labels::new()));
    }
}
