//! What Wardkeep reads from a pod.

use std::{collections::VecDeque, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod, PodCondition, PodSpec, PodStatus},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{Annotations, Container, constraints, quantity};
use crate::{
    domain::{DataObject, Workload},
    formats,
    placement::{
        Resources,
        live::{
            Demands, PlacedBy,
            marks::{self, PodMarks},
        },
    },
};

/// The longest object name. Owner references are not validated, so theirs are cut to it.
const NAME_LIMIT: usize = 253;
const SHARED_DEMANDS: usize = 128;

/// Where a pod is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Its scheduler has not yet said anything about it, or has failed to bind it.
    #[default]
    Queued,
    /// Gated, unschedulable, waiting for claims, or starting.
    Pending,
    /// Its containers have started.
    Running,
    /// Succeeded or failed.
    Finished,
}

/// A pod, reduced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    /// Its name; the namespace is its workload's.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// What it is a replica of.
    pub workload: Workload,
    /// Whether it only mirrors a static pod. A kubelet runs no pod that claims so falsely.
    pub is_mirror: bool,
    /// When it was created.
    pub created: Timestamp,
    /// When it was given its node.
    pub bound: Option<Timestamp>,
    /// When its node took it up.
    pub started: Option<Timestamp>,
    /// When it was told to stop.
    pub stopping: Option<Timestamp>,
    /// When the last of its containers ended.
    pub ended: Option<Timestamp>,
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether its Ready condition holds.
    pub is_ready: bool,
    /// The seconds that it asks for in which to stop.
    pub grace: i64,
    /// The scheduler that it names.
    pub scheduler: String,
    /// The node that it is bound to.
    pub node: Option<String>,
    /// Its address.
    pub ip: Option<String>,
    /// The user name of its ServiceAccount.
    pub service_account: String,
    /// The data that it holds.
    pub objects: Vec<DataObject>,
    /// Its started containers, sidecars included.
    pub containers: Vec<Container>,
    /// How often they have restarted, in all.
    pub restarts: u32,
    /// What it asks of its node.
    pub requests: Resources,
    /// Which nodes and neighbours it accepts.
    pub demands: Arc<Demands>,
    /// The labels that hard isolation selects by.
    pub marks: PodMarks,
    /// The trust that is written on it.
    pub annotations: Annotations,
}

impl PodView {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.workload.namespace
    }

    /// Whether it belongs to its node, so that no scheduler chooses where it runs.
    pub fn is_per_node(&self) -> bool {
        matches!(self.placed_by(), PlacedBy::Static | PlacedBy::DaemonSet)
    }

    /// Who chooses its node. Anyone can name a DaemonSet as an owner, so a pod must also have that controller's label
    /// and be pinned to its node, which admission can refuse and which cannot be added later.
    pub fn placed_by(&self) -> PlacedBy {
        if self.is_mirror {
            PlacedBy::Static
        } else if self.workload.kind == "DaemonSet" && self.marks.is_of_daemon_set && self.demands.is_pinned_by_name {
            PlacedBy::DaemonSet
        } else {
            constraints::scheduler(&self.scheduler)
        }
    }
}

/// A pod that is reduced as it is read, so that a list never holds a page of whole ones.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = Pod)]
#[serde(from = "Pod")]
pub struct ListedPod {
    /// What a watch goes by.
    metadata: ObjectMeta,
    view: PodView,
}

impl From<Pod> for ListedPod {
    fn from(pod: Pod) -> Self {
        let (name, namespace, resource_version) = (pod.metadata.name.clone(), pod.namespace(), pod.resource_version());
        Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, view: pod.into() }
    }
}

impl From<ListedPod> for PodView {
    fn from(pod: ListedPod) -> Self {
        pod.view
    }
}

impl From<Pod> for PodView {
    fn from(pod: Pod) -> Self {
        let (name, namespace) = (pod.name_any(), pod.namespace().unwrap_or_default());
        let is_mirror = pod.annotations().contains_key("kubernetes.io/config.mirror");
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        let considered =
            spec.node_name.is_some() || status.conditions.iter().flatten().any(|it| !is_failed_binding(it));
        let condition = |kind| status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == "True");
        Self {
            workload: workload(&namespace, &name, &pod.metadata, created),
            phase: match status.phase.as_deref() {
                Some("Running") => Phase::Running,
                Some("Succeeded" | "Failed") => Phase::Finished,
                _ if considered || waits_for_claims(&spec) || pod.metadata.deletion_timestamp.is_some() => {
                    Phase::Pending
                }
                _ => Phase::Queued,
            },
            service_account: formats::pod::service_account(&namespace, &spec),
            objects: formats::pod::references(&namespace, &spec),
            containers: Container::started(&pod.metadata, &spec, &status),
            restarts: restarts(&status),
            requests: quantity::requested(&spec),
            demands: shared(constraints::demands(&spec)),
            marks: marks_on(&pod.metadata),
            bound: condition("PodScheduled").and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            is_ready: condition("Ready").is_some(),
            grace: spec.termination_grace_period_seconds.unwrap_or_default(),
            annotations: Annotations::on(&pod.metadata),
            ended: status.container_statuses.iter().flatten().filter_map(ended).max(),
            stopping: stopping(&pod.metadata),
            started: status.start_time.map(|time| time.0),
            scheduler: spec.scheduler_name.unwrap_or_default(),
            node: spec.node_name,
            ip: status.pod_ip,
            uid: pod.metadata.uid.unwrap_or_default(),
            name,
            is_mirror,
            created,
        }
    }
}

/// Most pods demand one of a few things, and a copy for each would be a third of their memory.
fn shared(demands: Demands) -> Arc<Demands> {
    static LATEST: Mutex<VecDeque<Arc<Demands>>> = Mutex::new(VecDeque::new());
    let mut latest = LATEST.lock();
    let known = latest.iter().position(|it| **it == demands).and_then(|place| latest.remove(place));
    latest.push_front(known.unwrap_or_else(|| demands.into()));
    latest.truncate(SHARED_DEMANDS);
    latest[0].clone()
}

/// A healthy scheduler says nothing of such a pod while its devices or volumes are being found.
fn waits_for_claims(spec: &PodSpec) -> bool {
    let mut volumes = spec.volumes.iter().flatten();
    spec.resource_claims.is_some() || volumes.any(|it| it.persistent_volume_claim.is_some() || it.ephemeral.is_some())
}

/// A tenant can provoke a scheduler's other errors, and must not be able to stop steering by them.
fn is_failed_binding(condition: &PodCondition) -> bool {
    condition.message.as_ref().is_some_and(|message| message.starts_with("running Bind plugin"))
}

fn marks_on(metadata: &ObjectMeta) -> PodMarks {
    let label = |key| metadata.labels.as_ref()?.get(key);
    let time = |text: &String| text.parse().ok().and_then(|it| Timestamp::from_second(it).ok()).unwrap_or_default();
    PodMarks {
        untrusted_since: label(marks::UNTRUSTED_POD).map(time),
        is_of_daemon_set: label(marks::DAEMON_SET_POD).is_some(),
    }
}

fn stopping(metadata: &ObjectMeta) -> Option<Timestamp> {
    let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
    metadata.deletion_timestamp.as_ref()?.0.checked_sub(grace).ok()
}

fn restarts(status: &PodStatus) -> u32 {
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    containers.map(|it| it.restart_count.unsigned_abs()).fold(0, u32::saturating_add)
}

fn ended(container: &ContainerStatus) -> Option<Timestamp> {
    Some(container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0)
}

/// Controllers name what they make after its owner, so the pod alone tells its workload and no ReplicaSet is cached.
fn workload(namespace: &str, pod: &str, metadata: &ObjectMeta, created: Timestamp) -> Workload {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    let (kind, name) = owner.map_or(("Pod", pod), |OwnerReference { kind, name, .. }| {
        let label = |key| metadata.labels.as_ref().and_then(|labels| labels.get(key)).map(String::as_str);
        match (kind.as_str(), name.rsplit_once('-')) {
            ("ReplicaSet", Some((stem, hash))) if label("pod-template-hash") == Some(hash) => ("Deployment", stem),
            ("ReplicaSet", Some((stem, hash))) if label("rollouts-pod-template-hash") == Some(hash) => {
                ("Rollout", stem)
            }
            ("Job", Some((stem, minute))) if is_schedule(minute, created) => ("CronJob", stem),
            _ => (kind, name),
        }
    });
    let cut = |text: &str| text.chars().take(NAME_LIMIT).collect();
    Workload { namespace: namespace.to_owned(), kind: cut(kind), name: cut(name) }
}

/// A CronJob's Job is named for the minute since 1970 at which it was due.
fn is_schedule(minute: &str, created: Timestamp) -> bool {
    let due = minute.parse::<u32>().ok().and_then(|minute| Timestamp::from_second(i64::from(minute) * 60).ok());
    due.is_some_and(|due| created.duration_since(due).abs() < SignedDuration::from_hours(366 * 24))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload_of(kind: &str, name: &str) -> String {
        let pod = json!({"metadata": {
            "name": "p", "namespace": "n", "creationTimestamp": "2027-01-02T00:00:05Z",
            "labels": {"pod-template-hash": "7dc67b5964"},
            "ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": name, "uid": "u", "controller": true}],
        }});
        PodView::from(serde_json::from_value::<Pod>(pod).unwrap()).workload.to_string()
    }

    #[test]
    fn a_pod_belongs_to_what_the_user_deployed() {
        assert_eq!(workload_of("ReplicaSet", "web-7dc67b5964"), "n/Deployment/web");
        assert_eq!(workload_of("ReplicaSet", "bare-set"), "n/ReplicaSet/bare-set");
        assert_eq!(workload_of("Job", "backup-29980800"), "n/CronJob/backup");
        assert_eq!(workload_of("Job", "migrate-20270102"), "n/Job/migrate-20270102");
        assert_eq!(workload_of("StatefulSet", "db"), "n/StatefulSet/db");
    }
}
