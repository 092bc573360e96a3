//! Pods that were handed to the second scheduler, when it is lost or uninstalled.

use rustix::process::Signal;
use serde_json::json;

use crate::{harness::*, placing::*};

/// A cluster whose namespace `shop` is steered.
fn steered() -> (Cluster, Daemon, Daemon) {
    let cluster = Cluster::start();
    let (operator, scheduler) = (cluster.operator(1, 1), cluster.scheduler());
    cluster.workers(&["one", "two"]);
    cluster.namespace("shop");
    cluster.govern("shop", enforcing(json!({"allowSchedulers": ["wardkeep"]})));
    cluster.await_condition("shop", "Steering", "Steering");
    let scheduler_of_a_new_pod = "create -n shop --dry-run=server -o jsonpath={.spec.schedulerName}";
    eventually("pods are steered", || cluster.send(scheduler_of_a_new_pod, &pod(json!({}))) == Ok("wardkeep".into()));
    (cluster, operator, scheduler)
}

fn field(cluster: &Cluster, app: &str, path: &str) -> String {
    cluster.get(&format!("pods -n shop -l app={app}"), &format!(".items[*].{path}"))
}

/// Leaves a pod of each kind with the second scheduler, by giving it no node, as in the middle of a drain.
fn hand_over(cluster: &Cluster) {
    cluster.kubectl("cordon one two").unwrap();
    let kinds = [("Deployment", "web"), ("StatefulSet", "db"), ("Job", "batch")];
    for it in kinds.map(|(kind, name)| workload(kind, name, json!({}))).iter().chain([&named_pod("bare", json!({}))]) {
        cluster.send("create -n shop", it).unwrap();
    }
    for app in ["web", "db", "batch", "bare"] {
        cluster.await_unschedulable("shop", app);
        assert_eq!(field(cluster, app, "spec.schedulerName"), "wardkeep", "{app}");
    }
}

fn assert_recreated(cluster: &Cluster) {
    for app in ["web", "db"] {
        cluster.nodes_of("shop", app, 1);
        assert_eq!(field(cluster, app, "spec.schedulerName"), "default-scheduler", "{app}");
    }
}

#[test]
fn promise_2_stranded_pods_are_recreated_if_that_is_safe_and_otherwise_reported() {
    let (cluster, operator, scheduler) = steered();
    let extender = cluster.extender();
    extender.signal(Signal::STOP);
    cluster.deploy("shop", "placed", 2, json!({}));
    cluster.nodes_of("shop", "placed", 2);
    assert_eq!(field(&cluster, "placed", "spec.schedulerName"), "wardkeep wardkeep", "a hung extender stops nothing");

    hand_over(&cluster);
    cluster.deploy("shop", "chosen", 1, json!({"schedulerName": "wardkeep"}));
    cluster.await_unschedulable("shop", "chosen");
    let spared = || ["placed", "batch", "bare"].map(|app| field(&cluster, app, "metadata.uid"));
    let before = spared();
    drop(scheduler);
    cluster.kubectl("uncordon one two").unwrap();

    assert_recreated(&cluster);
    eventually("those that stay are reported", || {
        let reported = cluster.get("events -n shop --field-selector reason=Stranded", ".items[*].involvedObject.name");
        ["batch", "bare", "chosen"].iter().all(|app| reported.contains(app))
    });
    eventually("they are counted", || operator.metric("wardkeep_placement_stranded_pods") == 3.0);
    assert!(operator.metric("wardkeep_placement_recreated_total") > 0.0);
    assert_eq!(spared(), before);
}

#[test]
fn promise_2_uninstalling_hands_waiting_pods_back_and_leaves_nothing_in_the_way() {
    let (cluster, operator, scheduler) = steered();
    hand_over(&cluster);
    let said = cluster.run("helm", &format!("uninstall wardkeep -n {HOME}"), "").unwrap();
    drop((operator, scheduler));
    assert!(["shop/bare", "shop/batch"].iter().all(|pod| said.contains(pod)), "Helm names those that stay: {said}");

    cluster.kubectl("uncordon one two").unwrap();
    assert_recreated(&cluster);
    let hooks = "validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies";
    assert_eq!(cluster.kubectl(&format!("get {hooks} -o jsonpath={{..name}}")), Ok(String::new()));
    assert_refused(cluster.kubectl(&format!("get configmap wardkeep-leaving -n {HOME}")), "NotFound");
    cluster.kubectl("delete -f crds --timeout 90s").unwrap();
    assert!(!cluster.get("namespaces,all,configmaps -A", ".items[*].metadata.finalizers").contains("wardkeep"));
}
