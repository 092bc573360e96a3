//! Exposure as it is reported, and rotation, which lowers it.

use serde_json::json;

use crate::{harness::*, placing::*};

#[test]
fn exposure_is_shown_in_audit_and_rotation_lowers_it_within_every_budget() {
    let cluster = Cluster::start();
    let first = cluster.operator(1, 1);
    let _scheduler = cluster.scheduler();
    cluster.workers(&["n1"]);
    ["bank", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    cluster.govern("bank", json!({}));
    cluster.send("create -n bank", &named_pod("bare", json!({}))).unwrap();
    cluster.send("create -n shop", &workload("DaemonSet", "agent", json!({}))).unwrap();
    let workloads =
        [("shop", "web", 2, 60), ("bank", "guarded", 2, 30), ("bank", "single", 1, 30), ("bank", "api", 2, 7)];
    for (namespace, app, replicas, minutes) in workloads {
        cluster.deploy(namespace, app, replicas, json!({}));
        cluster.nodes_of(namespace, app, replicas);
        cluster.ready(namespace, app, minutes);
    }
    cluster.ready("bank", "bare", 0);
    cluster.forbid_disruption("bank", "guarded");
    cluster.workers(&["n2", "n3", "n4"]);

    let stages = json!({"pairs": 12, "probe": 2, "construct": 4, "launch": 6, "weight": 10});
    let shown =
        |field: &str| serde_json::from_str(&cluster.get("riskpolicy/bank", &format!(".status.placement.{field}"))).ok();
    eventually("the stages are shown", || shown("exposure") == Some(stages.clone()));
    cluster.await_placement("bank", "tenants[*].name", "bank");
    cluster.await_placement("bank", "nodes[*].name", "n1");
    eventually("steering would save pairs", || shown("pairsIfSteered").is_some_and(|it| it.as_u64() < Some(12)));
    assert_eq!(first.metric(r#"wardkeep_placement_node_pairs{node="n1",policy="bank",stage="launch"}"#), 6.0);
    let seconds = || first.metric(r#"wardkeep_placement_tenant_exposure_seconds{policy="bank",tenant="bank"}"#);
    let version = || cluster.get("riskpolicy/bank", ".metadata.resourceVersion");
    eventually("status rests while exposure grows", || {
        let (resting, before) = (version(), seconds());
        eventually("exposure grows", || seconds() >= before + 30.0);
        version() == resting
    });

    let untouched = || ["bare", "single", "guarded"].map(|app| cluster.placed("bank", app));
    let before = untouched();
    cluster.govern("bank", enforcing(json!({"rotation": {"maxEvictionsPerHour": 1}})));
    eventually("a replica has moved", || cluster.placed("bank", "api").values().any(|it| !it.is_empty() && it != "n1"));
    cluster.await_placement("bank", "evictionsInLastHour", "1");
    assert!(first.log().contains("disruption budget"));
    cluster.ready("bank", "api", 7);
    let api = cluster.placed("bank", "api");

    // The next leader finds the budget spent, and so the first eviction that it makes is under another policy.
    first.terminate();
    let second = cluster.operator(2, 2);
    cluster.govern(
        "shop",
        enforcing(json!({"rotation": {"maxEvictionsPerHour": 1}, "probeTime": "29m", "attackTime": "9h"})),
    );
    cluster.await_placement("shop", "evictionsInLastHour", "1");
    eventually("it has made the eviction", || second.metric("wardkeep_placement_evictions_total") == 1.0);
    assert_eq!((cluster.placed("bank", "api"), untouched()), (api, before));
    cluster.await_placement("bank", "evictionsInLastHour", "1");
}
