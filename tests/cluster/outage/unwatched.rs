//! Trust while an agent is cut off, and when the leader dies with an alarm in its hands. The logs are synthetic.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{harness::*, trust::*};

fn deploy(cluster: &Cluster, name: &str, node: &str) -> Replica {
    cluster.send("create -n shop", &workload("Deployment", name, json!({"nodeName": node}))).unwrap();
    let replica = Replica::start(cluster, name);
    replica.logs(250, usual);
    replica
}

fn profile(name: &str) -> String {
    format!("trustprofile/deployment-{name} -n shop")
}

/// Lets the operator write profiles' statuses, or not, and waits until that holds.
fn allow_statuses(cluster: &Cluster, allowed: bool) {
    let (all, statuses) = (["*"], ["trustprofiles/status"]);
    let rules = json!([{"apiGroups": all, "apiVersions": all, "operations": all, "resources": statuses}]);
    let validations = json!([{"expression": allowed.to_string()}]);
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": validations});
    let mut policy = resource("ValidatingAdmissionPolicy", "statuses", spec);
    policy["apiVersion"] = json!("admissionregistration.k8s.io/v1");
    let mut binding = policy.clone();
    binding["kind"] = json!("ValidatingAdmissionPolicyBinding");
    binding["spec"] = json!({"policyName": "statuses", "validationActions": ["Deny"]});
    [policy, binding].iter().for_each(|it| _ = cluster.send("apply", it).unwrap());
    let probe = format!(r#"patch {} --subresource status --type merge --dry-run=server -p '{{}}'"#, profile("near"));
    eventually("the API server follows", || cluster.kubectl(&probe).is_ok() == allowed);
}

fn cut_off_for(duration: Duration) {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    let (_near_agent, far_agent) = (agent(&cluster, "near"), agent(&cluster, "far"));
    cluster.namespace("shop");
    cluster.govern("shop", json!({"trust": {"learnFor": "1s"}}));
    let [near, quiet, breached] =
        [("near", "near"), ("quiet", "far"), ("breached", "far")].map(|(name, node)| deploy(&cluster, name, node));
    let state = |name| cluster.get(&profile(name), ".status.state");
    [&near, &quiet, &breached].iter().for_each(|it| cluster.await_value(&it.pod(), STATE, "Trusted"));

    // Without its token, no report of it gets through.
    let (token, aside, cut) = (cluster.path("agent-far.token"), cluster.path("aside.token"), Instant::now());
    let failures = far_agent.metric("wardkeep_agent_sync_failures_total");
    fs::rename(&token, &aside).unwrap();
    eventually("it is cut off", || far_agent.metric("wardkeep_agent_sync_failures_total") > failures);
    breached.logs(40, intrusion);
    [&quiet, &breached].iter().for_each(|it| cluster.await_value(&it.pod(), STATE, "Unknown"));
    ["quiet", "breached"].iter().for_each(|it| cluster.await_value(&profile(it), ".status.state", "Unknown"));
    while cut.elapsed() < duration {
        [&near, &quiet, &breached].iter().for_each(|it| it.logs(50, usual));
        assert_eq!(["near", "quiet", "breached"].map(state), ["Trusted", "Unknown", "Unknown"]);
        thread::sleep(Duration::from_secs(10));
    }

    // The leader hears an alarm, and is killed before it can store it. A pod starts while none leads.
    allow_statuses(&cluster, false);
    near.logs(40, intrusion);
    cluster.await_value(&near.pod(), STATE, "Untrusted");
    drop(operator);
    assert_eq!(cluster.get(&profile("near"), ".status.findings[*].pod"), "", "only the annotation was written");
    allow_statuses(&cluster, true);
    cluster.kubectl("scale deployment near -n shop --replicas 2").unwrap();
    let born_since = Replica::start(&cluster, "near");
    born_since.logs(100, intrusion);
    let _operator = cluster.operator(1, 1);
    eventually("neither finding is lost", || {
        let accused = cluster.get(&profile("near"), ".status.findings[*].pod");
        accused.contains(&near.name) && accused.contains(&born_since.name)
    });
    assert_eq!(["quiet", "breached"].map(state), ["Unknown", "Unknown"]);

    fs::rename(&aside, &token).unwrap();
    cluster.await_value(&quiet.pod(), STATE, "Trusted");
    cluster.await_value(&breached.pod(), STATE, "Untrusted");
}

#[test]
fn promise_4_unwatched_pods_are_unknown_and_no_alarm_is_lost_with_an_agent_or_a_leader() {
    cut_off_for(Duration::ZERO);
}

#[test]
#[ignore = "soak"]
fn promise_4_an_agent_recovers_from_ten_minutes_cut_off() {
    cut_off_for(Duration::from_secs(600));
}
