//! Who runs where, including pods that were just given a node.
//!
//! In a burst the scheduler asks about the next pod before the last one's binding comes back through the watch. Each
//! choice is therefore assumed until the binding confirms it, corrects it, or fails to come.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::{
    domain::Period,
    placement::{Cluster, Pod},
};

const ASSUMED_FOR: Period = Period::seconds(30);

#[derive(Default)]
pub struct Occupancy {
    pub cluster: Cluster,
    /// When each assumption lapses, by pod uid.
    assumed: HashMap<String, Timestamp>,
}

impl Occupancy {
    pub fn assume(&mut self, uid: &str, pod: &Pod, node: &str, now: Timestamp) {
        self.cluster.place(uid, pod, node, now);
        self.assumed.insert(uid.into(), ASSUMED_FOR.after(now));
    }

    pub fn bind(&mut self, uid: &str, pod: &Pod, node: &str, since: Timestamp) {
        self.assumed.remove(uid);
        self.cluster.place(uid, pod, node, since);
    }

    /// Takes back what was assumed of a pod.
    pub fn retract(&mut self, uid: &str) {
        if self.assumed.remove(uid).is_some() {
            self.cluster.forget(uid);
        }
    }

    pub fn end(&mut self, uid: &str, now: Timestamp) {
        self.retract(uid);
        self.cluster.remove(uid, now);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.assumed.extract_if(|_, until| *until <= now).for_each(|(uid, _)| self.cluster.forget(&uid));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::Resources;

    #[test]
    fn an_assumption_counts_until_it_lapses_and_a_binding_for_good() {
        let pod = |tenant: &str| Pod {
            tenant: Some(tenant.into()),
            workload: tenant.into(),
            requests: Resources::default(),
            threat: 1.0,
        };
        let (mut occupancy, start) = (Occupancy::default(), Timestamp::UNIX_EPOCH);
        for tenant in ["a", "b", "c"] {
            occupancy.assume(tenant, &pod(tenant), "node", start);
        }
        assert_eq!(occupancy.cluster.shared_pairs(), 3);
        occupancy.bind("a", &pod("a"), "node", start);
        occupancy.bind("b", &pod("b"), "node", start);
        occupancy.expire(ASSUMED_FOR.after(start));
        assert_eq!(occupancy.cluster.shared_pairs(), 1);
    }
}
