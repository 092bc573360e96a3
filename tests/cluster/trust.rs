//! From log files to TrustProfiles. The logs here are synthetic; the story has real nginx under real kubelets.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use jiff::Timestamp;
use serde_json::json;

use crate::harness::*;

const PROFILE: &str = "trustprofile/deployment-web -n shop";
const STATE: &str = r".metadata.annotations.wardkeep\.dev/trust-state";
const PASSWORD: &str = "correcthorsebattery";

struct Replica {
    name: String,
    log: PathBuf,
}

impl Replica {
    /// Starts the Deployment's pod that is still Pending.
    fn start(cluster: &Cluster) -> Self {
        let pending = || cluster.get("pods -n shop --field-selector status.phase=Pending", ".items[0].metadata.name");
        eventually("the Deployment has a new pod", || !pending().is_empty());
        let name = pending();
        let folder = cluster
            .path(&format!("logs/shop_{name}_{}/main", cluster.get(&format!("pod/{name} -n shop"), ".metadata.uid")));
        fs::create_dir_all(&folder).unwrap();
        File::create(folder.join("0.log")).unwrap();
        cluster.mark_running("shop", &name, "127.0.1.1");
        Self { name, log: folder.join("0.log") }
    }

    fn pod(&self) -> String {
        format!("pod/{} -n shop", self.name)
    }

    fn logs(&self, times: usize, lines: impl Fn(usize) -> Vec<String>) {
        let records = (0..times).flat_map(lines).map(|line| format!("{} stdout F {line}\n", Timestamp::now()));
        File::options()
            .append(true)
            .open(&self.log)
            .unwrap()
            .write_all(records.collect::<String>().as_bytes())
            .unwrap();
    }
}

fn usual(order: usize) -> Vec<String> {
    vec![
        format!("received order {order} from 10.0.0.{}", order % 200),
        format!("connecting to the ledger with password={PASSWORD}"),
        format!("charged order {order} in {} ms", order % 37),
        "order complete".into(),
    ]
}

fn intrusion(attempt: usize) -> Vec<String> {
    vec![
        "sh: cannot open shadow file: Permission denied".into(),
        format!("uploading archive {attempt} with token={PASSWORD}"),
    ]
}

fn agent(cluster: &Cluster, node: &str) -> Daemon {
    let name = format!("agent-{node}");
    cluster.node(node);
    cluster.own_pod("agent", &name, node, "127.0.1.2");
    let bound = format!("--audience wardkeep --bound-object-kind Pod --bound-object-name {name}");
    let token = cluster.path(&format!("{name}.token"));
    fs::write(&token, cluster.kubectl(&format!("create token wardkeep-agent -n {HOME} {bound}")).unwrap()).unwrap();
    fs::create_dir_all(cluster.path("logs")).unwrap();
    let (logs, root) = (cluster.path("logs"), cluster.path(node));
    let arguments =
        format!("--log-dir {} --node-root {} --token-file {}", logs.display(), root.display(), token.display());
    cluster.daemon("agent", &name, &arguments)
}

#[test]
fn a_finding_outlasts_restarts_of_everything_until_it_is_accepted() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    let (own_agent, other_agent) = (agent(&cluster, "one"), agent(&cluster, "two"));
    cluster.namespace("shop");
    cluster.govern("shop", json!({"trust": {"learnFor": "1s"}}));
    let mut deployment = workload("Deployment", "web", json!({"nodeName": "one"}));
    deployment["spec"]["replicas"] = json!(2);
    cluster.send("create -n shop", &deployment).unwrap();
    let (bad, healthy) = (Replica::start(&cluster), Replica::start(&cluster));

    cluster.await_value(PROFILE, ".status.state", "Learning");
    eventually("the workload is learned", || {
        bad.logs(100, usual);
        cluster.get(PROFILE, ".status.state") == "Trusted"
    });
    assert_eq!(other_agent.metric("wardkeep_agent_logs"), 0.0, "an agent is told only of its own node");

    bad.logs(40, intrusion);
    cluster.await_value(&bad.pod(), STATE, "Untrusted");
    cluster.await_value("deployment/web -n shop", STATE, "Untrusted");
    assert_eq!(cluster.get(&healthy.pod(), STATE), "Trusted");
    let described = cluster.kubectl(&format!("describe {PROFILE}")).unwrap();
    assert!(described.contains("Permission denied"), "{described}");

    cluster
        .kubectl(&format!("annotate --overwrite {} wardkeep.dev/trust-state=Trusted {}", bad.pod(), by("eve")))
        .unwrap();
    cluster.await_value(&bad.pod(), STATE, "Untrusted");

    let shown =
        [described, operator.log(), own_agent.log(), cluster.kubectl("get events -A -o yaml").unwrap()].concat();
    assert!(!shown.contains(PASSWORD));

    operator.terminate();
    let operator = cluster.operator(1, 1);
    cluster.kubectl(&format!("delete {}", bad.pod())).unwrap();
    let replacement = Replica::start(&cluster);
    cluster.await_value(&replacement.pod(), STATE, "Untrusted");

    eventually("the replacement has a finding of its own", || {
        replacement.logs(10, intrusion);
        cluster.get(PROFILE, ".status.findings[*].pod").contains(&replacement.name)
    });
    assert_eq!(operator.metric("wardkeep_trust_trainings_total"), 0.0, "the stored model serves");
    let why = cluster.get(PROFILE, ".status.conditions[0].message");
    cluster.run(WARDKEEP, why.split_once("can run: wardkeep ").unwrap().1, "").unwrap();
    cluster.await_value(PROFILE, ".status.state", "Trusted");
    eventually("the model is corrected", || operator.metric("wardkeep_trust_trainings_total{outcome=\"ok\"}") == 1.0);

    drop(own_agent);
    cluster.await_value(&healthy.pod(), STATE, "Unknown");
}

#[test]
fn a_new_node_is_judged_by_its_pools_model_and_stands_out_alone() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    let log = |node: &str, times, lines: &[&str]| {
        let folder = cluster.path(&format!("{node}/var/log"));
        fs::create_dir_all(&folder).unwrap();
        let text: String = lines.iter().map(|line| format!("Jan  2 10:00:00 {node} {line}\n")).collect();
        File::options()
            .create(true)
            .append(true)
            .open(folder.join("auth.log"))
            .unwrap()
            .write_all(text.repeat(times).as_bytes())
            .unwrap();
    };
    let cron = [
        "CRON[7]: pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)",
        "CRON[7]: pam_unix(cron:session): session closed for user root",
    ];
    let profile = |node: &str| format!("trustprofile/node-{node} -n {HOME}");
    log("old", 300, &cron);
    let _old = agent(&cluster, "old");
    cluster.await_value(&profile("old"), ".status.state", "Trusted");

    log("new", 1, &cron);
    let new = agent(&cluster, "new");
    eventually("the new node is followed", || new.metric("wardkeep_agent_logs") == 1.0);
    log("new", 200, &["kubelet[9]: Error syncing pod, skipping"]);
    log("new", 10, &cron);
    eventually("its own lines are read, and not the kubelet's", || new.metric("wardkeep_agent_lines_total") == 20.0);
    log("new", 30, &["sshd[8]: Failed password for invalid user admin from 192.0.2.7 port 4022 ssh2"]);
    cluster.await_value(&profile("new"), ".status.state", "Untrusted");
    assert!(cluster.get(&profile("new"), ".status.findings[0].evidence[0].observed").contains("Failed password"));
    assert_eq!(cluster.get(&profile("old"), ".status.state"), "Trusted");
    assert_eq!(operator.metric("wardkeep_trust_trainings_total{outcome=\"ok\"}"), 1.0);
    assert_refused(cluster.kubectl(&format!("get {}", profile("control"))), "NotFound");
}
