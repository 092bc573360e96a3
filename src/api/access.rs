//! What a RiskPolicy's status says of the gate.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::{Action, TrustOverride};
use crate::domain::{Cause, Mode, Period};

/// The state of the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessStatus {
    /// Where requests are seen.
    #[serde(deserialize_with = "known")]
    pub doors: Vec<Door>,
    /// How late audit events have been in the last five minutes, at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit_lag: Option<Period>,
    /// Until then only decoys and grants deny.
    pub learning_until: Time,
    /// How many identities had a denial, or a would-be denial, this week that nobody has ruled on.
    #[serde(default)]
    pub open_denials: i32,
    /// The latest denial, or would-be denial, of each of the last ten identities that had one this week.
    #[serde(default, deserialize_with = "known", skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// The latest use of a break-glass group by each of the last ten identities that made one this week.
    #[serde(default, deserialize_with = "known", skip_serializing_if = "Vec::is_empty")]
    pub break_glass: Vec<Denial>,
}

/// Leaves out what names a later version's door or cause. After a rollback, that would make every policy unreadable.
fn known<'de, D: Deserializer<'de>, T: DeserializeOwned>(list: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<serde_json::Value>::deserialize(list)?.into_iter().flat_map(T::deserialize).collect())
}

/// A place where requests are seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Door {
    /// The validating webhook. It sees mounts, exec, tokens and writes, and never get, list or watch.
    #[default]
    Admission,
    /// The authorization webhook, which sees get, list, watch and impersonation.
    Authorizer,
    /// Audit events, which show everything afterwards, and so refuse nothing.
    Audit,
}

/// A request that the gate objected to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    /// When.
    pub time: Time,
    /// Whose history was judged.
    pub identity: String,
    /// Where the request was seen.
    #[serde(default)]
    pub door: Door,
    /// The mode at the time. Only in Enforce, and not at the door Audit, can a request really be refused.
    pub mode: Mode,
    /// Which step of the gate settled it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// What the caller was told, or would have been: the reasons, and the command that lifts the denial.
    pub message: String,
}

impl Denial {
    /// Whether a data class asks for it, so that no Accept lifts it.
    pub fn is_by_class(&self) -> bool {
        matches!(self.cause, Some(Cause::Decoy | Cause::Grant))
    }

    /// Whether `ruling` has lifted it, or upheld it.
    pub fn is_settled_by(&self, ruling: &TrustOverride) -> bool {
        let answers = match ruling.spec.action {
            Action::Accept => !self.is_by_class(),
            action => matches!(action, Action::Confirm | Action::Quarantine),
        };
        answers && ruling.spec.identity.as_ref() == Some(&self.identity) && self.time.0 < ruling.covers_until()
    }

    /// Of denials with one topic, status lists the latest.
    pub fn topic(&self) -> (&str, bool) {
        (&self.identity, self.door == Door::Audit)
    }
}
