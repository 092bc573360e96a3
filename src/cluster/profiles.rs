//! The TrustProfiles, for those who act on them.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use kube::{Api, Client};
use kube_runtime::watcher::Config;
use parking_lot::RwLock;
use tokio::sync::Notify;

use super::{Cache, PodView};
use crate::{
    api::{Finding, TrustProfile},
    domain::{TrustState, Workload},
};

/// Every TrustProfile.
#[derive(Clone)]
pub struct Profiles {
    cache: Cache<TrustProfile>,
    /// The few that have findings, by namespace and then by workload.
    accused: Arc<RwLock<HashMap<String, Accused>>>,
    news: Arc<Notify>,
}

type Accused = HashMap<Workload, Vec<Finding>>;

impl Profiles {
    /// Watches the profiles, and waits for them.
    pub async fn watch(client: &Client) -> Self {
        let accused = Arc::<RwLock<HashMap<_, Accused>>>::default();
        let news = Arc::<Notify>::default();
        let cache = Cache::watch_with(Api::all(client.clone()), Config::default(), |it: TrustProfile| it, {
            let (accused, news) = (accused.clone(), news.clone());
            move |old, new| {
                let Some(workload) = new.or(old).map(TrustProfile::workload) else { return };
                let mut accused = accused.write();
                let status = new.and_then(|profile| profile.status.as_ref());
                let findings = status.map(|status| status.findings.clone()).filter(|findings| !findings.is_empty());
                let before = match findings.clone() {
                    Some(findings) => accused.entry(workload.namespace.clone()).or_default().insert(workload, findings),
                    None => accused.get_mut(&workload.namespace).and_then(|accused| accused.remove(&workload)),
                };
                if before != findings {
                    accused.retain(|_, accused| !accused.is_empty());
                    news.notify_one();
                }
            }
        });
        cache.synced().await;
        Self { cache, accused, news }
    }

    /// Waits until some finding has changed since the last call. Only one task may wait.
    pub async fn findings_changed(&self) {
        self.news.notified().await;
    }

    /// Every profile.
    pub fn all(&self) -> Vec<Arc<TrustProfile>> {
        self.cache.all()
    }

    /// `Untrusted` if a finding stands against `pod`. Its annotations are not asked, since its tenant can write them,
    /// and a finding follows it by name when relabelling moves it to another workload.
    pub fn distrust(&self, pod: &PodView, now: Timestamp) -> Option<TrustState> {
        let blames = |(workload, findings): (&Workload, &Vec<Finding>)| {
            let mut findings = findings.iter().filter(|it| it.names(&pod.name) || *workload == pod.workload);
            findings.any(|finding| finding.blames(&pod.name, pod.created, now))
        };
        self.accused.read().get(pod.namespace())?.iter().any(blames).then_some(TrustState::Untrusted)
    }
}
