//! The second scheduler, as the operator sees it: whether it can be handed pods, and what becomes of those that it has.

mod health;
mod leaving;
mod rescue;
mod stranded;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use health::Lingering;
pub use health::{Trouble, Version};
use jiff::Timestamp;
use kube::Api;
use kube_runtime::watcher::Config;
use leaving::Notice;
use parking_lot::Mutex;
use stranded::Waiting;

use super::{Operator, PASS, lease::LeaseWatch};
use crate::cluster::{Cache, every, names};

/// How often the API server is asked for its version.
const UPGRADES: Duration = Duration::from_secs(30);

pub struct SchedulerWatch {
    version: Option<Version>,
    api_server: Mutex<Version>,
    lease: LeaseWatch,
    /// The pods that it was handed and has not bound.
    waiting: Cache<Waiting>,
    notice: Notice,
    lingering: Mutex<Lingering>,
}

impl SchedulerWatch {
    pub async fn start(operator: &Operator, version: Option<Version>) -> anyhow::Result<Arc<Self>> {
        let process = &operator.process;
        let unbound = Config::default().fields(&format!("spec.schedulerName={},spec.nodeName=", names::WARDKEEP));
        let waiting = Cache::watch(Api::all(process.client.clone()), unbound, Waiting::of);
        let (lease, notice, ()) =
            tokio::join!(LeaseWatch::start(process, names::SCHEDULER), Notice::watch(process), waiting.synced());
        let api_server = api_server_version(operator).await?.into();
        Ok(Arc::new(Self { version, api_server, lease, waiting, notice, lingering: Mutex::default() }))
    }

    /// Why steering is suspended. This replica's webhook knows it before the caller does.
    pub fn trouble(&self, operator: &Operator, now: Timestamp) -> Option<Trouble> {
        self.assess(operator, now).0
    }

    /// The trouble, and whether the scheduler places no pods. One of the wrong version may well go on.
    fn assess(&self, operator: &Operator, now: Timestamp) -> (Option<Trouble>, bool) {
        let mut lingering = self.lingering.lock();
        let loss = lingering.follow(self.loss(operator, now), now);
        let is_skewed = self.version.is_some_and(|version| !version.suits(*self.api_server.lock()));
        let trouble = is_skewed.then_some(Trouble::VersionSkew).or(loss);
        let works = trouble.is_none();
        if operator.context.scheduler_works.swap(works, Ordering::Relaxed) != works {
            tracing::info!(trouble = trouble.map(|it| it.to_string()), works, "the second scheduler changed");
        }
        (trouble, loss.is_some())
    }

    fn loss(&self, operator: &Operator, now: Timestamp) -> Option<Trouble> {
        if self.version.is_none() {
            return Some(Trouble::NoScheduler);
        } else if self.notice.given(now).is_some() {
            return Some(Trouble::Uninstalling);
        }
        let oldest_queued = self.waiting.all().iter().filter(|pod| pod.is_queued).map(|pod| pod.created).min();
        let latest_bound = || {
            let pods = operator.context.pods.all();
            pods.iter().filter(|pod| pod.scheduler == names::WARDKEEP).filter_map(|pod| pod.bound).max()
        };
        health::loss(self.lease.holder().map(|(_, renewed)| renewed), oldest_queued, latest_bound, now)
    }

    /// The waiting pods that are Wardkeep's to look after.
    fn charges(&self, operator: &Operator) -> Vec<Arc<Waiting>> {
        let (mut pods, exempt) = (self.waiting.all(), operator.context.coverage.exempt());
        pods.retain(|pod| !pod.is_over && !exempt.contains(&pod.workload.namespace));
        pods
    }

    /// Keeps this replica's webhook informed and, while it leads, sees to stranded pods.
    pub async fn keep(&self, operator: &Operator) {
        let inform = async {
            let mut ticks = every(PASS / 2);
            loop {
                ticks.tick().await;
                self.assess(operator, Timestamp::now());
            }
        };
        let follow_upgrades = async {
            loop {
                tokio::time::sleep(UPGRADES).await;
                if let Ok(version) = api_server_version(operator).await {
                    *self.api_server.lock() = version;
                }
            }
        };
        tokio::join!(inform, follow_upgrades, rescue::keep(self, operator));
    }
}

async fn api_server_version(operator: &Operator) -> anyhow::Result<Version> {
    operator.process.client.apiserver_version().await?.git_version.parse()
}
