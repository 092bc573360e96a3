//! A throwaway control plane with the chart installed, driven as users drive it: through kubectl.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{self, Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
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

/// A Wardkeep process. Dropping it kills it, and prints its log if the test fails.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    pub metrics_port: u16,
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

    /// Starts replica `number` at 127.0.0.`number`, and has the API server call that of `called`.
    pub fn operator(&self, number: u8, called: u8) -> Daemon {
        self.operator_with(number, called, "")
    }

    /// As [`Cluster::operator`], with `more` arguments.
    pub fn operator_with(&self, number: u8, called: u8, more: &str) -> Daemon {
        let (name, ip, port) = (format!("operator-{number}"), format!("127.0.0.{number}"), self.port);
        self.node("control");
        self.own_pod("operator", &name, "control", &ip);
        let version = self.version();
        let arguments = format!(
            "--listen {ip}:{port} --pod-name {name} --pod-ip {ip} --webhook-url https://127.0.0.{called}:{port} \
             --node-learn-for 1s --scheduler-version {version} --exempt-group wardkeep:break-glass \
             --audit-forwarder logging/forwarder {more}"
        );
        self.daemon("operator", &name, &arguments)
    }

    /// Starts one of Wardkeep's processes under its ServiceAccount, and waits until it is ready.
    pub fn daemon(&self, component: &str, name: &str, arguments: &str) -> Daemon {
        let metrics_port = free_port();
        let mut command = Command::new(WARDKEEP);
        command
            .args([component, "--metrics-listen", &format!("127.0.0.1:{metrics_port}")])
            .args(shlex::split(arguments).unwrap())
            .env("RUST_LOG", self.log_level);
        let mut daemon = self.spawn(name, command.env("KUBECONFIG", self.kubeconfig(component, name)), metrics_port);
        eventually(&format!("{name} is ready"), || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "{name} stopped");
            daemon.fetch("/readyz").starts_with("HTTP/1.0 200")
        });
        daemon
    }

    /// Starts the extender where [`scheduler`](Self::scheduler) calls it.
    pub fn extender(&self) -> Daemon {
        self.daemon("extender", "extender", &format!("--listen 127.0.0.1:{}", self.extender_port))
    }

    /// Starts the second kube-scheduler with the chart's configuration, but not its extender.
    pub fn scheduler(&self) -> Daemon {
        let config = self.get(&format!("configmap/wardkeep-scheduler -n {HOME}"), r".data.config\.yaml");
        let mut config: Value = serde_saphyr::from_str(&config).unwrap();
        config["clientConnection"]["kubeconfig"] = json!(self.kubeconfig("scheduler", "second-scheduler"));
        config["extenders"][0]["urlPrefix"] = json!(format!("http://127.0.0.1:{}", self.extender_port));
        let path = self.path("second-scheduler.yaml");
        fs::write(&path, config.to_string()).unwrap();
        self.spawn(
            "second-scheduler",
            Command::new("kube-scheduler").arg("--secure-port=0").arg("--config").arg(path),
            0,
        )
    }

    fn kubeconfig(&self, component: &str, name: &str) -> PathBuf {
        let component = if component == "extender" { "scheduler" } else { component };
        let mut config: Value = serde_json::from_str(&self.kubectl("config view --raw -o json").unwrap()).unwrap();
        config["users"][0]["user"] =
            json!({"token": self.kubectl(&format!("create token wardkeep-{component} -n {HOME}")).unwrap()});
        let path = self.path(&format!("{name}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    fn spawn(&self, name: &str, command: &mut Command, metrics_port: u16) -> Daemon {
        let log = self.path(&format!("{name}.log"));
        Daemon { child: command.stderr(File::create(&log).unwrap()).spawn().unwrap(), log, metrics_port }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its standard input, which stops it.
        _ = self.control_plane.wait();
    }
}

impl Daemon {
    pub fn fetch(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut stream) = TcpStream::connect(("127.0.0.1", self.metrics_port)) {
            _ = write!(stream, "GET {path} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer));
        }
        answer
    }

    /// The sum of the series that begin with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        self.fetch("/metrics").lines().filter(|line| line.starts_with(prefix)).map(value).sum()
    }

    /// The most memory that it has had.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Stops it as a kubelet would.
    pub fn terminate(mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.log());
        }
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

/// One of Wardkeep's resources.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "wardkeep.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A pod spec: one container, with `extra` laid over it.
pub fn spec(extra: Value) -> Value {
    let mut spec = json!({"containers": [{"name": "main", "image": "app"}], "terminationGracePeriodSeconds": 0});
    json_patch::merge(&mut spec, &extra);
    spec
}

pub fn pod(extra: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": spec(extra)})
}

pub fn mounting(secret: &str) -> Value {
    json!({"volumes": [{"name": "data", "secret": {"secretName": secret}}]})
}

/// A workload of any built-in kind, whose pods have `extra`.
pub fn workload(kind: &str, name: &str, extra: Value) -> Value {
    let labels = json!({"app": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": spec(extra)});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = json!("Never");
    }
    let (version, spec) = match kind {
        "Pod" => ("v1", template["spec"].take()),
        "ReplicationController" => ("v1", json!({"template": template})),
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => ("batch/v1", json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Every way to put `secret` into a pod, as workloads of every kind.
pub fn ways_to_reach(secret: &str) -> Vec<Value> {
    let container = |field: &str, value: Value| json!([{"name": field.to_lowercase(), "image": "app", field: value}]);
    let ways = [
        json!({"volumes": [{"name": "data", "projected": {"sources": [{"secret": {"name": secret}}]}}]}),
        json!({"volumes": [{"name": "data", "csi": {"driver": "d", "nodePublishSecretRef": {"name": secret}}}]}),
        json!({"containers": container("env", json!([{"name": "K", "valueFrom": {"secretKeyRef": {"name": secret, "key": "k"}}}]))}),
        json!({"initContainers": container("envFrom", json!([{"secretRef": {"name": secret}}]))}),
        json!({"imagePullSecrets": [{"name": secret}]}),
    ];
    let kinds =
        ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"];
    let by_kind = kinds.map(|kind| workload(kind, "reach", mounting(secret)));
    ways.map(|way| workload("Pod", "reach", way)).into_iter().chain(by_kind).collect()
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
