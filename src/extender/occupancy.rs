//! Who runs where, including pods that were just given a node.
//!
//! In a burst the scheduler asks about the next pod before the last one's binding comes back through the watch. Each
//! choice is therefore assumed until the binding confirms it, corrects it, or fails to come.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{hazards::Hazards, wishes::Traits};
use crate::{
    cluster::{PodView, RiskFactors},
    domain::Period,
    placement::{Cluster, live::Confined},
};

const ASSUMED_FOR: Period = Period::seconds(30);

#[derive(Default)]
pub struct Occupancy {
    pub cluster: Cluster,
    pub hazards: Hazards,
    pub confined: Confined,
    pub traits: foldhash::HashMap<String, Traits>,
    /// When each assumption lapses, by pod uid.
    assumed: HashMap<String, Timestamp>,
}

impl Occupancy {
    pub fn assume(&mut self, pod: &PodView, factors: &RiskFactors, node: &str, now: Timestamp) {
        // A scheduler that gave up on the answer may have bound the pod already.
        if self.cluster.standing(&pod.uid).is_none() {
            self.bind(pod, factors, node, now);
            self.assumed.insert(pod.uid.clone(), ASSUMED_FOR.after(now));
        }
    }

    pub fn bind(&mut self, pod: &PodView, factors: &RiskFactors, node: &str, since: Timestamp) {
        self.assumed.remove(&pod.uid);
        let described = factors.describe(pod);
        self.cluster.place(&pod.uid, &described, node, since);
        self.confined.place(&pod.uid, &described, &pod.demands, node);
        self.hazards.place(&pod.uid, factors, node);
    }

    /// Whether the pod is known, and its tenant or threat has changed.
    pub fn is_stale(&self, uid: &str, factors: &RiskFactors) -> bool {
        self.cluster.standing(uid).is_some_and(|known| known != (factors.tenant.as_ref(), factors.threat()))
    }

    /// Takes back what was assumed of a pod.
    pub fn retract(&mut self, uid: &str) {
        if self.assumed.remove(uid).is_some() {
            self.cluster.forget(uid);
            self.hazards.remove(uid);
            self.confined.remove(uid);
        }
    }

    pub fn end(&mut self, uid: &str, now: Timestamp) {
        self.retract(uid);
        self.cluster.remove(uid, now);
        self.hazards.remove(uid);
        self.confined.remove(uid);
    }

    pub fn expire(&mut self, now: Timestamp) {
        let lapsed = self.assumed.iter().filter(|(_, until)| **until <= now);
        lapsed.map(|(uid, _)| uid.clone()).collect::<Vec<_>>().iter().for_each(|uid| self.retract(uid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::TrustState;

    fn pod(uid: &str) -> PodView {
        PodView { uid: uid.into(), ..PodView::default() }
    }

    fn of(tenant: &str) -> RiskFactors {
        RiskFactors { tenant: Some(tenant.into()), trust: None, holds: None }
    }

    #[test]
    fn an_assumption_counts_until_it_lapses_and_a_binding_for_good() {
        let (mut occupancy, start) = (Occupancy::default(), Timestamp::UNIX_EPOCH);
        for tenant in ["a", "b", "c"] {
            occupancy.assume(&pod(tenant), &of(tenant), "node", start);
        }
        assert_eq!(occupancy.cluster.shared_pairs(), 3);
        occupancy.bind(&pod("a"), &of("a"), "node", start);
        occupancy.bind(&pod("b"), &of("b"), "node", start);
        occupancy.assume(&pod("a"), &of("a"), "elsewhere", start);
        occupancy.expire(ASSUMED_FOR.after(start));
        assert_eq!(occupancy.cluster.shared_pairs(), 1);
    }

    #[test]
    fn a_pod_is_stale_once_its_tenant_or_trust_changes() {
        let mut occupancy = Occupancy::default();
        occupancy.bind(&pod("1"), &of("a"), "node", Timestamp::UNIX_EPOCH);
        let untrusted = RiskFactors { trust: Some(TrustState::Untrusted), ..of("a") };
        assert_eq!([of("a"), of("b"), untrusted].map(|it| occupancy.is_stale("1", &it)), [false, true, true]);
    }
}
