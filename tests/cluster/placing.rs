//! What the tests of placement share: nodes, workloads, and who ended up where.

mod rotation;
mod steering;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::*;

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

impl Cluster {
    /// Nodes of four CPUs. The harness's own node is tainted, as a control plane's is.
    pub fn workers(&self, names: &[&str]) {
        self.kubectl("taint node control control:NoSchedule --overwrite").unwrap();
        let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let status =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        let node = |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {HOSTNAME: name}}, "status": status});
        self.send(
            "create",
            &json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(names.iter().map(node))}),
        )
        .unwrap();
    }

    pub fn deploy(&self, namespace: &str, name: &str, replicas: usize, extra: Value) {
        let mut deployment = workload("Deployment", name, extra);
        deployment["spec"]["replicas"] = json!(replicas);
        self.send(&format!("apply -n {namespace}"), &deployment).unwrap();
    }

    /// The pods of a workload, each with its node or with none.
    pub fn placed(&self, namespace: &str, app: &str) -> BTreeMap<String, String> {
        let listed = self.get(
            &format!("pods -n {namespace} -l app={app}"),
            "range .items[*]}{.metadata.name}={.spec.nodeName} {end",
        );
        listed
            .split_whitespace()
            .filter_map(|it| it.split_once('='))
            .map(|(pod, node)| (pod.into(), node.into()))
            .collect()
    }

    /// Waits until `count` of a workload's pods have a node, and returns those nodes.
    #[track_caller]
    pub fn nodes_of(&self, namespace: &str, app: &str, count: usize) -> BTreeSet<String> {
        let mut nodes = Vec::new();
        eventually(&format!("{count} pods of {namespace}/{app} have a node"), || {
            nodes = self.placed(namespace, app).into_values().filter(|node| !node.is_empty()).collect();
            assert!(nodes.len() <= count, "{namespace}/{app} is on {nodes:?}");
            nodes.len() == count
        });
        nodes.into_iter().collect()
    }

    /// Waits until a scheduler has found no node for some pod of a workload.
    pub fn await_unschedulable(&self, namespace: &str, app: &str) {
        let reasons =
            || self.get(&format!("pods -n {namespace} -l app={app}"), ".items[*].status.conditions[*].reason");
        eventually(&format!("a pod of {namespace}/{app} finds no node"), || reasons().contains("Unschedulable"));
    }

    /// Says of a workload's pods what their kubelets would, had they started `minutes` ago.
    pub fn ready(&self, namespace: &str, app: &str, minutes: i64) {
        let started = format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes));
        let status = json!({"status": {"phase": "Running", "startTime": started, "conditions": [{"type": "Ready", "status": "True"}]}});
        for pod in self.placed(namespace, app).keys() {
            self.kubectl(&format!("patch pod {pod} -n {namespace} --subresource status -p '{status}'")).unwrap();
        }
    }

    pub fn await_condition(&self, policy: &str, kind: &str, reason: &str) {
        self.await_value(
            &format!("riskpolicy/{policy}"),
            &format!(".status.conditions[?(@.type=='{kind}')].reason"),
            reason,
        );
    }

    pub fn await_placement(&self, policy: &str, field: &str, expected: &str) {
        self.await_value(&format!("riskpolicy/{policy}"), &format!(".status.placement.{field}"), expected);
    }

    /// A budget that lets none of a workload's pods be evicted.
    pub fn forbid_disruption(&self, namespace: &str, app: &str) {
        self.kubectl(&format!("create pdb {app} -n {namespace} --selector app={app} --min-available 100")).unwrap();
        self.await_value(&format!("pdb/{app} -n {namespace}"), ".status.observedGeneration", "1");
    }
}

/// A policy that enforces this placement section, and nothing else.
pub fn enforcing(mut placement: Value) -> Value {
    placement["mode"] = json!("Enforce");
    json!({"placement": placement})
}

pub fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

pub fn on_nodes(term: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}})
}

/// A bare pod that [`Cluster::placed`] finds by its name.
pub fn named_pod(name: &str, extra: Value) -> Value {
    let mut pod = pod(extra);
    pod["metadata"] = json!({"name": name, "labels": {"app": name}});
    pod
}

/// A pod that names a DaemonSet as its owner. The group is made up, so that the garbage collector leaves it alone.
pub fn posing(name: &str, extra: Value) -> Value {
    let mut pod = named_pod(name, extra);
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "made.up/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]);
    pod
}

pub fn set(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|&name| name.into()).collect()
}
