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
    cluster.daemon(
        "agent",
        &name,
        &format!("--log-dir {} --token-file {}", cluster.path("logs").display(), token.display()),
    )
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
    assert_eq!(other_agent.metric("wardkeep_agent_containers"), 0.0, "an agent is told only of its own node");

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
