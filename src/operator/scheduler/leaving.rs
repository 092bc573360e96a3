//! Hands the second scheduler's pods back before `helm uninstall` removes it.
//!
//! A hook that is a Job would fail the uninstall whenever it could not run. So the chart's hook is a ConfigMap: Helm
//! creates it, which is the notice, and deletes it, which a webhook that fails open holds up until the work is done.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    },
};
use kube_runtime::watcher::Config;
use tokio::time::{sleep, timeout};
use warp::{Filter, Reply, reply::Response};

use super::{
    SchedulerWatch,
    stranded::{Fate, Outage},
};
use crate::{
    cluster::{Authority, Cache, Process, names, serve},
    domain::Period,
    operator::Operator,
    webhook::registration::{LEAVE, LEAVE_SECONDS},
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
        let (scheduler, operator, token) = (self.clone(), operator.clone(), authority.token(LEAVE));
        let is_ours = move |hook: String, offered: String| {
            std::future::ready((hook == LEAVE && token.admits(&offered)).then_some(()).ok_or_else(warp::reject))
        };
        let answer = move |body: Bytes| scheduler.clone().hold(operator.clone(), body);
        warp::path!("admit" / String / String).and_then(is_ours).untuple_one().and(serve::body()).then(answer).boxed()
    }

    async fn hold(self: Arc<Self>, operator: Arc<Operator>, body: Bytes) -> Response {
        let review = serde_json::from_slice::<AdmissionReview<DynamicObject>>(&body).ok();
        let Some(request): Option<AdmissionRequest<DynamicObject>> = review.and_then(|review| review.try_into().ok())
        else {
            return serve::failure(StatusCode::BAD_REQUEST, "not an AdmissionReview");
        };
        let since = request.old_object.as_ref().and_then(|map| Some(map.creation_timestamp()?.0));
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
        let mut response = AdmissionResponse::from(&request);
        response.warnings = Some(named.chain(more).collect());
        warp::reply::json(&response.into_review()).into_response()
    }
}
