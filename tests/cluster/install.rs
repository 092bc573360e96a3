//! The ways to install Wardkeep, and its switches.

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::{
    charted::{self, UPGRADE},
    harness::*,
};

/// All that the operator fills in.
fn filled(cluster: &Cluster) -> [String; 4] {
    let field = |what: &str, path| cluster.get(&format!("{what} -n {HOME}"), path);
    [
        field("validatingwebhookconfiguration/wardkeep", ".webhooks"),
        field("mutatingwebhookconfiguration/wardkeep", ".webhooks"),
        field("secret/wardkeep-ca", ".data"),
        field("configmap/wardkeep-leader", ".data"),
    ]
}

#[test]
fn the_plain_manifests_install_it_and_never_drift() {
    let cluster = Cluster::bare();
    cluster.kubectl("apply -f manifests/install.yaml").unwrap();
    cluster.kubectl("apply -f manifests/default-policy.yaml").unwrap();
    let operator = charted::operator(&cluster);
    cluster.await_value("riskpolicy/default", ".status.conditions[0].status", "True");
    cluster.leader_field("address");

    // Argo CD compares in the first way, and Flux in the second.
    let before = filled(&cluster);
    assert!(!before.contains(&String::new()));
    for how in ["", "--server-side --force-conflicts"] {
        let files = "-f manifests/install.yaml -f manifests/default-policy.yaml";
        cluster.kubectl(&format!("apply {how} {files}")).unwrap();
        assert_eq!(cluster.kubectl(&format!("diff {how} {files}")), Ok(String::new()));
    }
    assert_eq!(filled(&cluster), before);

    for file in fs::read_dir("manifests").unwrap().map(|entry| entry.unwrap().path()) {
        // An API server reads its audit policy from a file.
        if !fs::read_to_string(&file).unwrap().contains("apiVersion: audit.k8s.io/") {
            cluster.kubectl(&format!("apply -f {}", file.display())).unwrap();
        }
    }
    cluster.kubectl("wait riskpolicies --all --for condition=Ready --timeout 60s").unwrap();
    assert_eq!(filled(&cluster)[2..], before[2..]);
    drop(operator);
    cluster.kubectl("delete -f manifests/install.yaml --wait=false").unwrap();
    assert_refused(cluster.kubectl("get validatingwebhookconfiguration wardkeep"), "NotFound");
}

#[test]
fn helm_3_installs_it_helm_4_upgrades_it_and_each_part_can_be_switched_off() {
    const STATE: &str = r".metadata.annotations.wardkeep\.dev/trust-state";
    let cluster = Cluster::bare();
    let upgrade = |helm: &str, values: &str| cluster.run(helm, &format!("{UPGRADE} --set {values}"), "").unwrap();
    let helm3 = Command::new("scripts/tools").arg("--helm3").stderr(Stdio::inherit()).output().unwrap().stdout;
    let helm3 = format!("{}/bin/helm", String::from_utf8(helm3).unwrap().trim());
    charted::add_ecosystem(&cluster);
    let all = "-f tests/fixtures/every-value.yaml --set operator.replicas=0,scheduler.replicas=0";
    cluster.run(&helm3, &format!("install wardkeep charts/wardkeep -n {HOME} --create-namespace {all}"), "").unwrap();
    let operator = charted::operator(&cluster);
    cluster.namespace("shop");
    cluster.govern("shop", json!({"mode": "Enforce"}));
    charted::run_web(&cluster);
    eventually("the workload is annotated", || !cluster.get("deployment/web -n shop", STATE).is_empty());
    cluster.await_value("reports.openreports.io/wardkeep -n shop", ".summary.skip", "1");

    // With no operator running, nothing can mend what an upgrade empties.
    operator.terminate();
    let before = filled(&cluster);
    upgrade(&helm3, "workloadAnnotations.enabled=false");
    upgrade("helm", "agent.enabled=false,scheduler.enabled=false,certManager.enabled=false,openReports.enabled=false");
    assert_eq!(filled(&cluster), before);
    let running = || cluster.get(&format!("deployments,daemonsets -n {HOME}"), ".items[*].metadata.name");
    assert_eq!(running(), "wardkeep-operator");

    let operator = charted::operator(&cluster);
    cluster.await_value("deployment/web -n shop", STATE, "");
    cluster.await_value("riskpolicy/shop", ".status.conditions[?(@.type=='Steering')].reason", "NoScheduler");
    let placed = cluster.send("create -n shop -o jsonpath={.spec.schedulerName}", &pod(json!({})));
    assert_eq!(placed.unwrap(), "default-scheduler");
    cluster.run(WARDKEEP, "quarantine deployment/web -n shop", "").unwrap();
    cluster.await_value("trustprofile/deployment-web -n shop", ".status.state", "Untrusted");
    assert_eq!(
        cluster.get("deployment/web -n shop", STATE) + &cluster.get("pods -n shop", &format!(".items[*]{STATE}")),
        ""
    );
    assert!(!operator.log().to_lowercase().contains("forbidden"), "it asks for nothing that was switched off");

    operator.terminate();
    upgrade("helm", "operator.enabled=false,agent.enabled=true,scheduler.enabled=true");
    assert_eq!(running(), "wardkeep-scheduler");
    eventually("Enforce does not wait for it", || cluster.send("create -n shop", &pod(mounting("db"))).is_ok());
}
