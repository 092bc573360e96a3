//! Wardkeep at rest, by the API server's own record of what it asks to be written.

use std::{
    fs::{self, File},
    io::Write,
    time::Instant,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

/// Longer than the slowest of the leader's loops.
const QUIET_SECONDS: u64 = 12;

fn record_writes(cluster: &mut Cluster) {
    let reviews = ["authentication.k8s.io", "authorization.k8s.io"].map(|group| json!({"group": group}));
    let users = ["operator", "agent"].map(|it| format!("system:serviceaccount:{HOME}:wardkeep-{it}"));
    let rules = json!([
        {"level": "None", "resources": reviews},
        {"level": "Metadata", "users": users, "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ]);
    let policy =
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseComplete"], "rules": rules});
    fs::write(cluster.path("writes.yaml"), policy.to_string()).unwrap();
    cluster.restart_api_server("--audit-policy-file=writes.yaml --audit-log-path=writes.jsonl");
}

/// Those of Leases, and the rest.
fn writes(cluster: &Cluster) -> (Vec<String>, Vec<String>) {
    let log = fs::read_to_string(cluster.path("writes.jsonl")).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.map(|it| format!("{} {}", it["verb"], it["requestURI"])).partition(|it| it.contains("/leases"))
}

/// An agent, and the log of a running pod on its node.
fn logging_pod(cluster: &Cluster) -> (Daemon, File) {
    let (token, logs) = (cluster.agent_token("agent", "one"), cluster.path("logs"));

    cluster.send("create -n shop", &workload("StatefulSet", "web", json!({"nodeName": "one"}))).unwrap();
    cluster.await_value("pod/web-0 -n shop", ".metadata.name", "web-0");
    let folder = logs.join(format!("shop_web-0_{}/main", cluster.get("pod/web-0 -n shop", ".metadata.uid")));
    fs::create_dir_all(&folder).unwrap();
    let log = File::create(folder.join("0.log")).unwrap();
    cluster.mark_running("shop", "web-0", "10.1.0.1");
    let arguments = format!("--log-dir {0} --node-root {0} --token-file {1}", logs.display(), token.display());
    (cluster.daemon("agent", "agent", &arguments), log)
}

#[test]
fn promise_9_steady_requests_denials_and_logs_write_nothing_but_leases() {
    let mut cluster = Cluster::start();
    record_writes(&mut cluster);
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    let bait = json!({"name": "bait", "resource": "secrets", "names": ["bait"], "sensitivity": "Decoy"});
    let access = json!({"mode": "Enforce", "dataClasses": [bait]});
    cluster.govern("shop", json!({"trust": {"learnFor": "1s"}, "access": access}));
    let (agent, mut log) = logging_pod(&cluster);

    // A Deployment without replicas is a real request that leaves no pod, which would be a change of state.
    let apply = |user: &str, secret: &str| {
        let mut deployment = workload("Deployment", "idle", mounting(secret));
        deployment["metadata"] = json!({"generateName": "idle-"});
        deployment["spec"]["replicas"] = json!(0);
        cluster.send(&format!("create {}", by(user)), &deployment)
    };
    let mut round = || {
        for order in 0..200 {
            for line in [format!("received order {order}"), format!("charged it in {} ms", order % 37)] {
                writeln!(log, "{} stdout F {line}", Timestamp::now()).unwrap();
            }
        }
        apply("alice", "usual").unwrap();
        apply("mallory", "bait")
    };
    eventually("the workload is learned, and the decoy refused", || {
        round().is_err()
            && cluster.get("pod/web-0 -n shop", r".metadata.annotations.wardkeep\.dev/trust-state") == "Trusted"
    });

    // What has just changed is written first. A write for each request or report would leave no quiet spell.
    let counts = || {
        let (leases, rest) = writes(&cluster);
        let (decisions, lines) =
            (operator.metric("wardkeep_access_decisions_total"), agent.metric("wardkeep_agent_lines_total"));
        (rest, [leases.len() as f64, decisions, lines])
    };
    let (mut since, mut before) = (Instant::now(), counts());
    assert!(before.0.iter().any(|it| it.contains("trustprofiles")), "the audit log shows writes");
    eventually("only Leases are written while requests and lines keep coming", || {
        assert_refused(round(), "by a data class");
        let now = counts();
        if now.0 != before.0 {
            eprintln!("written: {:?}", &now.0[before.0.len()..]);
            (since, before) = (Instant::now(), now);
            return false;
        }
        let [leases, decisions, lines] = [0, 1, 2].map(|it| now.1[it] - before.1[it]);
        since.elapsed().as_secs() >= QUIET_SECONDS && leases > 0.0 && decisions >= 10.0 && lines > 0.0
    });
    assert_eq!(cluster.get("trustprofile/statefulset-web -n shop", ".status.state"), "Trusted");

    let explain = || cluster.run(WARDKEEP, "explain statefulset/web -n shop", "").unwrap();
    eventually("explain knows that an operator runs", || !explain().contains("not running"));
    operator.terminate();
    eventually("explain says that nobody keeps the state current", || explain().contains("not running"));
}
