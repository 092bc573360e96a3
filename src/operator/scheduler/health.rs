//! Whether pods may be handed to the second scheduler. A pod cannot be taken back, so any doubt means no.

use std::str::FromStr;

use anyhow::Context;
use jiff::Timestamp;

use crate::domain::Period;

/// The scheduler renews its Lease every two seconds.
const FRESH_FOR: Period = Period::seconds(10);
/// A scheduler that leaves a pod unanswered and binds no other for this long is stuck.
const ANSWER_WITHIN: Period = Period::seconds(30);
const LINGERS_FOR: Period = Period::seconds(10);

/// A Kubernetes version, of which only the minor number matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version(u32);

impl Version {
    /// Whether a scheduler of this version may run against `api_server`.
    pub fn suits(self, api_server: Self) -> bool {
        matches!(api_server.0.checked_sub(self.0), Some(0 | 1))
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        text.split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .map(Self)
            .context("expected a version such as v1.34.3")
    }
}

/// Why steering is suspended.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Trouble {
    #[error("the chart's scheduler.enabled is off; new pods go to the default scheduler")]
    NoScheduler,
    #[error(
        "the scheduler may be as new as the API server or one minor version older; helm upgrade picks the right one"
    )]
    VersionSkew,
    #[error("the scheduler's Lease is not being renewed; new pods go to the default scheduler")]
    SchedulerDown,
    #[error("the scheduler is not placing the pods that it was handed; new pods go to the default scheduler")]
    SchedulerStalled,
    #[error("Wardkeep is being uninstalled; new pods go to the default scheduler")]
    Uninstalling,
}

/// Why the scheduler places no pods, given when it last renewed its Lease, and the oldest pod that it has not answered.
pub fn loss(
    renewed: Option<Timestamp>,
    oldest_queued: Option<Timestamp>,
    latest_bound: impl FnOnce() -> Option<Timestamp>,
    now: Timestamp,
) -> Option<Trouble> {
    if renewed.is_none_or(|renewed| FRESH_FOR.after(renewed) < now) {
        return Some(Trouble::SchedulerDown);
    }
    let is_overdue = |since| ANSWER_WITHIN.after(since) < now;
    // One that goes on binding is only busy, and a tenant's flood must not end steering for all.
    (is_overdue(oldest_queued?) && latest_bound().is_none_or(is_overdue)).then_some(Trouble::SchedulerStalled)
}

/// Keeps up a trouble that ends when the waiting pods are deleted, so that their replacements are not handed over too.
#[derive(Default)]
pub struct Lingering(Option<(Trouble, Timestamp)>);

impl Lingering {
    pub fn follow(&mut self, found: Option<Trouble>, now: Timestamp) -> Option<Trouble> {
        if let Some(trouble @ (Trouble::SchedulerStalled | Trouble::Uninstalling)) = found {
            self.0 = Some((trouble, LINGERS_FOR.after(now)));
        }
        found.or(self.0.filter(|&(_, until)| now < until).map(|(trouble, _)| trouble))
    }
}

#[cfg(test)]
mod tests {
    use super::{Trouble::*, *};

    fn ago(seconds: i64) -> Timestamp {
        Timestamp::from_second(1000 - seconds).unwrap()
    }

    #[test]
    fn a_scheduler_suits_an_api_server_of_its_own_or_the_next_minor_version() {
        let api_server = "v1.34.1-eks-113cf36".parse().unwrap();
        let suits = |scheduler: &str| scheduler.parse::<Version>().unwrap().suits(api_server);
        assert_eq!(["v1.32.9", "v1.33.0", "v1.34.3", "v1.35.0"].map(suits), [false, true, true, false]);
    }

    #[test]
    fn a_scheduler_is_lost_when_it_renews_no_lease_or_binds_no_pod() {
        for (renewed, queued, bound, expected) in [
            (Some(2), Some(5), 31, None),
            (Some(2), None, 31, None),
            (Some(11), None, 1, Some(SchedulerDown)),
            (None, None, 1, Some(SchedulerDown)),
            (Some(2), Some(31), 31, Some(SchedulerStalled)),
            (Some(2), Some(31), 1, None),
        ] {
            assert_eq!(loss(renewed.map(ago), queued.map(ago), || Some(ago(bound)), ago(0)), expected);
        }
    }

    #[test]
    fn a_stall_outlasts_the_pods_that_showed_it_and_a_lapsed_lease_does_not_linger() {
        for (trouble, lingers) in [(SchedulerStalled, true), (Uninstalling, true), (SchedulerDown, false)] {
            let mut lingering = Lingering::default();
            assert_eq!(lingering.follow(Some(trouble), ago(10)), Some(trouble));
            assert_eq!(lingering.follow(None, ago(1)), lingers.then_some(trouble));
            assert_eq!(lingering.follow(None, ago(0)), None);
        }
    }
}
