//! Hard isolation as native affinity, which every scheduler and autoscaler obeys with no call to Wardkeep.

use k8s_openapi::api::core::v1::PodAffinityTerm;
use serde_json::{Value, json};

use crate::{
    domain::Isolation,
    engine::NAME_LABEL,
    placement::live::{Home, Host, marks},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The isolation that an anti-affinity term stands for, if it is one that [`add`] writes.
pub fn kind_of(term: &PodAffinityTerm) -> Option<Isolation> {
    term.namespace_selector.as_ref().filter(|_| term.topology_key == Host::HOSTNAME)?;
    let selector = json!(term.label_selector);
    [Isolation::Dedicated, Isolation::AvoidUntrusted].into_iter().find(|&kind| repelled(kind) == selector)
}

/// Adds the hard isolation of `home` to a pod's `affinity`, beside what it has. A second time changes nothing.
/// `system` are the namespaces that have no tenant.
pub fn add(affinity: &mut Value, home: &Home, system: &[String]) {
    let kind = home.isolation();
    let (key, own) = home.naming_label().map_or((NAME_LABEL, &home.name), |(key, value)| (key, value));
    let allowed = home.policy.iter().flat_map(|policy| &policy.placement.allow_neighbours);
    let harmless: Vec<_> = system.iter().chain(allowed).collect();
    // The scheduler also tries the selector on no labels at all, which `NotIn` alone would match.
    let others = [presence(NAME_LABEL, true), among(key, "NotIn", &[own]), among(NAME_LABEL, "NotIn", &harmless)];
    push(
        field(affinity, &["podAntiAffinity", REQUIRED]),
        json!({"topologyKey": Host::HOSTNAME, "labelSelector": repelled(kind), "namespaceSelector": {"matchExpressions": others}}),
    );

    let terms = field(affinity, &["nodeAffinity", REQUIRED, "nodeSelectorTerms"]);
    require(terms, &[presence(marks::UNTRUSTED_NODE, false)]);
    if kind == Isolation::Dedicated {
        require(terms, &[presence(marks::KEPT_FOR, false), among(marks::KEPT_FOR, "In", &[home.short_tenant()])]);
        // Left to itself, the default scheduler would give each of the tenant's pods a node of its own.
        let own_pods = json!({"topologyKey": Host::HOSTNAME, "labelSelector": repelled(kind)});
        push(field(affinity, &["podAffinity", PREFERRED]), json!({"weight": 100, "podAffinityTerm": own_pods}));
    }
}

/// A DaemonSet's pods are on every node, so nothing may repel them, whatever labels their template gives them.
fn repelled(kind: Isolation) -> Value {
    let mut requirements = vec![presence(marks::DAEMON_SET_POD, false)];
    requirements.extend((kind == Isolation::AvoidUntrusted).then(|| presence(marks::UNTRUSTED_POD, true)));
    json!({"matchExpressions": requirements})
}

fn presence(key: &str, is_present: bool) -> Value {
    json!({"key": key, "operator": if is_present { "Exists" } else { "DoesNotExist" }})
}

fn among(key: &str, operator: &str, values: &[impl serde::Serialize]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

/// What is at `path`, with an object in place of anything else on the way. Indexing alone would panic there.
fn field<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(root, |value, key| {
        if !value.is_object() {
            *value = json!({});
        }
        &mut value[key]
    })
}

fn holds(list: &Value, item: &Value) -> bool {
    list.as_array().is_some_and(|items| items.contains(item))
}

fn push(list: &mut Value, item: Value) {
    if !holds(list, &item) {
        *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
    }
}

/// Makes a node meet one of `choices` besides. Terms are alternatives, so each is repeated for each choice.
fn require(terms: &mut Value, choices: &[Value]) {
    let with = |term: &Value| -> Vec<Value> {
        let add = |choice: &Value| {
            let mut term = term.clone();
            push(field(&mut term, &["matchExpressions"]), choice.clone());
            term
        };
        // An empty term matches no node, and must not come to.
        let is_settled = *term == json!({}) || choices.iter().any(|choice| holds(&term["matchExpressions"], choice));
        if is_settled { vec![term.clone()] } else { choices.iter().map(add).collect() }
    };
    *terms = terms.as_array().map_or_else(|| with(&Value::Null), |terms| terms.iter().flat_map(with).collect()).into();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::constraints,
        domain::{Labels, Mode, PlacementPolicy, Policy},
    };

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn a_malformed_affinity_gets_the_shield_all_the_same() {
        let placement = PlacementPolicy { isolation: Isolation::Dedicated, ..Default::default() };
        let policy = Some(Policy { mode: Mode::Enforce, placement, ..Policy::default() }.into());
        let home = Home { name: "ledger".into(), labels: Labels::new(), tenant: "bank".into(), policy };
        let shielded = |mut affinity| {
            add(&mut affinity, &home, &[]);
            affinity
        };
        let odd_term = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [1]}}});
        for odd in [json!("text"), json!({"podAntiAffinity": [], "podAffinity": 1}), odd_term] {
            assert_eq!(shielded(odd), shielded(Value::Null));
        }
    }

    #[test]
    fn a_shield_adds_to_the_pods_own_rules_once_and_reads_back() {
        let placement = PlacementPolicy {
            isolation: Isolation::Dedicated,
            tenant_label: Some("team".into()),
            allow_neighbours: vec!["storage".into()],
            ..Default::default()
        };
        let policy = Some(Policy { mode: Mode::Enforce, placement, ..Policy::default() }.into());
        let home = Home { name: "ledger".into(), labels: labels(&[("team", "bank")]), tenant: "bank".into(), policy };
        let own = json!([{"matchExpressions": [among("disk", "In", &["ssd"])]}, {}]);
        let mut affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": own}}});
        add(&mut affinity, &home, &["kube-system".into()]);
        let once = affinity.clone();
        add(&mut affinity, &home, &["kube-system".into()]);
        assert_eq!(affinity, once);

        let spec = serde_json::from_value(json!({"containers": [], "affinity": affinity})).unwrap();
        let demands = constraints::demands(&spec);
        assert!(!demands.is_anchored && !demands.names_hosts && demands.attractions.is_empty());
        let repels = |namespace| demands.shields[0].against.matches(&labels(namespace));
        assert!(repels(&[(NAME_LABEL, "a")]) && repels(&[(NAME_LABEL, "a"), ("team", "shop")]));
        assert!(
            !repels(&[]) && !repels(&[(NAME_LABEL, "a"), ("team", "bank")]) && !repels(&[(NAME_LABEL, "kube-system")])
        );

        assert!(!repels(&[(NAME_LABEL, "storage")]));

        let admits = |extra: (&str, &str)| {
            let node = labels(&[(Host::HOSTNAME, "n"), ("disk", "ssd"), extra]);
            demands.nodes.iter().flatten().any(|term| term.matches(&node))
        };
        assert!(admits(("zone", "a")) && admits((marks::KEPT_FOR, "bank")));
        assert!(!admits(("disk", "hdd")) && !admits((marks::KEPT_FOR, "shop")) && !admits((marks::UNTRUSTED_NODE, "")));
    }
}
