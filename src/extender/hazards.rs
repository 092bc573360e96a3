//! The nodes that a pod is kept off while another fits, whatever the scorer would make of them.

use foldhash::{HashMap, HashSet};

use crate::{cluster::RiskFactors, domain::Tenant, placement::keep_least};

/// Untrusted nodes, and where the pods are that must not meet.
#[derive(Default)]
pub struct Hazards {
    pub untrusted_nodes: HashSet<String>,
    untrusted: Marked,
    sensitive: Marked,
}

impl Hazards {
    pub fn place(&mut self, uid: &str, factors: &RiskFactors, node: &str) {
        self.remove(uid);
        for (marked, applies) in
            [(&mut self.untrusted, factors.is_untrusted()), (&mut self.sensitive, factors.is_sensitive())]
        {
            if applies {
                marked.insert(uid, factors.tenant.clone(), node);
            }
        }
    }

    pub fn remove(&mut self, uid: &str) {
        self.untrusted.remove(uid);
        self.sensitive.remove(uid);
    }

    pub fn untrusted_pods(&self) -> usize {
        self.untrusted.pods.len()
    }

    /// Keeps the safest of `nodes`: those that are not Untrusted, and of them those where the fewest Untrusted pods
    /// and holders of sensitive data would meet across tenants. Some node is always left.
    pub fn narrow(&self, pod: &RiskFactors, nodes: &mut Vec<&str>) {
        keep_least(nodes, |node| {
            let meets = |applies: bool, others: &Marked| if applies { others.strangers(&pod.tenant, node) } else { 0 };
            let meetings = meets(pod.is_sensitive(), &self.untrusted) + meets(pod.is_untrusted(), &self.sensitive);
            (self.untrusted_nodes.contains(*node), meetings)
        });
    }
}

/// The pods of one kind.
#[derive(Default)]
struct Marked {
    /// Each one's node and tenant, by uid.
    pods: HashMap<Box<str>, (Box<str>, Option<Tenant>)>,
    /// On each node, a tenant for each pod.
    nodes: HashMap<Box<str>, Vec<Option<Tenant>>>,
}

impl Marked {
    fn insert(&mut self, uid: &str, tenant: Option<Tenant>, node: &str) {
        self.nodes.entry(node.into()).or_default().push(tenant.clone());
        self.pods.insert(uid.into(), (node.into(), tenant));
    }

    fn remove(&mut self, uid: &str) {
        let Some((node, tenant)) = self.pods.remove(uid) else { return };
        let tenants = self.nodes.get_mut(&node).expect("a marked pod's node is listed");
        tenants.swap_remove(tenants.iter().position(|it| *it == tenant).expect("and so is its tenant"));
        if tenants.is_empty() {
            self.nodes.remove(&node);
        }
    }

    fn strangers(&self, tenant: &Option<Tenant>, node: &str) -> usize {
        self.nodes.get(node).map_or(0, |tenants| tenants.iter().filter(|it| *it != tenant).count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Sensitivity, TrustState};

    fn pod(tenant: Option<&str>, trust: Option<TrustState>, holds: Option<Sensitivity>) -> RiskFactors {
        RiskFactors { tenant: tenant.map(Into::into), trust, holds }
    }

    fn left(hazards: &Hazards, pod: &RiskFactors, nodes: &str) -> String {
        let mut nodes = nodes.split(' ').collect();
        hazards.narrow(pod, &mut nodes);
        nodes.join(" ")
    }

    #[test]
    fn an_untrusted_node_is_the_last_resort() {
        let hazards = Hazards { untrusted_nodes: ["x".into()].into_iter().collect(), ..Hazards::default() };
        let plain = pod(Some("a"), None, None);
        assert_eq!([left(&hazards, &plain, "x y z"), left(&hazards, &plain, "x")], ["y z", "x"]);
    }

    #[test]
    fn untrusted_pods_and_other_tenants_sensitive_data_stay_apart_whichever_comes_first() {
        let untrusted = |tenant| pod(tenant, Some(TrustState::Untrusted), None);
        let holder = |tenant, sensitivity| pod(Some(tenant), None, Some(sensitivity));
        let mut hazards = Hazards::default();
        hazards.place("1", &untrusted(Some("a")), "x");
        hazards.place("2", &holder("b", Sensitivity::High), "y");
        // A DaemonSet that is Untrusted everywhere tells no node from another.
        ["x", "y", "z"].into_iter().for_each(|node| hazards.place(node, &untrusted(None), node));

        assert_eq!(left(&hazards, &holder("b", Sensitivity::Medium), "x y z"), "y z");
        assert_eq!(left(&hazards, &untrusted(Some("a")), "x y z"), "x z");
        assert_eq!(left(&hazards, &holder("b", Sensitivity::Low), "x y z"), "x y z");
        assert_eq!(left(&hazards, &holder("a", Sensitivity::High), "x y z"), "x y z");
        hazards.place("1", &pod(Some("a"), None, None), "x");
        assert_eq!(left(&hazards, &holder("b", Sensitivity::High), "x y z"), "x y z");
    }
}
