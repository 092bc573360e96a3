//! Serving certificates are renewed and the CA is rolled over under load, and Wardkeep returns after both have expired.

use std::{fs, thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::json;
use time::OffsetDateTime;

use super::*;
use crate::{
    doors::connect,
    ecosystem::{guard_a_decoy, mount},
    trust::{Replica, agent},
};

const BRIEF: &str = "--certificate-life 30s";

/// Writes a CA with a year behind it and `seconds` before it over the one in the Secret, and returns its certificate.
fn paste(cluster: &Cluster, seconds: i64) -> String {
    let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_before = OffsetDateTime::now_utc() - time::Duration::days(365);
    params.not_after = OffsetDateTime::now_utc() + time::Duration::seconds(seconds);
    let certificate = params.self_signed(&key).unwrap().pem();
    let patch = json!({"stringData": {"ca.crt": certificate, "ca.key": key.serialize_pem()}});
    cluster.kubectl(&format!("patch {CA} -p '{patch}'")).unwrap();
    certificate
}

/// The certificate that a new connection to replica `number` is shown, if `authority` vouches for it.
fn shown(cluster: &Cluster, number: u8, authority: &str) -> Option<String> {
    let file = cluster.path("trusted.crt");
    fs::write(&file, authority).unwrap();
    let connect = format!("s_client -connect 127.0.0.{number}:{} -verify_return_error", cluster.port);
    let printed = cluster.run("openssl", &format!("{connect} -CAfile {}", file.display()), "").ok()?;
    Some(printed.split("CERTIFICATE-----").nth(1)?.into())
}

/// A pod that starts now is followed only if its agent reaches the leader.
fn assert_agent_reports(cluster: &Cluster, agent: &Daemon) {
    cluster.send("create -n shop", &workload("Deployment", "web", json!({"nodeName": "one"}))).unwrap();
    Replica::start(cluster, "web");
    eventually("the agent is told of the pod", || agent.metric("wardkeep_agent_logs") == 1.0);
}

#[test]
fn certificates_and_the_ca_are_rotated_with_no_failed_request_and_an_expired_ca_is_replaced() {
    let mut cluster = Cluster::start();
    cluster.operator(1, 1).terminate();
    connect(&mut cluster, "--");
    // The doors call the first, and admission the second.
    let [first, second] = [1, 2].map(|number| cluster.operator_with(number, 2, BRIEF));
    let agent = agent(&cluster, "one");
    guard_a_decoy(&cluster);
    let (load, old) = (Load::start(&cluster), ca(&cluster, "ca.crt"));
    let (certificate, old_files) = (shown(&cluster, 2, &old).unwrap(), cluster.path("doors/audit.kubeconfig"));
    let old_files: serde_json::Value = serde_saphyr::from_str(&fs::read_to_string(old_files).unwrap()).unwrap();

    cluster.run(WARDKEEP, "rotate-ca", "").unwrap();
    eventually("it waits for the doors' files", || first.log().contains("run wardkeep api-server-config"));
    let soon = Timestamp::now() + SignedDuration::from_secs(80);
    cluster.kubectl(&format!("patch {CA} -p '{}'", json!({"stringData": {"next-step": soon}}))).unwrap();
    eventually("the switch is put off", || ca(&cluster, "next-step").parse::<Timestamp>().unwrap() > soon);
    let doctor = || cluster.run(WARDKEEP, "doctor -o json", "").unwrap_or_else(|printed| printed);
    eventually("the doctor says so", || doctor().contains("api-server-config"));
    eventually("the serving certificate is renewed", || shown(&cluster, 2, &old).is_some_and(|it| it != certificate));
    load.assert_none_failed();

    connect(&mut cluster, "--");
    eventually("the API server is back", || mount(&cluster, "--dry-run=server --as load", "usual").is_ok());
    let (load, new) = (Load::start(&cluster), ca(&cluster, "next.crt"));
    (1..=2).for_each(|step| hurry(&cluster, &[&first, &second], &load, step));
    eventually("both are done", || first.metric("wardkeep_ca_rollover") + second.metric("wardkeep_ca_rollover") == 0.0);
    eventually("the old CA is dropped", || cluster.leader_field(r"ca\.crt").trim() == new.trim());
    assert!(shown(&cluster, 2, &new).is_some() && shown(&cluster, 2, &old).is_none());
    let old_token = old_files["users"][0]["user"]["token"].as_str().unwrap();
    assert_refused(cluster.post("audit", old_token, &json!({"items": []})), "401");
    load.assert_none_failed();

    // Each replica refuses one of the two, and the leader lists both only if the other reaches it.
    eventually("the doors and the replicas have followed", || {
        let read = cluster.kubectl(&format!("get secret bait {}", by("reader")));
        _ = mount(&cluster, "--as mounter", "bait");
        let listed = cluster.get("riskpolicy/shop", ".status.access.denials[*].identity");
        read.is_err_and(|why| why.contains("decoy")) && listed.contains("reader") && listed.contains("mounter")
    });

    [first, second].into_iter().for_each(Daemon::terminate);
    let expired = paste(&cluster, -1);
    let _operator = cluster.operator(1, 1);
    assert!(![expired, new].contains(&ca(&cluster, "ca.crt")));
    eventually("admission is back", || mount(&cluster, "--dry-run=server --as load", "usual").is_ok());
    assert_agent_reports(&cluster, &agent);
}

#[test]
#[ignore = "soak"]
fn a_pasted_ca_is_rolled_over_to_in_its_own_time_with_no_failed_request() {
    let cluster = Cluster::start();
    let _operators = [1, 2].map(|number| cluster.operator_with(number, 2, BRIEF));
    let agent = agent(&cluster, "one");
    guard_a_decoy(&cluster);
    cluster.leader_field("address");
    assert_agent_reports(&cluster, &agent);
    let (load, failed_reports) = (Load::start(&cluster), agent.metric("wardkeep_agent_sync_failures_total"));

    let own = paste(&cluster, 365 * 86_400);
    eventually("it is to follow", || ca(&cluster, "next.crt") == own);
    let again = json!({"stringData": {"ca.crt": own, "ca.key": ca(&cluster, "next.key")}});
    cluster.kubectl(&format!("patch {CA} -p '{again}'")).unwrap();
    eventually("a second paste is no shortcut", || ca(&cluster, "ca.crt") != own);
    thread::sleep(Duration::from_secs(6 * 60));
    eventually("it alone is trusted", || cluster.leader_field(r"ca\.crt").trim() == own.trim());
    assert!([1, 2].iter().all(|&number| shown(&cluster, number, &own).is_some()));
    load.assert_none_failed();
    assert_eq!(agent.metric("wardkeep_agent_sync_failures_total"), failed_reports);

    cluster.run(WARDKEEP, "rotate-ca --now", "").unwrap();
    let new = ca(&cluster, "ca.crt");
    eventually("the leaked CA is gone", || new != own && cluster.leader_field(r"ca\.crt").trim() == new.trim());
    Load::start(&cluster).await_more();
}

#[test]
#[ignore = "soak"]
fn an_operator_that_wakes_after_its_certificate_and_its_ca_have_expired_returns_unaided() {
    let cluster = Cluster::start();
    let brief = paste(&cluster, 180);
    let operator = cluster.operator_with(1, 1, BRIEF);
    let agent = agent(&cluster, "one");
    guard_a_decoy(&cluster);
    assert!(shown(&cluster, 1, &brief).is_some());
    operator.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(185));
    operator.signal(Signal::CONT);
    eventually("admission is back", || mount(&cluster, "--dry-run=server --as load", "usual").is_ok());
    assert_ne!(ca(&cluster, "ca.crt"), brief);
    assert_agent_reports(&cluster, &agent);
}
