//! The labels on pods and nodes that the hard rules select by, and who should carry them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Census, Host, Resident, Site};
use crate::domain::Isolation;

/// On an Untrusted pod: the second, since 1970, at which it was labelled.
pub const UNTRUSTED_POD: &str = "wardkeep.dev/untrusted-since";
/// The DaemonSet controller puts this on its pods, so they are known also while Wardkeep is down.
pub const DAEMON_SET_POD: &str = "pod-template-generation";
/// On an Untrusted node. A kubelet may not change a label under this domain.
pub const UNTRUSTED_NODE: &str = "wardkeep.node-restriction.kubernetes.io/untrusted";
/// On a node that is closed to Dedicated tenants, but for the one that it names.
pub const KEPT_FOR: &str = "wardkeep.node-restriction.kubernetes.io/kept-for";
/// No namespace can have this name.
const SHARING_TENANTS: &str = "sharing.tenants";
/// One node in this many is kept for the tenants that share.
const KEPT_ONE_IN: usize = 10;

/// The labels that a pod carries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodMarks {
    /// [`UNTRUSTED_POD`].
    pub untrusted_since: Option<Timestamp>,
    /// [`DAEMON_SET_POD`].
    pub is_of_daemon_set: bool,
}

/// The labels that a node carries, or should.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeMarks<'a> {
    /// [`UNTRUSTED_NODE`].
    pub is_untrusted: bool,
    /// [`KEPT_FOR`].
    pub kept_for: Option<&'a str>,
}

impl Host {
    fn marks(&self) -> NodeMarks<'_> {
        NodeMarks {
            is_untrusted: self.labels.contains_key(UNTRUSTED_NODE),
            kept_for: self.labels.get(KEPT_FOR).map(String::as_str),
        }
    }
}

/// The pods whose [`UNTRUSTED_POD`] label is missing or undeserved, and whether each should carry it.
///
/// A DaemonSet's pod has no tenant and gets none, or it would close every node.
pub fn for_pods(census: &Census) -> impl Iterator<Item = (&Resident, bool)> {
    let is_heeded = census.homes.iter().any(|home| home.isolation() == Isolation::AvoidUntrusted);
    let wanted = census.residents().map(move |it| (it, is_heeded && it.is_untrusted && it.pod.tenant.is_some()));
    wanted.filter(|(resident, wanted)| resident.marks.untrusted_since.is_some() != *wanted)
}

/// The nodes whose labels should change, and to what.
pub fn for_nodes(census: &Census) -> Vec<(&Host, NodeMarks<'_>)> {
    let (shunned, kept) = (shunned(census), kept(census));
    let wanted = census.sites.iter().map(|site| {
        let name = site.host.name.as_str();
        (&*site.host, NodeMarks { is_untrusted: shunned.contains(name), kept_for: kept.get(name).copied() })
    });
    let mut changes: Vec<_> = wanted.filter(|(host, wanted)| host.marks() != *wanted).collect();
    // When a label moves, it is set before it is removed.
    changes.sort_by_key(|(_, wanted)| *wanted == NodeMarks::default());
    changes
}

/// A scan from outside can make every node log oddly, so at most half of those with the same taints are closed.
fn shunned(census: &Census) -> BTreeSet<&str> {
    let is_heeded = census.homes.iter().any(|home| home.policy.as_ref().is_some_and(|policy| policy.isolates()));
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for site in census.sites.iter().filter(|site| is_heeded && site.host.is_open) {
        pools.entry(&site.host.taints).or_default().push(site);
    }
    let closed = pools.into_values().flat_map(|mut pool| {
        pool.sort_by_key(|site| !site.host.marks().is_untrusted);
        let half = pool.len() / 2;
        pool.into_iter().filter(|site| site.is_untrusted).take(half)
    });
    closed.map(|site| site.host.name.as_str()).collect()
}

/// Keeps a Dedicated tenant from taking every node: some are kept for those who share, and one for each of the next
/// Dedicated tenants. Only nodes that take any pod are kept.
fn kept(census: &Census) -> BTreeMap<&str, &str> {
    let dedicated = census.homes.iter().filter(|home| home.isolation() == Isolation::Dedicated);
    let mut homeless: BTreeSet<_> = dedicated.map(|home| home.short_tenant()).collect();
    if homeless.is_empty() {
        return BTreeMap::new();
    }
    let is_vacant = |site: &Site| site.residents.iter().all(|it| it.pod.tenant.is_none());
    let mut open: Vec<_> = census.sites.iter().filter(|it| it.host.is_open && it.host.taints.is_empty()).collect();
    // A node with others' pods is of no use to a Dedicated tenant anyway, so keeping it costs nothing.
    open.sort_by_cached_key(|site| {
        let was_kept = site.host.marks().kept_for;
        let homes = site.residents.iter().filter(|it| it.pod.tenant.is_some()).flat_map(|it| &it.home);
        let taken = homes.filter(|home| home.isolation() == Isolation::Dedicated).count();
        (taken, is_vacant(site), was_kept != Some(SHARING_TENANTS), was_kept.is_some())
    });
    let share = open.len().div_ceil(KEPT_ONE_IN).min(open.len() / 2);
    let mut kept: BTreeMap<_, _> = open.drain(..share).map(|site| (site.host.name.as_str(), SHARING_TENANTS)).collect();

    for tenant in census.sites.iter().flat_map(|site| &site.residents).filter_map(dedicated_tenant) {
        homeless.remove(tenant);
    }
    let waiting: BTreeSet<_> = census.waiting.iter().filter_map(dedicated_tenant).collect();
    let mut vacant: Vec<_> =
        open.into_iter().filter(|it| is_vacant(it) && !it.is_untrusted).map(|it| &it.host).collect();
    let served: BTreeSet<_> = vacant.iter().filter_map(|host| host.marks().kept_for).collect();
    // The one node that a waiting pod's volume is on must not be kept for a tenant that has no pod.
    if census.waiting.iter().any(|it| it.demands.is_anchored && dedicated_tenant(it).is_some()) {
        homeless.retain(|tenant| waiting.contains(tenant));
    }
    let mut homeless = Vec::from_iter(homeless);
    homeless.sort_by_key(|tenant| (!waiting.contains(tenant), !served.contains(tenant)));
    for tenant in homeless.into_iter().take(share.max(2)) {
        let rank = |host: &Host| (host.marks().kept_for != Some(tenant), host.marks().kept_for.is_some());
        let Some(best) = (0..vacant.len()).min_by_key(|&place| rank(vacant[place])) else { break };
        // A node that an autoscaler added for a waiting pod must not go to a tenant that has no pod at all.
        if vacant[best].marks().kept_for == Some(tenant) || waiting.is_empty() || waiting.contains(tenant) {
            kept.insert(&vacant.remove(best).name, tenant);
        }
    }
    kept
}

fn dedicated_tenant(resident: &Resident) -> Option<&str> {
    let home = resident.home.as_ref().filter(|it| it.isolation() == Isolation::Dedicated && resident.is_shielded())?;
    Some(home.short_tenant())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
    use serde_json::json;

    use super::*;
    use crate::placement::live::{Home, fixtures::*};

    fn dedicated(name: &str) -> Arc<Home> {
        home(name, json!({"isolation": "Dedicated"}))
    }

    /// Writes the labels, and says what each node is kept for.
    fn settle(census: &mut Census) -> Vec<String> {
        let before = census.clone();
        for (host, wanted) in for_nodes(&before) {
            let site = census.sites.iter_mut().find(|site| site.host.name == host.name).unwrap();
            let labels = &mut Arc::make_mut(&mut site.host).labels;
            labels.retain(|key, _| key != KEPT_FOR && key != UNTRUSTED_NODE);
            labels.extend(wanted.kept_for.map(|tenant| (KEPT_FOR.into(), tenant.into())));
            labels.extend(wanted.is_untrusted.then(|| (UNTRUSTED_NODE.into(), "true".into())));
        }
        census.sites.iter().map(|site| site.host.marks().kept_for.unwrap_or_default().into()).collect()
    }

    #[test]
    fn nodes_are_kept_for_those_who_share_and_for_the_next_dedicated_tenant() {
        let (a, b, shop) = (dedicated("a"), dedicated("b"), home("shop", json!({})));
        let mut census = census([vec![resident(&a, "a", 0)], vec![], vec![resident(&shop, "shop", 0)], vec![]]);
        census.homes = vec![a.clone(), b, shop.clone()];
        assert_eq!(settle(&mut census), ["", "b", SHARING_TENANTS, ""]);
        census.waiting.push(resident(&a, "more", 0));
        assert_eq!(settle(&mut census), ["", "b", SHARING_TENANTS, ""]);
        Arc::make_mut(&mut census.waiting[0].demands).is_anchored = true;
        assert_eq!(settle(&mut census), ["", "", SHARING_TENANTS, ""]);
        census.homes = vec![shop];
        assert_eq!(settle(&mut census), [""; 4]);
    }

    #[test]
    fn a_tenant_with_a_waiting_pod_comes_before_those_with_none() {
        let homes = ["a", "b", "c"].map(dedicated);
        let mut census = Census { homes: homes.to_vec(), ..census([vec![], vec![], vec![]]) };
        assert_eq!(settle(&mut census), [SHARING_TENANTS, "a", "b"]);
        census.waiting.push(resident(&homes[2], "c", 0));
        assert!(settle(&mut census).contains(&"c".into()));
    }

    #[test]
    fn labels_come_to_rest_and_never_close_more_than_half_for_distrust() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let homes = vec![dedicated("a"), dedicated("b"), dedicated("c"), home("shop", json!({}))];
        let mut census = Census { homes: homes.clone(), ..census(vec![Vec::new(); 12]) };
        for _ in 0..500 {
            let pod = resident(homes.choose(&mut rng).unwrap(), "pod", 0);
            census.waiting = Vec::from_iter(rng.random_bool(0.3).then(|| pod.clone()));
            let site = &mut census.sites[rng.random_range(..12_usize)];
            site.residents = Vec::from_iter(rng.random_bool(0.3).then_some(pod));
            site.is_untrusted = rng.random_bool(0.5);
            settle(&mut census);
            let kept = settle(&mut census);
            assert_eq!(for_nodes(&census), []);
            assert_eq!(kept.iter().filter(|it| *it == SHARING_TENANTS).count(), 2);
            assert!(census.sites.iter().filter(|site| site.host.marks().is_untrusted).count() <= 6);
        }
    }

    #[test]
    fn only_a_tenants_untrusted_pod_is_labelled_and_only_while_someone_avoids_it() {
        let shop = home("shop", json!({}));
        let [mut odd, mut daemon, mut forged] = ["odd", "daemon", "forged"].map(|name| resident(&shop, name, 0));
        (odd.is_untrusted, daemon.is_untrusted, daemon.pod.tenant) = (true, true, None);
        forged.marks.untrusted_since = Some(at(0));
        let mut census = census([vec![odd, daemon, forged]]);
        let changes =
            |it: &Census| for_pods(it).map(|(pod, wanted)| format!("{} {wanted}", pod.name)).collect::<Vec<_>>();
        assert_eq!(changes(&census), ["forged false"]);
        census.homes.push(home("bank", json!({"isolation": "AvoidUntrusted"})));
        assert_eq!(changes(&census), ["odd true", "forged false"]);
    }
}
