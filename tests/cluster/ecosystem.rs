//! What other tools get from Wardkeep: reports, the decision log and Events; and what it takes from cert-manager.

use std::fs;

use serde_json::json;

use crate::{
    charted::{self, UPGRADE, decision},
    harness::*,
    life::{Load, hurry},
};

const REPORT: &str = "reports.openreports.io/wardkeep -n shop";

pub fn guard_a_decoy(cluster: &Cluster) {
    cluster.namespace("shop");
    let bait = json!({"name": "bait", "resource": "secrets", "names": ["bait"], "sensitivity": "Decoy"});
    cluster
        .govern("shop", json!({"mode": "Enforce", "access": {"dataClasses": [bait]}, "placement": {"mode": "Audit"}}));
    eventually("the decoy is guarded", || mount(cluster, "--dry-run=server --as first", "bait").is_err());
}

pub fn mount(cluster: &Cluster, flags: &str, secret: &str) -> Outcome {
    cluster.send(&format!("create -n shop --as-group staff {flags}"), &pod(mounting(secret)))
}

#[test]
fn findings_reach_reports_the_decision_log_and_a_bounded_number_of_events() {
    let cluster = Cluster::start();
    let operator = charted::operator(&cluster);
    guard_a_decoy(&cluster);
    charted::run_web(&cluster);

    assert_refused(mount(&cluster, "--as eve", "bait"), "denied the request");
    let denial = decision(&operator, |it| it["kind"] == "access" && it["user"] == "eve" && it["counted"] == true);
    assert_eq!(
        json!([denial["refused"], denial["cause"], denial["namespace"], denial["objects"], denial["verb"]]),
        json!([true, "Decoy", "shop", ["Secret shop/bait"], "Mount"])
    );

    let aiming = cluster.send("create -n shop", &pod(json!({"nodeName": "one"})));
    let aim = decision(&operator, |it| it["kind"] == "aim");
    assert_eq!(json!([aiming.is_err(), aim["refused"], aim["aim"]]), json!([false, false, "NodeName"]));

    // OpenReports comes after Wardkeep.
    charted::add_ecosystem(&cluster);
    cluster.run(WARDKEEP, "quarantine deployment/web -n shop --reason drill", "").unwrap();
    let ruling = decision(&operator, |it| it["kind"] == "ruling");
    assert_eq!(json!([ruling["action"], ruling["author"], ruling["message"]]), json!(["Quarantine", "admin", "drill"]));
    assert_eq!(decision(&operator, |it| it["state"] == "Untrusted")["subject"], "shop/Deployment/web");
    cluster.await_value(REPORT, ".summary.fail} {.results[0].resources[0].name} {.results[0].policy", "1 web shop");
    eventually("the denial is reported", || {
        cluster.get("clusterreports/wardkeep", ".results[*].properties.identity").contains("eve")
    });
    cluster.kubectl(&format!(r#"patch {REPORT} --type merge -p '{{"summary": {{"fail": 0}}}}'"#)).unwrap();

    let mut strangers = 0..;
    eventually("Events are held back", || {
        for stranger in strangers.by_ref().take(5) {
            assert_refused(mount(&cluster, &format!("--as stranger-{stranger}"), "bait"), "denied the request");
        }
        operator.metric("wardkeep_events_dropped_total") > 0.0
    });
    let events = cluster.get("events -A --field-selector reason=UnusualAccess", ".items[*].reason");
    assert!((20..23).contains(&events.split(' ').count()), "{events}");
    let last = format!("stranger-{}", strangers.start - 1);
    decision(&operator, |it| it["user"] == last);

    cluster.await_value(REPORT, ".summary.fail", "1");
    assert!(!operator.log().contains("a report"), "no write was refused");
}

/// Does cert-manager's part, with a certificate that `issuer` signs or, without one, that signs itself.
fn issue(cluster: &Cluster, name: &str, issuer: Option<&str>, seconds: i64) {
    let file = |name: &str, ending: &str| cluster.path(&format!("{name}.{ending}")).display().to_string();
    let make = |name: &str, more: &str| {
        let (key, certificate) = (file(name, "key"), file(name, "crt"));
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        cluster.run("openssl", &format!("{new} -subj /CN={name} -keyout {key} -out {certificate} {more}"), "").unwrap();
    };
    let signer = issuer.map(|issuer| {
        if !fs::exists(file(issuer, "crt")).unwrap() {
            make(issuer, "");
        }
        format!("-CA {} -CAkey {}", file(issuer, "crt"), file(issuer, "key"))
    });
    let asked = |path| cluster.get(&format!("certificates/wardkeep-operator -n {HOME}"), path);
    // Here the API server calls an address instead of the Service.
    let names = format!("-addext subjectAltName=DNS:{},IP:127.0.0.1", asked(".spec.dnsNames[0]"));
    let end = (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).strftime("%Y%m%d%H%M%SZ");
    make(name, &format!("{names} -not_after {end} -addext basicConstraints=CA:FALSE {}", signer.unwrap_or_default()));
    let read = |name, ending| fs::read_to_string(file(name, ending)).unwrap();
    let data = json!({"tls.crt": read(name, "crt"), "tls.key": read(name, "key"), "ca.crt": read(issuer.unwrap_or(name), "crt")});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": asked(".spec.secretName")}, "stringData": data});
    cluster.send(&format!("apply -n {HOME}"), &secret).unwrap();
}

#[test]
fn an_issued_certificate_is_served_and_renewed_with_no_request_lost() {
    let cluster = Cluster::start();
    charted::add_ecosystem(&cluster);
    cluster.run("helm", &format!("{UPGRADE} --set certManager.enabled=true"), "").unwrap();
    let operator = charted::operator(&cluster);
    guard_a_decoy(&cluster);
    let load = Load::start(&cluster);
    let await_served = |name: &str| {
        let handshake =
            format!("s_client -connect 127.0.0.1:{} -servername wardkeep-operator.{HOME}.svc", cluster.port);
        eventually(&format!("{name} is served"), || {
            cluster
                .run("openssl", &handshake, "")
                .unwrap_or_else(|printed| printed)
                .contains(&format!("subject=CN={name}"))
        });
        load.await_more();
    };

    await_served("wardkeep-operator");
    for (name, issuer) in [("first", Some("company")), ("renewed", Some("company")), ("self-signed", None)] {
        issue(&cluster, name, issuer, 3600);
        await_served(name);
    }
    assert_eq!(operator.metric("wardkeep_issued_certificate"), 1.0);
    cluster.run(WARDKEEP, "rotate-ca", "").unwrap();
    (1..=2).for_each(|step| hurry(&cluster, &[&operator], &load, step));
    await_served("self-signed");
    // Agents and the authorizer's kubeconfig know only Wardkeep's own CA.
    assert_refused(cluster.post("nowhere", "", &json!({})), "404");

    let wrong = json!({"stringData": {"tls.key": fs::read_to_string(cluster.path("first.key")).unwrap()}});
    cluster.kubectl(&format!("patch secret wardkeep-tls -n {HOME} -p '{wrong}'")).unwrap();
    await_served("wardkeep-operator");
    eventually("the log says why", || operator.log().contains("tls.crt and tls.key"));

    // One that its issuer has failed to renew is given up before its end.
    issue(&cluster, "lapsing", None, 25);
    eventually("the log says so", || operator.log().contains("expired"));
    await_served("wardkeep-operator");
    load.assert_none_failed();
}
