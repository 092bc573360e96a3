//! The soft rules that protect availability. The extender's choice outweighs the scheduler's own scores, so it has to
//! honour these itself: `PreferNoSchedule` taints, and a workload's wish to spread.

use foldhash::HashMap;
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use crate::{
    cluster::constraints,
    domain::Labels,
    placement::{
        keep_least,
        live::{Demands, Taint},
    },
};

const SOFT: &str = "PreferNoSchedule";
/// A pod's further topology keys are ignored, since each costs a pass over the nodes.
const MOST_KEYS: usize = 3;

/// What soft rules read of a node.
#[derive(Clone)]
pub struct Traits {
    labels: Labels,
    taints: Vec<Taint>,
}

impl Traits {
    pub fn of(node: &Node) -> Self {
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let soft = taints.filter(|it| it.effect == SOFT).cloned().map(constraints::taint);
        Self { labels: node.labels().clone(), taints: soft.collect() }
    }
}

/// What they read of a pod.
pub struct Wishes {
    /// The topology keys of its preferred anti-affinity and `ScheduleAnyway` constraints that select the pod itself.
    spread_over: Vec<String>,
}

impl Wishes {
    pub fn of(pod: &Pod) -> Self {
        let specs = || pod.spec.iter();
        let repelling = specs().filter_map(|spec| spec.affinity.as_ref()?.pod_anti_affinity.as_ref());
        let terms = repelling.flat_map(|it| it.preferred_during_scheduling_ignored_during_execution.iter().flatten());
        let terms = terms.map(|it| (&it.pod_affinity_term.topology_key, &it.pod_affinity_term.label_selector));
        let spreads = specs().flat_map(|spec| spec.topology_spread_constraints.iter().flatten());
        let spreads = spreads.filter(|it| it.when_unsatisfiable == "ScheduleAnyway");
        let selects_it = |selector: &Option<LabelSelector>| {
            selector.clone().and_then(|it| Selector::try_from(it).ok()).is_some_and(|it| it.matches(pod.labels()))
        };
        let rules = terms.chain(spreads.map(|it| (&it.topology_key, &it.label_selector)));
        let keys = rules.filter(|(_, selector)| selects_it(selector)).map(|(key, _)| key.clone());
        Self { spread_over: keys.take(MOST_KEYS).collect() }
    }

    /// Keeps those of `nodes` with the fewest soft taints that the pod does not tolerate, and of them those whose
    /// domains hold the fewest of its workload's `replicas`, which are counts by node.
    pub fn narrow(
        &self,
        demands: &Demands,
        traits: &HashMap<String, Traits>,
        replicas: &[(&str, usize)],
        nodes: &mut Vec<&str>,
    ) {
        let domain = |node: &str, key: &String| traits.get(node)?.labels.get(key);
        let mut crowds = HashMap::<_, usize>::default();
        for key in &self.spread_over {
            for &(node, count) in replicas {
                *crowds.entry((key, domain(node, key))).or_default() += count;
            }
        }
        keep_least(nodes, |node| {
            let taints = traits.get(*node).into_iter().flat_map(|it| &it.taints).filter(|it| !demands.tolerates(it));
            let crowd: usize = self.spread_over.iter().filter_map(|key| crowds.get(&(key, domain(node, key)))).sum();
            (taints.count(), crowd)
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cluster::PodView;

    /// Nodes a and b are in one zone, c and d in another, and d has a soft taint. A replica runs on a.
    fn left(spec: Value) -> String {
        let it = |(name, zone): (&str, &str)| {
            let taints = if name == "d" { json!([{"key": "leaving", "effect": SOFT}]) } else { json!([]) };
            let node = json!({"metadata": {"labels": {"host": name, "zone": zone}}, "spec": {"taints": taints}});
            (name.to_owned(), Traits::of(&from_value(node).unwrap()))
        };
        let traits = [("a", "1"), ("b", "1"), ("c", "2"), ("d", "2")].into_iter().map(it).collect();
        let pod: Pod = from_value(json!({"metadata": {"labels": {"app": "db"}}, "spec": spec})).unwrap();
        let mut nodes = vec!["a", "b", "c", "d"];
        Wishes::of(&pod).narrow(&PodView::from(pod).demands, &traits, &[("a", 1)], &mut nodes);
        nodes.concat()
    }

    #[test]
    fn a_soft_taint_repels_those_that_do_not_tolerate_it() {
        let tolerating = |key| left(json!({"containers": [], "tolerations": [{"key": key, "operator": "Exists"}]}));
        assert_eq!([tolerating("other"), tolerating("leaving"), tolerating("")], ["abc", "abcd", "abcd"]);
    }

    #[test]
    fn a_workload_that_asks_to_spread_goes_where_it_has_fewest_replicas() {
        let selector = |app| json!({"matchLabels": {"app": app}});
        let repelling = |app| {
            let term = json!({"weight": 1, "podAffinityTerm": {"topologyKey": "host", "labelSelector": selector(app)}});
            let rule = json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]});
            left(json!({"containers": [], "affinity": {"podAntiAffinity": rule}}))
        };
        assert_eq!([repelling("db"), repelling("web")], ["bc", "abc"]);
        let zones = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector("db")});
        assert_eq!(left(json!({"containers": [], "topologySpreadConstraints": [zones]})), "c");
    }
}
