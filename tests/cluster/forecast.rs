//! The live forecast, against a real API server and a real Prometheus.

use std::{
    fs::{self, File},
    process::{Child, Command},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::*;

const POLICY: &str = "riskpolicy/shop";
const SHOP: &str = r#"{subject="shop"}"#;

/// Killed when dropped.
struct Prometheus(Child);

impl Prometheus {
    /// It scrapes nothing: the queries make their own series.
    fn start(cluster: &Cluster, port: u16) -> Self {
        fs::write(cluster.path("prometheus.yml"), "").unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(cluster.path("")).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        Self(command.stderr(File::create(cluster.path("prometheus.log")).unwrap()).spawn().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn forecast(cluster: &Cluster, namespace: &str) -> Value {
    let listed = cluster.get(&format!("riskpolicy/{namespace}"), ".status.forecast.namespaces[0]");
    serde_json::from_str(&listed).unwrap_or_default()
}

#[track_caller]
fn await_state(cluster: &Cluster, namespace: &str, state: &str) -> Value {
    let mut found = Value::Null;
    eventually(&format!("{namespace} is {state}"), || {
        found = forecast(cluster, namespace);
        found["state"] == state
    });
    found
}

#[track_caller]
fn await_silence(cluster: &Cluster, query: &str, words: &str) {
    let path = format!(".status.forecast.silentQueries[?(@.name=='{query}')].message");
    eventually(&format!("{query} is silent with {words:?}"), || cluster.get("riskpolicy/bank", &path).contains(words));
}

fn in_namespace(namespace: &str, value: u32) -> String {
    format!(r#"label_replace(vector({value}), "namespace", "{namespace}", "", "")"#)
}

fn bank_policy(alerts: &str) -> Value {
    let queries = json!([
        {"name": "ids", "query": alerts, "weight": 6, "unsafeAbove": 3},
        {"name": "nothing", "query": "no_such_metric"},
        {"name": "unlabelled", "query": "vector(9)"},
        {"name": "mistyped", "query": "sum(by"},
    ]);
    json!({"forecast": {"horizon": "10s", "queries": queries}})
}

#[test]
fn a_forecast_rises_with_a_breach_or_a_query_and_outlasts_prometheus_and_the_leader() {
    let (cluster, port) = (Cluster::start(), free_port());
    let url = format!("--prometheus-url http://127.0.0.1:{port}");
    let first = cluster.operator_with(1, 2, &url);
    cluster.leader_field("address");
    let second = cluster.operator_with(2, 2, &url);
    ["shop", "bank"].into_iter().for_each(|name| cluster.namespace(name));
    let bait = json!([{"name": "bait", "resource": "secrets", "names": ["bait"], "sensitivity": "Decoy"}]);
    cluster.govern("shop", json!({"forecast": {"horizon": "10s"}, "access": {"dataClasses": bait}}));
    assert_eq!(await_state(&cluster, "shop", "Unknown"), json!({"name": "shop", "state": "Unknown"}));
    assert_eq!(first.metric("wardkeep_forecast_"), 0.0);
    cluster.govern("bank", bank_policy(&in_namespace("shop", 9)));
    cluster.send("create -n shop", &workload("Pod", "web", json!({}))).unwrap();
    cluster.mark_running("shop", "web", "127.0.1.1");

    // While the namespaces are learned, Prometheus is down, up, and stalled.
    await_silence(&cluster, "ids", "cannot be reached");
    let prometheus = Prometheus::start(&cluster, port);
    await_silence(&cluster, "nothing", "is empty");
    await_silence(&cluster, "unlabelled", "no namespace label");
    await_silence(&cluster, "mistyped", "parse error");
    prometheus.signal(Signal::STOP);
    await_silence(&cluster, "ids", "did not answer");
    prometheus.signal(Signal::CONT);
    cluster.await_value("riskpolicy/bank", ".status.forecast.silentQueries[*].name", "nothing unlabelled mistyped");
    for (field, forecast) in
        [("horizon", json!({"horizon": "5s"})), ("built-in", json!({"queries": [{"name": "denials", "query": "up"}]}))]
    {
        let policy = resource("RiskPolicy", "mistaken", json!({"namespaceSelector": {}, "forecast": forecast}));
        assert_refused(cluster.send("create", &policy), field);
    }

    // Another namespace's value is not the bank's, and steps in which nothing changes are not written.
    assert_eq!(await_state(&cluster, "bank", "Safe")["probability"], 0);
    await_state(&cluster, "shop", "Safe");
    let stored = format!("configmaps -n {HOME} -l wardkeep.dev/state=forecast");
    cluster.await_value(&stored, ".items[*].metadata.name", "wardkeep-forecast-bank wardkeep-forecast-shop");
    let versions = || [POLICY, "riskpolicy/bank", &stored].map(|what| cluster.get(what, "..resourceVersion"));
    eventually("nothing is written for three steps", || {
        let before = versions();
        thread::sleep(Duration::from_secs(3));
        versions() == before
    });

    // The denial is decided by the replica that does not lead, and in Audit.
    eventually("the pod has a profile", || !cluster.get("trustprofile/pod-web -n shop", ".status.state").is_empty());
    cluster.accuse("shop", "Pod", "web", "web");
    let (mut breached, mut restarts) = (Value::Null, 1_i32);
    eventually("the shop is Risky", || {
        restarts += 1;
        let patch = json!([{"op": "replace", "path": "/status/containerStatuses/0/restartCount", "value": restarts}]);
        cluster.kubectl(&format!("patch pod web -n shop --subresource status --type json -p '{patch}'")).unwrap();
        cluster.send(&format!("create {}", by("eve")), &pod(mounting("bait"))).unwrap();
        breached = forecast(&cluster, "shop");
        breached["drivers"] == json!(["denials", "lowTrustPods", "restarts"])
            && first.metric(&format!("wardkeep_forecast_probability{SHOP}")) >= 0.5
    });
    assert!(breached["state"] == "Risky" && breached["path"][1]["unsafeSignals"][0] == "denials", "{breached}");
    let events = || cluster.kubectl("events -n shop --for namespace/shop").unwrap();
    eventually("an Event says so", || events().contains("ForecastRisky") && events().contains("likeliest path"));
    assert_eq!(second.metric("wardkeep_forecast_"), 0.0);

    cluster.govern("bank", bank_policy(&in_namespace("bank", 9)));
    assert_eq!(await_state(&cluster, "bank", "Risky")["drivers"], json!(["ids"]));
    assert_eq!(first.metric(r#"wardkeep_forecast_driver{signal="ids",subject="bank"}"#), 1.0);

    assert_eq!(first.metric(r#"wardkeep_forecast_risky{subject="bank"}"#), 1.0);

    // The step in progress is not stored, so one must end.
    thread::sleep(Duration::from_secs(2));
    first.terminate();
    eventually("the new leader forecasts", || second.metric(r#"wardkeep_forecast_probability{subject="bank"}"#) > 0.5);
    drop(prometheus);
    assert_eq!(await_state(&cluster, "bank", "Unknown")["drivers"], json!(["ids"]));
    await_state(&cluster, "shop", "Safe");
    eventually("an Event says that it is over", || events().contains("ForecastSafe"));
    let learned_anew =
        second.log().lines().any(|line| line.contains(r#""state":"Safe""#) && line.contains(r#""from":"Unknown""#));
    assert!(!learned_anew && !events().contains("ForecastUnknown"));
    let bank = || cluster.kubectl("events -n bank --for namespace/bank").unwrap();
    eventually("an Event says that the bank is out of sight", || bank().contains("ForecastUnknown"));
    assert!(!bank().contains("ForecastSafe"));

    cluster.kubectl("delete riskpolicy bank default").unwrap();
    cluster.await_value(&stored, ".items[*].metadata.name", "wardkeep-forecast-shop");
}
