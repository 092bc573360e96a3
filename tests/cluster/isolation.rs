//! Hard isolation, on the real schedulers.

use serde_json::json;

use crate::{harness::*, placing::*};

const KEPT_FOR: &str = "wardkeep.node-restriction.kubernetes.io/kept-for";
const UNTRUSTED_NODE: &str = "wardkeep.node-restriction.kubernetes.io/untrusted";
const UNTRUSTED_POD: &str = "wardkeep.dev/untrusted-since";

#[test]
fn a_dedicated_tenant_has_its_nodes_to_itself_and_leaves_some_for_others() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.workers(&["n1", "n2", "n3", "n4", "n5"]);
    ["bank", "vault", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    cluster.send("create -n shop", &workload("DaemonSet", "early", json!({}))).unwrap();
    for tenant in ["bank", "vault"] {
        cluster.govern(tenant, enforcing(json!({"isolation": "Dedicated"})));
    }
    let kept = || {
        cluster.get(
            &format!("nodes -l {KEPT_FOR}"),
            &format!(".items[*].metadata.labels.{}", KEPT_FOR.replace('.', r"\.")),
        )
    };
    eventually("nodes are kept", || kept() == "sharing.tenants bank vault");

    // Enough to fill every node, and in its first burst.
    cluster.deploy("bank", "ledger", 12, requesting("2"));
    cluster.await_unschedulable("bank", "ledger");
    cluster.deploy("vault", "safe", 2, json!({}));
    cluster.deploy("shop", "web", 8, json!({}));
    let (bank, vault) = (cluster.nodes_of("bank", "ledger", 6), cluster.nodes_of("vault", "safe", 2));
    let shop = cluster.nodes_of("shop", "web", 8);
    assert!(bank.is_disjoint(&vault) && bank.is_disjoint(&shop) && vault.is_disjoint(&shop));
    cluster.await_condition("bank", "Isolating", "Isolating");
    cluster.await_placement("bank", "isolation.waiting", "6");
    assert_eq!(operator.metric("wardkeep_placement_evictions_total"), 0.0);

    let create = format!("create {}", by("mallory"));
    let mut poser = posing("poser", json!({}));
    poser["metadata"]["labels"]["pod-template-generation"] = json!("1");
    assert_refused(cluster.send(&create, &poser), "only a DaemonSet's controller");
    let relabel = format!("label pods -l app=web pod-template-generation=1 {}", by("mallory"));
    assert_refused(cluster.kubectl(&relabel), "only a DaemonSet's controller");

    // A scheduler that loses a race binds a pod where it would not have a moment later.
    cluster.forbid_disruption("shop", "racer");
    cluster.send(&create, &named_pod("racer", json!({"schedulerName": "other"}))).unwrap();
    cluster.ready("shop", "racer", 0);
    let before = cluster.placed("bank", "ledger");
    let binding =
        json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "racer"}, "target": {"name": bank.first()}});
    cluster.send("create -n shop", &binding).unwrap();
    eventually("the intruder is gone", || cluster.placed("shop", "racer").is_empty());
    cluster.await_value(
        "events -n shop --field-selector reason=IsolationRepair",
        ".items[*].involvedObject.name",
        "racer",
    );
    assert_eq!(cluster.placed("bank", "ledger"), before);

    drop(operator);
    assert_refused(cluster.send("create -n bank", &pod(json!({}))), "isolate.wardkeep.dev");
    cluster.send("create -n bank", &workload("DaemonSet", "late", json!({}))).unwrap();
    cluster.kubectl("scale deployment web -n shop --replicas 12").unwrap();
    assert_eq!(cluster.nodes_of("bank", "late", 5).len(), 5);
    assert_eq!(cluster.nodes_of("shop", "web", 12), shop);
}

#[test]
fn untrusted_pods_and_nodes_are_avoided_until_they_are_accepted() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    let _scheduler = cluster.scheduler();
    cluster.workers(&["n1", "n2", "n3"]);
    ["bank", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    cluster.send("create -n shop", &workload("DaemonSet", "agent", json!({}))).unwrap();
    cluster.deploy("shop", "web", 1, json!({"nodeName": "n1"}));
    cluster.deploy("bank", "old", 1, json!({"nodeName": "n1"}));
    cluster.nodes_of("bank", "old", 1);
    cluster.govern("bank", enforcing(json!({"isolation": "AvoidUntrusted"})));
    cluster.await_condition("bank", "Isolating", "Unprotected");
    cluster.await_condition("bank", "Steering", "Steering");

    cluster.nodes_of("shop", "agent", 3);
    let odd = cluster.placed("shop", "web").into_keys().next().unwrap();
    cluster.placed("shop", "agent").keys().take(1).for_each(|pod| cluster.accuse("shop", "DaemonSet", "agent", pod));
    cluster.accuse("shop", "Deployment", "web", &odd);
    cluster.accuse(HOME, "Node", "n2", "n2");
    let labelled = |what: &str| cluster.get(what, ".items[*].metadata.name");
    let (pods, nodes) = (format!("pods -A -l {UNTRUSTED_POD}"), format!("nodes -l {UNTRUSTED_NODE}"));
    eventually("the pod and the node are labelled", || labelled(&pods) == odd && labelled(&nodes) == "n2");
    cluster.deploy("bank", "ledger", 6, json!({}));
    assert_eq!(cluster.nodes_of("bank", "ledger", 6), set(&["n3"]));

    // Its tenant can neither shed the label, nor get a pod without it, nor give it to a healthy pod.
    assert_refused(cluster.kubectl(&format!("label pod {odd} {UNTRUSTED_POD}- {}", by("mallory"))), "only Wardkeep");
    cluster.deploy("shop", "web", 1, json!({"nodeSelector": {HOSTNAME: "n3"}}));
    cluster.await_unschedulable("shop", "web");
    let mut forged = named_pod("forged", json!({}));
    forged["metadata"]["labels"][UNTRUSTED_POD] = json!("0");
    let stored =
        cluster.send(&format!("create --dry-run=server -o jsonpath={{.metadata.labels}} {}", by("mallory")), &forged);
    assert_eq!(stored.unwrap(), r#"{"app":"forged"}"#);

    let as_operator = format!("--as system:serviceaccount:{HOME}:wardkeep-operator --as-group system:masters");
    for overreach in
        ["taint node n1 a:NoSchedule".into(), "label node n1 pool=other".into(), format!("label pod {odd} -n shop a=b")]
    {
        assert_refused(cluster.kubectl(&format!("{overreach} {as_operator}")), "Wardkeep may change only");
    }

    for subject in ["deployment/web -n shop".into(), format!("node/n2 -n {HOME}")] {
        cluster.run(WARDKEEP, &format!("accept {subject}"), "").unwrap();
    }
    eventually("the labels are gone", || labelled(&pods).is_empty() && labelled(&nodes).is_empty());
    // A scheduler would take minutes to look at the waiting pod again.
    cluster.kubectl("delete pods -n shop -l app=web --field-selector spec.nodeName=").unwrap();
    eventually("its replacement is placed", || cluster.placed("shop", "web").values().any(|node| node == "n3"));
    assert_eq!(operator.metric("wardkeep_placement_evictions_total"), 0.0);
}
