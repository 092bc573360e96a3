//! What a RiskPolicy says, and which one governs a namespace.
//!
//! The sections double as the custom resource's schema, so their comments are what `kubectl explain` shows.

use std::{cmp::Reverse, fmt, sync::Arc};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Agent, DataKind, DataObject, ForecastPolicy, Labels, Period, PlacementPolicy, Selector};

/// The namespaces that no policy can cover, since the cluster heals from them.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-node-lease", "kube-public", "kube-system"];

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

/// How access to Secrets and other data is gated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AccessPolicy {
    /// Overrides the policy's mode for access.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// For this long after the policy is created, only decoys and grants deny.
    pub learn_for: Period,
    /// What an identity with no history gets, where the classifier does not deny it.
    pub unknown_agents: UnknownAgents,
    /// Identities that apply for everyone, such as Argo CD. Their writes are judged as the workload that gets the data.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub deputies: Vec<Principal>,
    /// Data that needs more than habit. Unclassed Secrets are protected by habit alone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub data_classes: Vec<DataClass>,
}

impl Default for AccessPolicy {
    fn default() -> Self {
        Self {
            mode: None,
            learn_for: Period::hours(72),
            unknown_agents: UnknownAgents::Warn,
            deputies: Vec::new(),
            data_classes: Vec::new(),
        }
    }
}

impl AccessPolicy {
    /// Whether `agent` applies for everyone.
    pub fn is_deputy(&self, agent: &Agent) -> bool {
        self.deputies.iter().any(|deputy| deputy.includes(agent))
    }

    /// The classes that `object` is in or, for a list, could reach. An identity is in those that are granted to it.
    pub fn classes_of<'a>(&'a self, object: &'a DataObject) -> impl Iterator<Item = &'a DataClass> {
        self.data_classes.iter().filter(|class| class.contains(object))
    }
}

/// What an identity with no history gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnknownAgents {
    /// Let it through.
    Allow,
    /// Let it through with a warning.
    Warn,
    /// Refuse it until it is accepted.
    Deny,
}

/// Objects of one sensitivity, chosen by name so that none need be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.sensitivity != 'Decoy' || !has(self.grantedTo) || size(self.grantedTo) == 0",
    "message": "a decoy is granted to nobody",
    "fieldPath": ".grantedTo",
}]))]
pub struct DataClass {
    /// The name by which verdicts refer to the class.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The kind of object.
    pub resource: DataKind,
    /// Object names, in which `*` stands for any text and `?` for one character.
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)))]
    pub names: Vec<String>,
    /// How much harm a leak would do.
    pub sensitivity: Sensitivity,
    /// Who may use the class. When empty, whoever RBAC allows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub granted_to: Vec<Principal>,
}

impl DataClass {
    fn contains(&self, object: &DataObject) -> bool {
        let named = |name: &String| self.names.iter().any(|pattern| WildMatch::new(pattern).matches(name));
        self.resource == object.kind && object.name.as_ref().is_none_or(named)
            || self.granted_to.iter().any(|grantee| grantee.is(object))
    }
}

/// How much harm a leak would do, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Sensitivity {
    /// Little.
    Low,
    /// As much as for an unclassed Secret.
    Medium,
    /// Much.
    High,
    /// Bait that nothing legitimate uses.
    Decoy,
}

/// A user, group or ServiceAccount, as in a RoleBinding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.kind == 'ServiceAccount') == has(self.__namespace__)",
    "message": "a ServiceAccount needs a namespace; a User or Group has none",
    "fieldPath": ".namespace",
}]))]
pub struct Principal {
    /// What the name refers to.
    pub kind: PrincipalKind,
    /// The namespace of a ServiceAccount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// Its name.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
}

/// What a principal's name refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PrincipalKind {
    /// A user name.
    User,
    /// A group name.
    Group,
    /// A ServiceAccount.
    ServiceAccount,
}

impl Principal {
    fn is(&self, object: &DataObject) -> bool {
        match (self.kind, object.kind) {
            (PrincipalKind::Group, DataKind::Groups) => object.name.as_ref() == Some(&self.name),
            _ => object.user_name().is_some_and(|name| self.includes(&Agent { name, groups: Vec::new() })),
        }
    }

    /// Whether `agent` is, or belongs to, this principal.
    pub fn includes(&self, agent: &Agent) -> bool {
        match self.kind {
            PrincipalKind::User => agent.name == self.name,
            PrincipalKind::Group => agent.groups.contains(&self.name),
            PrincipalKind::ServiceAccount => {
                self.namespace.as_ref().is_some_and(|it| agent.name == Agent::service_account_name(it, &self.name))
            }
        }
    }
}

/// One RiskPolicy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: String,
    /// When it took effect, which starts the learning period.
    pub since: Timestamp,
    /// The namespaces that it asks to govern.
    pub selector: Selector,
    /// The highest wins a namespace.
    pub priority: i32,
    /// The mode of sections that set none.
    pub mode: Mode,
    /// The trust section.
    pub trust: TrustPolicy,
    /// The access section.
    pub access: AccessPolicy,
    /// The placement section.
    pub placement: PlacementPolicy,
    /// The forecast section.
    pub forecast: ForecastPolicy,
}

impl Policy {
    /// The mode in which access is gated.
    pub fn access_mode(&self) -> Mode {
        self.access.mode.unwrap_or(self.mode)
    }

    /// The policy as it applies during a pause: as in Audit.
    pub fn paused(mut self) -> Self {
        (self.mode, self.access.mode, self.placement.mode) = (Mode::Audit, None, None);
        self
    }

    /// When habits begin to count against an identity.
    pub fn learns_until(&self) -> Timestamp {
        self.access.learn_for.after(self.since)
    }
}

/// Every policy, in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Policies(Vec<Arc<Policy>>);

impl Policies {
    /// The policy that governs a namespace with `labels`: the highest priority, then the first name.
    pub fn governing(&self, labels: &Labels) -> Option<&Arc<Policy>> {
        self.0.iter().find(|policy| policy.selector.matches(labels))
    }

    /// Every policy, in order of precedence.
    pub fn iter(&self) -> std::slice::Iter<'_, Arc<Policy>> {
        self.0.iter()
    }
}

impl<P: Into<Arc<Policy>>> FromIterator<P> for Policies {
    fn from_iter<I: IntoIterator<Item = P>>(policies: I) -> Self {
        let mut policies: Vec<Arc<Policy>> = policies.into_iter().map(Into::into).collect();
        policies.sort_by_cached_key(|policy| (Reverse(policy.priority), policy.name.clone()));
        Self(policies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_priority_wins_and_names_break_ties() {
        let policy = |name: &str, priority| Policy { name: name.into(), priority, ..Policy::default() };
        let policies = Policies::from_iter([policy("a", 0), policy("c", 5), policy("b", 5)]);
        assert_eq!(policies.governing(&Labels::new()).unwrap().name, "b");
    }
}
