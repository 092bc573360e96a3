//! The admission door.

use serde_json::{Value, json};

use crate::harness::*;

fn baited(mode: &str) -> Value {
    json!({"mode": mode, "access": {"dataClasses": [{"name": "bait", "resource": "secrets", "names": ["bait-*"], "sensitivity": "Decoy"}]}})
}

#[test]
fn every_path_is_judged_and_the_mode_decides_what_the_caller_notices() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    let (create, held) = (format!("create {}", by("eve")), workload("Pod", "holder", mounting("bait-key")));

    cluster.govern("shop", baited("Audit"));
    assert_eq!(cluster.send(&create, &held).unwrap(), "pod/holder created");
    cluster.await_value("riskpolicy/shop", ".status.access.denials[*].identity", "eve");
    assert!(
        cluster.get("riskpolicy/shop", ".status.access.denials[0].message").contains("would in Enforce be refused")
    );

    cluster.govern("shop", baited("Warn"));
    assert!(
        cluster.send(&create, &pod(mounting("bait-key"))).unwrap().contains("Warning: eve would in Enforce be refused")
    );

    cluster.govern("shop", baited("Enforce"));
    for way in ways_to_reach("bait-key") {
        assert_refused(cluster.send(&create, &way), "Secret shop/bait-key is a decoy");
    }
    cluster.send(&create, &workload("Deployment", "web", json!({}))).unwrap();
    let mount = json!({"spec": {"template": {"spec": mounting("bait-key")}}});
    assert_refused(cluster.kubectl(&format!("patch deployment web -p '{mount}' {}", by("eve"))), "is a decoy");
    assert_refused(cluster.kubectl(&format!("set image pod/holder main=other {}", by("eve"))), "is a decoy");
    assert_refused(cluster.kubectl("debug holder -n shop --image app --profile general"), "is a decoy");
    for door in ["exec?command=id&stdout=true", "attach?stdout=true", "portforward"] {
        assert_refused(
            cluster.kubectl(&format!("get --raw /api/v1/namespaces/shop/pods/holder/{door} {}", by("eve"))),
            "is a decoy",
        );
    }

    cluster.kubectl(&format!("label pod holder checked=yes {}", by("eve"))).unwrap();
    cluster.send(&format!("{create} --as-group wardkeep:break-glass"), &pod(mounting("bait-key"))).unwrap();
    cluster.send("create -n default", &pod(mounting("bait-key"))).unwrap();

    let decisions = || operator.metric("wardkeep_access_decisions_total");
    let before = decisions();
    assert_refused(cluster.send(&format!("{create} --dry-run=server"), &pod(mounting("bait-key"))), "is a decoy");
    assert_eq!(decisions(), before, "a dry run is not remembered");
    assert_refused(cluster.send(&create, &pod(mounting("bait-key"))), "is a decoy");
    assert_eq!(decisions(), before + 1.0, "a request counts once");
}

#[test]
fn the_command_in_a_denial_lifts_it() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    learn_habit(&cluster, "alice");
    let (secret, refusal) = sweep(&cluster, "alice");
    assert!(refusal.contains("boosted-tree classifier"), "{refusal}");

    cluster.follow_advice(&refusal);
    let retry = format!("create --dry-run=server {}", by("alice"));
    eventually("the accepted Secret passes", || cluster.send(&retry, &pod(mounting(&secret))).is_ok());

    let forged = json!({"action": "Accept", "identity": "alice", "author": "someone else"});
    cluster.send("create --as carol --as-group system:masters", &resource("TrustOverride", "forged", forged)).unwrap();
    assert_eq!(cluster.get("trustoverride/forged", ".spec.author"), "carol");
    assert_refused(
        cluster.run(WARDKEEP, "accept deploy/absent -n shop", ""),
        "deployment/absent has no TrustProfile in namespace shop",
    );
}

#[test]
fn only_the_api_server_and_wardkeeps_own_pods_are_listened_to() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    let post = |path: &str, token: &str| cluster.post(&path[1..], token, &json!([]));

    let url = cluster.get("validatingwebhookconfiguration/wardkeep", ".webhooks[0].clientConfig.url");
    assert_refused(post(&url[url.find("/admit").unwrap()..], "none"), "not an AdmissionReview");
    assert_refused(post("/admit/gate/guess", "none"), "404 Not Found");
    assert_refused(post("/peer/history", "guess"), "404 Not Found");

    cluster.namespace("shop");
    let tenant = cluster.kubectl("create token default -n shop --audience wardkeep").unwrap();
    let unbound = cluster.kubectl(&format!("create token wardkeep-agent -n {HOME} --audience wardkeep")).unwrap();
    for token in ["guess", &tenant, &unbound] {
        assert_refused(post("/agent/sync", token), "401 Unauthorized");
    }
}

#[test]
fn a_forged_owner_lends_no_habit_and_a_dry_runs_denial_can_be_accepted() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    let volumes: Vec<_> =
        (0..12).map(|it| json!({"name": format!("v{it}"), "secret": {"secretName": format!("key-{it}")}})).collect();
    let holding = json!({"volumes": volumes});
    // Stored while nothing is judged, and never run.
    let exempt = format!("create {} --as-group wardkeep:break-glass", by("alice"));
    cluster.send(&exempt, &workload("StatefulSet", "db", holding.clone())).unwrap();
    learn_habit(&cluster, "eve");
    cluster.kubectl(&format!("set image statefulset/db main=newer {}", by("eve"))).unwrap();

    let mut impostor = pod(holding);
    impostor["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "u", "controller": true}]);
    let dry_run = format!("create --dry-run=server {}", by("eve"));
    let refusal = cluster.send(&dry_run, &impostor).unwrap_err();
    cluster.await_value("riskpolicy/shop", ".status.access.denials[*].identity", "eve");
    cluster.follow_advice(&refusal);
    eventually("all twelve are accepted", || cluster.send(&dry_run, &impostor).is_ok());
}

#[test]
fn an_object_dated_at_the_end_of_time_neither_stops_the_operator_nor_escapes_it() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    let mut odd = workload("Pod", "odd", mounting("bait-key"));
    let fields = json!({"f:metadata": {"f:labels": {"f:a": {}}}});
    odd["metadata"]["managedFields"] = json!([{
        "manager": "m", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": fields,
    }]);
    cluster.send("create -n shop", &odd).unwrap();
    assert!(cluster.kubectl("get pod odd -n shop -o json --show-managed-fields").unwrap().contains("9999-12-31"));

    let _operator = cluster.operator(1, 1);
    cluster.govern("shop", baited("Enforce"));
    assert_refused(cluster.kubectl("set image pod/odd main=other -n shop"), "is a decoy");
    assert_refused(cluster.kubectl("get --raw /api/v1/namespaces/shop/pods/odd/portforward"), "is a decoy");
}

#[test]
fn the_gate_is_called_for_a_new_pod_only_if_it_may_hold_data() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    cluster.kubectl("create serviceaccount deployer -n shop").unwrap();
    cluster.govern("shop", json!({}));
    // With nobody to answer and failing closed, a call shows as a refusal.
    drop(operator);
    let closed = json!({"webhooks": [{"name": "gate.wardkeep.dev", "failurePolicy": "Fail"}]});
    cluster.kubectl(&format!("patch validatingwebhookconfiguration wardkeep -p '{closed}'")).unwrap();
    let is_called = |user: &str, extra: Value| {
        let outcome = cluster.send(&format!("create --dry-run=server {}", by(user)), &pod(extra));
        outcome.inspect_err(|why| assert!(why.contains("gate.wardkeep.dev"), "{why}")).is_err()
    };
    eventually("the gate fails closed", || is_called("alice", mounting("keys")));

    let variables = |count| {
        let env = Vec::from_iter((0..count).map(|it| json!({"name": format!("V{it}"), "value": "v"})));
        json!({"containers": [{"name": "main", "image": "app", "env": env}]})
    };
    let account = json!({"serviceAccountName": "deployer"});
    let controller = "system:serviceaccount:kube-system:replicaset-controller";
    for (extra, of_a_person, of_a_controller) in [
        (variables(10), false, false),
        (account, true, false),
        (mounting("keys"), true, true),
        (variables(500), true, true),
    ] {
        assert_eq!([is_called("alice", extra.clone()), is_called(controller, extra)], [of_a_person, of_a_controller]);
    }
}
