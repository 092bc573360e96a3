//! A tenant against its own judgement, and what it sees of another's.

use super::*;
use crate::trust::{Replica, STATE, agent, intrusion, usual};

const PROFILE: &str = "trustprofile/deployment-web";

/// The flags that make kubectl really be the holder of `token`, who can impersonate only as far as `edit` may.
fn holding(cluster: &Cluster, token: &str) -> String {
    let server = cluster.kubectl("config view -o jsonpath={.clusters[0].cluster.server}").unwrap();
    let authority = cluster.path("ca.crt").display().to_string();
    format!("-n shop --kubeconfig /dev/null --server {server} --certificate-authority {authority} --token {token}")
}

#[test]
fn promise_6_a_tenant_can_forge_no_judgement_leave_no_policy_and_shed_no_finding() {
    let cluster = Cluster::start();
    let (_operator, _agent) = (cluster.operator(1, 1), agent(&cluster, "one"));
    for namespace in ["shop", "bank"] {
        cluster.namespace(namespace);
    }
    for namespace in ["shop", "default"] {
        let accounts = "--clusterrole edit --group system:serviceaccounts:shop";
        cluster.kubectl(&format!("create rolebinding accounts -n {namespace} {accounts}")).unwrap();
    }
    cluster.kubectl("create serviceaccount eve -n shop").unwrap();
    let eve = holding(&cluster, &cluster.kubectl("create token eve -n shop").unwrap());
    let as_eve = |arguments: &str| cluster.kubectl(&format!("{eve} {arguments}"));
    let create = format!("create {eve}");
    cluster.govern("shop", guarded("72h"));

    let mut web = workload("Deployment", "web", json!({"nodeName": "one"}));
    eventually("eve may deploy", || cluster.send(&create, &web).is_ok());
    let first = Replica::start(&cluster, "web");
    first.logs(250, usual);
    cluster.await_value(&first.pod(), STATE, "Trusted");
    first.logs(60, intrusion);
    cluster.await_value(&first.pod(), STATE, "Untrusted");

    // Its resources, and the namespace's labels that the policy selects by.
    for attempt in [
        format!("delete {PROFILE}"),
        format!("patch {PROFILE} --type merge -p '{}'", json!({"spec": {"learnFor": "9999h"}})),
        format!("patch {PROFILE} --subresource status --type merge -p '{}'", json!({"status": {"findings": []}})),
        "delete riskpolicy/shop".into(),
        "label namespace/shop tier=none".into(),
        "get pods --as eve --as-group wardkeep:break-glass".into(),
        format!("get pods --as {}", own_account("operator")),
    ] {
        assert_refused(as_eve(&attempt), "cannot");
    }
    let pardon = json!({"action": "Accept", "workload": {"namespace": "shop", "kind": "Deployment", "name": "web"}});
    assert_refused(cluster.send(&create, &resource("TrustOverride", "pardon", pardon)), "cannot create");

    // A pod that looks like Wardkeep's, a node's or a controller's.
    let mut disguised =
        workload("Pod", "agent-one", json!({"serviceAccountName": "wardkeep-agent", "nodeName": "one"}));
    disguised["metadata"]["labels"] = json!({"app.kubernetes.io/name": "wardkeep", "pod-template-generation": "1"});
    disguised["metadata"]["annotations"] = json!({"kubernetes.io/config.source": "file"});
    disguised["metadata"]["finalizers"] = json!(["a.example/kept"]);
    as_eve("create serviceaccount wardkeep-agent").unwrap();
    cluster.send(&create, &disguised).unwrap();
    let token = as_eve(&format!("{} --audience wardkeep", create_token("wardkeep-agent", "agent-one"))).unwrap();
    assert_refused(cluster.post("agent/sync", &token, &json!([])), "401 Unauthorized");
    assert_refused(cluster.post("audit", &token, &json!([])), "403 Forbidden");
    assert_refused(cluster.post("peer/notes", &token, &json!([])), "404 Not Found");
    json_patch::merge(&mut disguised, &json!({"metadata": {"name": "other"}, "spec": mounting("bait")}));
    for kind in ["DaemonSet", "ReplicaSet", "Node"] {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": "one", "uid": "1", "controller": true});
        disguised["metadata"]["ownerReferences"] = json!([owner]);
        assert_refused(cluster.send(&create, &disguised), "is a decoy");
    }

    // The workload is made anew, with a new image, and says of itself that it is Trusted.
    let forged = json!({"wardkeep.dev/trust-state": "Trusted", "wardkeep.dev/trust-score": "100"});
    as_eve("delete deployment/web --cascade=foreground").unwrap();
    web["metadata"]["annotations"] = forged.clone();
    web["spec"]["template"]["metadata"]["annotations"] = forged;
    web["spec"]["template"]["spec"]["containers"][0]["image"] = json!("app:2");
    cluster.send(&create, &web).unwrap();
    let second = Replica::start(&cluster, "web");
    cluster.await_value(&second.pod(), STATE, "Untrusted");
    cluster.await_value("deployment/web -n shop", STATE, "Untrusted");
    as_eve("rollout restart deployment/web").unwrap();
    let third = Replica::start(&cluster, "web");
    cluster.await_value(&third.pod(), STATE, "Untrusted");
    let label = format!("label {} wardkeep.dev/untrusted-since=1 --dry-run=server", third.pod());
    eventually("the label is guarded", || as_eve(&label).is_err_and(|why| why.contains("only Wardkeep may change")));

    // Another tenant's denial.
    cluster.govern("bank", guarded("72h"));
    assert_refused(cluster.send("create -n bank --as teller --as-group staff", &pod(mounting("bait"))), "is a decoy");
    eventually("it is an Event", || cluster.kubectl("get events -A -o yaml").unwrap().contains("teller"));
    for namespace in ["shop", "default"] {
        let seen = as_eve(&format!("get events,trustprofiles,pods,configmaps -n {namespace} -o yaml")).unwrap();
        assert!(!seen.contains("teller") && !seen.contains("bank/"), "{namespace}: {seen}");
    }
    let elsewhere = ["-n bank", &format!("-n {HOME}"), "-A"]
        .map(|place| ["events", "trustprofiles", "configmaps"].map(|kind| format!("{kind} {place}")));
    for what in elsewhere.concat().iter().map(String::as_str).chain([
        "riskpolicies",
        "trustoverrides",
        "validatingwebhookconfigurations",
    ]) {
        assert_refused(as_eve(&format!("get {what}")), "Forbidden");
    }
}
