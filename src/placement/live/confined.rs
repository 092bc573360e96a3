//! Keeps apart the pods that can be found by their constraints.
//!
//! A pod that only a few nodes suit is reached by copying its affinities: the scorer, left alone, would give the copy
//! the node that it gave the original, for the same reasons. Nodes are counted, so rewording the copy does not help.

use std::{cell::Cell, cmp::Reverse, sync::Arc};

use foldhash::HashMap;

use super::{Demands, Host};
use crate::{
    domain::Tenant,
    placement::{Pod, keep_least},
};

/// A pod is confined if at most this many nodes suit it, and at most one in this many.
const FEW: usize = 10;

/// The nodes, and where the pods are that select among them.
#[derive(Default)]
pub struct Confined {
    hosts: HashMap<String, Host>,
    /// How often they have changed.
    changes: u64,
    /// Each pod's node, by uid.
    nodes: HashMap<String, String>,
    /// By node and uid.
    selective: HashMap<String, HashMap<String, Selective>>,
}

struct Selective {
    tenant: Tenant,
    workload: Arc<str>,
    demands: Arc<Demands>,
    /// Counted when asked for, which for most pods is never, and kept with the number of changes by then.
    choices: Cell<Option<(u64, Option<usize>)>>,
}

impl Confined {
    /// Adds or updates a node.
    pub fn set_host(&mut self, host: &Host) {
        let before = self.hosts.insert(host.name.clone(), host.clone());
        self.changes += u64::from(before.as_ref() != Some(host));
    }

    /// Removes a node.
    pub fn remove_host(&mut self, name: &str) {
        self.hosts.remove(name);
        self.changes += 1;
    }

    /// Notes that a pod is on `node`, or has changed.
    pub fn place(&mut self, uid: &str, pod: &Pod, demands: &Arc<Demands>, node: &str) {
        self.remove(uid);
        let Some(tenant) = pod.tenant.clone().filter(|_| demands.nodes.is_some()) else { return };
        let pod =
            Selective { tenant, workload: pod.workload.clone(), demands: demands.clone(), choices: Cell::default() };
        self.selective.entry(node.into()).or_default().insert(uid.into(), pod);
        self.nodes.insert(uid.into(), node.into());
    }

    /// Notes that a pod is gone.
    pub fn remove(&mut self, uid: &str) {
        let Some(node) = self.nodes.remove(uid) else { return };
        let pods = self.selective.get_mut(&node).expect("a pod's node is listed");
        pods.remove(uid);
        if pods.is_empty() {
            self.selective.remove(&node);
        }
    }

    /// If a pod selects nodes and only a few fit, keeps those of `nodes` whose other tenants are the least confined.
    /// The replica rule comes first, and some node is always left.
    pub fn narrow(&self, pod: &Pod, demands: &Demands, nodes: &mut Vec<&str>) {
        if demands.nodes.is_none() || nodes.len() > self.few() {
            return;
        }
        let on = |node: &str| self.selective.get(node).into_iter().flat_map(HashMap::values);
        let with_replicas: Vec<_> =
            nodes.iter().filter(|node| on(node).any(|it| it.workload == pod.workload)).collect();
        let crowded = if let ([only], 2..) = (&with_replicas[..], nodes.len()) { Some(**only) } else { None };
        keep_least(nodes, |&node| {
            let strangers = on(node).filter(|it| Some(&it.tenant) != pod.tenant.as_ref());
            let fewest = strangers.filter_map(|it| self.choices(it)).min();
            (Some(node) == crowded, Reverse(fewest.unwrap_or(usize::MAX)))
        });
    }

    fn few(&self) -> usize {
        FEW.min(self.hosts.len() / FEW)
    }

    /// How many nodes suit a pod, if it is confined.
    fn choices(&self, pod: &Selective) -> Option<usize> {
        if let Some((_, choices)) = pod.choices.get().filter(|&(changes, _)| changes == self.changes) {
            return choices;
        }
        let suiting = self.hosts.values().filter(|host| pod.demands.admit(host)).take(self.few() + 1).count();
        let choices = (1..=self.few()).contains(&suiting).then_some(suiting);
        pod.choices.set(Some((self.changes, choices)));
        choices
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::placement::live::fixtures::*;

    fn pod(tenant: &str) -> Pod {
        resident(&home(tenant, json!({})), tenant, 0).pod
    }

    fn among_first(count: usize) -> Arc<Demands> {
        let terms = (0..count).map(|number| selector(json!({Host::NAME: format!("n{number}")})));
        Arc::new(Demands { nodes: Some(terms.collect()), ..Demands::default() })
    }

    fn cluster(nodes: usize) -> Confined {
        let mut confined = Confined::default();
        (0..nodes).for_each(|number| confined.set_host(&host(&format!("n{number}"))));
        confined.place("victim", &pod("bank"), &among_first(2), "n0");
        confined.place("bystander", &pod("shop"), &among_first(5), "n1");
        confined
    }

    fn left(confined: &Confined, tenant: &str, demands: &Demands) -> String {
        let mut nodes = vec!["n0", "n1"];
        confined.narrow(&pod(tenant), demands, &mut nodes);
        nodes.join(" ")
    }

    #[test]
    fn a_copy_keeps_off_the_pod_that_is_easiest_to_find_until_that_is_gone() {
        let mut confined = cluster(100);
        assert_eq!(left(&confined, "copier", &among_first(2)), "n1");
        confined.remove("victim");
        assert_eq!(left(&confined, "copier", &among_first(2)), "n0");
    }

    #[test]
    fn a_pod_whose_pool_shrinks_becomes_the_easiest_to_find() {
        let mut confined = cluster(100);
        confined.place("victim", &pod("bank"), &among_first(6), "n0");
        assert_eq!(left(&confined, "copier", &among_first(2)), "n0");
        confined.remove_host("n5");
        assert_eq!(left(&confined, "copier", &among_first(2)), "n0 n1");
    }

    #[test]
    fn a_pod_without_a_selector_a_small_cluster_and_the_replica_rule_are_left_as_they_were() {
        assert_eq!(left(&cluster(100), "copier", &Demands::default()), "n0 n1");
        assert_eq!(left(&cluster(19), "copier", &among_first(2)), "n0 n1");
        let mut confined = cluster(100);
        confined.place("first", &pod("copier"), &among_first(2), "n1");
        assert_eq!(left(&confined, "copier", &among_first(2)), "n0");
    }
}
