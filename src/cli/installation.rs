//! What a cluster says of the Wardkeep in it, as far as the caller may read.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::{Lease, LeaseSpec},
    core::v1::Namespace,
    rbac::v1::ClusterRoleBinding,
};
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};

use super::connection::{all, permitted, plain};
use crate::{
    api::{RiskPolicy, TrustOverride},
    cluster::{Docket, Kind, Store, names},
    domain::{Labels, Period, PlacementPolicy, Policies, Policy, SYSTEM_NAMESPACES, Tenant},
};

/// Wardkeep's namespace, for the commands that do not look it up.
pub const DEFAULT_HOME: &str = "wardkeep-system";
/// The command that ends admission whether or not an operator runs.
pub const SWITCH_OFF: &str = "kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration wardkeep";
/// Leases are renewed every few seconds. The rest allows for a laptop's clock.
const FRESH_FOR: Period = Period::seconds(45);

/// Wardkeep's namespace. It is read from the operator's ClusterRoleBinding, which no tenant can imitate.
pub async fn home(client: &Client) -> anyhow::Result<Option<String>> {
    let binding = permitted(Api::<ClusterRoleBinding>::all(client.clone()).get_opt(names::OPERATOR).await)?;
    Ok(binding.flatten().and_then(|binding| binding.subjects?.pop()?.namespace))
}

/// Whether somebody holds the Lease `name` and renews it; `None` if the caller may not know.
pub async fn is_held(client: &Client, home: &str, name: &str) -> anyhow::Result<Option<bool>> {
    let lease = permitted(Api::<Lease>::namespaced(client.clone(), home).get_opt(name).await)?;
    let has_holder = |spec: &LeaseSpec| spec.holder_identity.as_ref().is_some_and(|it| !it.is_empty());
    let renewed = |lease: Lease| lease.spec.filter(has_holder)?.renew_time;
    Ok(lease.map(|lease| lease.and_then(renewed).is_some_and(|time| Timestamp::now() < FRESH_FOR.after(time.0))))
}

/// The cluster-scoped part of an installation.
#[derive(Default)]
pub struct Installation {
    /// Wardkeep's namespace.
    pub home: Option<String>,
    /// In order of precedence.
    pub policies: Vec<RiskPolicy>,
    /// Those that stand, the oldest first.
    pub rulings: Vec<TrustOverride>,
}

impl Installation {
    /// `None` if the caller may not list policies, as a tenant may not. It is an error if there is no Wardkeep.
    pub async fn read(client: &Client) -> anyhow::Result<Option<Self>> {
        permitted(Self::fetch(client).await?)
    }

    /// As [`read`](Self::read), for a command that cannot do without.
    pub async fn require(client: &Client) -> anyhow::Result<Self> {
        Self::fetch(client).await?.map_err(plain)
    }

    /// As [`read`](Self::read), and empty where there is no Wardkeep or it is withheld.
    pub async fn if_any(client: &Client) -> anyhow::Result<Self> {
        match Self::fetch(client).await? {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Self::default()),
            other => Ok(permitted(other)?.unwrap_or_default()),
        }
    }

    async fn fetch(client: &Client) -> anyhow::Result<kube::Result<Self>> {
        let (policies, rulings, home) =
            tokio::join!(all::<RiskPolicy>(client), all::<TrustOverride>(client), home(client));
        let mut policies = match policies {
            Ok(policies) => policies,
            Err(error) => return Ok(Err(error)),
        };
        policies.sort_by_key(|policy| std::cmp::Reverse(policy.spec.priority));
        let mut rulings = permitted(rulings)?.unwrap_or_default();
        rulings.retain(|ruling| Timestamp::now() < ruling.expires());
        rulings.sort_by_key(TrustOverride::covers_until);
        Ok(Ok(Self { home: home?, policies, rulings }))
    }

    /// The policy with this name.
    pub fn policy(&self, name: &str) -> anyhow::Result<&RiskPolicy> {
        self.policies.iter().find(|it| it.name_any() == name).with_context(|| format!("there is no RiskPolicy {name}"))
    }

    /// The policy that governs the namespace `name`.
    pub async fn governing(&self, client: &Client, name: &str) -> anyhow::Result<Option<&RiskPolicy>> {
        let found = Api::<Namespace>::all(client.clone()).get_metadata_opt(name).await.map_err(plain)?;
        let landscape = self.landscape_of([found.with_context(|| format!("there is no namespace {name}"))?]);
        landscape.policy(name).map(|policy| self.policy(&policy.name)).transpose()
    }

    /// Whether an operator leads; `None` if the caller may not know.
    pub async fn is_led(&self, client: &Client) -> anyhow::Result<Option<bool>> {
        let Some(home) = &self.home else { return Ok(None) };
        is_held(client, home, names::OPERATOR).await
    }

    /// The denials that nobody has ruled on; `None` if the caller may not read them.
    pub async fn docket(&self, client: &Client) -> anyhow::Result<Option<Docket>> {
        let Some(home) = &self.home else { return Ok(None) };
        let Some(stored) = permitted(Store::new(client, home, Kind::Denials).read(Docket::ID).await)? else {
            return Ok(None);
        };
        let mut docket = Docket::default();
        stored?.map(|(bytes, _)| docket.import(&bytes)).transpose()?;
        docket.settle(&self.rulings, &self.policies, Timestamp::now());
        Ok(Some(docket))
    }

    /// Joins the policies with the namespaces' labels.
    pub async fn landscape(&self, client: &Client) -> anyhow::Result<Landscape> {
        Ok(self.landscape_of(all(client).await.map_err(plain)?))
    }

    fn landscape_of(&self, namespaces: impl IntoIterator<Item = PartialObjectMeta<Namespace>>) -> Landscape {
        let labels = namespaces.into_iter().map(|it| (it.name_any(), it.metadata.labels.unwrap_or_default()));
        Landscape::new(self.policies.iter().map(Policy::from).collect(), labels, self.home.as_deref())
    }
}

/// Which policy governs each namespace, and whose it is.
pub struct Landscape {
    policies: Policies,
    /// The labels of each namespace that a policy could cover.
    pub namespaces: BTreeMap<String, Labels>,
}

impl Landscape {
    pub fn new(policies: Policies, namespaces: impl IntoIterator<Item = (String, Labels)>, home: Option<&str>) -> Self {
        let is_exempt = |name: &str| SYSTEM_NAMESPACES.contains(&name) || Some(name) == home;
        Self { policies, namespaces: namespaces.into_iter().filter(|(name, _)| !is_exempt(name)).collect() }
    }

    pub fn policy(&self, namespace: &str) -> Option<&Arc<Policy>> {
        self.policies.governing(self.namespaces.get(namespace)?)
    }

    /// `None` for a system namespace. `otherwise` applies where no policy does.
    pub fn tenant(&self, namespace: &str, otherwise: &PlacementPolicy) -> Option<Tenant> {
        let placement = self.policy(namespace).map_or(otherwise, |policy| &policy.placement);
        Some(placement.tenant(namespace, self.namespaces.get(namespace)?))
    }
}
