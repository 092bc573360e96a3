//! Finds the pods that got past a hard rule: by a race between two schedulers, or by passing them by.
//!
//! A rule is judged as the pod carries it, just as a scheduler would. So switching a policy on evicts nothing, and the
//! replacement of an evicted pod is not sent straight back.

use super::{Resident, Shield, Site};
use crate::domain::{Isolation, Period};

/// A running pod's label reaches the schedulers this long after the time in it, at most.
const LABEL_LAG: Period = Period::seconds(4);

/// A pod that must leave its node.
#[derive(Debug)]
pub struct Breach<'a> {
    /// The one that came later.
    pub intruder: &'a Resident,
    /// Of the two, one whose isolation was broken.
    pub shielded: &'a Resident,
}

impl Resident {
    /// The hard rules that it carries and that its policy enforces.
    fn shields(&self) -> impl Iterator<Item = &Shield> {
        self.demands.shields.iter().filter(|shield| self.home.as_ref().is_some_and(|it| it.isolation() == shield.kind))
    }

    /// Whether it carries the hard rule that its policy enforces.
    pub fn is_shielded(&self) -> bool {
        self.shields().next().is_some()
    }

    /// Whether its hard rule keeps it apart from `other`.
    pub(super) fn repels(&self, other: &Self) -> bool {
        self.shields().any(|shield| {
            self.is_stranger_to(other)
                && (shield.kind == Isolation::Dedicated || other.is_untrusted)
                && other.home.as_ref().is_some_and(|home| shield.against.matches(&home.labels))
        })
    }

    /// A neighbour that turns Untrusted broke no rule. Evicting for that would let odd logs take other tenants down.
    fn was_wronged_by(&self, other: &Self) -> bool {
        let was_in_sight = |since| since <= other.bound || LABEL_LAG.after(since) < self.bound;
        let marked_by_then = || other.marks.untrusted_since.is_some_and(was_in_sight);
        self.repels(other) && (self.shields().any(|it| it.kind == Isolation::Dedicated) || marked_by_then())
    }
}

impl Site {
    /// Whether `resident` would not be put here now, by its own hard rule.
    pub fn exposes(&self, resident: &Resident) -> bool {
        resident.is_shielded() && (self.is_untrusted || self.residents.iter().any(|other| resident.repels(other)))
    }
}

/// Who must leave `site` for every hard rule to hold. First come, first served: or a tenant could drive others out.
pub fn breaches(site: &Site) -> Vec<Breach<'_>> {
    if !site.residents.iter().any(Resident::is_shielded) {
        return Vec::new();
    }
    let mut arrivals: Vec<_> = site.residents.iter().collect();
    // A pod that is or was taken for a DaemonSet's has no claim: the others were rightly put beside it. Times are in
    // whole seconds, and within one the protected pod wins.
    arrivals.sort_by_key(|it| (it.marks.is_of_daemon_set || it.demands.is_pinned_by_name, it.bound, !it.is_shielded()));
    let (mut rightful, mut breaches) = (Vec::<&Resident>::new(), Vec::new());
    for intruder in arrivals {
        let mut pairs = rightful.iter().flat_map(|&earlier| [(earlier, intruder), (intruder, earlier)]);
        match pairs.find(|(one, other)| one.was_wronged_by(other)) {
            Some((shielded, _)) => breaches.push(Breach { intruder, shielded }),
            None => rightful.push(intruder),
        }
    }
    breaches
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
    use serde_json::json;

    use super::*;
    use crate::placement::live::fixtures::*;

    fn intruders(residents: Vec<Resident>) -> Vec<String> {
        breaches(&census([residents]).sites[0]).iter().map(|it| it.intruder.name.clone()).collect()
    }

    #[test]
    fn the_later_of_two_leaves_whichever_is_dedicated() {
        let (bank, shop) = (home("bank", json!({"isolation": "Dedicated"})), home("shop", json!({})));
        assert_eq!(intruders(vec![resident(&shop, "shop", 2), resident(&bank, "bank", 1)]), ["shop"]);
        assert_eq!(intruders(vec![resident(&shop, "shop", 1), resident(&bank, "bank", 2)]), ["bank"]);

        let mut poser = resident(&shop, "shop", 1);
        poser.marks.is_of_daemon_set = true;
        assert_eq!(intruders(vec![poser.clone(), resident(&bank, "bank", 2)]), ["shop"]);
        poser.marks.is_of_daemon_set = false;
        std::sync::Arc::make_mut(&mut poser.demands).is_pinned_by_name = true;
        assert_eq!(intruders(vec![poser.clone(), resident(&bank, "bank", 2)]), ["shop"]);
        poser.pod.tenant = None;
        assert!(intruders(vec![poser, resident(&bank, "bank", 2)]).is_empty());
    }

    #[test]
    fn switching_a_policy_on_or_off_evicts_nothing() {
        let (bank, shop) = (home("bank", json!({"isolation": "Dedicated"})), home("shop", json!({})));
        let relaxed = home("bank", json!({}));
        let from_before = Resident { home: Some(bank.clone()), ..resident(&relaxed, "bank", 1) };
        let left_over = Resident { home: Some(relaxed), ..resident(&bank, "bank", 1) };
        assert!(intruders(vec![from_before, left_over, resident(&shop, "shop", 2)]).is_empty());
    }

    #[test]
    fn an_untrusted_neighbour_is_a_breach_only_if_it_was_marked_before_they_met() {
        let (bank, shop) = (home("bank", json!({"isolation": "AvoidUntrusted"})), home("shop", json!({})));
        let marked = |since, is_untrusted| {
            let mut neighbour = Resident { is_untrusted, ..resident(&shop, "shop", 1) };
            neighbour.marks.untrusted_since = Some(at(since));
            intruders(vec![neighbour, resident(&bank, "bank", 10)])
        };
        assert_eq!(marked(5, true), ["bank"]);
        assert!(marked(9, true).is_empty() && marked(5, false).is_empty());
    }

    #[test]
    fn those_who_stay_break_no_rule_and_the_first_always_stays() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let homes = [("a", "Dedicated"), ("b", "Dedicated"), ("c", "Steer"), ("d", "Steer")]
            .map(|(name, isolation)| home(name, json!({"isolation": isolation})));
        for _ in 0..200 {
            let count = rng.random_range(1..8);
            let mut all: Vec<_> =
                (0..count).map(|it| resident(homes.choose(&mut rng).unwrap(), &it.to_string(), it)).collect();
            let leaving = intruders(all.clone());
            all.retain(|it| !leaving.contains(&it.name));
            assert_eq!(all[0].name, "0");
            assert!(all.iter().all(|one| !one.is_shielded() || all.iter().all(|it| it.pod.tenant == one.pod.tenant)));
        }
    }
}
