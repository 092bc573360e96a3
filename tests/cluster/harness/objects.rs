//! The objects that tests send.

use serde_json::{Value, json};

/// One of Wardkeep's resources.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "wardkeep.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A pod spec: one container, with `extra` laid over it.
pub fn spec(extra: Value) -> Value {
    let mut spec = json!({"containers": [{"name": "main", "image": "app"}], "terminationGracePeriodSeconds": 0});
    json_patch::merge(&mut spec, &extra);
    spec
}

pub fn pod(extra: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": spec(extra)})
}

pub fn mounting(secret: &str) -> Value {
    json!({"volumes": [{"name": "data", "secret": {"secretName": secret}}]})
}

/// A workload of any built-in kind, whose pods have `extra`.
pub fn workload(kind: &str, name: &str, extra: Value) -> Value {
    let labels = json!({"app": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": spec(extra)});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = json!("Never");
    }
    let (version, spec) = match kind {
        "Pod" => ("v1", template["spec"].take()),
        "ReplicationController" => ("v1", json!({"template": template})),
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => ("batch/v1", json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Every way to put `secret` into a pod, as workloads of every kind.
pub fn ways_to_reach(secret: &str) -> Vec<Value> {
    let container = |field: &str, value: Value| json!([{"name": field.to_lowercase(), "image": "app", field: value}]);
    let variable = json!({"name": "K", "valueFrom": {"secretKeyRef": {"name": secret, "key": "k"}}});
    let ways = [
        json!({"volumes": [{"name": "data", "projected": {"sources": [{"secret": {"name": secret}}]}}]}),
        json!({"volumes": [{"name": "data", "csi": {"driver": "d", "nodePublishSecretRef": {"name": secret}}}]}),
        json!({"containers": container("env", json!([variable]))}),
        json!({"initContainers": container("envFrom", json!([{"secretRef": {"name": secret}}]))}),
        json!({"imagePullSecrets": [{"name": secret}]}),
    ];
    let kinds =
        ["Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob"];
    let by_kind = kinds.map(|kind| workload(kind, "reach", mounting(secret)));
    ways.map(|way| workload("Pod", "reach", way)).into_iter().chain(by_kind).collect()
}
