//! The TrustProfiles, for those who act on them.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Api, Client};
use kube_runtime::watcher::Config;

use super::{Cache, PodView};
use crate::{
    api::TrustProfile,
    domain::{TrustState, Workload},
};

/// Every TrustProfile.
#[derive(Clone)]
pub struct Profiles(Cache<TrustProfile>);

impl Profiles {
    /// Watches the profiles, and waits for them.
    pub async fn watch(client: &Client) -> Self {
        let cache = Cache::watch(Api::all(client.clone()), Config::default(), |mut profile: TrustProfile| {
            profile.metadata.managed_fields = None;
            profile
        });
        cache.synced().await;
        Self(cache)
    }

    /// The profile of `workload`.
    pub fn of(&self, workload: &Workload) -> Option<Arc<TrustProfile>> {
        self.0.get(&workload.namespace, &TrustProfile::name_for(workload))
    }

    /// Every profile.
    pub fn all(&self) -> Vec<Arc<TrustProfile>> {
        self.0.all()
    }

    /// `Untrusted` if a finding stands against `pod`. Its annotations are not asked, since its tenant can write them.
    pub fn distrust(&self, pod: &PodView, now: Timestamp) -> Option<TrustState> {
        let profile = self.of(&pod.workload)?;
        let mut findings = profile.status.iter().flat_map(|status| &status.findings);
        findings.any(|it| it.blames(&pod.name, pod.created, now)).then_some(TrustState::Untrusted)
    }
}
