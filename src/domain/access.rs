//! Who asks for which data.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Workload;

/// An authenticated user or ServiceAccount.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    /// The user name that the API server authenticated.
    pub name: String,
    /// Its groups.
    pub groups: Vec<String>,
}

impl Agent {
    /// The user name under which a ServiceAccount authenticates.
    pub fn service_account_name(namespace: &str, name: &str) -> String {
        format!("system:serviceaccount:{namespace}:{name}")
    }

    /// The namespace and name of the ServiceAccount that authenticates as `user`.
    pub fn service_account_of(user: &str) -> Option<(&str, &str)> {
        user.strip_prefix("system:serviceaccount:")?.split_once(':')
    }
}

/// The kinds of object that hold data or lead to it, by their resource names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DataKind {
    /// Always protected.
    Secrets,
    /// Protected when a data class names them.
    ConfigMaps,
    /// Protected when a data class names them.
    PersistentVolumeClaims,
    /// Acting as one is protected when a data class names it or is granted to it, or when it has habits.
    ServiceAccounts,
    /// Impersonating one is protected in the same cases.
    Users,
    /// Impersonating one is protected when a data class names it or is granted to it.
    Groups,
}

impl DataKind {
    /// Every kind.
    pub const ALL: [Self; 6] = [
        Self::Secrets,
        Self::ConfigMaps,
        Self::PersistentVolumeClaims,
        Self::ServiceAccounts,
        Self::Users,
        Self::Groups,
    ];

    /// Whether one acts as such an object, rather than reads it.
    pub fn is_identity(self) -> bool {
        matches!(self, Self::ServiceAccounts | Self::Users | Self::Groups)
    }

    /// Whether its objects are in namespaces.
    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Users | Self::Groups)
    }
}

impl fmt::Display for DataKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secrets => "Secret",
            Self::ConfigMaps => "ConfigMap",
            Self::PersistentVolumeClaims => "PersistentVolumeClaim",
            Self::ServiceAccounts => "ServiceAccount",
            Self::Users => "User",
            Self::Groups => "Group",
        })
    }
}

/// One Secret, ConfigMap, claim or identity, or all that a list or watch could return.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DataObject {
    /// Its kind.
    pub kind: DataKind,
    /// `None` stands for every namespace.
    pub namespace: Option<String>,
    /// `None` stands for every name.
    pub name: Option<String>,
}

impl DataObject {
    /// How the names of the Secrets in which Helm keeps its releases begin.
    pub const HELM_PREFIX: &str = "sh.helm.release.v1.";

    /// The name that stands for all that a list of Helm's releases could return.
    pub const HELM_RELEASES: &str = "sh.helm.release.v1.*";

    /// A single object. A user or group has no namespace, and ignores it.
    pub fn named(kind: DataKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: kind.is_namespaced().then(|| namespace.to_owned()), name: Some(name.to_owned()) }
    }

    /// The identity that authenticates as `user`, as something to act as.
    pub fn identity(user: &str) -> Self {
        match Agent::service_account_of(user) {
            Some((namespace, name)) => Self::named(DataKind::ServiceAccounts, namespace, name),
            None => Self::named(DataKind::Users, "", user),
        }
    }

    /// Every Secret in the cluster.
    pub fn every_secret() -> Self {
        Self { kind: DataKind::Secrets, namespace: None, name: None }
    }

    /// The user name of a user or ServiceAccount.
    pub fn user_name(&self) -> Option<String> {
        match self.kind {
            DataKind::ServiceAccounts => {
                Some(Agent::service_account_name(self.namespace.as_ref()?, self.name.as_ref()?))
            }
            DataKind::Users => self.name.clone(),
            _ => None,
        }
    }

    /// Whether it stands for many objects.
    pub fn is_wide(&self) -> bool {
        self.name.is_none() || self.namespace.is_none() && self.kind.is_namespaced()
    }
}

/// A reference can be of any length, and is shown no longer than a real name can be.
impl fmt::Display for DataObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.namespace, &self.name) {
            (Some(namespace), Some(name)) => write!(f, "{} {namespace:.63}/{name:.253}", self.kind),
            (Some(namespace), None) => write!(f, "every {} in {namespace:.63}", self.kind),
            (None, Some(name)) if !self.is_wide() => write!(f, "{} {name:.253}", self.kind),
            (None, Some(name)) => write!(f, "{} {name:.253} in every namespace", self.kind),
            (None, None) => write!(f, "every {} in the cluster", self.kind),
        }
    }
}

/// How the data is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verb {
    /// A `get`.
    Get,
    /// A `list`.
    List,
    /// A `watch`.
    Watch,
    /// A pod or pod template that refers to the object.
    Mount,
    /// A reference that admission added to a pod whose template lacks it. The agent is the pod's ServiceAccount.
    Inject,
    /// Minting a token for the identity, or impersonating it.
    Assume,
    /// Exec, attach, port-forward or debug into a pod that holds the object.
    Enter,
    /// An update, patch or delete.
    Write,
    /// A create that is known to have succeeded. Admission cannot know that: the name may be taken.
    Create,
}

impl Verb {
    /// Whether it is a `get`, `list` or `watch`, which admission never sees.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

/// What the API server made of a request, which only an audit event tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// It was served or, for all that is known, will be.
    Served,
    /// There is no such object.
    Missing,
    /// RBAC refused it.
    Forbidden,
}

/// One request for data, through whichever door it came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessRequest {
    /// When it was made.
    pub at: Timestamp,
    /// Who made it.
    pub agent: Agent,
    /// How it reaches the data.
    pub verb: Verb,
    /// What it reaches, sorted and without repeats.
    pub objects: Vec<DataObject>,
    /// The workload that would get the data, or is entered.
    pub workload: Option<Workload>,
}
