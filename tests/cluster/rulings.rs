//! People's rulings, and breaking glass.

use serde_json::json;

use crate::harness::*;

#[test]
fn each_ruling_takes_effect_and_ends_with_its_override() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    learn_habit(&cluster, "alice");
    let mount =
        |user: &str, secret| cluster.send(&format!("create --dry-run=server {}", by(user)), &pod(mounting(secret)));
    let rule = |arguments| cluster.run(WARDKEEP, arguments, "").unwrap();
    let end = |announcement: String| cluster.kubectl(announcement.split_once("kubectl ").unwrap().1).unwrap();
    let refused = |user, secret, because| {
        eventually(because, || mount(user, secret).is_err_and(|why| why.contains(because)));
        mount(user, secret).unwrap_err()
    };
    let passes = |user, secret| eventually(&format!("{user} gets {secret}"), || mount(user, secret).is_ok());

    for index in 0..12 {
        cluster
            .send(&format!("create --dry-run=server {}", by("alice")), &pod(mounting(&format!("rehearsed-{index}"))))
            .unwrap();
    }

    rule("quarantine user/alice --reason 'lost laptop'");
    let refusal = refused("alice", "usual", "alice is quarantined by trustoverride/quarantine-");
    let paused = rule("pause shop");
    passes("alice", "usual");
    cluster.await_value("riskpolicy/shop", ".status.conditions[?(@.type=='Gating')].reason", "Paused");
    assert!(!cluster.get("validatingwebhookconfiguration/wardkeep", ".webhooks[*].name").contains("backstop"));
    end(paused);
    refused("alice", "usual", "is quarantined");

    let glass = format!("create {} --as-group wardkeep:break-glass", by("alice"));
    assert!(
        cluster
            .send(&glass, &pod(mounting("vault")))
            .unwrap()
            .contains("Warning: alice broke glass to reach Secret shop/vault")
    );
    cluster.await_value("riskpolicy/shop", ".status.access.breakGlass[*].identity", "alice");
    cluster.await_value("events -A --field-selector reason=BreakGlass", ".items[*].involvedObject.name", "shop");
    assert_eq!(operator.metric(r#"wardkeep_access_decisions_total{cause="BreakGlass""#), 1.0);
    cluster.follow_advice(&refusal);
    passes("alice", "usual");

    rule("report-leak secret/usual -n shop");
    refused("alice", "other", "charged with a leak");
    mount("alice", "usual").unwrap();
    mount("bob", "other").unwrap();
    rule("exempt user/alice --for 3s");
    passes("alice", "other");
    cluster.follow_advice(&refused("alice", "other", "charged with a leak"));
    passes("alice", "third");
    eventually("the exemption is deleted", || {
        !cluster.get("trustoverrides", ".items[*].spec.action").contains("Exempt")
    });

    rule("confirm user/bob");
    refused("bob", "other", "charged with a leak");

    assert_refused(cluster.run(WARDKEEP, "pause absent", ""), "there is no RiskPolicy absent");
    for (spec, why) in [
        (json!({"action": "Leak"}), "which needs them"),
        (json!({"action": "Pause", "identity": "bob"}), "names neither"),
        (json!({"action": "Exempt", "workload": {"namespace": "n", "kind": "Pod", "name": "p"}}), "only an identity"),
    ] {
        assert_refused(cluster.send("create", &resource("TrustOverride", "wrong", spec)), why);
    }
}
