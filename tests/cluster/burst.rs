//! The extender beside a real kube-scheduler, and the export of what they placed.

use std::{collections::HashMap, fs, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::{
    Api, Client, Config,
    api::PostParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::{Cluster, HOME, WARDKEEP, assert_refused, eventually, mounting, resource, spec};

const PODS: usize = 500;
const TENANTS: usize = 16;
const NODES: usize = 20;

#[test]
fn a_burst_shares_nodes_no_more_than_one_pod_at_a_time_and_exports_as_a_trace() {
    let cluster = Cluster::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(furnish(&cluster));
    let pods = workloads();

    // All of them are waiting when the scheduler starts, so it asks about each long before earlier ones are bound.
    runtime.block_on(stream::iter(pods.values()).for_each_concurrent(16, |pod| create(&client, pod)));
    let (extender, _scheduler) = (cluster.extender(), cluster.scheduler());
    eventually("the burst is bound", || placed(&cluster).len() == PODS);
    let in_a_burst = pairs(&cluster);
    eventually("the extender has counted them", || {
        extender.metric("wardkeep_placement_shared_pairs") == in_a_burst as f64
    });
    the_export_replays(&cluster);

    let log = extender.log();
    let choices =
        log.lines().filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["pod"].as_str()?.to_owned()));
    let order: Vec<_> = choices.collect();
    assert_eq!(order.len(), PODS);
    // A new extender has learned nothing from the first round's lifetimes.
    extender.terminate();
    for tenant in 0..TENANTS {
        cluster.kubectl(&format!("delete --raw /api/v1/namespaces/tenant-{tenant}/pods")).unwrap();
    }
    let _extender = cluster.extender();
    runtime.block_on(async {
        for name in &order {
            create(&client, &pods[name]).await;
            let api = Api::<Pod>::namespaced(client.clone(), pods[name].metadata.namespace.as_ref().unwrap());
            let bound = async {
                while api.get(name).await.unwrap().spec.unwrap().node_name.is_none() {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(90), bound).await.unwrap();
        }
    });
    let one_at_a_time = pairs(&cluster);
    println!("cross-tenant pairs: {in_a_burst} in a burst, {one_at_a_time} one at a time");
    // The order of equal nodes differs between the rounds, which alone moves the count by a few percent.
    assert!(one_at_a_time > 0 && 4 * in_a_burst <= 5 * one_at_a_time, "{in_a_burst} against {one_at_a_time}");
}

#[test]
fn pods_are_kept_off_untrusted_nodes_and_sensitive_data_away_from_untrusted_pods() {
    let cluster = Cluster::start();
    ["a", "b", "c"].into_iter().for_each(|node| cluster.node(node));
    ["bank", "shop"].into_iter().for_each(|tenant| cluster.namespace(tenant));
    let class = json!({"name": "keys", "resource": "secrets", "names": ["keys"], "sensitivity": "High"});
    let policy = json!({"namespaceSelector": {}, "mode": "Audit", "priority": 1, "access": {"dataClasses": [class]}});
    cluster.send("apply", &resource("RiskPolicy", "keys", policy)).unwrap();
    let start = |namespace: &str, name: &str, mut extra: Value| {
        extra["schedulerName"] = json!("wardkeep");
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec(extra)});
        cluster.send(&format!("create -n {namespace}"), &pod).unwrap();
        let node = || cluster.get(&format!("pod/{name} -n {namespace}"), ".spec.nodeName");
        eventually(&format!("{name} is bound"), || !node().is_empty());
        node()
    };
    // By risk alone, the bank's pods would go to its own node a, and failing that to b.
    start("bank", "home", json!({"nodeName": "a"}));
    start("shop", "odd", json!({"nodeName": "b"}));
    (0..12).for_each(|number| _ = start("shop", &format!("usual-{number}"), json!({"nodeName": "c"})));
    cluster.accuse("shop", "Pod", "odd", "odd");
    let (extender, _scheduler) = (cluster.extender(), cluster.scheduler());
    assert_eq!(start("bank", "before", json!({})), "a");

    cluster.accuse(HOME, "Node", "a", "a");
    eventually("the extender knows of the node", || extender.metric("wardkeep_placement_untrusted_nodes") == 1.0);
    assert_eq!(start("bank", "holder", mounting("keys")), "c");
    assert_eq!(start("bank", "plain", json!({})), "b");
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]});
    let only_a = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    assert_eq!(start("bank", "bound", json!({"affinity": {"nodeAffinity": only_a}})), "a");

    // As the default scheduler would ask, if the extender were added to it.
    let opinion = |nodes: [&str; 2]| {
        let pod = json!({"metadata": {"name": "p", "namespace": "bank", "uid": "1"}, "spec": spec(json!({"schedulerName": "default-scheduler"}))});
        let call =
            format!("-q --noproxy * -sSf --data-binary @- http://127.0.0.1:{}/prioritize", cluster.extender_port);
        cluster.run("curl", &call, &json!({"Pod": pod, "NodeNames": nodes}).to_string()).unwrap()
    };
    assert_eq!(opinion(["a", "b"]), "[]");
    cluster.kubectl(r#"patch riskpolicy keys --type merge -p '{"spec": {"mode": "Enforce"}}'"#).unwrap();
    eventually("Enforce steers", || opinion(["a", "b"]) == r#"[{"Host":"b","Score":10}]"#);

    // The bank's pods would go to b, but for a soft taint there.
    assert_eq!(opinion(["b", "c"]), r#"[{"Host":"b","Score":10}]"#);
    cluster.kubectl("taint node b leaving:PreferNoSchedule").unwrap();
    eventually("a soft taint repels", || opinion(["b", "c"]) == r#"[{"Host":"c","Score":10}]"#);
}

fn the_export_replays(cluster: &Cluster) {
    let system = json!({"nodeName": "node-0", "containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": "1m"}}}]});
    cluster.send("create -n kube-system", &crate::harness::pod(system)).unwrap();
    cluster.node("control");
    cluster.kubectl("taint node control node-role.kubernetes.io/control-plane:NoSchedule").unwrap();
    cluster.kubectl("label namespace tenant-0 tenant-1 team=red").unwrap();
    cluster
        .kubectl(r#"patch riskpolicy default --type merge -p '{"spec": {"placement": {"tenantLabel": "team"}}}'"#)
        .unwrap();

    let [nodes, pods, config] =
        ["nodes.csv", "pods.csv", "admin.kubeconfig"].map(|name| cluster.path(name).display().to_string());
    let run = |command: &str| cluster.run(WARDKEEP, &format!("placement {command} --nodes {nodes} --pods {pods}"), "");
    assert_refused(run("export --context elsewhere"), "no usable kubeconfig");
    let printed = run(&format!("export --for 1s --context local --kubeconfig {config}")).unwrap();
    assert!(printed.contains(&format!("Exported {PODS} pods on {NODES} nodes")), "{printed}");
    assert!(fs::read_to_string(&nodes).unwrap().contains("node-0,7999,32768\nnode-1,8000,32768\n"));
    let table = fs::read_to_string(&pods).unwrap();
    assert!(table.contains(",team=red,tenant-1/ReplicationSet/app-0,") && table.contains(",tenant-2,"), "{table}");

    let replayed = run("simulate --strategy learned -o json").unwrap();
    let lines = replayed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(lines.filter(|line| line["node"].is_string()).count(), PODS);
    cluster.kubectl("label namespace tenant-0 tenant-1 team-").unwrap();
    cluster.kubectl("delete pods -n kube-system --all").unwrap();
    cluster.kubectl("delete node control").unwrap();
}

/// Creates the nodes and the tenants' namespaces, faster than kubectl would.
async fn furnish(cluster: &Cluster) -> Client {
    let config = Kubeconfig::read_from(cluster.path("admin.kubeconfig")).unwrap();
    let config = Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await.unwrap();
    let (client, post) = (Client::try_from(config).unwrap(), PostParams::default());
    for node in 0..NODES {
        let room = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        let node =
            json!({"metadata": {"name": format!("node-{node}")}, "status": {"capacity": room, "allocatable": room}});
        Api::<Node>::all(client.clone()).create(&post, &typed(node)).await.unwrap();
    }
    for tenant in 0..TENANTS {
        let namespace = typed(json!({"metadata": {"name": format!("tenant-{tenant}")}}));
        Api::<Namespace>::all(client.clone()).create(&post, &namespace).await.unwrap();
    }
    eventually("every namespace has its ServiceAccount", || {
        cluster.get("serviceaccounts -A", ".items[*].metadata.namespace").matches("tenant-").count() == TENANTS
    });
    client
}

/// By name. Tenants are of unequal size, have two workloads each, and together fill about 70% of the nodes.
fn workloads() -> HashMap<String, Pod> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let pod = |number| {
        let (tenant, app) = (rng.random_range(..TENANTS).min(rng.random_range(..TENANTS)), rng.random_range(0..2));
        let requests = json!({"cpu": (["150m", "300m"][app]), "memory": "512Mi"});
        // No controller knows this kind of owner, so none adopts or collects the pod.
        let owner = json!({"apiVersion": "example.com/v1", "kind": "ReplicationSet", "name": format!("app-{app}"), "uid": "1", "controller": true});
        let name = format!("pod-{number}");
        let pod = json!({
            "metadata": {"name": name, "namespace": format!("tenant-{tenant}"), "ownerReferences": [owner]},
            "spec": spec(json!({"schedulerName": "wardkeep", "containers": [{"name": "main", "image": "app", "resources": {"requests": requests}}]})),
        });
        (name, typed(pod))
    };
    (0..PODS).map(pod).collect()
}

async fn create(client: &Client, pod: &Pod) {
    let api = Api::<Pod>::namespaced(client.clone(), pod.metadata.namespace.as_ref().unwrap());
    api.create(&PostParams::default(), pod).await.unwrap();
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// The namespace and node of each bound pod.
fn placed(cluster: &Cluster) -> Vec<(String, String)> {
    let pods: Value = serde_json::from_str(&cluster.kubectl("get --raw /api/v1/pods").unwrap()).unwrap();
    let place =
        |pod: &Value| Some((pod["metadata"]["namespace"].as_str()?.into(), pod["spec"]["nodeName"].as_str()?.into()));
    pods["items"].as_array().unwrap().iter().filter_map(place).collect()
}

/// The pods all stay, so exposure grows in proportion to this.
fn pairs(cluster: &Cluster) -> usize {
    let pods = placed(cluster);
    assert_eq!(pods.len(), PODS);
    pods.iter().map(|one| pods.iter().filter(|other| one.1 == other.1 && one.0 < other.0).count()).sum()
}
