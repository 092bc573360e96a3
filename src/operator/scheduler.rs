//! Whether pods may be handed to the second scheduler. A pod cannot be taken back, so any doubt means no.

use std::{
    str::FromStr,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;

use super::{Operator, PASS, lease::LeaseWatch};
use crate::{
    cluster::{Phase, every, names},
    domain::Period,
};

/// The scheduler renews its Lease every two seconds.
const FRESH_FOR: Period = Period::seconds(10);
/// A scheduler that leaves a pod unanswered and binds no other for this long is stuck.
const ANSWER_WITHIN: Period = Period::seconds(30);

/// A Kubernetes version, of which only the minor number matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version(u32);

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
}

struct Facts {
    scheduler: Version,
    api_server: Version,
    renewed: Option<Timestamp>,
    oldest_queued: Option<Timestamp>,
    latest_bound: Option<Timestamp>,
}

impl Facts {
    fn trouble(&self, now: Timestamp) -> Option<Trouble> {
        if !matches!(self.api_server.0.checked_sub(self.scheduler.0), Some(0 | 1)) {
            Some(Trouble::VersionSkew)
        } else if self.renewed.is_none_or(|renewed| FRESH_FOR.after(renewed) < now) {
            Some(Trouble::SchedulerDown)
        } else {
            // One that goes on binding is only busy, and a tenant's flood must not end steering for all.
            let silent_since = self.oldest_queued?.max(self.latest_bound.unwrap_or_default());
            (ANSWER_WITHIN.after(silent_since) < now).then_some(Trouble::SchedulerStalled)
        }
    }
}

pub struct SchedulerWatch {
    version: Option<Version>,
    api_server_minor: AtomicU32,
    lease: LeaseWatch,
}

impl SchedulerWatch {
    pub async fn start(operator: &Operator, version: Option<Version>) -> anyhow::Result<Self> {
        let lease = LeaseWatch::start(&operator.process, names::SCHEDULER).await;
        Ok(Self { version, api_server_minor: api_server_version(operator).await?.0.into(), lease })
    }

    pub fn trouble(&self, operator: &Operator, now: Timestamp) -> Option<Trouble> {
        let Some(scheduler) = self.version else { return Some(Trouble::NoScheduler) };
        let pods = operator.context.pods.all();
        let handed = || pods.iter().filter(|pod| pod.scheduler == names::WARDKEEP);
        let facts = Facts {
            scheduler,
            api_server: Version(self.api_server_minor.load(Ordering::Relaxed)),
            renewed: self.lease.holder().map(|(_, renewed)| renewed),
            oldest_queued: handed().filter(|pod| pod.phase == Phase::Queued).map(|pod| pod.created).min(),
            latest_bound: handed().filter_map(|pod| pod.bound).max(),
        };
        facts.trouble(now)
    }

    /// Keeps this replica's webhook informed.
    pub async fn keep(&self, operator: &Operator) {
        let inform = async {
            let mut ticks = every(PASS / 2);
            loop {
                ticks.tick().await;
                let trouble = self.trouble(operator, Timestamp::now());
                if operator.context.scheduler_works.swap(trouble.is_none(), Ordering::Relaxed) != trouble.is_none() {
                    tracing::info!(
                        trouble = trouble.map(|it| it.to_string()),
                        works = trouble.is_none(),
                        "the second scheduler changed"
                    );
                }
            }
        };
        let follow_upgrades = async {
            loop {
                tokio::time::sleep(Duration::from_secs(30)).await;
                if let Ok(version) = api_server_version(operator).await {
                    self.api_server_minor.store(version.0, Ordering::Relaxed);
                }
            }
        };
        tokio::join!(inform, follow_upgrades);
    }
}

async fn api_server_version(operator: &Operator) -> anyhow::Result<Version> {
    operator.process.client.apiserver_version().await?.git_version.parse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_are_handed_only_to_a_live_prompt_scheduler_of_a_supported_version() {
        let ago = |seconds: i64| Some(Timestamp::from_second(1000 - seconds).unwrap());
        for (scheduler, renewed, oldest_queued, expected) in [
            ("v1.34.3", ago(2), ago(5), None),
            ("v1.33.0", ago(2), None, None),
            ("v1.32.9", ago(2), None, Some(Trouble::VersionSkew)),
            ("v1.35.0", ago(2), None, Some(Trouble::VersionSkew)),
            ("v1.34.3", ago(11), None, Some(Trouble::SchedulerDown)),
            ("v1.34.3", None, None, Some(Trouble::SchedulerDown)),
            ("v1.34.3", ago(2), ago(31), Some(Trouble::SchedulerStalled)),
        ] {
            let (scheduler, api_server) = (scheduler.parse().unwrap(), "v1.34.1-eks-113cf36".parse().unwrap());
            let trouble = |latest_bound| {
                Facts { scheduler, api_server, renewed, oldest_queued, latest_bound }.trouble(ago(0).unwrap())
            };
            assert_eq!(trouble(ago(31)), expected);
            assert_eq!(trouble(ago(1)), expected.filter(|it| *it != Trouble::SchedulerStalled));
        }
    }
}
