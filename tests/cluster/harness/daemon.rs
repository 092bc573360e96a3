//! Wardkeep's processes, each started as its pod would be.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Cluster, HOME, WARDKEEP, create_token, eventually, free_port};

/// A Wardkeep process. Dropping it kills it, and prints its log if the test fails.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    pub metrics_port: u16,
}

impl Cluster {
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

    /// Makes an agent's pod on a new node, and returns the file with the token that a kubelet would give it.
    pub fn agent_token(&self, pod: &str, node: &str) -> PathBuf {
        self.node(node);
        self.own_pod("agent", pod, node, "127.0.1.2");
        let token = self.kubectl(&format!("{} -n {HOME} --audience wardkeep", create_token("wardkeep-agent", pod)));
        let path = self.path(&format!("{pod}.token"));
        fs::write(&path, token.unwrap()).unwrap();
        path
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
