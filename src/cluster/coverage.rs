//! Which policy governs which namespace, right now.

use std::{collections::BTreeSet, sync::Arc};

use arc_swap::ArcSwap;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};
use kube_runtime::watcher::Config;

use super::Cache;
use crate::{
    api::RiskPolicy,
    domain::{Labels, PlacementPolicy, Policies, Policy, SYSTEM_NAMESPACES, Tenant},
    placement::live::Home,
};

/// Namespaces and policies, joined.
#[derive(Clone)]
pub struct Coverage {
    exempt: Arc<[String]>,
    namespaces: Cache<(String, Labels)>,
    resources: Cache<RiskPolicy>,
    policies: Arc<ArcSwap<Policies>>,
    /// The names of the policies that are paused.
    paused: Arc<ArcSwap<BTreeSet<String>>>,
}

impl Coverage {
    /// Watches namespaces and policies, and waits for both. `home` is Wardkeep's own namespace.
    pub async fn watch(client: &Client, home: &str) -> Self {
        let namespaces =
            Cache::watch(Api::all(client.clone()), Config::default(), |it: PartialObjectMeta<Namespace>| {
                (it.name_any(), it.metadata.labels.unwrap_or_default())
            });
        let policies = Arc::new(ArcSwap::<Policies>::default());
        let resources = Cache::watch_with(Api::all(client.clone()), Config::default(), |it: RiskPolicy| it, {
            let policies = policies.clone();
            move |old: Option<&RiskPolicy>, new| {
                let replaced = old.map(ResourceExt::name_any);
                let current = policies.load();
                let others = current.iter().filter(|policy| Some(&policy.name) != replaced.as_ref()).cloned();
                policies.store(Arc::new(others.chain(new.map(|it| Arc::new(Policy::from(it)))).collect()));
            }
        });
        tokio::join!(namespaces.synced(), resources.synced());
        let exempt = SYSTEM_NAMESPACES.into_iter().chain([home]).map(str::to_owned).collect();
        Self { exempt, namespaces, resources, policies, paused: Arc::default() }
    }

    /// The namespaces that no policy can cover, since the cluster and Wardkeep heal from them.
    pub fn exempt(&self) -> &[String] {
        &self.exempt
    }

    /// The policy that governs `namespace`.
    pub fn policy(&self, namespace: &str) -> Option<Arc<Policy>> {
        let policy = self.policies.load().governing(&self.coverable(namespace)?.1)?.clone();
        Some(if self.is_paused(&policy.name) { Arc::new(Policy::clone(&policy).paused()) } else { policy })
    }

    /// Every policy that governs some namespace.
    pub fn in_force(&self) -> Vec<Arc<Policy>> {
        let mut policies: Vec<_> = self.covered().into_iter().map(|(_, policy)| policy).collect();
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        policies.dedup_by(|a, b| a.name == b.name);
        policies
    }

    /// Has the policies with these names, and no others, apply as in Audit.
    pub fn pause(&self, policies: BTreeSet<String>) {
        self.paused.store(Arc::new(policies));
    }

    /// Whether the policy with this name applies as in Audit.
    pub fn is_paused(&self, policy: &str) -> bool {
        self.paused.load().contains(policy)
    }

    /// The tenant that owns `namespace`, covered or not. System namespaces have none.
    pub fn tenant(&self, namespace: &str) -> Option<Tenant> {
        let (_, labels) = &*self.coverable(namespace)?;
        Some(match self.policies.load().governing(labels) {
            Some(policy) => policy.placement.tenant(namespace, labels),
            None => PlacementPolicy::default().tenant(namespace, labels),
        })
    }

    /// A namespace with its tenant and policy, unless it is a system namespace.
    pub fn home(&self, namespace: &str) -> Option<Home> {
        let (name, labels) = (*self.coverable(namespace)?).clone();
        Some(Home { name, labels, tenant: self.tenant(namespace)?, policy: self.policy(namespace) })
    }

    /// Every namespace that has a tenant, by name.
    pub fn homes(&self) -> Vec<Home> {
        self.namespaces.all().iter().filter_map(|it| self.home(&it.0)).collect()
    }

    /// Every covered namespace with its policy, by name.
    pub fn covered(&self) -> Vec<(String, Arc<Policy>)> {
        let namespaces = self.namespaces.all();
        namespaces.iter().filter_map(|it| Some((it.0.clone(), self.policy(&it.0)?))).collect()
    }

    /// The policies as they are stored.
    pub fn resources(&self) -> Vec<Arc<RiskPolicy>> {
        self.resources.all()
    }

    fn coverable(&self, namespace: &str) -> Option<Arc<(String, Labels)>> {
        self.namespaces.get("", namespace).filter(|it| !self.exempt.contains(&it.0))
    }
}
