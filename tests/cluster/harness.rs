//! A throwaway control plane with the chart installed, driven as users drive it: through kubectl.

mod daemon;
mod objects;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

pub use daemon::Daemon;
use jiff::{SignedDuration, Timestamp};
pub use objects::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use wardkeep::cluster::Link;

pub const HOME: &str = "wardkeep-system";
pub const WARDKEEP: &str = env!("CARGO_BIN_EXE_wardkeep");
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Everything that a command printed, as `Ok` if it succeeded.
pub type Outcome = Result<String, String>;

pub struct Cluster {
    control_plane: Child,
    folder: TempDir,
    /// Replicas share a port, on different loopback addresses.
    pub port: u16,
    pub extender_port: u16,
    /// That of the processes that start from now on.
    pub log_level: &'static str,
}

impl Cluster {
    /// With nothing installed.
    pub fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let control_plane = Command::new("scripts/control-plane")
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut cluster =
            Self { control_plane, folder, port: free_port(), extender_port: free_port(), log_level: "info" };
        cluster.await_api_server();
        cluster
    }

    pub fn start() -> Self {
        let cluster = Self::bare();
        let install = format!(
            "install wardkeep charts/wardkeep -n {HOME} --create-namespace --set operator.replicas=0,scheduler.replicas=0"
        );
        cluster.run("helm", &install, "").unwrap();
        cluster
    }

    fn await_api_server(&mut self) {
        let mut lines = BufReader::new(self.control_plane.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        assert!(lines.any(|line| line == "ready"), "no API server started; run the tests with `make test`");
    }

    /// Restarts the API server with these flags added.
    pub fn restart_api_server(&mut self, flags: &str) {
        self.control_plane.stdin.as_mut().unwrap().write_all(format!("{flags}\n").as_bytes()).unwrap();
        self.await_api_server();
    }

    /// Kills etcd, and starts it again.
    pub fn restart_etcd(&mut self) {
        self.restart_api_server("etcd");
    }

    /// Posts to the first operator replica, as any pod could.
    pub fn post(&self, path: &str, token: &str, body: &Value) -> Outcome {
        let link = Link::new(HOME, &self.leader_field(r"ca\.crt")).unwrap();
        let call = link.post(([127, 0, 0, 1], self.port).into(), path, token, body);
        let answer = tokio::runtime::Runtime::new().unwrap().block_on(call);
        answer.map(|body| String::from_utf8_lossy(&body).into()).map_err(|error| format!("{error:#}"))
    }

    /// Runs the command with which a denial ends.
    pub fn follow_advice(&self, refusal: &str) {
        let (program, arguments) = refusal.split_once("can run: ").unwrap().1.split_once(' ').unwrap();
        self.run(if program == "wardkeep" { WARDKEEP } else { program }, arguments.lines().next().unwrap(), "")
            .unwrap();
    }

    /// That of the control plane, such as `v1.34.3`.
    pub fn version(&self) -> String {
        let answer: Value = serde_json::from_str(&self.kubectl("get --raw /version").unwrap()).unwrap();
        answer["gitVersion"].as_str().unwrap().into()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `program` as the administrator; `arguments` are split as a shell would.
    pub fn run(&self, program: &str, arguments: &str, input: &str) -> Outcome {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .env("KUBECONFIG", self.path("admin.kubeconfig"))
            .env("HOME", self.folder.path());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{program}: {error}; run the tests with `make test`"));
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }

    pub fn kubectl(&self, arguments: &str) -> Outcome {
        self.run("kubectl", arguments, "")
    }

    /// Runs kubectl with `object` as its file.
    pub fn send(&self, arguments: &str, object: &Value) -> Outcome {
        self.run("kubectl", &format!("{arguments} -f -"), &object.to_string())
    }

    /// The value at a JSON path, or nothing.
    pub fn get(&self, what: &str, path: &str) -> String {
        self.kubectl(&format!("get {what} -o \"jsonpath={{{path}}}\"")).unwrap_or_default()
    }

    pub fn await_value(&self, what: &str, path: &str, expected: &str) {
        eventually(&format!("{path} of {what} is {expected:?}"), || self.get(what, path) == expected);
    }

    /// A field of what the leader tells the agents, once there is a leader.
    pub fn leader_field(&self, key: &str) -> String {
        let field = || self.get(&format!("configmap/wardkeep-leader -n {HOME}"), &format!(".data.{key}"));
        eventually("an operator leads", || !field().is_empty());
        field()
    }

    /// A namespace in which the group `staff` has the role `edit`.
    pub fn namespace(&self, name: &str) {
        self.kubectl(&format!("create namespace {name}")).unwrap();
        self.kubectl(&format!("create rolebinding staff -n {name} --clusterrole edit --group staff")).unwrap();
        self.await_value(&format!("serviceaccount/default -n {name}"), ".metadata.name", "default");
    }

    /// Applies a policy for, and named after, one namespace, and waits until the operator has taken it up.
    pub fn govern(&self, namespace: &str, mut spec: Value) {
        spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        self.send("apply", &resource("RiskPolicy", namespace, spec)).unwrap();
        let policy = format!("riskpolicy/{namespace}");
        self.await_value(&policy, ".status.observedGeneration", &self.get(&policy, ".metadata.generation"));
    }

    /// Says of a pod what a kubelet would once it runs.
    pub fn mark_running(&self, namespace: &str, pod: &str, ip: &str) {
        let container = json!({"name": "main", "image": "app", "imageID": "app@sha256:1", "ready": true, "restartCount": 0, "state": {"running": {}}});
        let status = json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "containerStatuses": [container]}});
        self.kubectl(&format!("patch pod {pod} -n {namespace} --subresource status --type merge -p '{status}'"))
            .unwrap();
    }

    /// A running pod of one of Wardkeep's ServiceAccounts.
    pub fn own_pod(&self, component: &str, name: &str, node: &str, ip: &str) {
        let mut pod = pod(json!({"serviceAccountName": format!("wardkeep-{component}"), "nodeName": node}));
        pod["metadata"] = json!({"name": name, "namespace": HOME});
        if self.send("create", &pod).is_ok() {
            self.mark_running(HOME, name, ip);
        }
    }

    pub fn node(&self, name: &str) {
        let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let status =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        self.send("apply", &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}))
            .unwrap();
    }

    /// Records a finding against `pod`, as the leader does on an alarm.
    pub fn accuse(&self, namespace: &str, kind: &str, name: &str, pod: &str) {
        let profile = format!("{}-{name}", kind.to_lowercase());
        let declared = resource("TrustProfile", &profile, json!({"subject": {"kind": kind, "name": name}}));
        // The operator may be creating the same profile.
        eventually("the profile exists", || self.send(&format!("apply -n {namespace}"), &declared).is_ok());
        let [now, later] = [0, 1].map(|hours| format!("{:.0}", Timestamp::now() + SignedDuration::from_hours(hours)));
        let finding =
            json!({"pod": pod, "container": "main", "firstSeen": now, "heldUntil": later, "score": 0, "evidence": []});
        let status = json!({"status": {"state": "Untrusted", "conditions": [], "findings": [finding]}});
        self.kubectl(&format!(
            "patch trustprofile {profile} -n {namespace} --subresource status --type merge -p '{status}'"
        ))
        .unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its standard input, which stops it.
        _ = self.control_plane.wait();
    }
}

/// A port that nothing uses, and that neither the scripts, the kernel nor another test will be given meanwhile.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let next = || 30_000 + ((process::id() % 9 * 300 + GIVEN.fetch_add(1, Ordering::Relaxed)) % 2_700) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(200));
    }
}

#[track_caller]
pub fn assert_refused(outcome: Outcome, because: &str) {
    assert!(
        outcome.as_ref().is_err_and(|why| why.contains(because)),
        "expected a refusal with {because:?}: {outcome:?}"
    );
}

/// The arguments with which kubectl prints a token of `account` that is bound to `pod`.
pub fn create_token(account: &str, pod: &str) -> String {
    format!("create token {account} --bound-object-kind Pod --bound-object-name {pod}")
}

/// The flags that make kubectl act as a member of `staff` in the namespace `shop`.
pub fn by(user: &str) -> String {
    format!("-n shop --as {user} --as-group staff")
}

/// Mounts one new Secret after another until one is refused, and returns that one's name and the refusal.
pub fn sweep(cluster: &Cluster, user: &str) -> (String, String) {
    let attempt = |secret: String| {
        Some((secret.clone(), cluster.send(&format!("create {}", by(user)), &pod(mounting(&secret))).err()?))
    };
    (1..=10).map(|number| format!("loot-{number}")).find_map(attempt).expect("a sweep is refused within ten Secrets")
}

/// Gives `user` the habit of mounting `usual`, under an Enforce policy for `shop` that has then finished learning.
pub fn learn_habit(cluster: &Cluster, user: &str) {
    cluster.govern("shop", json!({"mode": "Enforce"}));
    for _ in 0..10 {
        cluster.send(&format!("create {}", by(user)), &pod(mounting("usual"))).unwrap();
    }
    cluster.govern("shop", json!({"mode": "Enforce", "access": {"learnFor": "0s"}}));
}
