//! Runs the operator as its Deployment says, so that a test covers the way from a chart value to what it does.

use serde_json::{Value, json};

use crate::harness::*;

/// Helm's arguments for changing the installed release, given more values.
pub const UPGRADE: &str = "upgrade wardkeep charts/wardkeep -n wardkeep-system --reuse-values";

/// Starts one replica, with the Deployment's arguments but for its address.
pub fn operator(cluster: &Cluster) -> Daemon {
    let arguments = cluster.get(&format!("deployment/wardkeep-operator -n {HOME}"), "..containers[0].args");
    let arguments: Vec<&str> = serde_json::from_str(&arguments).unwrap();
    let kept = arguments[1..].iter().filter(|it| !it.starts_with("--listen=") && !it.starts_with("--pod-name="));
    let (kept, address) = (shlex::try_join(kept.copied()).unwrap(), format!("127.0.0.1:{}", cluster.port));
    cluster.daemon(
        "operator",
        "operator",
        &format!("{kept} --pod-name one --listen {address} --webhook-url https://{address}"),
    )
}

/// The first line of the decision log for which `wanted` holds.
pub fn decision(operator: &Daemon, wanted: impl Fn(&Value) -> bool) -> Value {
    let find = || {
        let log = operator.log();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["target"] == "decision" && wanted(line))
    };
    eventually("the decision is logged", || find().is_some());
    find().unwrap()
}

/// Installs stand-ins for the CRDs of OpenReports, cert-manager and the Prometheus Operator.
pub fn add_ecosystem(cluster: &Cluster) {
    cluster.kubectl("apply -f tests/fixtures/ecosystem-crds.yaml").unwrap();
    cluster.kubectl("wait --for condition=Established -f tests/fixtures/ecosystem-crds.yaml").unwrap();
}

/// Makes the Deployment shop/web, and waits until its running pod has given it a profile.
pub fn run_web(cluster: &Cluster) {
    cluster.node("one");
    cluster.send("create -n shop", &workload("Deployment", "web", json!({}))).unwrap();
    let pod = || cluster.get("pods -n shop -l app=web", ".items[?(@.spec.nodeName)].metadata.name");
    eventually("the Deployment has a pod on the node", || !pod().is_empty());
    cluster.mark_running("shop", &pod(), "10.0.0.1");
    cluster.await_value("trustprofile/deployment-web -n shop", ".spec.subject.name", "web");
}
