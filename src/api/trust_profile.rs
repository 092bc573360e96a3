//! TrustProfile: what Wardkeep knows of one workload.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    domain::{Period, Standing, TrustScore, TrustState, Workload},
    trust::Evidence,
};

/// Kinds whose profiles have plain names.
const BUILT_IN: [&str; 9] =
    ["CronJob", "DaemonSet", "Deployment", "Job", "Node", "Pod", "ReplicaSet", "ReplicationController", "StatefulSet"];
const PLAIN_NAME_LIMIT: usize = 200;
const RECENT_SCORES: usize = 12;

/// A workload, and how it is learned.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "wardkeep.dev", version = "v1alpha1", kind = "TrustProfile", namespaced, category = "wardkeep")]
#[kube(status = "TrustProfileStatus")]
#[kube(doc = "How far one workload is trusted, and why. Wardkeep makes one for each; declare one to tune it.")]
#[kube(validation = Rule::new(naming_rule()).message("metadata.name must be the subject's kind in lower case, a dash and its name, such as deployment-web"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Score", type_ = "integer", json_path = ".status.score"))]
#[kube(printcolumn(name = "Threshold", type_ = "integer", json_path = ".status.threshold"))]
#[kube(printcolumn(name = "Why", type_ = "string", json_path = ".status.conditions[0].message", priority = "1"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct TrustProfileSpec {
    /// The workload, in the profile's namespace.
    pub subject: Subject,
    /// Overrides the policy's trust.learnFor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learn_for: Option<Period>,
}

fn naming_rule() -> String {
    format!(
        "!(self.spec.subject.kind in {BUILT_IN:?}) || size(self.spec.subject.name) > {PLAIN_NAME_LIMIT} || \
         self.metadata.name.startsWith(self.spec.subject.kind.lowerAscii() + '.') || \
         self.metadata.name == self.spec.subject.kind.lowerAscii() + '-' + self.spec.subject.name"
    )
}

/// A workload in the profile's namespace or, in Wardkeep's own, a Node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "the subject cannot change"}]))]
pub struct Subject {
    /// Its kind, such as Deployment.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// The authority on a workload's trust.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrustProfileStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The worst state among the workload's pods and standing findings.
    pub state: TrustState,
    /// From 0 to 100, the lowest among its pods. Small moves are not written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<TrustScore>,
    /// The last twelve scores that were written, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent_scores: Vec<TrustScore>,
    /// A score below this is the alarm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<TrustScore>,
    /// Trusted: the state, with the reason in words. Complete: no log line was passed over in the last ten minutes.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What has been learned of each running container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<ContainerStatus>,
    /// The alarms that stand, up to 100, or else the latest ten of the last seven days.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl TrustProfileStatus {
    /// What `recent_scores` become when `score` is shown. They change only with the score, and so cost no write.
    pub fn scores_after(old: Option<&Self>, score: Option<TrustScore>) -> Vec<TrustScore> {
        let mut scores = old.map(|old| old.recent_scores.clone()).unwrap_or_default();
        scores.extend(score.filter(|score| scores.last() != Some(score)));
        scores.split_off(scores.len().saturating_sub(RECENT_SCORES))
    }

    /// The state with its score.
    pub fn standing(&self) -> Standing {
        Standing { state: self.state, score: self.score }
    }
}

/// What has been learned of one container, over all replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerStatus {
    /// Its name.
    pub name: String,
    /// Its running image. Another image, command, list of arguments or environment is learned anew.
    pub image: String,
    /// Its model, or what the model waits for.
    pub model: String,
}

/// An alarm, or a quarantine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The pod or node that behaved unexpectedly. A quarantine has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod: String,
    /// The container whose log showed it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub container: String,
    /// When it began.
    pub first_seen: Time,
    /// When the finding lapses, unless the behaviour goes on or a ruling holds it.
    pub held_until: Time,
    /// The lowest score.
    pub score: TrustScore,
    /// The unexpected events, as masked templates.
    pub evidence: Vec<Evidence>,
    /// Who ruled it a false alarm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
    /// The ruling that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<Hold>,
}

/// A TrustOverride that keeps a finding standing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    /// What was ruled.
    pub ruled: Ruled,
    /// Who ruled.
    pub author: String,
    /// When the ruling expires.
    pub until: Time,
    /// The command that ends it sooner.
    pub lift: String,
    /// The pods that a quarantine found, up to 100. They stay in it if relabelling takes them out of the workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}

/// How a ruling holds a finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Ruled {
    /// The alarm was real.
    Confirmed,
    /// The whole workload is Untrusted, whatever it logs.
    Quarantined,
}

impl Finding {
    /// When it stops counting, unless it is accepted.
    pub fn lapses(&self) -> Timestamp {
        self.held_by.iter().fold(self.held_until.0, |until, hold| until.max(hold.until.0))
    }

    /// Whether it still counts.
    pub fn stands(&self, now: Timestamp) -> bool {
        self.accepted_by.is_none() && now < self.lapses()
    }

    /// Whether it is a person's word alone, which no Accept lifts.
    pub fn is_quarantine(&self) -> bool {
        self.held_by.as_ref().is_some_and(|hold| hold.ruled == Ruled::Quarantined)
    }

    /// Whether it is about this pod in particular.
    pub fn names(&self, pod: &str) -> bool {
        self.pod == pod || self.held_by.iter().flat_map(|hold| &hold.pods).any(|name| name == pod)
    }

    /// Whether it counts against a pod of its workload. It passes to younger pods, so that a restart sheds nothing.
    pub fn blames(&self, pod: &str, created: Timestamp, now: Timestamp) -> bool {
        self.stands(now) && (self.is_quarantine() || self.names(pod) || created >= self.first_seen.0)
    }
}

impl TrustProfile {
    /// The name of `workload`'s profile. A kind and name come from an owner reference, which may hold any text, so
    /// unusual ones are hashed: no workload is left without a valid name, and none can take another's.
    pub fn name_for(Workload { kind, name, .. }: &Workload) -> String {
        if BUILT_IN.contains(&kind.as_str()) && name.len() <= PLAIN_NAME_LIMIT && is_dns_subdomain(name) {
            return format!("{}-{name}", kind.to_lowercase());
        }
        let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(40).collect::<String>();
        let hash = format!("{:.10x}", Sha256::digest(format!("{}/{kind}/{name}", kind.len())));
        let parts = [letters(kind), letters(name), hash];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".").to_lowercase()
    }

    /// The workload that the profile is about.
    pub fn workload(&self) -> Workload {
        let Subject { kind, name } = self.spec.subject.clone();
        Workload { namespace: self.namespace().unwrap_or_default(), kind, name }
    }
}

fn is_dns_subdomain(name: &str) -> bool {
    let allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    name.split('.').all(|part| !part.is_empty() && part.trim_matches('-') == part && part.chars().all(allowed))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(kind: &str, name: &str) -> String {
        TrustProfile::name_for(&Workload { namespace: "n".into(), kind: kind.into(), name: name.into() })
    }

    #[test]
    fn a_look_alike_owner_cannot_take_a_workloads_profile() {
        assert_eq!(name("Deployment", "web"), "deployment-web");
        assert_ne!(name("DEPLOYMENT", "web"), "deployment-web");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_owner_gets_a_valid_name(kind in "Pod|.{1,253}", owner in "[a-z.-]{1,9}|.{1,253}") {
            let name = name(&kind, &owner);
            prop_assert!(name.len() <= 253 && is_dns_subdomain(&name), "{}", name);
        }
    }
}
