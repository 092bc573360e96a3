//! Planted values, and everything that Wardkeep stores or shows. The logs are synthetic.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use memchr::memmem;

use super::*;
use crate::trust::{Replica, agent};

const PROFILE: &str = "trustprofile/deployment-web -n shop";
const VALUE: &str = "planted-secret-value";
/// Only what stands before it shows this to be a secret.
const WORDLIKE: &str = "correcthorsebattery";
/// This one is known by its digit, wherever it stands.
const USUAL: &str = "troubador7staple";

fn careless(topic: &str, number: usize) -> Vec<String> {
    let encoded = BASE64_STANDARD.encode(WORDLIKE);
    let lines = [
        format!("login password={WORDLIKE} try {number}"),
        format!("connecting to postgres://bob:{WORDLIKE}@db/shop?sslpassword={WORDLIKE}"),
        json!({"msg": "settings", "db": {"pass": WORDLIKE}}).to_string(),
        format!("sent Authorization: Bearer {WORDLIKE}"),
        format!("running curl -u bob:{WORDLIKE}"),
        format!("the password is {WORDLIKE}"),
        format!("{USUAL} {USUAL} {USUAL}"),
        format!("decoded {encoded} and {VALUE}@vault"),
    ];
    lines.map(|line| format!("{topic} {line}")).into()
}

/// Every blob in Wardkeep's ConfigMaps, and whatever gzip is in one.
fn stored(cluster: &Cluster) -> Vec<u8> {
    let blobs = cluster.get(&format!("configmaps -n {HOME}"), ".items[*].binaryData.*");
    let mut all: Vec<u8> = blobs.split(' ').flat_map(|blob| BASE64_STANDARD.decode(blob).unwrap()).collect();
    let packed = all.clone();
    for start in memmem::find_iter(&packed, &[0x1f, 0x8b]) {
        _ = GzDecoder::new(&packed[start..]).read_to_end(&mut all);
    }
    all
}

#[test]
fn promise_8_no_planted_value_is_logged_shown_or_stored() {
    let mut cluster = Cluster::start();
    cluster.log_level = "trace";
    let (operator, agent) = (cluster.operator(1, 1), agent(&cluster, "one"));
    cluster.namespace("shop");
    cluster.govern("shop", guarded("72h"));

    // `apply` repeats the value in an annotation.
    let secret =
        |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"k": VALUE}});
    for name in ["keys", "bait"] {
        cluster.send(&format!("apply {}", by("eve")), &secret(name)).unwrap();
    }
    cluster.kubectl(&format!("label secret keys seen=yes {}", by("frank"))).unwrap();
    assert_refused(cluster.kubectl(&format!("label secret bait seen=yes {}", by("frank"))), "is a decoy");
    let (token, gate) = (forwarder(&cluster), path_of(&cluster, "gate"));
    let event = json!({
        "auditID": "1", "stage": "ResponseComplete", "verb": "update", "user": {"username": "grace"},
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": "bait"}, "responseStatus": {"code": 200},
        "requestReceivedTimestamp": jiff::Timestamp::now(),
        "requestObject": secret("bait"), "responseObject": secret("bait"),
    });
    cluster.post("audit", &token, &event).unwrap();
    let garbled = cluster.post(&gate, "none", &review(&json!({"kind": "Secret", "spec": VALUE}))).unwrap_err();

    let mut deployment = workload("Deployment", "web", json!({"nodeName": "one"}));
    deployment["spec"]["template"]["spec"]["volumes"] = mounting("keys")["volumes"].take();
    cluster.send("create -n shop", &deployment).unwrap();
    let replica = Replica::start(&cluster, "web");
    replica.logs(100, |number| careless("routine", number));
    cluster.await_value(PROFILE, ".status.state", "Trusted");
    replica.logs(20, |number| careless("strange failure", number));
    cluster.await_value(PROFILE, ".status.state", "Untrusted");
    let kinds = "riskpolicies,trustprofiles,trustoverrides,events,pods,deployments,configmaps";
    let objects = || cluster.kubectl(&format!("get {kinds} -A -o json")).unwrap();
    let (accused, first_model) = (objects(), stored(&cluster));

    // An accepted alarm is learned.
    cluster.run(WARDKEEP, "accept deployment/web -n shop", "").unwrap();
    eventually("the alarm is in the model", || memmem::find(&stored(&cluster), b"strange failure").is_some());
    eventually("the denials are stored", || memmem::find(&stored(&cluster), b"grace").is_some());
    let metrics = operator.fetch("/metrics") + &agent.fetch("/metrics");
    let logs = operator.log() + &agent.log();
    // A leader stores all that it has as it stops.
    operator.terminate();

    for (place, bytes, control) in [
        ("an answer", garbled.into_bytes(), "AdmissionReview"),
        ("the logs", logs.into_bytes(), "TRACE"),
        ("the metrics", metrics.into_bytes(), "wardkeep_agent_lines_total"),
        ("the objects", (accused + &objects()).into_bytes(), "strange failure"),
        ("the stored state", [first_model, stored(&cluster)].concat(), "routine login password"),
    ] {
        assert!(memmem::find(&bytes, control.as_bytes()).is_some(), "{place} should have {control:?}");
        for value in [VALUE, WORDLIKE, USUAL] {
            // Within longer base 64, a value may begin at any of three places.
            let encoded = (0..3).map(|skipped| BASE64_STANDARD.encode(&value[skipped..][..12]));
            for form in encoded.chain([value.into()]) {
                assert!(memmem::find(&bytes, form.as_bytes()).is_none(), "{form} is in {place}");
            }
        }
    }
}
