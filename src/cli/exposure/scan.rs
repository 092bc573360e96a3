//! Which tenants share which nodes, from a list of pods. It needs no Wardkeep in the cluster.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::Serialize;

use crate::{cli::installation::Landscape, cluster::PodView, domain::PlacementPolicy};

/// Pairs of pods of different tenants on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pairs {
    /// Those that have been together for the attack time.
    pub launch: u64,
    #[serde(rename = "pairs")]
    pub all: u64,
}

impl Pairs {
    fn add(&mut self, other: Self) {
        self.all += other.all;
        self.launch += other.launch;
    }
}

#[derive(Debug, Serialize)]
pub struct Node {
    #[serde(rename = "node")]
    pub name: String,
    #[serde(flatten)]
    pub pairs: Pairs,
    /// How many pods each has here.
    pub tenants: BTreeMap<String, u64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Tenant {
    pub name: String,
    #[serde(flatten)]
    pub pairs: Pairs,
    pub pods: u64,
    /// On how many nodes it has another tenant beside it.
    pub shared_nodes: u64,
}

/// Nodes and tenants, the most exposed first.
#[derive(Debug, Default)]
pub struct Scan {
    pub nodes: Vec<Node>,
    pub tenants: Vec<Tenant>,
    pub total: Pairs,
    /// The tenant to whose nodes and pairs the scan is confined.
    pub focus: Option<String>,
}

impl Scan {
    /// `otherwise` applies where no policy does. `from` is a namespace, for its tenant's view.
    pub fn of(
        pods: &[PodView],
        landscape: &Landscape,
        otherwise: &PlacementPolicy,
        from: Option<&str>,
        now: Timestamp,
    ) -> Self {
        let owner = |namespace: &str| landscape.tenant(namespace, otherwise).map(|tenant| tenant.to_string());
        // For each node and tenant: its pods, and those that have been there for the attack time.
        let mut counts = BTreeMap::<&str, BTreeMap<String, (u64, u64)>>::new();
        for pod in pods.iter().filter(|pod| !pod.is_per_node()) {
            let Some((node, tenant)) = pod.node.as_ref().zip(owner(pod.namespace())) else { continue };
            let placement = landscape.policy(pod.namespace()).map_or(otherwise, |policy| &policy.placement);
            let is_ripe = placement.attack_time.after(pod.started.or(pod.bound).unwrap_or(pod.created)) <= now;
            let (all, ripe) = counts.entry(node).or_default().entry(tenant).or_default();
            *all += 1;
            *ripe += u64::from(is_ripe);
        }
        Self::count(counts, from.and_then(owner))
    }

    fn count(counts: BTreeMap<&str, BTreeMap<String, (u64, u64)>>, focus: Option<String>) -> Self {
        let (mut scan, mut tenants) = (Self::default(), BTreeMap::<String, Tenant>::new());
        for (name, here) in counts.into_iter().filter(|(_, here)| focus.as_ref().is_none_or(|it| here.contains_key(it)))
        {
            let sum = |(all, ripe), it: &(u64, u64)| (all + it.0, ripe + it.1);
            let (everyone, mut twice) = (here.values().fold((0, 0), sum), Pairs::default());
            for (tenant, &(all, ripe)) in &here {
                let others = match &focus {
                    Some(focus) if focus != tenant => here[focus],
                    _ => (everyone.0 - all, everyone.1 - ripe),
                };
                let pairs = Pairs { all: all * others.0, launch: ripe * others.1 };
                twice.add(pairs);
                let tenant =
                    tenants.entry(tenant.clone()).or_insert(Tenant { name: tenant.clone(), ..Tenant::default() });
                tenant.pairs.add(pairs);
                tenant.pods += all;
                tenant.shared_nodes += u64::from(pairs.all > 0);
            }
            let pairs = Pairs { all: twice.all / 2, launch: twice.launch / 2 };
            scan.total.add(pairs);
            scan.nodes.push(Node {
                name: name.into(),
                pairs,
                tenants: here.into_iter().map(|(it, (all, _))| (it, all)).collect(),
            });
        }
        scan.tenants = tenants.into_values().collect();
        scan.nodes.sort_by_key(|node| Reverse(node.pairs));
        scan.tenants.sort_by_key(|tenant| Reverse(tenant.pairs));
        Self { focus, ..scan }
    }

    /// How many nodes hold more than one tenant.
    pub fn shared_nodes(&self) -> usize {
        self.nodes.iter().filter(|node| node.pairs.all > 0).count()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

    use super::*;
    use crate::domain::Workload;

    #[test]
    fn the_counts_are_those_of_looking_at_every_pair() {
        let (mut rng, names) = (ChaCha8Rng::seed_from_u64(1), ["a", "b", "c", "kube-system"]);
        let landscape = Landscape::new(Default::default(), names.map(|it| (it.into(), Default::default())), None);
        let now = Timestamp::from_second(1000).unwrap();
        for from in [None, Some("a")].repeat(20) {
            let mut pod = || PodView {
                workload: Workload { namespace: (*names.choose(&mut rng).unwrap()).into(), ..Workload::default() },
                node: rng.random_bool(0.9).then(|| rng.random_range(0..3).to_string()),
                is_mirror: rng.random_bool(0.1),
                created: Timestamp::from_second(rng.random_range(0..1000)).unwrap(),
                ..PodView::default()
            };
            let (pods, mut expected): (Vec<_>, _) = ((0..30).map(|_| pod()).collect(), Pairs::default());
            let counted =
                || pods.iter().filter(|it| it.node.is_some() && !it.is_mirror && it.namespace() != "kube-system");
            for (one, other) in counted().flat_map(|one| counted().map(move |other| (one, other))) {
                if one.node == other.node
                    && one.namespace() < other.namespace()
                    && from.is_none_or(|it| it == one.namespace())
                {
                    expected.add(Pairs { all: 1, launch: (one.created.max(other.created).as_second() <= 400).into() });
                }
            }
            assert_eq!(Scan::of(&pods, &landscape, &PlacementPolicy::default(), from, now).total, expected);
        }
    }
}
