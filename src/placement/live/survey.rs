//! The threat model, live: how long each cross-tenant pair has shared its node, and what that puts at risk.
//!
//! Pairs are formed within a node, so the cost grows with the pods times the pods on a node, not with the cluster.

use std::ops::AddAssign;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Resident, Site};
use crate::domain::{PlacementPolicy, Tenant};

/// Sums over some cross-tenant pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Exposure {
    /// Pairs together for less than the probe time t1.
    pub probe: u64,
    /// Pairs between t1 and the attack time t2.
    pub construct: u64,
    /// Pairs past t2.
    pub launch: u64,
    /// The product of both threats, over the pairs past t1. It is what `seconds` gains in a second.
    pub weight: f64,
    /// The seconds together beyond t1, times both threats.
    pub seconds: f64,
    /// Threat × seconds together × threat (equation 1), times the stage's factor (2).
    pub risk: f64,
}

impl Exposure {
    /// The pairs in any stage.
    pub fn pairs(&self) -> u64 {
        self.probe + self.construct + self.launch
    }

    /// One pair, by the times of `policy`.
    pub(super) fn between(one: &Resident, other: &Resident, policy: &PlacementPolicy, now: Timestamp) -> Self {
        let together = (now.as_second() - one.since.max(other.since).as_second()) as f64;
        let (t1, t2) = (policy.probe_time.duration().as_secs_f64(), policy.attack_time.duration().as_secs_f64());
        if together < t1 {
            return Self { probe: 1, ..Self::default() };
        }
        let (weight, launch) = (f64::from(one.pod.threat * other.pod.threat), u64::from(together >= t2));
        // k is such that the factor reaches 1 at t2, where k2 adds another 1.
        let factor = (together - t1) / (t2 - t1).max(1.0) + launch as f64;
        let (seconds, risk) = (weight * (together - t1), weight * together * factor);
        Self { probe: 0, construct: 1 - launch, launch, weight, seconds, risk }
    }
}

impl AddAssign for Exposure {
    fn add_assign(&mut self, other: Self) {
        self.probe += other.probe;
        self.construct += other.construct;
        self.launch += other.launch;
        self.weight += other.weight;
        self.seconds += other.seconds;
        self.risk += other.risk;
    }
}

/// The pairs in which a policy governs at least one of the pods.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// All of them.
    pub total: Exposure,
    /// By the policy's tenants. A pair of two of them counts for both.
    pub tenants: HashMap<Tenant, Exposure>,
    /// By node.
    pub nodes: HashMap<String, Exposure>,
}

/// The exposure of a cluster. What has no pair is left out.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// By policy.
    pub policies: HashMap<String, Account>,
    /// By covered namespace.
    pub namespaces: HashMap<String, Exposure>,
}

impl Survey {
    /// Surveys `sites` as they are at `now`.
    pub fn of(sites: &[Site], now: Timestamp) -> Self {
        let mut survey = Self::default();
        for site in sites {
            for (place, resident) in site.residents.iter().enumerate() {
                survey.count(site, place, resident, now);
            }
        }
        survey
    }

    fn count(&mut self, site: &Site, place: usize, resident: &Resident, now: Timestamp) {
        let Some((policy, tenant)) = resident.policy().zip(resident.pod.tenant.as_ref()) else { return };
        let (mut own, mut uncounted) = (Exposure::default(), Exposure::default());
        for (other_place, other) in site.residents.iter().enumerate().filter(|(_, it)| it.is_stranger_to(resident)) {
            let pair = Exposure::between(resident, other, &policy.placement, now);
            own += pair;
            if place < other_place || other.policy().is_none_or(|it| it.name != policy.name) {
                uncounted += pair;
            }
        }
        if own.pairs() > 0 {
            *self.namespaces.entry(resident.workload.namespace.clone()).or_default() += own;
            let account = self.policies.entry(policy.name.clone()).or_default();
            *account.tenants.entry(tenant.clone()).or_default() += own;
            *account.nodes.entry(site.host.name.clone()).or_default() += uncounted;
            account.total += uncounted;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use serde_json::json;

    use super::*;
    use crate::placement::live::{Home, fixtures::*};

    #[test]
    fn a_pair_passes_through_the_stages_from_the_later_start() {
        let (a, b) = (home("a", json!({})), home("b", json!({})));
        let mut risky = resident(&b, "b", 100);
        risky.pod.threat = 4.0;
        let census = census([vec![resident(&a, "a", 0), risky]]);
        let after = |seconds: i64| Survey::of(&census.sites, at(100 + seconds)).policies["p"].total;
        let none = Exposure::default();
        assert_eq!(after(299), Exposure { probe: 1, ..none });
        assert_eq!(after(450), Exposure { construct: 1, weight: 4.0, seconds: 600.0, risk: 4.0 * 450.0 * 0.5, ..none });
        assert_eq!(after(600), Exposure { launch: 1, weight: 4.0, seconds: 1200.0, risk: 4.0 * 600.0 * 2.0, ..none });
    }

    #[test]
    fn a_pair_counts_once_for_its_policy_and_node_and_once_for_each_governed_tenant() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let uncovered = |name| Arc::new(Home { policy: None, ..Home::clone(&home(name, json!({}))) });
        let homes = [home("a", json!({})), home("b", json!({})), uncovered("c"), uncovered("d")];
        for _ in 0..50 {
            let mut counts = [0; 4];
            let mut residents = Vec::new();
            for _ in 0..20 {
                let owner = rng.random_range(..homes.len());
                let mut resident = resident(&homes[owner], "pod", rng.random_range(0..900));
                if rng.random_bool(0.2) {
                    resident.pod.tenant = None;
                } else {
                    counts[owner] += 1;
                }
                residents.push(resident);
            }
            let ([a, b, c, d], survey) = (counts, Survey::of(&census([residents]).sites, at(900)));
            let account = &survey.policies["p"];
            assert_eq!(account.total.pairs(), a * b + (a + b) * (c + d));
            assert_eq!(account.nodes["n0"], account.total);
            assert_eq!(account.tenants.get(&"a".into()).map_or(0, Exposure::pairs), a * (b + c + d));
            assert_eq!(survey.namespaces.get("a"), account.tenants.get(&"a".into()));
            assert!(!survey.namespaces.contains_key("c"));
        }
    }
}
