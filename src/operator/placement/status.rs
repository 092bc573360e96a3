//! Placement's part of a policy's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::Placement;
use crate::{
    api::{Conditions, IsolationStatus, PlacementStatus},
    domain::Policy,
    webhook::access::{List, News},
};

/// What it should say. A new leader leaves what is `stored` until it knows better.
pub fn status(
    placement: &Placement,
    news: &News,
    policy: &Policy,
    stored: Option<&PlacementStatus>,
    now: Timestamp,
) -> Option<PlacementStatus> {
    let found = placement.term.lock();
    let mut status = found.statuses.get(&policy.name).or(stored)?.clone();
    status.pairs_if_steered = match &found.if_steered {
        Some(survey) => Some(survey.policies.get(&policy.name).map_or(0, |it| it.total.pairs() as i64)),
        None => stored.and_then(|it| it.pairs_if_steered),
    };
    status.evictions_in_last_hour = match &found.ledger {
        _ if !policy.rotates() => None,
        Some(ledger) => Some(ledger.spent(&policy.name, now) as i64),
        None => stored.and_then(|it| it.evictions_in_last_hour),
    };
    status.denials = news.denials.of(List::Aims, policy, stored.map_or(&[], |it| &it.denials), now);
    Some(status)
}

/// The condition `Isolating`, of a policy that enforces hard isolation.
pub fn isolating(placement: Option<&PlacementStatus>, conditions: &Conditions) -> Condition {
    let (holds, reason, message) = match placement.and_then(|it| it.isolation) {
        None => (None, "NotSurveyed", "no namespace has been surveyed under it yet"),
        Some(IsolationStatus { unprotected: 1.., .. }) => (
            Some(false),
            "Unprotected",
            "some pods are older than their isolation; kubectl rollout restart protects them",
        ),
        Some(IsolationStatus { exposed: 1.., .. }) => (
            Some(false),
            "Exposed",
            "some pods are on a node, or beside a pod, that they would not accept now; restart them or turn rotation on",
        ),
        Some(_) => (Some(true), "Isolating", "every pod carries its isolation, and it holds"),
    };
    conditions.make("Isolating", holds, reason, message)
}
