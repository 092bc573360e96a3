//! Each of the doctor's checks passes on a sound cluster, and fails for the fault that it is there to find.

use serde_json::json;

use crate::{harness::*, inspect::lines};

#[track_caller]
fn expect(cluster: &Cluster, check: &str, outcome: &str, detail: &str) {
    eventually(&format!("{check} is {outcome}: {detail}"), || {
        let found = lines(cluster, "doctor").into_iter().find(|line| line["check"] == check).unwrap();
        found["outcome"] == outcome && found["detail"].as_str().unwrap().contains(detail)
    });
}

#[test]
fn each_check_finds_its_fault() {
    let cluster = Cluster::start();
    let kubectl = |arguments: &str| cluster.kubectl(arguments).unwrap();
    expect(&cluster, "operator", "Fail", "none renews the Lease");
    expect(&cluster, "webhooks", "Fail", "no operator has registered");
    expect(&cluster, "policies", "Warn", "has not taken up default");

    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    expect(&cluster, "operator", "Warn", "0 replicas are ready");
    expect(&cluster, "agents", "Fail", "control");
    cluster.own_pod("agent", "agent", "control", "127.0.1.2");
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    kubectl(&format!("patch pod agent -n {HOME} --subresource status --type merge -p '{ready}'"));
    expect(&cluster, "scheduler", "Warn", "no policy steers yet");
    for check in ["crds", "certificates", "webhooks", "policies", "agents", "stranded pods", "quotas"] {
        expect(&cluster, check, "Ok", "");
    }
    cluster.run(WARDKEEP, "doctor", "").unwrap();
    cluster.run(WARDKEEP, "doctor --fail-on warn", "").unwrap_err();

    cluster.send("create -n shop", &workload("Pod", "left", json!({"schedulerName": "wardkeep"}))).unwrap();
    expect(&cluster, "stranded pods", "Fail", "shop/left");
    kubectl("create quota near -n shop --hard pods=0 --scopes CrossNamespacePodAffinity");
    expect(&cluster, "quotas", "Ok", "");
    cluster.govern("shop", json!({"placement": {"isolation": "Dedicated"}}));
    expect(&cluster, "quotas", "Warn", "shop/near");
    cluster.govern("shop", json!({"mode": "Enforce", "placement": {"isolation": "Dedicated"}}));
    expect(&cluster, "quotas", "Fail", "shop/near");
    expect(&cluster, "scheduler", "Fail", "nothing is steered under shop");
    let _scheduler = cluster.scheduler();
    expect(&cluster, "scheduler", "Ok", "");

    operator.terminate();
    expect(&cluster, "webhooks", "Fail", "cannot call the operator");
    let printed = cluster.run(WARDKEEP, "doctor", "").unwrap_err();
    assert!(printed.ends_with("checks failed") && !printed.contains("/admit/"), "{printed}");
    let change = |what: &str, patch| kubectl(&format!("patch {what} --type json -p '[{patch}]'"));
    change(
        "validatingwebhookconfiguration/wardkeep",
        json!({"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}),
    );
    expect(&cluster, "certificates", "Fail", "gate.wardkeep.dev");
    kubectl("delete mutatingwebhookconfiguration/wardkeep");
    expect(&cluster, "webhooks", "Fail", "was deleted");

    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    change(
        "crd/trustprofiles.wardkeep.dev",
        json!({"op": "add", "path": format!("{fields}/later"), "value": {"type": "string"}}),
    );
    expect(&cluster, "crds", "Warn", "TrustProfile.spec.later");
    change("crd/trustprofiles.wardkeep.dev", json!({"op": "remove", "path": format!("{fields}/learnFor")}));
    expect(&cluster, "crds", "Fail", "TrustProfile.spec.learnFor");
}
