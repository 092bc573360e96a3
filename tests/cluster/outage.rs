//! What holds while parts of Wardkeep are down.

mod control_plane;
mod stranded;
mod unwatched;

use std::{thread, time::Duration};

use serde_json::json;

use crate::harness::*;

#[test]
fn promise_3_with_no_operator_protected_data_stays_closed_and_the_cluster_heals() {
    let cluster = Cluster::start();
    let operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    let class =
        json!({"name": "books", "resource": "persistentvolumeclaims", "names": ["books"], "sensitivity": "High"});
    cluster.govern("shop", json!({"mode": "Enforce", "access": {"dataClasses": [class]}}));
    let create = format!("create {}", by("alice"));
    cluster.send(&create, &workload("Deployment", "web", mounting("usual"))).unwrap();
    drop(operator);

    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "books"}}]});
    for way in ways_to_reach("keys").into_iter().chain([pod(claim)]) {
        assert_refused(cluster.send(&create, &way), "backstop.wardkeep.dev");
    }
    assert_refused(
        cluster.kubectl(&format!("set image deployment/web main=other {}", by("alice"))),
        "backstop.wardkeep.dev",
    );

    let harmless = json!({
        "volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "settings", "configMap": {"name": "settings"}}],
        "containers": [{"name": "main", "image": "app", "env": [{"name": "A", "value": "b"}], "envFrom": [{"configMapRef": {"name": "settings"}}]}],
    });
    cluster.send(&create, &pod(harmless)).unwrap();
    cluster.send(&format!("{create} --as-group wardkeep:break-glass"), &pod(mounting("keys"))).unwrap();
    cluster.send("create -n default", &pod(mounting("keys"))).unwrap();

    cluster.kubectl(&format!("scale deployment web --replicas 3 {}", by("alice"))).unwrap();
    cluster.await_value("pods -n shop -l app=web", ".items[*].spec.schedulerName", &["default-scheduler"; 3].join(" "));
    cluster.kubectl(&format!("rollout restart deployment web {}", by("alice"))).unwrap();
    cluster.await_value("deployment/web -n shop", ".status.replicas", "4");
    cluster.kubectl(&format!("delete deployment web --cascade=foreground {}", by("alice"))).unwrap();

    cluster.run("helm", &format!("uninstall wardkeep -n {HOME}"), "").unwrap();
    eventually("nothing waits for it any more", || cluster.send(&create, &pod(mounting("keys"))).is_ok());
}

/// Has alice sweep, and returns the check that both her habit and her sweep are known.
fn make_history(cluster: &Cluster) -> impl Fn() -> bool + Copy {
    learn_habit(cluster, "alice");
    sweep(cluster, "alice");
    // A short burst is forgotten within minutes, and a test must not race that.
    for number in 0..20 {
        cluster.send(&format!("create {}", by("alice")), &pod(mounting(&format!("more-{number}")))).unwrap_err();
    }
    let ask = move |secret| cluster.send(&format!("create --dry-run=server {}", by("alice")), &pod(mounting(secret)));
    move || {
        ask("more-0").is_err_and(|why| why.contains("classifier"))
            && ask("usual").is_ok_and(|said| !said.contains("Warning"))
    }
}

#[test]
#[ignore = "soak"]
fn history_that_is_twelve_seconds_old_outlives_the_death_of_every_replica() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    let only = cluster.operator(1, 1);
    let remembered = make_history(&cluster);
    thread::sleep(Duration::from_secs(12));
    drop(only);
    let _heir = cluster.operator(2, 2);
    eventually("a lone new replica knows alice", remembered);
}

#[test]
fn history_passes_between_replicas_and_outlives_them_all() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    let first = cluster.operator(1, 1);
    let second = cluster.operator(2, 1);
    let remembered = make_history(&cluster);

    // Killed before any checkpoint could hold all of it; the newcomer has only the second replica to learn from.
    drop(first);
    let third = cluster.operator(3, 3);
    assert!(third.log().contains("copied the access history"));
    drop(second);
    eventually("the third replica knows alice", remembered);

    eventually("the third replica leads", || third.metric("wardkeep_leader") == 1.0);
    third.terminate();
    let _fourth = cluster.operator(4, 4);
    eventually("a lone new replica knows alice", remembered);
}

#[test]
fn promise_2_pods_are_handed_over_only_while_the_scheduler_lives() {
    let cluster = Cluster::start();
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    let placement = json!({"allowAiming": ["NodeName"], "allowSchedulers": ["batch"]});
    cluster.govern("shop", json!({"mode": "Enforce", "placement": placement}));
    let reason = ".status.conditions[?(@.type=='Steering')].reason";
    let scheduler_of = |namespace: &str, extra| {
        cluster
            .send(&format!("create -n {namespace} --dry-run=server -o jsonpath={{.spec.schedulerName}}"), &pod(extra))
            .unwrap()
    };
    cluster.await_value("riskpolicy/shop", reason, "SchedulerDown");
    assert_eq!(scheduler_of("shop", json!({})), "default-scheduler");

    let scheduler = cluster.scheduler();
    eventually("pods are steered", || scheduler_of("shop", json!({})) == "wardkeep");
    assert_eq!(scheduler_of("default", json!({})), "default-scheduler");
    assert_eq!(scheduler_of("shop", json!({"schedulerName": "batch"})), "batch");
    assert_eq!(scheduler_of("shop", json!({"nodeName": "control"})), "default-scheduler");

    // No extender runs, and with two nodes to choose from the scheduler does ask it.
    cluster.node("spare");
    cluster.send("create -n shop", &workload("Pod", "steered", json!({}))).unwrap();
    eventually("the pod is placed", || !cluster.get("pod/steered -n shop", ".spec.nodeName").is_empty());
    assert_eq!(cluster.get("pod/steered -n shop", ".spec.schedulerName"), "wardkeep");

    drop(scheduler);
    eventually("steering stops", || scheduler_of("shop", json!({})) == "default-scheduler");
}
