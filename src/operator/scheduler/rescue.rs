//! The leader's loop over stranded pods: deletes those that will be replaced and reports the rest, at a bounded rate.

use std::{collections::HashMap, sync::LazyLock};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, Preconditions},
};
use kube_runtime::events::{Event, EventType};
use prometheus::{IntCounter, IntGauge};
use tokio::time::timeout;

use super::{
    SchedulerWatch,
    stranded::{Fate, Outage, Waiting},
};
use crate::{
    cluster::{
        Events,
        decisions::{Kind, Record},
        every, metric,
    },
    domain::Period,
    operator::{Operator, PASS},
};

const PER_PASS: usize = 20;
/// A deletion has this long, and is not tried again sooner, so that a failing one crowds out no other.
const RETRY: Period = Period::seconds(5);
/// Events expire, so a pod that stays is reported again.
const REMIND: Period = Period::minutes(30);

static STRANDED: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_placement_stranded_pods", "Pods that wait for a lost scheduler, on the leader"))
});
static RECREATED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new("wardkeep_placement_recreated_total", "Stranded pods deleted, for their owners to replace"))
});

pub async fn keep(scheduler: &SchedulerWatch, operator: &Operator) {
    let (mut ticks, mut lost_since, mut resting) = (every(PASS), None, HashMap::new());
    loop {
        ticks.tick().await;
        let (now, leads) = (Timestamp::now(), operator.holds_lease());
        // Without the Lease this replica may be the one that is cut off, so that time does not count.
        lost_since = (scheduler.assess(operator, now).1 && leads).then(|| lost_since.unwrap_or(now));
        let outage =
            lost_since.map(|since| scheduler.notice.given(now).map_or(Outage::unplanned(since), Outage::planned));
        let Some(outage) = outage.filter(|outage| outage.is_due(now)) else {
            STRANDED.set(0);
            resting.clear();
            continue;
        };
        let pods = scheduler.charges(operator);
        STRANDED.set(pods.len() as i64);

        resting.retain(|_, until| now < *until);
        let mut due: Vec<_> =
            pods.iter().filter(|it| !resting.contains_key(&it.pod.uid)).map(|it| (it, outage.fate(it))).collect();
        due.sort_by_key(|(it, fate)| (*fate != Fate::Recreate, it.created));
        due.truncate(PER_PASS);
        let rest = |fate| if fate == Fate::Recreate { RETRY } else { REMIND };
        resting.extend(due.iter().map(|&(it, fate)| (it.pod.uid.clone(), rest(fate).after(now))));
        let work = due.into_iter().map(|(it, fate)| carry_out(fate, it, &operator.process.client));
        _ = timeout(RETRY.duration(), join_all(work)).await;
    }
}

async fn carry_out(fate: Fate, waiting: &Waiting, client: &Client) {
    let (reason, action, outcome) = match fate {
        Fate::Recreate => ("Recreated", "Delete", "it was deleted, and its replacement goes to the default scheduler"),
        Fate::Irreplaceable => ("Stranded", "Report", "it waits until that returns, or you delete it and make it anew"),
        Fate::ByChoice => ("Stranded", "Report", "it waits until that returns, or its template names another"),
    };
    let note = format!("Wardkeep's scheduler is not placing pods: {outcome}");
    if fate == Fate::Recreate && !delete(waiting, &note, client).await {
        return;
    }
    let (reason, action, note) = (reason.into(), action.into(), Some(note));
    let event = Event { type_: EventType::Warning, reason, note, action, secondary: None };
    Events::new(client).publish(event, &waiting.pod).await;
}

/// Whether it was deleted. It is not if it has changed at all, since it may have been given a node.
async fn delete(Waiting { pod, workload, .. }: &Waiting, why: &str, client: &Client) -> bool {
    let (namespace, name) = (&workload.namespace, pod.name.as_deref().unwrap_or_default());
    let unchanged = Preconditions { uid: pod.uid.clone(), resource_version: pod.resource_version.clone() };
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    match pods.delete(name, &DeleteParams::default().preconditions(unchanged)).await {
        Ok(_) => {
            let kind = Kind::Eviction { reason: "Recreated", workload: workload.to_string() };
            Record { subject: name, namespace: Some(namespace), message: why, kind }.log();
            RECREATED.inc();
            return true;
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
        Err(error) => tracing::warn!(namespace, pod = name, %error, "cannot delete a stranded pod"),
    }
    false
}
