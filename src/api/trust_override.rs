//! TrustOverride: a person's ruling. It lives apart from the policy, so that GitOps does not revert it in an incident.

use jiff::Timestamp;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{DataKind, DataObject, Period, Workload};

/// A person's ruling on a workload, an identity, some data or a policy.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "wardkeep.dev", version = "v1alpha1", kind = "TrustOverride", category = "wardkeep")]
#[kube(doc = "A person's ruling on what Wardkeep found. It is deleted when it expires; what it taught stays.")]
#[kube(printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"))]
#[kube(printcolumn(name = "Identity", type_ = "string", json_path = ".spec.identity"))]
#[kube(printcolumn(name = "Workload", type_ = "string", json_path = ".spec.workload.name"))]
#[kube(printcolumn(name = "In", type_ = "string", json_path = ".spec.workload.namespace", priority = "1"))]
#[kube(printcolumn(name = "Data", type_ = "string", json_path = ".spec.objects[0].name", priority = "1"))]
#[kube(printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy", priority = "1"))]
#[kube(printcolumn(name = "For", type_ = "string", json_path = ".spec.for"))]
#[kube(printcolumn(name = "Author", type_ = "string", json_path = ".spec.author"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a ruling cannot change; create another"},
    {
        "rule": "self.action in ['Leak', 'Pause'] ? !has(self.workload) && !has(self.identity) : has(self.workload) != has(self.identity)",
        "message": "name either a workload or an identity; a Leak or a Pause names neither",
    },
    {"rule": "self.action != 'Exempt' || has(self.identity)", "message": "only an identity can be exempt"},
    {
        "rule": "has(self.objects) ? self.action == 'Leak' || self.action == 'Accept' && has(self.identity) : self.action != 'Leak'",
        "message": "objects go with an identity that is accepted, or with a Leak, which needs them",
    },
    {"rule": "!has(self.window) || self.action == 'Leak'", "message": "a window goes with a Leak"},
    {"rule": "!has(self.policy) || self.action == 'Pause'", "message": "a policy goes with a Pause"},
]))]
pub struct TrustOverrideSpec {
    /// The ruling.
    pub action: Action,
    /// The workload that is ruled on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    /// The identity that is ruled on, as a denial names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub identity: Option<String>,
    /// The data that leaked, or that the identity may use. An Accept without any is for all that was recently refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1024))]
    pub objects: Vec<ObjectName>,
    /// For a Leak: those who used the data this long before the ruling are charged with it. By default, 168h.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Period>,
    /// For a Pause: the RiskPolicy. By default, all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub policy: Option<String>,
    /// How long the ruling stands. By default 1h for a Pause, 24h for Exempt, and 168h for the others.
    #[serde(default, rename = "for", skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<Period>,
    /// Why, for the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub reason: Option<String>,
    /// Who ruled. Wardkeep stamps it at admission, over whatever is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

/// What is ruled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    /// It was a false alarm: lift it, and learn the behaviour as normal.
    #[default]
    Accept,
    /// It was real: keep it, and learn the behaviour as misuse.
    Confirm,
    /// The data has leaked: charge those who used it.
    Leak,
    /// Do not judge the identity.
    Exempt,
    /// Refuse the identity all protected data, or hold the workload Untrusted.
    Quarantine,
    /// Act as in Audit.
    Pause,
}

/// One Secret, ConfigMap, claim or identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectName {
    /// Its kind.
    pub resource: DataKind,
    /// Its namespace; a user or group has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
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
    const WEEK: Period = Period::hours(7 * 24);

    /// When the ruling stops applying, and is deleted.
    pub fn expires(&self) -> Timestamp {
        let usual = match self.spec.action {
            Action::Pause => Period::hours(1),
            Action::Exempt => Period::hours(24),
            _ => Self::WEEK,
        };
        self.spec.stands_for.unwrap_or(usual).after(self.covers_until())
    }

    /// The start of the window of a Leak.
    pub fn leaked_since(&self) -> Timestamp {
        let window = self.spec.window.unwrap_or(Self::WEEK).duration();
        self.covers_until().checked_sub(window).unwrap_or(Timestamp::MIN)
    }

    /// The ruling covers what happened before this: the end of the second in which it was made.
    pub fn covers_until(&self) -> Timestamp {
        Period::seconds(1).after(self.creation_timestamp().map(|time| time.0).unwrap_or_default())
    }
}
