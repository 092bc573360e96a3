//! What becomes of a pod whose scheduler is lost. Its `schedulerName` cannot be changed, so only a replacement helps.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::{Resource, ResourceExt};

use crate::{
    cluster::{Phase, PodView},
    domain::{Period, Workload},
};

/// The controllers that replace a deleted pod and count nothing against it, as a Job would.
const REPLACERS: [(&str, &str); 3] =
    [("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")];

/// A pod that names the second scheduler and has no node.
pub struct Waiting {
    /// With the uid and the resource version that it had when it was seen so.
    pub pod: ObjectReference,
    pub workload: Workload,
    pub created: Timestamp,
    /// Whether the scheduler has yet to say anything about it.
    pub is_queued: bool,
    /// Whether it has failed or is being deleted, and so needs no node.
    pub is_over: bool,
    is_replaceable: bool,
}

impl Waiting {
    pub fn of(pod: Pod) -> Self {
        let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let is_replaceable = controller.is_some_and(|it| REPLACERS.contains(&(&it.api_version, &it.kind)));
        let (reference, is_deleted) = (pod.object_ref(&()), pod.metadata.deletion_timestamp.is_some());
        let reference = ObjectReference { resource_version: pod.resource_version(), ..reference };
        let PodView { workload, created, phase, .. } = pod.into();
        let (is_queued, is_over) = (phase == Phase::Queued, is_deleted || phase == Phase::Finished);
        Self { pod: reference, workload, created, is_queued, is_over, is_replaceable }
    }
}

/// What to do about a stranded pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Delete it, so that its controller makes another for the default scheduler.
    Recreate,
    /// Say so, and leave it: nothing would replace it, or its Job would count a failure.
    Irreplaceable,
    /// Say so, and leave it: its replacement would name the same scheduler.
    ByChoice,
}

/// A time in which the scheduler places nothing, and no pod is steered.
#[derive(Clone, Copy)]
pub struct Outage {
    /// A pod made after this was not steered, and names the scheduler itself.
    steered_until: Timestamp,
    /// Until then the pods are left alone.
    due: Timestamp,
}

impl Outage {
    /// The scheduler's other replica takes over within 17 s of the last renewal, which was 10 s before `since`.
    pub fn unplanned(since: Timestamp) -> Self {
        Self::new(since, Period::seconds(10))
    }

    /// The scheduler still runs, and has a moment to finish its queue.
    pub fn planned(since: Timestamp) -> Self {
        Self::new(since, Period::seconds(2))
    }

    /// Every replica has stopped steering within `lag`. Replacements come as much later again, whatever the clocks say.
    fn new(since: Timestamp, lag: Period) -> Self {
        Self { steered_until: lag.after(since), due: lag.times(2).after(since) }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due <= now
    }

    pub fn fate(&self, pod: &Waiting) -> Fate {
        if !pod.is_replaceable {
            Fate::Irreplaceable
        } else if self.steered_until < pod.created {
            Fate::ByChoice
        } else {
            Fate::Recreate
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1000 + second).unwrap()
    }

    fn owned_by(api_version: &str, kind: &str, is_controller: bool) -> Value {
        json!([{"apiVersion": api_version, "kind": kind, "name": "o", "uid": "u", "controller": is_controller}])
    }

    fn fate(owners: Value, created: Timestamp) -> Fate {
        let pod = json!({"metadata": {"name": "p", "creationTimestamp": created, "ownerReferences": owners}});
        Outage::unplanned(at(0)).fate(&Waiting::of(from_value(pod).unwrap()))
    }

    #[test]
    fn only_a_pod_that_its_controller_replaces_for_free_is_deleted() {
        for (owners, expected) in [
            (owned_by("apps/v1", "ReplicaSet", true), Fate::Recreate),
            (owned_by("apps/v1", "StatefulSet", true), Fate::Recreate),
            (owned_by("v1", "ReplicationController", true), Fate::Recreate),
            (owned_by("apps/v1", "ReplicaSet", false), Fate::Irreplaceable),
            (owned_by("apps.kruise.io/v1beta1", "StatefulSet", true), Fate::Irreplaceable),
            (owned_by("batch/v1", "Job", true), Fate::Irreplaceable),
            (json!([]), Fate::Irreplaceable),
        ] {
            assert_eq!(fate(owners.clone(), at(-60)), expected, "{owners}");
        }
    }

    #[test]
    fn a_replacement_that_names_the_scheduler_again_is_not_deleted_again() {
        let first_deletion = (0..).map(at).find(|&now| Outage::unplanned(at(0)).is_due(now)).unwrap();
        assert_eq!(first_deletion, at(20));
        assert_eq!(fate(owned_by("apps/v1", "ReplicaSet", true), at(10)), Fate::Recreate);
        assert_eq!(fate(owned_by("apps/v1", "ReplicaSet", true), first_deletion), Fate::ByChoice);
    }
}
