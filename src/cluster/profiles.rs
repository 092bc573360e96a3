//! The TrustProfiles, for those who act on them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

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
    /// The few that have findings, by namespace.
    accused: Arc<RwLock<HashMap<String, Accused>>>,
    news: Arc<Notify>,
}

impl Profiles {
    /// Watches the profiles, and waits for them.
    pub async fn watch(client: &Client) -> Self {
        let accused = Arc::<RwLock<HashMap<_, Accused>>>::default();
        let news = Arc::<Notify>::default();
        let cache = Cache::watch_with(Api::all(client.clone()), Config::default(), |it: TrustProfile| it, {
            let (accused, news) = (accused.clone(), news.clone());
            move |old, new| {
                let Some(profile) = new.or(old).filter(|_| findings(old) != findings(new)) else { return };
                let (workload, mut accused) = (profile.workload(), accused.write());
                accused.entry(workload.namespace.clone()).or_default().set(workload, findings(new));
                accused.retain(|_, accused| !accused.findings.is_empty());
                news.notify_one();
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
        self.accused.read().get(pod.namespace())?.blames(pod, now).then_some(TrustState::Untrusted)
    }
}

fn findings(profile: Option<&TrustProfile>) -> &[Finding] {
    profile.and_then(|it| it.status.as_ref()).map_or(&[], |status| &status.findings)
}

/// The findings in one namespace.
#[derive(Default)]
struct Accused {
    findings: HashMap<Workload, Vec<Finding>>,
    /// For each pod that a finding names, the workloads with such a finding.
    named: HashMap<String, HashSet<Workload>>,
}

impl Accused {
    fn set(&mut self, workload: Workload, findings: &[Finding]) {
        self.findings.remove(&workload);
        self.named.retain(|_, workloads| {
            workloads.remove(&workload);
            !workloads.is_empty()
        });
        for finding in findings {
            for pod in finding.held_by.iter().flat_map(|hold| &hold.pods).chain([&finding.pod]) {
                self.named.entry(pod.clone()).or_default().insert(workload.clone());
            }
        }
        self.findings.extend((!findings.is_empty()).then(|| (workload, findings.to_vec())));
    }

    fn blames(&self, pod: &PodView, now: Timestamp) -> bool {
        let of = |workload| self.findings.get(workload).into_iter().flatten();
        let naming = self.named.get(&pod.name).into_iter().flatten().flat_map(of).filter(|it| it.names(&pod.name));
        of(&pod.workload).chain(naming).any(|finding| finding.blames(&pod.name, pod.created, now))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_finding_follows_its_pod_into_another_workload_and_blames_no_other_there() {
        let workload = |name: &str| Workload { name: name.into(), ..Workload::default() };
        let pod = |name: &str, of| PodView { name: name.into(), workload: workload(of), ..PodView::default() };
        let (now, mut accused) = (Timestamp::UNIX_EPOCH, Accused::default());
        let finding =
            json!({"pod": "bad", "firstSeen": now, "heldUntil": "2030-01-01T00:00:00Z", "score": 1, "evidence": []});
        accused.set(workload("web"), &[serde_json::from_value(finding).unwrap()]);
        let pods = [pod("bad", "other"), pod("younger", "web"), pod("younger", "other")];
        assert_eq!(pods.each_ref().map(|pod| accused.blames(pod, now)), [true, true, false]);
        accused.set(workload("web"), &[]);
        assert!(accused.named.is_empty() && !pods.iter().any(|pod| accused.blames(pod, now)));
    }
}
