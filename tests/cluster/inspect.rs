//! The commands with which people look at a cluster, and go from Audit to Enforce.

use serde_json::{Value, json};

use crate::harness::*;

const HOSTILE: &str = "mal\u{9b}2J\u{202e}lory";

/// The JSON lines that a command prints, whatever its exit code.
pub fn lines(cluster: &Cluster, arguments: &str) -> Vec<Value> {
    let (Ok(printed) | Err(printed)) = cluster.run(WARDKEEP, &format!("{arguments} -o json"), "");
    printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[track_caller]
fn assert_shows(cluster: &Cluster, arguments: &str, parts: &[&str]) -> String {
    let shown = cluster.run(WARDKEEP, arguments, "").unwrap();
    assert!(parts.iter().all(|part| shown.contains(part)), "expected {parts:?} in:\n{shown}");
    assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}']), "{shown:?}");
    shown
}

fn running(cluster: &Cluster, namespace: &str, name: &str, mut extra: Value, node: &str) {
    extra["nodeName"] = node.into();
    cluster.send(&format!("create -n {namespace}"), &workload("Pod", name, extra)).unwrap();
    cluster.mark_running(namespace, name, "10.0.0.1");
}

#[test]
fn every_would_be_denial_is_accepted_in_bulk_and_then_the_proposed_policy_is_enforced() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    cluster
        .kubectl("create clusterrolebinding flux --clusterrole view --serviceaccount flux:kustomize-controller")
        .unwrap();
    running(&cluster, "shop", "db", mounting("db-root-password"), "control");
    let bait = json!([{"name": "bait", "resource": "secrets", "names": ["bait"], "sensitivity": "Decoy"}]);
    cluster.govern("shop", json!({"access": {"learnFor": "0s", "unknownAgents": "Deny", "dataClasses": bait}}));
    let mount = |user: &str, secret: &str| cluster.send(&format!("create {}", by(user)), &pod(mounting(secret)));
    let users: Vec<_> = (1..=12).map(|number| format!("user-{number}")).collect();
    users.iter().for_each(|user| _ = mount(user, user).unwrap());
    for (user, secret) in [("eve", "bait"), ("eve", "other"), (HOSTILE, "loot")] {
        mount(user, secret).unwrap();
    }
    cluster.await_value("riskpolicy/shop", ".status.access.openDenials", "14");
    eventually("all are stored", || lines(&cluster, "accept --all --dry-run").len() == 14);
    assert_shows(&cluster, "status", &["not yet safe", "14 identities", "the latest 10 of 14", "no read is refused"]);
    assert_shows(&cluster, "explain user/eve", &["is a decoy", "kubectl edit riskpolicy shop", "quarantine user/eve"]);
    assert_refused(cluster.run(WARDKEEP, "status -n shop --fail-on unsafe", ""), "not yet safe");
    assert_refused(cluster.run(WARDKEEP, "accept --all", ""), "--yes accepts 13 identities");
    assert_refused(cluster.run(WARDKEEP, "accept --all -y --except malory", ""), "matches no identity");
    assert_shows(&cluster, "accept --all --dry-run", &["user-1 ", "data class", "Nothing was accepted"]);
    assert_eq!(cluster.get("trustoverrides", ".items"), "[]");

    operator.terminate();
    let _operator = cluster.operator(1, 1);
    assert_shows(&cluster, "accept --all --yes --except 'mal*'", &["Accepted 12 identities"]);
    cluster.await_value("riskpolicy/shop", ".status.access.openDenials", "2");
    assert_shows(&cluster, "propose shop --mode Enforce", &["NOT YET SAFE"]);
    assert_shows(&cluster, "confirm user/eve", &["confirmed"]);
    assert_shows(&cluster, &format!("quarantine user/{HOSTILE}"), &["refuses nothing until"]);
    eventually("it is safe", || cluster.run(WARDKEEP, "status -n shop --fail-on unsafe", "").is_ok());

    let proposed = assert_shows(&cluster, "propose shop --mode enforce", &["kustomize-controller", "db-root-password"]);
    cluster.run("kubectl", "apply -f -", &proposed).unwrap();
    cluster.await_value("riskpolicy/shop-enforce", ".status.conditions[?(@.type=='Gating')].reason", "Enforcing");
    users.iter().for_each(|user| _ = mount(user, user).unwrap());
    assert_refused(mount("user-1", "bait"), "is a decoy");
    assert_refused(mount("stranger", "key"), "has no history");
    assert_shows(&cluster, "explain riskpolicy/shop", &["Outranked in", "shop (by shop-enforce)"]);

    eventually("the refusal is listed", || lines(&cluster, "explain user/stranger")[0]["state"] == "Denied");
    let explained = lines(&cluster, "explain user/stranger").remove(0);
    cluster.follow_advice(&format!("can run: {}", explained["next"][0]["command"].as_str().unwrap()));
    eventually("the advice lifts it", || mount("stranger", "key").is_ok());
}

#[test]
fn a_tenant_sees_its_own_profiles_and_an_administrator_its_neighbours_too() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    for (namespace, pods) in [("shop", 1), ("bank", 2)] {
        cluster.namespace(namespace);
        (0..pods).for_each(|it| running(&cluster, namespace, &format!("{namespace}-{it}"), json!({}), "control"));
    }
    cluster.kubectl("create rolebinding viewer -n shop --clusterrole view --serviceaccount shop:default").unwrap();
    let mut config: Value = serde_json::from_str(&cluster.kubectl("config view --raw -o json").unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": cluster.kubectl("create token default -n shop").unwrap()});
    config["contexts"][0]["context"]["namespace"] = json!("shop");
    std::fs::write(cluster.path("tenant"), config.to_string()).unwrap();
    let as_tenant = |arguments: &str| format!("{arguments} --kubeconfig {}", cluster.path("tenant").display());

    eventually("each pod has a profile", || lines(&cluster, "status -n bank").len() == 2);
    eventually("it is quarantined", || cluster.run(WARDKEEP, "quarantine pod/shop-0 -n shop", "").is_ok());
    cluster.await_value("riskpolicy/default", ".status.trust.worst[*].name", "shop-0");
    cluster.await_value("trustprofile/pod-shop-0 -n shop", ".status.recentScores", "[0]");
    assert_refused(cluster.run(WARDKEEP, "accept pod/shop-0 -n shop", ""), "is quarantined, and has no finding");
    assert_refused(cluster.run(WARDKEEP, "status --fail-on untrusted", ""), "pod/shop-0 in shop");
    assert_shows(&cluster, "explain pod/shop-0 -n shop", &["2 pods of bank", "default does not steer", "▁ 0 of 100"]);
    assert_shows(&cluster, "explain node/control", &["2 across tenants", "bank: 2 pods"]);
    assert_shows(&cluster, "explain ns/shop", &["Forecast", "default (Audit)"]);
    cluster.await_value("riskpolicy/default", ".status.placement.exposure.pairs", "2");

    operator.terminate();
    let evidence = json!([{"observed": format!("\x1b[2J{HOSTILE}"), "why": "never seen", "count": 2}]);
    let finding = json!({
        "pod": "shop-0", "container": "main", "score": 9, "evidence": evidence,
        "firstSeen": "2020-01-01T00:00:00Z", "heldUntil": "2999-01-01T00:00:00Z",
    });
    let patch = json!({"status": {"findings": [finding]}});
    cluster
        .kubectl(&format!("patch trustprofile/pod-shop-0 -n shop --subresource status --type merge -p '{patch}'"))
        .unwrap();
    for (arguments, part) in [
        ("status", "Untrusted"),
        ("status -o json", "pod/shop-0"),
        ("explain pod/shop-0", "an administrator can run this"),
        ("explain profile/pod-shop-0 -o json", r"\u001b[2Jmal\u009b2J\u202elory"),
        ("explain namespace/shop", "pod/shop-0"),
    ] {
        let shown = assert_shows(&cluster, &as_tenant(arguments), &[part]);
        assert!(!shown.contains("bank") && !shown.contains("Audit"), "{shown}");
    }
    for arguments in
        ["status -n bank", "status -A", "explain pod/bank-0 -n bank", "explain ns/bank", "exposure", "pause"]
    {
        assert_refused(cluster.run(WARDKEEP, &as_tenant(arguments), ""), "is forbidden");
    }
    for arguments in ["explain user/eve", "explain node/control", "explain riskpolicy/default"] {
        assert_refused(cluster.run(WARDKEEP, &as_tenant(arguments), ""), "you may not list RiskPolicies");
    }
    assert_refused(cluster.run(WARDKEEP, "pause", ""), "To switch admission off");

    cluster.run("helm", &format!("uninstall wardkeep -n {HOME}"), "").unwrap();
    cluster.kubectl(&format!("delete pod operator-1 -n {HOME}")).unwrap();
    cluster.kubectl("delete -f crds/").unwrap();
    assert_refused(cluster.run(WARDKEEP, "status", ""), "Wardkeep is not installed");
    let node = lines(&cluster, "exposure -n shop").remove(0);
    assert_eq!(node, json!({"node": "control", "pairs": 2, "launch": 0, "tenants": {"bank": 2, "shop": 1}}));
    assert_shows(&cluster, "exposure --fail-on exposed", &["2 across tenants, 0 past"]);
    assert_refused(cluster.run(WARDKEEP, "exposure --attack-time 1s --fail-on exposed", ""), "2 past the attack time");
    assert_shows(&cluster, "report --scan --html -", &["<b>2</b>cross-tenant pairs"]);
    cluster.kubectl("label namespace shop bank team=one").unwrap();
    assert_eq!(lines(&cluster, "exposure --tenant-label team")[0]["pairs"], 0);
}
