//! Prepares a new pod for placement: its hard isolation, its label if it is Untrusted, and the second scheduler.
//!
//! A DaemonSet's own pods never come here. Two webhooks give this answer, so a second time it changes nothing.

use std::sync::{LazyLock, atomic::Ordering};

use jiff::Timestamp;
use prometheus::IntCounter;
use serde_json::json;

use super::siting::Review;
use crate::{
    cluster::{PodView, metric, names, shield},
    domain::{Isolation, Labels, Policy, TrustState},
    placement::live::marks,
    webhook::{Context, response::Response},
};

static STEERED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new("wardkeep_placement_steered_total", "Pods handed to Wardkeep's scheduler"))
});

/// `is_binding` if the API server took the namespace to be under hard isolation.
pub fn admit(context: &Context, review: &Review, is_binding: bool) -> Response {
    let (Some(home), Some(pod), Some(object)) =
        (context.coverage.home(review.namespace()), review.pod(), &review.object)
    else {
        return if is_binding {
            Response::deny("this pod cannot be isolated yet; try again")
        } else {
            Response::allow()
        };
    };
    let mut fields = Vec::new();
    fields.extend(relabelled(context, &pod, object.metadata.labels()).map(|it| ("/metadata/labels", json!(it))));
    let policy = home.policy.as_deref();
    if policy.is_some_and(Policy::isolates) {
        let Some(mut affinity) = object.spec.affinity() else {
            return Response::deny("this pod cannot be isolated, since its affinity takes over 1 MiB");
        };
        shield::add(&mut affinity, &home, context.coverage.exempt());
        fields.push(("/spec/affinity", affinity));
    }
    let is_free = object.spec.is_left_to_the_default_scheduler();
    if is_free && policy.is_some_and(Policy::steers) && context.scheduler_works.load(Ordering::Relaxed) {
        STEERED.inc_by((!review.is_dry_run()).into());
        fields.push(("/spec/schedulerName", json!(names::WARDKEEP)));
    }
    if fields.is_empty() { Response::allow() } else { Response::set(fields) }
}

/// Its labels, if they must change. A new pod inherits its workload's findings, and a scheduler would place it before
/// the leader could label it.
fn relabelled(context: &Context, pod: &PodView, mut labels: Labels) -> Option<Labels> {
    let now = Timestamp::now();
    let is_heeded = || context.coverage.in_force().iter().any(|it| it.isolation() == Isolation::AvoidUntrusted);
    if context.profiles.distrust(pod, now) == Some(TrustState::Untrusted) && is_heeded() {
        labels.insert(marks::UNTRUSTED_POD.into(), now.as_second().to_string());
    } else {
        labels.remove(marks::UNTRUSTED_POD)?;
    }
    Some(labels)
}

/// Only a pod that claims a DaemonSet's label without being a DaemonSet's is sent here.
pub fn refuse_poser() -> Response {
    Response::deny(format!(
        "the label {} exempts a pod from hard isolation, so only a DaemonSet's controller may set it; remove it",
        marks::DAEMON_SET_POD
    ))
}
