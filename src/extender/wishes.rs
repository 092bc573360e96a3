//! The soft rules that protect availability. The extender's choice outweighs the scheduler's own scores, so it has to
//! honour these itself: `PreferNoSchedule` taints, and a workload's wish to spread.

use foldhash::HashMap;
use k8s_openapi::{
    api::core::v1::{Node, Pod, Taint, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use crate::domain::Labels;

const SOFT: &str = "PreferNoSchedule";
/// A pod's further topology keys are ignored, since each costs a pass over the nodes.
const MOST_KEYS: usize = 3;

/// What soft rules read of a node.
#[derive(Clone)]
pub struct Site {
    labels: Labels,
    taints: Vec<Taint>,
}

impl Site {
    pub fn of(node: &Node) -> Self {
        let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        Self { labels: node.labels().clone(), taints: taints.filter(|it| it.effect == SOFT).cloned().collect() }
    }
}

/// What they read of a pod.
pub struct Wishes {
    tolerations: Vec<Toleration>,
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
        Self {
            tolerations: specs().flat_map(|spec| spec.tolerations.iter().flatten()).cloned().collect(),
            spread_over: keys.take(MOST_KEYS).collect(),
        }
    }

    /// Keeps those of `nodes` with the fewest soft taints that the pod does not tolerate, and of them those whose
    /// domains hold the fewest of its workload's `replicas`, which are counts by node.
    pub fn narrow(&self, sites: &HashMap<String, Site>, replicas: &[(&str, usize)], nodes: &mut Vec<&str>) {
        let domain = |node: &str, key: &String| sites.get(node)?.labels.get(key);
        let mut crowds = HashMap::<_, usize>::default();
        for key in &self.spread_over {
            for &(node, count) in replicas {
                *crowds.entry((key, domain(node, key))).or_default() += count;
            }
        }
        let objections = |node: &&str| {
            let taints = sites.get(*node).map_or(0, |site| site.taints.iter().filter(|it| !self.tolerates(it)).count());
            let crowd: usize = self.spread_over.iter().filter_map(|key| crowds.get(&(key, domain(node, key)))).sum();
            (taints, crowd)
        };
        let objections: Vec<_> = nodes.iter().map(objections).collect();
        let (least, mut each) = (objections.iter().min(), objections.iter());
        nodes.retain(|_| each.next() == least);
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |given: &Option<String>, found: &str| given.as_ref().is_none_or(|it| it.is_empty() || it == found);
        self.tolerations.iter().any(|it| {
            let value = it.operator.as_deref() == Some("Exists")
                || it.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
            value && covers(&it.key, &taint.key) && covers(&it.effect, SOFT)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Nodes a and b are in one zone, c and d in another, and d has a soft taint. A replica runs on a.
    fn left(spec: Value) -> String {
        let site = |(name, zone): (&str, &str)| {
            let taints = if name == "d" { json!([{"key": "leaving", "effect": SOFT}]) } else { json!([]) };
            let node = json!({"metadata": {"labels": {"host": name, "zone": zone}}, "spec": {"taints": taints}});
            (name.to_owned(), Site::of(&from_value(node).unwrap()))
        };
        let sites = [("a", "1"), ("b", "1"), ("c", "2"), ("d", "2")].into_iter().map(site).collect();
        let pod = from_value(json!({"metadata": {"labels": {"app": "db"}}, "spec": spec})).unwrap();
        let mut nodes = vec!["a", "b", "c", "d"];
        Wishes::of(&pod).narrow(&sites, &[("a", 1)], &mut nodes);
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
