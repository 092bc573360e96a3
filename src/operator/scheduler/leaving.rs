//! Hands the second scheduler's pods back before `helm uninstall` removes it.
//!
//! A hook that is a Job would fail the uninstall whenever it could not run. So the chart's hook is a ConfigMap: Helm
//! creates it, which is the notice, and deletes it, which a webhook that fails open holds up until the work is done.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use kube_runtime::watcher::Config;
use serde::de::IgnoredAny;
use tokio::time::{sleep, timeout};
use warp::{Filter, reply};

use super::{
    SchedulerWatch,
    stranded::{Fate, Outage},
};
use crate::{
    cluster::{Authority, Cache, Process, names, serve},
    domain::Period,
    operator::Operator,
    webhook::{
        self, Response, Review, decoded,
        registration::{LEAVE, LEAVE_SECONDS},
    },
};

/// The notice of an uninstall that was interrupted lapses.
const VALID_FOR: Period = Period::minutes(1);
/// Leaves time to answer before the API server stops waiting.
const HOLD: Duration = Duration::from_secs(LEAVE_SECONDS as u64 - 5);
const POLL: Duration = Duration::from_millis(200);
/// Helm prints this many of the pods that stay.
const NAMED: usize = 20;

/// The chart's hook.
pub struct Notice(Cache<Timestamp>);

impl Notice {
    pub async fn watch(process: &Process) -> Self {
        let api = Api::namespaced(process.client.clone(), &process.namespace);
        let config = Config::default().fields(&format!("metadata.name={}", names::LEAVING));
        let cache =
            Cache::watch(api, config, |map: ConfigMap| map.creation_timestamp().map_or(Timestamp::MIN, |it| it.0));
        cache.synced().await;
        Self(cache)
    }

    /// When the uninstall began, if one is under way.
    pub fn given(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.all().first().map(|since| **since).filter(|&since| now < VALID_FOR.after(since))
    }
}

impl SchedulerWatch {
    /// The webhook that holds Helm up. It only waits, and always allows.
    pub fn route(self: &Arc<Self>, operator: &Arc<Operator>, authority: &Authority) -> serve::Routes {
        let (scheduler, operator) = (self.clone(), operator.clone());
        let answer = move |(), body: Bytes| scheduler.clone().hold(operator.clone(), body);
        webhook::posted_to([(LEAVE, ())], authority).then(answer).boxed()
    }

    async fn hold(self: Arc<Self>, operator: Arc<Operator>, body: Bytes) -> reply::Response {
        let Ok(review) = Review::<IgnoredAny>::parse(&body) else {
            return serve::failure(StatusCode::BAD_REQUEST, "not an AdmissionReview");
        };
        let since = review.old_object.and_then(|notice| decoded(notice.metadata.creation_timestamp));
        let outage = Outage::planned(since.unwrap_or_default());
        let is_pending = || self.charges(&operator).iter().any(|pod| outage.fate(pod) == Fate::Recreate);
        let settled = async {
            while !outage.is_due(Timestamp::now()) || is_pending() {
                sleep(POLL).await;
            }
        };
        _ = timeout(HOLD, settled).await;

        let left = self.charges(&operator);
        let named = left.iter().take(NAMED).map(|it| {
            let (namespace, name) = (&it.workload.namespace, it.pod.name.as_deref().unwrap_or_default());
            format!("pod {namespace}/{name} waits for Wardkeep's scheduler: delete it and make it anew")
        });
        let more = (left.len() > NAMED).then(|| format!("so do {} more pods", left.len() - NAMED));
        let mut response = Response::allow();
        response.warnings.extend(named.chain(more));
        response.to(&review.uid)
    }
}
