//! `wardkeep access forward`, between a real audit log and the operator.

use std::{
    fs::{self, File},
    process::{Child, Command},
};

use serde_json::{Value, json};

use crate::harness::*;

struct Forwarder(Child);

impl Drop for Forwarder {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_forwarder_loses_nothing_while_the_operator_is_away() {
    let mut cluster = Cluster::start();
    let (log, policy) = (cluster.path("audit.log"), fs::canonicalize("manifests/audit-policy.yaml").unwrap());
    cluster.restart_api_server(&format!("--audit-policy-file={} --audit-log-path={}", policy.display(), log.display()));
    let forwarders = "audit.forwarders[0].namespace=logging,audit.forwarders[0].name=forwarder";
    cluster
        .run("helm", &format!("upgrade wardkeep charts/wardkeep -n {HOME} --reuse-values --set {forwarders}"), "")
        .unwrap();
    let operator = cluster.operator(1, 1);
    cluster.leader_field("address");
    cluster.namespace("shop");
    cluster.govern("shop", json!({"mode": "Audit", "access": {"learnFor": "0s"}}));

    cluster.kubectl("create namespace logging").unwrap();
    cluster.kubectl("create serviceaccount forwarder -n logging").unwrap();
    let token = |flags: &str| cluster.kubectl(&format!("create token {flags}")).unwrap();
    let mut config: Value = serde_json::from_str(&cluster.kubectl("config view --raw -o json").unwrap()).unwrap();
    config["users"][0]["user"] = json!({"token": token("forwarder -n logging")});
    fs::write(cluster.path("forwarder"), config.to_string()).unwrap();
    fs::write(cluster.path("named"), token("forwarder -n logging --audience wardkeep")).unwrap();
    fs::write(cluster.path("tenant"), token("default -n shop --audience wardkeep")).unwrap();
    let forward = |token: &str| {
        let [config, token] = ["forwarder", token].map(|name| cluster.path(name).display().to_string());
        format!("access forward --kubeconfig {config} --token-file {token}")
    };
    assert_refused(
        cluster.run(WARDKEEP, &format!("{} -", forward("tenant")), ""),
        "not in the chart's audit.forwarders",
    );

    let complaints = cluster.path("forwarder.log");
    let mut command = Command::new(WARDKEEP);
    command.args(forward("named").split(' ')).arg("--follow").arg(&log).stderr(File::create(&complaints).unwrap());
    let _forwarder = Forwarder(command.spawn().unwrap());
    eventually("the door is open", || cluster.get("riskpolicy/shop", ".status.access.doors").contains("Audit"));

    operator.terminate();
    let loot = String::from_iter((0..40).map(|number| format!(" loot-{number}")));
    assert_refused(cluster.kubectl(&format!("get secret {loot} {}", by("eve"))), "not found");
    eventually("the forwarder waits", || fs::read_to_string(&complaints).unwrap().contains("will keep trying"));
    let operator = cluster.operator(1, 1);
    let judged = || {
        let causes = ["Classifier", "UnknownAgent"];
        causes
            .iter()
            .map(|it| operator.metric(&format!(r#"wardkeep_access_decisions_total{{cause="{it}""#)))
            .sum::<f64>()
    };
    eventually("every read is judged", || judged() >= 40.0);
    cluster.await_value("riskpolicy/shop", ".status.access.denials[?(@.identity=='eve')].door", "Audit");

    // The same reads once more, as CloudWatch would deliver them.
    let (before, events) = (judged(), fs::read_to_string(&log).unwrap());
    let records =
        events.lines().filter(|line| line.contains("loot-")).map(|message| json!({"timestamp": 1, "message": message}));
    let batch = json!({"messageType": "DATA_MESSAGE", "logEvents": Vec::from_iter(records)});
    let printed = cluster.run(WARDKEEP, &format!("{} -", forward("named")), &batch.to_string()).unwrap();
    assert_eq!((printed.as_str(), judged()), ("Forwarded the 40 of 40 events that the gate judges.", before));
}
