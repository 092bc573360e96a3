//! The access section of a RiskPolicy. Its comments are what `kubectl explain` shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Agent, DataKind, DataObject, Mode, Period};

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
        // Compiling a pattern allocates, and most are ruled out by how they begin.
        let could = |pattern: &str, name: &str| name.starts_with(pattern.split(['*', '?']).next().unwrap_or_default());
        let named = |name: &String| self.names.iter().any(|it| could(it, name) && WildMatch::new(it).matches(name));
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
