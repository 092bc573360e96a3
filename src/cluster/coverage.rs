//! Which policy governs which namespace, right now.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use arc_swap::ArcSwap;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};
use kube_runtime::watcher::Config;
use parking_lot::Mutex;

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
    /// The policies that govern some namespace, from when they are first asked for until either kind changes.
    governing: Arc<Mutex<Option<Vec<Arc<Policy>>>>>,
    /// The names of the policies that are paused.
    paused: Arc<ArcSwap<BTreeSet<String>>>,
}

impl Coverage {
    /// Watches namespaces and policies, and waits for both. `home` is Wardkeep's own namespace.
    pub async fn watch(client: &Client, home: &str) -> Self {
        let governing = Arc::<Mutex<Option<_>>>::default();
        let labelled = |it: PartialObjectMeta<Namespace>| (it.name_any(), it.metadata.labels.unwrap_or_default());
        let namespaces = Cache::watch_with(Api::all(client.clone()), Config::default(), labelled, {
            let governing = governing.clone();
            move |_, _| *governing.lock() = None
        });
        let policies = Arc::new(ArcSwap::<Policies>::default());
        let resources = Cache::watch_with(Api::all(client.clone()), Config::default(), |it: RiskPolicy| it, {
            let (policies, governing) = (policies.clone(), governing.clone());
            move |old: Option<&RiskPolicy>, new| {
                let replaced = old.map(ResourceExt::name_any);
                let current = policies.load();
                let others = current.iter().filter(|policy| Some(&policy.name) != replaced.as_ref()).cloned();
                policies.store(Arc::new(others.chain(new.map(|it| Arc::new(Policy::from(it)))).collect()));
                *governing.lock() = None;
            }
        });
        tokio::join!(namespaces.synced(), resources.synced());
        let exempt = SYSTEM_NAMESPACES.into_iter().chain([home]).map(str::to_owned).collect();
        Self { exempt, namespaces, resources, policies, governing, paused: Arc::default() }
    }

    /// The namespaces that no policy can cover, since the cluster and Wardkeep heal from them.
    pub fn exempt(&self) -> &[String] {
        &self.exempt
    }

    /// The policy that governs `namespace`.
    pub fn policy(&self, namespace: &str) -> Option<Arc<Policy>> {
        self.policy_for(&self.coverable(namespace)?.1)
    }

    /// Every policy that governs some namespace, by name.
    pub fn in_force(&self) -> Vec<Arc<Policy>> {
        let find = || {
            let (policies, namespaces) = (self.policies.load(), self.namespaces.all());
            let coverable = namespaces.iter().filter(|it| !self.exempt.contains(&it.0));
            let found = coverable.filter_map(|it| policies.governing(&it.1)).map(|it| (&it.name, it));
            BTreeMap::from_iter(found).into_values().cloned().collect()
        };
        self.governing.lock().get_or_insert_with(find).iter().map(|policy| self.as_applied(policy)).collect()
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
        Some(tenant(self.policies.load().governing(labels), namespace, labels))
    }

    /// A namespace with its tenant and policy, unless it is a system namespace.
    pub fn home(&self, namespace: &str) -> Option<Home> {
        let (name, labels) = (*self.coverable(namespace)?).clone();
        let policy = self.policy_for(&labels);
        Some(Home { tenant: tenant(policy.as_ref(), &name, &labels), name, labels, policy })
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

    fn policy_for(&self, labels: &Labels) -> Option<Arc<Policy>> {
        self.policies.load().governing(labels).map(|policy| self.as_applied(policy))
    }

    fn as_applied(&self, policy: &Arc<Policy>) -> Arc<Policy> {
        if self.is_paused(&policy.name) { Arc::new(Policy::clone(policy).paused()) } else { policy.clone() }
    }

    fn coverable(&self, namespace: &str) -> Option<Arc<(String, Labels)>> {
        self.namespaces.get("", namespace).filter(|it| !self.exempt.contains(&it.0))
    }
}

fn tenant(policy: Option<&Arc<Policy>>, namespace: &str, labels: &Labels) -> Tenant {
    policy.map_or(&PlacementPolicy::default(), |policy| &policy.placement).tenant(namespace, labels)
}
