//! TrustOverride: a person's ruling. It lives apart from the policy, so that GitOps does not revert it in an incident.

use jiff::Timestamp;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{DataKind, DataObject, Period, Workload};

/// A ruling on one workload's findings or one identity's denials.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "wardkeep.dev", version = "v1alpha1", kind = "TrustOverride", category = "wardkeep")]
#[kube(doc = "A person's ruling on what Wardkeep found. It is deleted after seven days; what it taught stays.")]
#[kube(printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"))]
#[kube(printcolumn(name = "Identity", type_ = "string", json_path = ".spec.identity"))]
#[kube(printcolumn(name = "Workload", type_ = "string", json_path = ".spec.workload.name"))]
#[kube(printcolumn(name = "Author", type_ = "string", json_path = ".spec.author"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a ruling cannot change; create another"},
    {"rule": "has(self.workload) != has(self.identity)", "message": "name either a workload or an identity"},
    {"rule": "!has(self.objects) || has(self.identity)", "message": "objects go with an identity", "fieldPath": ".objects"},
]))]
pub struct TrustOverrideSpec {
    /// The ruling.
    pub action: Action,
    /// The workload whose findings so far are ruled on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    /// The identity whose denials so far are ruled on, as a denial names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub identity: Option<String>,
    /// The data that the identity may use. Without any, all that it was recently refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub objects: Vec<ObjectName>,
    /// Why, for the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
    /// Who ruled. Wardkeep stamps it at admission, over whatever is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

/// What is ruled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    /// It was a false alarm: lift it, and learn the behaviour as normal.
    Accept,
}

/// One Secret, ConfigMap or claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectName {
    /// Its kind.
    pub resource: DataKind,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl From<&ObjectName> for DataObject {
    fn from(object: &ObjectName) -> Self {
        Self::named(object.resource, &object.namespace, &object.name)
    }
}

impl TrustOverride {
    /// How long a ruling is kept.
    pub const KEPT_FOR: Period = Period::hours(7 * 24);

    /// The ruling covers what happened before this: the end of the second in which it was made.
    pub fn covers_until(&self) -> Timestamp {
        Period::seconds(1).after(self.creation_timestamp().map(|time| time.0).unwrap_or_default())
    }
}
