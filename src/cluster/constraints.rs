//! Reads what a pod spec demands of its node, and what a node offers.

use k8s_openapi::{
    api::core::v1::{self, Node, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PodSpec},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::ResourceExt;
use serde_json::json;

use super::{names, quantity, shield};
use crate::{
    domain::Selector,
    placement::live::{Demands, Host, PlacedBy, Reach, Shield, Taint, Template, Toleration},
};

/// The taints under this prefix follow a node's conditions.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

/// Node selection is read up to this many keys and values.
const MOST_REQUIREMENTS: usize = 4096;
/// And each of a pod's other lists up to this length.
const MOST_ENTRIES: usize = 64;

/// A node, reduced.
pub fn host(node: Node) -> Host {
    let name = node.name_any();
    let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let barring = spec.taints.into_iter().flatten().filter(|taint| taint.effect != "PreferNoSchedule");
    let (passing, lasting): (Vec<_>, Vec<_>) = barring.partition(|taint| taint.key.starts_with(CONDITION_TAINTS));
    let is_ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
    Host {
        labels: node.metadata.labels.into_iter().flatten().chain([(Host::NAME.into(), name.clone())]).collect(),
        taints: lasting.into_iter().map(taint).collect(),
        is_open: is_ready && passing.is_empty() && spec.unschedulable != Some(true),
        room: quantity::resources(status.allocatable.as_ref()),
        most_pods: status.allocatable.as_ref().and_then(|it| it.get("pods")?.0.parse().ok()).unwrap_or(usize::MAX),
        name,
    }
}

/// A taint, reduced.
pub fn taint(taint: v1::Taint) -> Taint {
    Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect: taint.effect }
}

/// Which scheduler a `schedulerName` means.
pub fn scheduler(name: &str) -> PlacedBy {
    match name {
        "" | "default-scheduler" => PlacedBy::DefaultScheduler,
        names::WARDKEEP => PlacedBy::Wardkeep,
        _ => PlacedBy::OtherScheduler,
    }
}

/// What a pod that has yet to be created says of where it runs.
pub fn template(spec: PodSpec) -> Template {
    Template {
        demands: demands(&spec),
        node: spec.node_name.filter(|name| !name.is_empty()),
        other_scheduler: spec.scheduler_name.filter(|name| scheduler(name) == PlacedBy::OtherScheduler),
    }
}

/// The constraints in a pod spec.
pub fn demands(spec: &PodSpec) -> Demands {
    let tolerations = spec.tolerations.iter().flatten().filter_map(toleration).collect();
    let mut demands = Demands { tolerations, is_anchored: needs_its_node(spec), ..Demands::default() };
    read_nodes(spec, &mut demands);
    read_neighbours(spec, &mut demands);
    if cut(&mut demands.attractions) {
        // Harmless terms must not hide one that aims.
        demands.attractions = vec![Reach { names: Vec::new(), selector: Some(Selector::default()) }];
        demands.is_anchored = true;
    }
    demands.is_anchored |= cut(&mut demands.tolerations) | cut(&mut demands.topologies) | cut(&mut demands.shields);
    demands
}

/// Says whether there was too much.
fn cut<T>(entries: &mut Vec<T>) -> bool {
    let is_long = entries.len() > MOST_ENTRIES;
    entries.truncate(MOST_ENTRIES);
    entries.shrink_to_fit();
    is_long
}

fn read_nodes(spec: &PodSpec, demands: &mut Demands) {
    let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
    let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref());
    let labels = spec.node_selector.clone().unwrap_or_default();
    let terms: Vec<Vec<_>> = match required {
        // A term with no requirement matches no node.
        Some(required) => required.node_selector_terms.iter().map(requirements).filter(|it| !it.is_empty()).collect(),
        None if labels.is_empty() => return,
        None => vec![Vec::new()],
    };
    let named = |operator: &str| -> usize {
        let by_host = terms.iter().flatten().filter(|it| [Host::HOSTNAME, Host::NAME].contains(&it.key.as_str()));
        by_host.filter(|it| it.operator == operator).flat_map(|it| &it.values).map(Vec::len).sum()
    };
    // Keeping off a single node is no aim, however few are left.
    demands.names_hosts = labels.contains_key(Host::HOSTNAME) || named("In") > 0 || named("NotIn") > 1;
    demands.is_pinned_by_name =
        matches!(&terms[..], [term] if term.iter().any(|it| it.key == Host::NAME && it.operator == "In"));

    // Whatever a tenant writes is held in memory and tried on every node. Too much of it counts as a pin.
    let size =
        terms.iter().flatten().map(|it| 1 + it.values.as_ref().map_or(0, Vec::len)).sum::<usize>() + labels.len();
    if size > MOST_REQUIREMENTS {
        (demands.nodes, demands.names_hosts, demands.is_anchored) = (Some(Vec::new()), true, true);
        return;
    }
    // A term with Gt or Lt does not parse, and is taken to admit no node.
    let parse = |term| serde_json::from_value(json!({"matchExpressions": term})).ok();
    let selectors: Vec<_> = terms.iter().filter_map(parse).collect();
    demands.is_anchored |= selectors.len() < terms.len();
    (demands.nodes, demands.node_labels) = (Some(selectors), labels);
}

fn requirements(term: &NodeSelectorTerm) -> Vec<&NodeSelectorRequirement> {
    term.match_expressions.iter().chain(&term.match_fields).flatten().collect()
}

fn read_neighbours(spec: &PodSpec, demands: &mut Demands) {
    let spread =
        spec.topology_spread_constraints.iter().flatten().filter(|it| it.when_unsatisfiable == "DoNotSchedule");
    demands.topologies.extend(spread.map(|it| it.topology_key.clone()));
    let Some(affinity) = &spec.affinity else { return };

    if let Some(near) = &affinity.pod_affinity {
        for term in near.required_during_scheduling_ignored_during_execution.iter().flatten() {
            demands.is_anchored |= term.topology_key == Host::HOSTNAME;
            demands.topologies.push(term.topology_key.clone());
            demands.attractions.extend(reach(term));
        }
        let preferred = near.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        demands.attractions.extend(preferred.filter_map(|it| reach(&it.pod_affinity_term)));
    }
    let apart = affinity.pod_anti_affinity.iter();
    for term in apart.flat_map(|it| &it.required_during_scheduling_ignored_during_execution).flatten() {
        if let Some((kind, against)) = shield::kind_of(term).zip(term.namespace_selector.as_ref().and_then(selector)) {
            demands.shields.push(Shield { kind, against });
        } else {
            demands.is_anchored |= reach(term).is_some();
            demands.topologies.push(term.topology_key.clone());
        }
    }
}

/// `None` for a term that keeps to its pod's own namespace.
fn reach(term: &PodAffinityTerm) -> Option<Reach> {
    let names = term.namespaces.clone().unwrap_or_default();
    let selector = term.namespace_selector.as_ref().and_then(selector);
    (!names.is_empty() || selector.is_some()).then_some(Reach { names, selector })
}

/// The API server has refused any operator that would fail here.
fn selector(selector: &LabelSelector) -> Option<Selector> {
    serde_json::from_value(json!(selector)).ok()
}

/// Every pod tolerates a few conditions, which would only take up memory.
fn toleration(it: &v1::Toleration) -> Option<Toleration> {
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let value = (it.operator.as_deref() != Some("Exists")).then(|| it.value.clone().unwrap_or_default());
    let is_of_condition = it.key.as_ref().is_some_and(|key| key.starts_with(CONDITION_TAINTS));
    (!is_of_condition).then(|| Toleration { key: given(&it.key), value, effect: given(&it.effect) })
}

fn needs_its_node(spec: &PodSpec) -> bool {
    let is_tied =
        |it: &v1::Volume| it.persistent_volume_claim.is_some() || it.ephemeral.is_some() || it.host_path.is_some();
    let is_special = |container: &v1::Container| {
        let mut asked = container.resources.iter().flat_map(|it| it.requests.iter().flatten());
        asked.any(|(name, _)| !["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()))
            || container.ports.iter().flatten().any(|port| port.host_port.is_some())
    };
    spec.resource_claims.is_some()
        || spec.volumes.iter().flatten().any(is_tied)
        || spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(is_special)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn read(mut spec: Value) -> Demands {
        spec["containers"] = spec.get("containers").cloned().unwrap_or(json!([]));
        demands(&serde_json::from_value(spec).unwrap())
    }

    fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]);
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
    }

    #[test]
    fn hosts_are_named_by_listing_them_or_all_the_others() {
        for (operator, values, expected) in
            [("In", &["a"][..], true), ("NotIn", &["a", "b"], true), ("NotIn", &["a"], false), ("Exists", &[], false)]
        {
            assert_eq!(read(requiring(Host::HOSTNAME, operator, values)).names_hosts, expected, "{operator}");
        }
        assert!(!read(requiring("zone", "In", &["a"])).names_hosts);
    }

    #[test]
    fn a_term_that_cannot_be_read_hides_no_pin() {
        let endless = read(requiring("zone", "NotIn", &["a"; MOST_REQUIREMENTS]));
        assert!(endless.names_hosts && endless.nodes == Some(Vec::new()));
        assert_eq!(read(requiring("cores", "Gt", &["0"])).nodes, Some(Vec::new()));
    }

    #[test]
    fn a_long_list_of_affinities_reaches_everywhere() {
        let terms = vec![json!({"topologyKey": "zone", "namespaces": ["own"]}); MOST_ENTRIES + 1];
        let near =
            read(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}));
        assert!(matches!(&near.attractions[..], [Reach { selector: Some(all), .. }] if all.matches(&[].into())));
    }

    #[test]
    fn a_pod_whose_needs_cannot_be_checked_is_anchored() {
        let container = |field: &str, value| json!({"containers": [{"name": "c", field: value}]});
        let near = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": Host::HOSTNAME}]});
        for spec in [
            json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}),
            container("ports", json!([{"containerPort": 80, "hostPort": 80}])),
            container("resources", json!({"requests": {"example.com/gpu": "1"}})),
            json!({"affinity": {"podAffinity": near}}),
            requiring("cores", "Gt", &["4"]),
            json!({"tolerations": vec![json!({"key": "k"}); MOST_ENTRIES + 1]}),
        ] {
            assert!(read(spec.clone()).is_anchored, "{spec}");
        }
        assert!(!read(container("resources", json!({"requests": {"cpu": "1"}}))).is_anchored);
    }
}
