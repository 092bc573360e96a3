//! What a workload may say of where it runs.

use serde_json::{Value, json};

use crate::{harness::*, placing::*};

fn near(mut term: Value) -> Value {
    term["topologyKey"] = json!(HOSTNAME);
    term["labelSelector"] = json!({"matchLabels": {"app": "ledger"}});
    json!({"affinity": {"podAffinity": {REQUIRED: [term]}}})
}

fn aims() -> [(Value, &'static str); 7] {
    let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": HOSTNAME, "operator": operator, "values": values}]});
    [
        (json!({"nodeName": "n1"}), "add NodeName to"),
        (json!({"nodeSelector": {HOSTNAME: "n1"}}), "add OneHost to"),
        (
            on_nodes(json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]})),
            "add OneHost to",
        ),
        (on_nodes(expression("NotIn", &["n2", "n3"])), "add OneHost to"),
        (near(json!({"namespaces": ["bank"]})), "add OtherTenants to"),
        (near(json!({"namespaceSelector": {}})), "add OtherTenants to"),
        (json!({"schedulerName": "batch"}), "placement.allowSchedulers"),
    ]
}

#[test]
fn aiming_is_refused_where_it_is_applied_and_what_runs_goes_on_healing() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    let _scheduler = cluster.scheduler();
    cluster.workers(&["n1", "n2", "n3"]);
    cluster.kubectl("label node n1 disk=ssd").unwrap();
    ["bank", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    let ask = |object: &Value| cluster.send(&format!("create --dry-run=server {}", by("mallory")), object);
    let pinned = json!({"nodeSelector": {HOSTNAME: "n1"}});

    cluster.govern("shop", json!({}));
    let said =
        cluster.send(&format!("create {}", by("alice")), &workload("Deployment", "old", pinned.clone())).unwrap();
    assert!(!said.contains("Warning"), "{said}");
    cluster.await_placement("shop", "denials[*].identity", "alice");
    cluster.govern("shop", json!({"mode": "Warn"}));
    assert!(ask(&pod(pinned.clone())).unwrap().contains("would in Enforce be refused"));

    cluster.govern("shop", enforcing(json!({})));
    for (aim, remedy) in aims() {
        assert_refused(ask(&pod(aim)), remedy);
    }
    for kind in ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        assert_refused(ask(&workload(kind, "aim", pinned.clone())), "pinned to one host");
    }
    let two_hosts =
        on_nodes(json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n1", "n2"]}]}));
    for fair in
        [json!({"nodeSelector": {"disk": "ssd"}}), two_hosts, near(json!({})), near(json!({"namespaces": ["shop"]}))]
    {
        ask(&pod(fair)).unwrap();
    }
    let patch = |what: &str, patch: Value| cluster.kubectl(&format!("patch {what} -p '{patch}' {}", by("mallory")));
    cluster.send("create -n shop", &named_pod("gated", json!({"schedulingGates": [{"name": "later"}]}))).unwrap();
    assert_refused(patch("pod gated", json!({"spec": pinned})), "pinned to one host");

    // It was pinned before Enforce. It may stay so, and not aim anew.
    let reaimed = json!({"spec": {"template": {"spec": {"nodeSelector": {HOSTNAME: "n2"}}}}});
    assert_refused(patch("deployment old", reaimed), "pinned to one host");
    cluster.kubectl(&format!("set image deployment/old main=newer {}", by("alice"))).unwrap();
    assert_eq!(cluster.nodes_of("shop", "old", 2), set(&["n1"]));

    cluster.await_condition("shop", "Steering", "Steering");
    cluster.send(&format!("create {}", by("alice")), &workload("DaemonSet", "agent", json!({}))).unwrap();
    assert_eq!(cluster.nodes_of("shop", "agent", 3).len(), 3);
    assert!(!cluster.get("pods -n shop -l app=agent", ".items[*].spec.schedulerName").contains("wardkeep"));
    assert_refused(ask(&posing("poser", aims()[2].0.clone())), "pinned to one host");
    cluster.send(&format!("create {}", by("mallory")), &posing("poser", json!({}))).unwrap();
    assert_eq!(cluster.get("pod/poser -n shop", ".spec.schedulerName"), "wardkeep");

    let allowed = json!({"allowAiming": ["NodeName", "OneHost", "OtherTenants"], "allowSchedulers": ["batch"]});
    cluster.govern("shop", enforcing(allowed));
    for (aim, _) in aims() {
        ask(&pod(aim)).unwrap();
    }
    cluster.send("create -n shop", &pod(json!({"schedulerName": "batch"}))).unwrap();
    let mut mirror = named_pod("static-n1", json!({"nodeName": "n1"}));
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "1"});
    cluster.send("create -n shop --as system:node:n1 --as-group system:nodes", &mirror).unwrap();
    for (kind, pods) in [("daemonSet", "3"), ("static", "1"), ("otherScheduler", "1")] {
        cluster.await_placement("shop", &format!("notSteered.{kind}"), pods);
    }

    for (placement, message) in [
        (json!({"probeTime": "15m"}), "spec.placement.attackTime: Invalid value"),
        (json!({"tenantLabel": "a team"}), "such as example.com/tenant"),
        (json!({"isolation": "None", "rotation": {"maxEvictionsPerHour": 1}}), "rotation needs steering"),
        (json!({"rotation": {"maxEvictionsPerHour": -1}}), "maxEvictionsPerHour"),
        (json!({"allowAiming": ["Everything"]}), "Unsupported value"),
    ] {
        let policy = resource("RiskPolicy", "wrong", json!({"namespaceSelector": {}, "placement": placement}));
        assert_refused(cluster.send("create", &policy), message);
    }
}
