//! What Wardkeep keeps from doing: acting in Audit, taking habits away, and refusing with no way out.

use serde_json::{Value, json};

use crate::harness::*;

/// A policy that objects to as much as one can.
fn strictest(mode: &str) -> Value {
    let class = |name: &str, sensitivity| json!({"name": name, "resource": "secrets", "names": [format!("{name}-*")], "sensitivity": sensitivity});
    let mut cards = class("card", "High");
    cards["grantedTo"] = json!([{"kind": "User", "name": "cashier"}]);
    let access = json!({"learnFor": "0s", "unknownAgents": "Deny", "dataClasses": [class("bait", "Decoy"), cards]});
    json!({"mode": mode, "access": access})
}

#[test]
fn promise_1_audit_refuses_and_reroutes_nothing_and_fails_open() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    let _scheduler = cluster.scheduler();
    cluster.workers(&["n1", "n2"]);
    ["shop", "bank"].into_iter().for_each(|name| cluster.namespace(name));
    let govern = |mode| {
        let mut spec = strictest(mode);
        spec["placement"] = json!({"isolation": "Dedicated", "rotation": {"maxEvictionsPerHour": 600}});
        cluster.govern("shop", spec);
    };
    // With another namespace in Enforce, every webhook that a plain policy has is registered.
    cluster.govern("bank", json!({"mode": "Enforce"}));
    cluster.await_condition("bank", "Steering", "Steering");
    govern("Audit");
    cluster.run(WARDKEEP, "quarantine user/convict", "").unwrap();

    let offences = [
        ("stranger", mounting("other")),
        ("thief", mounting("bait-key")),
        ("clerk", mounting("card-key")),
        ("convict", mounting("other")),
        ("sniper", json!({"nodeName": "n1"})),
    ];
    // The warnings, and then the fields that Wardkeep could have set.
    let commit = |(user, extra): &(&str, Value)| {
        let shown = "-o jsonpath={.spec.schedulerName}{.spec.affinity}{.metadata.labels}";
        cluster.send(&format!("create {shown} {}", by(user)), &pod(extra.clone())).unwrap()
    };
    let all_go_unnoticed = || offences.iter().for_each(|offence| assert_eq!(commit(offence), "default-scheduler"));
    all_go_unnoticed();
    for (user, _) in &offences {
        let part = if *user == "sniper" { "placement" } else { "access" };
        let path = format!(".status.{part}.denials[?(@.identity=='{user}')].message");
        eventually(&format!("{user} is listed"), || cluster.get("riskpolicy/shop", &path).contains("would in Enforce"));
    }

    govern("Warn");
    for offence in &offences {
        eventually("the caller is warned", || {
            commit(offence).starts_with("default-schedulerWarning: ") && commit(offence).contains("would in Enforce")
        });
    }
    assert_eq!(operator.metric("wardkeep_placement_evictions_total"), 0.0);
    assert_eq!(cluster.get("nodes -l wardkeep.node-restriction.kubernetes.io/kept-for", ".items[*].metadata.name"), "");

    govern("Audit");
    drop(operator);
    all_go_unnoticed();
    for way in ways_to_reach("bait-key") {
        cluster.send(&format!("create --dry-run=server {}", by("thief")), &way).unwrap();
    }
}

#[test]
fn promise_5_low_trust_takes_away_new_access_and_no_habit() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    cluster.kubectl("create serviceaccount web -n shop").unwrap();
    cluster.kubectl("create rolebinding web -n shop --clusterrole edit --serviceaccount shop:web").unwrap();
    cluster.govern("shop", json!({"mode": "Enforce"}));
    let mut holding = mounting("usual");
    holding["serviceAccountName"] = json!("web");
    cluster.deploy("shop", "web", 2, holding);
    cluster.nodes_of("shop", "web", 2);
    let pods = Vec::from_iter(cluster.placed("shop", "web").into_keys());
    pods.iter().for_each(|pod| cluster.mark_running("shop", pod, "10.0.0.1"));

    let server = cluster.kubectl("config view -o jsonpath={.clusters[0].cluster.server}").unwrap();
    let [odd, sibling] = [&pods[0], &pods[1]].map(|pod| {
        let bound = format!("{} -n shop", create_token("web", pod));
        let (token, authority) = (cluster.kubectl(&bound).unwrap(), cluster.path("ca.crt"));
        format!("--kubeconfig /dev/null -s {server} --certificate-authority {} --token {token}", authority.display())
    });
    cluster.send(&format!("create -n shop {odd}"), &pod(mounting("usual"))).unwrap();
    cluster.govern("shop", json!({"mode": "Enforce", "access": {"learnFor": "0s"}}));
    let mount = |who, secret| cluster.send(&format!("create -n shop --dry-run=server {who}"), &pod(mounting(secret)));
    mount(&odd, "new").unwrap();

    eventually("the workload has a profile", || {
        !cluster.get("trustprofile/deployment-web -n shop", ".status.state").is_empty()
    });
    cluster.accuse("shop", "Deployment", "web", &pods[0]);
    eventually("new access is gone", || mount(&odd, "new").is_err_and(|why| why.contains("a pod that is Untrusted")));
    for _ in 0..20 {
        cluster.send(&format!("create -n shop {odd}"), &pod(mounting("new"))).unwrap_err();
    }
    mount(&odd, "usual").unwrap();
    mount(&sibling, "usual").unwrap();
    cluster.kubectl("scale deployment web -n shop --replicas 3").unwrap();
    cluster.nodes_of("shop", "web", 3);
    assert!(cluster.placed("shop", "web").contains_key(&pods[0]), "an Untrusted pod is left running");
}

#[test]
fn promise_7_every_refusal_has_a_reason_and_a_command_that_lifts_it_and_penalties_lapse() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    for user in ["alice", "thief", "clerk", "convict"] {
        cluster.govern("shop", json!({"mode": "Enforce"}));
        cluster.send(&format!("create {}", by(user)), &pod(mounting("usual"))).unwrap();
    }
    cluster.govern("shop", strictest("Enforce"));
    let ask = |user, extra: &Value| cluster.send(&format!("create --dry-run=server {}", by(user)), &pod(extra.clone()));
    // `edit` is what a person would type in the editor, if the command opens one.
    let lifts = |user, extra: Value, reason: &str, edit: &str| {
        eventually(reason, || ask(user, &extra).is_err_and(|why| why.contains(reason)));
        let refusal = ask(user, &extra).unwrap_err();
        match refusal.find("kubectl edit") {
            Some(at) => _ = cluster.run("env", &format!("'KUBE_EDITOR=sed -i {edit}' {}", &refusal[at..]), "").unwrap(),
            None => cluster.follow_advice(&refusal),
        }
        eventually(&format!("{user} is let through"), || ask(user, &extra).is_ok());
    };

    let (swept, _) = sweep(&cluster, "alice");
    lifts("alice", mounting(&swept), "unfamiliar objects", "");
    lifts("stranger", mounting("usual"), "stranger has no history", "");
    lifts("thief", mounting("bait-key"), "Secret shop/bait-key is a decoy", "s/bait-/lure-/");
    lifts("clerk", mounting("card-key"), "which is not granted to clerk", "s/cashier/clerk/");
    let allow = r#""s/isolation: Steer$/&\n    allowAiming: [NodeName]/""#;
    lifts("alice", json!({"nodeName": "control"}), "it sets nodeName", allow);
    cluster.run(WARDKEEP, "quarantine user/convict", "").unwrap();
    lifts("convict", mounting("usual"), "convict is quarantined", "");

    cluster.run(WARDKEEP, "quarantine user/convict --for 1s", "").unwrap();
    cluster.await_value("trustoverrides", ".items[?(@.spec.action=='Quarantine')].metadata.name", "");
    eventually("the quarantine lapses", || ask("convict", &mounting("usual")).is_ok());
}
