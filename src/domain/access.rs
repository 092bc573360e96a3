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
}

/// The kinds of object that hold data, by their resource names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DataKind {
    /// Always protected.
    Secrets,
    /// Protected when a data class names them.
    ConfigMaps,
    /// Protected when a data class names them.
    PersistentVolumeClaims,
}

impl fmt::Display for DataKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secrets => "Secret",
            Self::ConfigMaps => "ConfigMap",
            Self::PersistentVolumeClaims => "PersistentVolumeClaim",
        })
    }
}

/// One Secret, ConfigMap or claim, or all that a list or watch could return.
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

    /// A single object.
    pub fn named(kind: DataKind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: Some(namespace.to_owned()), name: Some(name.to_owned()) }
    }
}

impl fmt::Display for DataObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.namespace, &self.name) {
            (Some(namespace), Some(name)) => write!(f, "{} {namespace}/{name}", self.kind),
            (Some(namespace), None) => write!(f, "every {} in {namespace}", self.kind),
            (None, Some(name)) => write!(f, "{} {name} in every namespace", self.kind),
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
    /// Exec, attach, port-forward or debug into a pod that holds the object.
    Enter,
    /// An update, patch or delete.
    Write,
    /// A create that is known to have succeeded. Admission cannot know that: the name may be taken.
    Create,
}

/// What the API server made of a request, which only an audit event tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
