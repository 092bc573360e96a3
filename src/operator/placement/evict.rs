//! Takes one pod off its node, and says why in an Event, the log and a metric.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, PostParams, Preconditions},
};
use kube_runtime::events::{Event, EventType};
use prometheus::{IntCounterVec, Opts};

use crate::{
    cluster::{
        Events,
        decisions::{Kind, Record},
        metric,
    },
    placement::live::Resident,
};

static EVICTIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    metric(IntCounterVec::new(Opts::new("wardkeep_placement_evictions_total", "Pods taken off a node"), &["reason"]))
});

/// A pod to remove. Its uid is checked, since a StatefulSet's replacement has the same name.
pub struct Removal {
    pub pod: Resident,
    /// The seconds that it has in which to stop.
    pub grace: i64,
    /// One word for the Event and the metric.
    pub reason: &'static str,
    pub why: String,
}

impl Removal {
    /// Asks the Eviction API, which answers 429 if a disruption budget forbids it.
    pub async fn evict(&self, client: &Client, dry_run: bool) -> kube::Result<()> {
        let post_options = PostParams { dry_run, field_manager: None };
        let params = EvictParams { delete_options: Some(self.params()), post_options };
        self.api(client).evict(&self.pod.name, &params).await.map(drop)
    }

    /// Heeds no disruption budget.
    pub async fn delete(&self, client: &Client) -> kube::Result<()> {
        self.api(client).delete(&self.pod.name, &self.params()).await.map(drop)
    }

    pub async fn announce(&self, client: &Client) {
        let (namespace, name) = (&self.pod.workload.namespace, &self.pod.name);
        let kind = Kind::Eviction { reason: self.reason, workload: self.pod.workload.to_string() };
        Record { subject: name, namespace: Some(namespace), message: &self.why, kind }.log();
        EVICTIONS.with_label_values(&[self.reason]).inc();
        let pod = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(namespace.clone()),
            name: Some(name.clone()),
            uid: Some(self.pod.uid.clone()),
            ..ObjectReference::default()
        };
        let (reason, note) = (self.reason.into(), Some(self.why.clone()));
        let event = Event { type_: EventType::Warning, reason, note, action: "Evict".into(), secondary: None };
        Events::new(client).publish(event, &pod).await;
    }

    fn params(&self) -> DeleteParams {
        let same_pod = Preconditions { uid: Some(self.pod.uid.clone()), resource_version: None };
        DeleteParams::default().preconditions(same_pod).grace_period(self.grace.try_into().unwrap_or(u32::MAX))
    }

    fn api(&self, client: &Client) -> Api<Pod> {
        Api::namespaced(client.clone(), &self.pod.workload.namespace)
    }
}
