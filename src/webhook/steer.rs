//! Hands a new pod to the second scheduler, while that scheduler works.

use std::sync::{LazyLock, atomic::Ordering};

use prometheus::IntCounter;
use serde_json::json;

use super::{
    Context,
    review::{Response, Review},
};
use crate::cluster::{PodView, metric, names};

static STEERED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new("wardkeep_placement_steered_total", "Pods handed to Wardkeep's scheduler"))
});

pub(super) fn admit(context: &Context, review: &Review) -> Response {
    let wanted = context.coverage.policy(review.namespace()).is_some_and(|policy| policy.steers());
    if !(wanted && context.scheduler_works.load(Ordering::Relaxed) && review.pod().is_some_and(is_free)) {
        return review.allow();
    }
    STEERED.inc_by((!review.is_dry_run()).into());
    review.set([("/spec/schedulerName", json!(names::WARDKEEP))])
}

/// Whether nobody has chosen a node or a scheduler for the pod.
fn is_free(pod: PodView) -> bool {
    pod.scheduler == "default-scheduler" && pod.node.is_none() && !pod.is_per_node()
}
