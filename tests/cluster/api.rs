//! What the API server accepts, and from whom.

use serde_json::json;

use crate::harness::*;

#[test]
fn an_invalid_resource_is_refused_with_its_field_and_the_examples_are_taken() {
    let cluster = Cluster::start();
    let class = |extra| {
        let mut class = json!({"name": "keys", "resource": "secrets", "names": ["key-*"], "sensitivity": "High"});
        json_patch::merge(&mut class, &extra);
        class
    };
    let classes = |classes| json!({"access": {"dataClasses": classes}});
    for (patch, message) in [
        (json!({"namespaceSelector": null}), "spec.namespaceSelector: Required"),
        (json!({"mode": "Block"}), "spec.mode: Unsupported value"),
        (json!({"access": {"mode": "enforce"}}), "spec.access.mode: Unsupported value"),
        (json!({"acess": {}}), "unknown field \"spec.acess\""),
        (json!({"trust": {"learnFor": "7d"}}), "spec.trust.learnFor: Invalid value"),
        (json!({"access": {"learnFor": "soon"}}), "such as 90s, 10m or 72h"),
        (json!({"priority": 1_u64 << 40}), "priority"),
        (
            json!({"namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
            "matchExpressions[0].values",
        ),
        (
            json!({"access": {"deputies": [{"kind": "ServiceAccount", "name": "argo"}]}}),
            "spec.access.deputies[0].namespace",
        ),
        (classes(json!([class(json!({"names": []}))])), "spec.access.dataClasses[0].names"),
        (classes(json!([class(json!({})), class(json!({}))])), "spec.access.dataClasses[1]: Duplicate"),
        (
            classes(json!([class(json!({"sensitivity": "Decoy", "grantedTo": [{"kind": "User", "name": "u"}]}))])),
            "spec.access.dataClasses[0].grantedTo",
        ),
    ] {
        let mut spec = json!({"namespaceSelector": {}});
        json_patch::merge(&mut spec, &patch);
        assert_refused(cluster.send("create", &resource("RiskPolicy", "wrong", spec)), message);
    }

    let web = json!({"subject": {"kind": "Deployment", "name": "web"}, "learnFor": "1h30m"});
    assert_refused(cluster.send("create", &resource("TrustProfile", "web", web.clone())), "such as deployment-web");
    cluster.send("create", &resource("TrustProfile", "deployment-web", web)).unwrap();
    assert_refused(
        cluster.send("create", &resource("TrustOverride", "nobody", json!({"action": "Accept"}))),
        "either a workload or an identity",
    );

    cluster.kubectl("apply -f manifests/enforce.yaml").unwrap();
    cluster.kubectl("apply --dry-run=server -f manifests/install.yaml").unwrap();
}

#[test]
fn nobody_has_more_rights_than_their_job_needs() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    cluster.kubectl("create rolebinding owner -n shop --clusterrole admin --user owner").unwrap();
    let account = |component| format!("system:serviceaccount:{HOME}:wardkeep-{component}");
    let can = |who: &str, what: &str| cluster.kubectl(&format!("auth can-i {what} --as {who}")).is_ok();

    eventually("a tenant can read its profiles", || can("owner", "list trustprofiles -n shop"));
    for what in [
        "list trustprofiles -A",
        "delete trustprofiles -n shop",
        "update trustprofiles --subresource status -n shop",
        "create trustoverrides",
        "patch riskpolicies",
    ] {
        assert!(!can("owner", what), "{what}");
    }
    for component in ["operator", "agent", "scheduler"] {
        for what in [
            "get secrets -n shop",
            &format!("list secrets -n {HOME}"),
            "create pods -n shop",
            "create validatingwebhookconfigurations",
        ] {
            assert!(!can(&account(component), what), "{component}: {what}");
        }
    }
    assert!(can(&account("agent"), &format!("get configmaps/wardkeep-leader -n {HOME}")));
    assert!(
        !can(&account("agent"), "list pods -n shop") && !can(&account("agent"), &format!("list configmaps -n {HOME}"))
    );

    cluster.send("create -n shop", &workload("Deployment", "web", json!({}))).unwrap();
    let patch = |patch| {
        cluster.kubectl(&format!(
            "patch deployment web -n shop --dry-run=server -p '{patch}' --as {}",
            account("operator")
        ))
    };
    // kubectl reads an object before it patches it.
    cluster
        .kubectl(&format!(
            "create rolebinding patch-reads-first -n shop --clusterrole view --user {}",
            account("operator")
        ))
        .unwrap();
    let mount = json!({"spec": {"template": {"spec": mounting("keys")}}});
    eventually("the admission policy is in force", || {
        patch(mount.clone()).is_err_and(|why| why.contains("only its own annotations"))
    });
    for other in
        [json!({"labels": {"a": "b"}}), json!({"annotations": {"a": "b"}}), json!({"finalizers": ["a.example/b"]})]
    {
        assert_refused(patch(json!({"metadata": other})), "only its own annotations");
    }
    patch(json!({"metadata": {"annotations": {"wardkeep.dev/trust-score": "90"}}})).unwrap();
}
