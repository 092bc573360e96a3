//! From log files to TrustProfiles. The logs here are synthetic; the story has real nginx under real kubelets.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

const PROFILE: &str = "trustprofile/deployment-web -n shop";
pub const STATE: &str = r".metadata.annotations.wardkeep\.dev/trust-state";
const PASSWORD: &str = "correcthorsebattery";

pub struct Replica {
    pub name: String,
    log: PathBuf,
}

impl Replica {
    /// Starts a Deployment's pod that is still Pending, as a kubelet would.
    pub fn start(cluster: &Cluster, app: &str) -> Self {
        let pods = format!("pods -n shop -l app={app} --field-selector status.phase=Pending");
        let pending = || cluster.get(&pods, ".items[0].metadata['name', 'uid']} {.items[0].spec.containers[0].image");
        eventually("the Deployment has a new pod", || !pending().is_empty());
        let [name, uid, image] = <[String; 3]>::try_from(Vec::from_iter(pending().split(' ').map(Into::into))).unwrap();
        let folder = cluster.path(&format!("logs/shop_{name}_{uid}/main"));
        fs::create_dir_all(&folder).unwrap();
        File::create(folder.join("0.log")).unwrap();
        let container = json!({"name": "main", "image": image, "imageID": image, "ready": true, "restartCount": 0, "state": {"running": {}}});
        let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        cluster.kubectl(&format!("patch pod {name} -n shop --subresource status --type merge -p '{status}'")).unwrap();
        Self { name, log: folder.join("0.log") }
    }

    pub fn pod(&self) -> String {
        format!("pod/{} -n shop", self.name)
    }

    pub fn logs(&self, times: usize, lines: impl Fn(usize) -> Vec<String>) {
        let records = (0..times).flat_map(lines).map(|line| format!("{} stdout F {line}\n", Timestamp::now()));
        File::options()
            .append(true)
            .open(&self.log)
            .unwrap()
            .write_all(records.collect::<String>().as_bytes())
            .unwrap();
    }
}

pub fn usual(order: usize) -> Vec<String> {
    vec![
        format!("received order {order} from 10.0.0.{}", order % 200),
        format!("connecting to the ledger with password={PASSWORD}"),
        format!("charged order {order} in {} ms", order % 37),
        "order complete".into(),
    ]
}

/// What the program prints with another log format.
fn structured(order: usize) -> Vec<String> {
    ["received", "charged", "complete"].map(|step| json!({"msg": step, "order": order}).to_string()).into()
}

pub fn intrusion(attempt: usize) -> Vec<String> {
    vec![
        "sh: cannot open shadow file: Permission denied".into(),
        format!("uploading archive {attempt} with token={PASSWORD}"),
    ]
}

pub fn agent(cluster: &Cluster, node: &str) -> Daemon {
    let name = format!("agent-{node}");
    let token = cluster.agent_token(&name, node);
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
    let (bad, healthy) = (Replica::start(&cluster, "web"), Replica::start(&cluster, "web"));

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
    let replacement = Replica::start(&cluster, "web");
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

/// A Deployment of one replica, whose old pod goes before a new one comes.
struct Service<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    profile: String,
    replica: Replica,
}

impl<'a> Service<'a> {
    fn deploy(cluster: &'a Cluster, name: &'a str) -> Self {
        let mut deployment = workload("Deployment", name, json!({"nodeName": "one"}));
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        cluster.send("create -n shop", &deployment).unwrap();
        let (profile, replica) = (format!("trustprofile/deployment-{name} -n shop"), Replica::start(cluster, name));
        replica.logs(250, usual);
        Self { cluster, name, profile, replica }
    }

    fn roll_out(&mut self, mut container: Value) {
        container["name"] = json!("main");
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        self.cluster.kubectl(&format!("patch deployment/{} -n shop -p '{patch}'", self.name)).unwrap();
        self.replica = Replica::start(self.cluster, self.name);
    }

    fn status(&self, path: &str) -> String {
        self.cluster.get(&self.profile, &format!(".status.{path}"))
    }

    fn await_state(&self, state: &str) {
        self.cluster.await_value(&self.profile, ".status.state", state);
        self.cluster.await_value(&self.replica.pod(), STATE, state);
    }

    fn await_templates(&self, count: usize) {
        let learned = format!("over {count} templates");
        eventually(&format!("{} has a model {learned}", self.name), || {
            self.status("containers[*].model").contains(&learned)
        });
    }

    /// Rules on it, and returns the command that its profile gives to end that.
    fn rule(&self, action: &str) -> String {
        let workload = json!({"namespace": "shop", "kind": "Deployment", "name": self.name});
        let ruling = resource("TrustOverride", self.name, json!({"action": action, "workload": workload}));
        eventually("the ruling is admitted", || self.cluster.send("create", &ruling).is_ok());
        eventually("the ruling is heeded", || !self.status("findings[0].heldBy.author").is_empty());
        self.status("findings[0].heldBy.lift")
    }
}

#[test]
fn rollouts_and_drift_are_learned_without_an_alarm_and_shed_no_finding() {
    let cluster = Cluster::start();
    let (_operator, _agent) = (cluster.operator(1, 1), agent(&cluster, "one"));
    cluster.namespace("shop");
    cluster.govern("shop", json!({"trust": {"learnFor": "1s"}}));
    let mut services = ["upgraded", "reformatted", "accused", "drifting"].map(|name| Service::deploy(&cluster, name));
    services.iter().for_each(|service| service.await_state("Trusted"));
    let [upgraded, reformatted, accused, drifting] = &mut services;

    // Drift must recur in five windows of one learning period, and an agent sends one in two seconds.
    cluster
        .kubectl(&format!(r#"patch {} --type merge -p '{{"spec": {{"learnFor": "11s"}}}}'"#, drifting.profile))
        .unwrap();
    cluster.await_value(&drifting.profile, ".status.observedGeneration", "2");
    let news = |order| usual(order).into_iter().chain((order % 10 == 5).then(|| "cache was warmed".into())).collect();
    drifting.replica.logs(300, news);

    accused.replica.logs(60, intrusion);
    accused.await_state("Untrusted");
    let finding = accused.status("findings[*].pod");

    let json_logs = json!({"args": ["--log-format=json"]});
    upgraded.roll_out(json!({"image": "app:2"}));
    reformatted.roll_out(json_logs.clone());
    accused.roll_out(json!({"image": "app:2"}));
    [&upgraded, &reformatted, &accused].iter().for_each(|service| service.replica.logs(334, structured));
    eventually("the drift is followed", || {
        drifting.replica.logs(50, news);
        drifting.status("containers[0].model").contains("over 5 templates")
    });
    // Each new model has three events of its own, and the old one's four.
    [&upgraded, &reformatted, &accused].iter().for_each(|service| service.await_templates(7));
    for service in [&upgraded, &reformatted, &drifting] {
        service.await_state("Trusted");
        assert_eq!(service.status("findings"), "", "{}", service.name);
    }
    accused.await_state("Untrusted");
    assert_eq!(accused.status("findings[*].pod"), finding);

    // While the finding stands, new arguments get no rest from scoring.
    accused.roll_out(json_logs);
    accused.replica.logs(60, intrusion);
    reformatted.replica.logs(60, intrusion);
    reformatted.await_state("Untrusted");
    eventually("the pod has a finding of its own", || {
        accused.status("findings[*].pod").contains(&accused.replica.name)
    });

    let lift = drifting.rule("Quarantine");
    drifting.await_state("Untrusted");
    cluster.kubectl(lift.strip_prefix("kubectl ").unwrap()).unwrap();
    reformatted.rule("Confirm");
    assert_eq!(reformatted.status("findings[0].heldBy.ruled"), "Confirmed");
    drifting.await_state("Trusted");

    // One container's flood is passed over, and another's few lines are not.
    drifting.replica.logs(300, |_| vec!["order complete".to_owned() + &" ".repeat(16_000)]);
    upgraded.replica.logs(60, intrusion);
    upgraded.await_state("Untrusted");
    cluster.await_value(&drifting.profile, ".status.conditions[1].reason", "Gap");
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
    log("new", 1, &cron);
    eventually("its own lines are read, and not the kubelet's", || new.metric("wardkeep_agent_lines_total") == 2.0);
    log("new", 30, &["sshd[8]: Failed password for invalid user admin from 192.0.2.7 port 4022 ssh2"]);
    cluster.await_value(&profile("new"), ".status.state", "Untrusted");
    assert!(cluster.get(&profile("new"), ".status.findings[0].evidence[0].observed").contains("Failed password"));
    assert_eq!(cluster.get(&profile("old"), ".status.state"), "Trusted");
    assert_eq!(operator.metric("wardkeep_trust_trainings_total{outcome=\"ok\"}"), 1.0);
    assert_refused(cluster.kubectl(&format!("get {}", profile("control"))), "NotFound");
}
