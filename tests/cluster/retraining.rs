//! From a person's rulings to a retrained classifier, and back.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn dismissed_denials_retrain_every_replica_until_the_model_is_rolled_back() {
    let cluster = Cluster::start();
    let leader = cluster.operator(1, 2);
    cluster.leader_field("address");
    // It alone answers the API server, and does not lead.
    let called = cluster.operator(2, 2);
    cluster.namespace("shop");
    let model = |flags: &str| cluster.run(WARDKEEP, &format!("access model {flags}"), "");
    assert_refused(model("--rollback"), "the shipped model serves");

    let users = Vec::from_iter((0..9).map(|number| format!("user-{number}")));
    cluster.govern("shop", json!({"mode": "Enforce"}));
    for user in users.iter().map(String::as_str).chain(["bystander"]) {
        cluster.send(&format!("create {}", by(user)), &pod(mounting("usual"))).unwrap();
    }
    cluster.govern("shop", json!({"mode": "Enforce", "access": {"learnFor": "0s"}}));
    let volume = |name| json!({"name": name, "secret": {"secretName": name}});
    let release = pod(json!({"volumes": (["db", "mail", "queue", "cache", "search", "vault"].map(volume))}));
    let deploy = |user: &str| cluster.send(&format!("create --dry-run=server {}", by(user)), &release);
    for user in users.iter().map(String::as_str).chain(["bystander"]) {
        assert_refused(deploy(user), "boosted-tree classifier");
    }

    let accept = |user: &String| resource("TrustOverride", user, json!({"action": "Accept", "identity": user}));
    cluster
        .send("create", &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(users.iter().map(accept))}))
        .unwrap();
    let state = || serde_json::from_str::<Value>(&model("-o json").unwrap()).unwrap();
    eventually("the rulings are cases", || state()["cases"] == json!({"benign": 9, "misuse": 0}));
    eventually("the leader has retrained", || leader.metric("wardkeep_access_retrainings_total") == 1.0);
    assert!(model("").unwrap().contains("did no worse, and was promoted"));
    eventually("both serve it", || [&leader, &called].iter().all(|it| it.metric("wardkeep_access_model ") == 1.0));
    deploy("bystander").unwrap();

    called.terminate();
    let called = cluster.operator(2, 2);
    assert_eq!(called.metric("wardkeep_access_model "), 1.0, "it serves from the start");

    assert!(model("--rollback").unwrap().contains("Model 1 is withdrawn"));
    eventually("the shipped model decides again", || deploy("bystander").is_err_and(|why| why.contains("classifier")));
    assert_eq!((&state()["model"], &state()["cases"]["benign"]), (&json!(0), &json!(0)));
}
