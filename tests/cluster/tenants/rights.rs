//! What Wardkeep's own ServiceAccounts can reach, as the API server itself lists it.

use std::collections::BTreeSet;

use super::*;

const KINDS: [(&str, &str); 6] = [
    ("Pod", "api/v1"),
    ("Deployment", "apis/apps/v1"),
    ("StatefulSet", "apis/apps/v1"),
    ("DaemonSet", "apis/apps/v1"),
    ("Job", "apis/batch/v1"),
    ("CronJob", "apis/batch/v1"),
];

/// Each `verb resource` that a component may use in `namespace`, among the groups that hold workloads and Secrets.
fn rights(api: &Direct, component: &str, namespace: &str) -> BTreeSet<String> {
    let (path, question) =
        ("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", json!({"spec": {"namespace": namespace}}));
    let answer = api.call((&own_account(component), "system:serviceaccounts"), "POST", path, &question).unwrap();
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let mut rights = BTreeSet::new();
    for rule in answer["status"]["resourceRules"].as_array().unwrap() {
        if words(&rule["apiGroups"]).iter().any(|group| ["", "apps", "batch", "*"].contains(&group.as_str())) {
            for verb in words(&rule["verbs"]) {
                rights.extend(words(&rule["resources"]).iter().map(|resource| format!("{verb} {resource}")));
            }
        }
    }
    rights
}

/// Changes to an object of `kind` that validation would let through.
fn changes(kind: &str) -> Vec<Value> {
    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1"}]);
    let mut changes = Vec::from(
        [
            json!({"labels": {"added": "b"}}),
            json!({"labels": {"theirs": null}}),
            json!({"labels": {"wardkeep.dev/pool": "other"}}),
            json!({"annotations": {"theirs": "changed"}}),
            json!({"annotations": {"theirs": null}}),
            json!({"annotations": {"not.wardkeep.dev/trust-state": "Trusted"}}),
            json!({"finalizers": ["a.example/b"]}),
            json!({"ownerReferences": owner}),
            json!({"generateName": "other-"}),
        ]
        .map(|metadata| json!({"metadata": metadata})),
    );
    let template = json!({"template": {"metadata": {"annotations": {"wardkeep.dev/trust-state": "Trusted"}}}});
    changes.push(json!({"spec": match kind {
        "Node" => json!({"unschedulable": true}),
        "Pod" | "Job" => json!({"activeDeadlineSeconds": 1}),
        "CronJob" => json!({"jobTemplate": {"spec": template}}),
        _ => template,
    }}));
    changes
}

#[test]
fn promise_8_its_accounts_read_no_secret_elsewhere_and_change_only_their_own_marks() {
    let cluster = Cluster::start();
    let api = Direct::to(&cluster);
    cluster.namespace("shop");
    for component in ["operator", "agent", "scheduler"] {
        for right in ["shop", "default", "kube-system"].iter().flat_map(|it| rights(&api, component, it)) {
            assert!(!right.contains("secrets") && !right.contains('*'), "{component} may {right}");
        }
    }
    assert!(rights(&api, "operator", HOME).contains("get secrets"));

    // A right that is added to the chart must be added here, and confined.
    let writes = |component| {
        let is_read = |right: &String| ["get ", "list ", "watch "].iter().any(|verb| right.starts_with(verb));
        Vec::from_iter(rights(&api, component, "shop").into_iter().filter(|right| !is_read(right))).join(", ")
    };
    assert_eq!(writes("agent"), "");
    assert_eq!(
        writes("operator"),
        "create pods/eviction, delete pods, patch cronjobs, patch daemonsets, patch deployments, patch jobs, \
         patch nodes, patch pods, patch statefulsets"
    );

    let patch = |component, path: &str, change: &Value| {
        api.call((&own_account(component), "system:serviceaccounts"), "PATCH", &format!("{path}?dryRun=All"), change)
    };
    let is_confined = |component, path: &str, changes: &[Value]| {
        let is_refused = |change| patch(component, path, change).is_err_and(|why| why.contains("may change only"));
        eventually(&format!("{path} is guarded"), || is_refused(&changes[0]));
        changes.iter().for_each(|change| assert!(is_refused(change), "{path}: {change}"));
    };
    let create = |mut object: Value| {
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"labels": {"theirs": "a"}, "annotations": {"theirs": "a"}}}),
        );
        cluster.send("create -n shop", &object).unwrap();
    };
    for (kind, group) in KINDS {
        create(workload(kind, "web", json!({})));
        let path = format!("/{group}/namespaces/shop/{}s/web", kind.to_lowercase());
        is_confined("operator", &path, &changes(kind));
        patch("operator", &path, &json!({"metadata": {"annotations": {"wardkeep.dev/trust-score": "90"}}})).unwrap();
    }
    create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}}));
    is_confined("operator", "/api/v1/nodes/one", &changes("Node"));

    // Kubernetes itself drops a change of the spec or the owners that comes with a status.
    let status = "/api/v1/namespaces/shop/pods/web/status";
    is_confined("scheduler", status, &changes("Pod")[..7]);
    patch("scheduler", status, &json!({"status": {"nominatedNodeName": "one"}})).unwrap();
}
