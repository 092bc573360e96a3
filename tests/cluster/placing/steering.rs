//! The second scheduler: what it must go on honouring, and when it is handed no pods.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{harness::*, placing::*};

#[test]
fn a_steered_pod_keeps_every_constraint_that_it_had() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.workers(&["a1", "a2", "b1", "gpu"]);
    for change in
        ["label node a1 a2 zone=a", "label node b1 zone=b", "label node gpu pool=big", "taint node gpu gpu:NoSchedule"]
    {
        cluster.kubectl(change).unwrap();
    }
    let (extender, _scheduler) = (cluster.extender(), cluster.scheduler());
    ["bank", "shop"].into_iter().for_each(|name| cluster.namespace(name));
    // With another tenant on them, these are the nodes that the scorer likes least.
    cluster.deploy("bank", "ledger", 4, json!({"nodeName": "b1"}));
    cluster.deploy("bank", "trainer", 4, json!({"nodeName": "gpu"}));
    cluster.govern("shop", enforcing(json!({"isolation": "AvoidUntrusted"})));
    cluster.await_condition("shop", "Steering", "Steering");

    let term = |app: &str| json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}]);
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "spread"}}});
    let in_zone_b = json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]});
    let storage = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "local"});
    let volume = json!({"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone_b]}}});
    let object = |kind: &str, mut spec: Value| {
        json_patch::merge(&mut spec, &storage);
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "disk"}, "spec": spec})
    };
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    let claim = object("PersistentVolumeClaim", json!({"resources": {"requests": {"storage": "1Gi"}}}));
    for it in [class, object("PersistentVolume", volume), claim] {
        cluster.send("create -n shop", &it).unwrap();
    }
    let on_gpu = json!({"nodeSelector": {"pool": "big"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let cases: [(&str, usize, Value, &[&str]); 5] = [
        ("tolerant", 2, on_gpu.clone(), &["gpu"]),
        ("zonal", 2, on_nodes(in_zone_b), &["b1"]),
        ("near", 2, json!({"affinity": {"podAffinity": {REQUIRED: term("zonal")}}}), &["b1"]),
        ("apart", 3, json!({"affinity": {"podAntiAffinity": {REQUIRED: term("apart")}}}), &["a1", "a2", "b1"]),
        (
            "stateful",
            1,
            json!({"volumes": [{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]}),
            &["b1"],
        ),
    ];
    cases.iter().for_each(|(app, replicas, extra, _)| cluster.deploy("shop", app, *replicas, extra.clone()));
    cluster.deploy("shop", "intolerant", 1, json!({"nodeSelector": {"pool": "big"}}));
    cluster.deploy("shop", "spread", 6, json!({"topologySpreadConstraints": [spread]}));
    for (app, replicas, _, nodes) in cases {
        assert_eq!(cluster.nodes_of("shop", app, replicas), set(nodes), "{app}");
    }
    cluster.await_unschedulable("shop", "intolerant");
    cluster.nodes_of("shop", "spread", 6);
    assert_eq!(cluster.placed("shop", "spread").values().filter(|node| *node == "b1").count(), 3);

    cluster.kubectl("create priorityclass urgent --value 1000").unwrap();
    let mut large = requesting("3");
    json_patch::merge(&mut large, &on_gpu);
    cluster.send("create -n shop", &named_pod("humble", large.clone())).unwrap();
    cluster.nodes_of("shop", "humble", 1);
    large["priorityClassName"] = json!("urgent");
    cluster.send("create -n shop", &named_pod("urgent", large)).unwrap();
    assert_eq!(cluster.nodes_of("shop", "urgent", 1), set(&["gpu"]));
    assert!(cluster.placed("shop", "humble").is_empty());

    assert!(!cluster.get("pods -n shop", ".items[*].spec.schedulerName").contains("default-scheduler"));
    assert!(extender.metric("wardkeep_placement_choices_total") > 0.0);
}

#[test]
fn steering_stops_and_says_why_when_the_scheduler_stalls_or_its_version_does_not_suit() {
    let cluster = Cluster::start();
    let scheduler_of_a_new_pod =
        || cluster.send("create -n shop --dry-run=server -o jsonpath={.spec.schedulerName}", &pod(json!({}))).unwrap();
    cluster.namespace("shop");
    cluster.send("create -n shop", &named_pod("unanswered", json!({"schedulerName": "wardkeep"}))).unwrap();

    let rendered = cluster.run("helm", "template charts/wardkeep --kube-version v1.31.9-eks-113cf36", "").unwrap();
    assert!(rendered.contains(r#"kube-scheduler:v1.31.9""#) && rendered.contains("--scheduler-version=v1.31.9\n"));
    let port = cluster.port;
    let outdated = format!(
        "--listen 127.0.0.1:{port} --webhook-url https://127.0.0.1:{port} --pod-name outdated --scheduler-version v1.31.9"
    );
    let outdated = cluster.daemon("operator", "outdated", &format!("{outdated} --pod-ip 127.0.0.1"));
    cluster.govern("shop", enforcing(json!({})));
    cluster.await_condition("shop", "Steering", "VersionSkew");
    assert_eq!(scheduler_of_a_new_pod(), "default-scheduler");
    outdated.terminate();

    // A scheduler that hangs still renews its Lease.
    let _operator = cluster.operator(1, 1);
    let reason_while_renewing = || {
        let lease = json!({"spec": {"holderIdentity": "hung", "renewTime": format!("{:.6}", Timestamp::now())}});
        cluster.kubectl(&format!("patch lease wardkeep-scheduler -n {HOME} -p '{lease}'")).unwrap();
        cluster.get("riskpolicy/shop", ".status.conditions[?(@.type=='Steering')].reason")
    };
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "wardkeep-scheduler"}});
    cluster.send(&format!("create -n {HOME}"), &lease).unwrap();
    eventually("the stall is seen", || reason_while_renewing() == "SchedulerStalled");
    eventually("steering stops", || {
        reason_while_renewing() == "SchedulerStalled" && scheduler_of_a_new_pod() == "default-scheduler"
    });
    cluster.kubectl("delete pod unanswered -n shop").unwrap();
    eventually("steering resumes", || reason_while_renewing() == "Steering" && scheduler_of_a_new_pod() == "wardkeep");
}
