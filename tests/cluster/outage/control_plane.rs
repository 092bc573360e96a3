//! The operator when the API server or etcd goes away, or tells it nothing.

use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn promise_3_a_replica_answers_only_from_full_caches_and_catches_up_after_its_watches_expire() {
    let mut cluster = Cluster::start();
    let decoy = |name: &str| {
        let class = json!({"name": "bait", "resource": "secrets", "names": [name], "sensitivity": "Decoy"});
        json!({"mode": "Enforce", "access": {"dataClasses": [class]}})
    };
    let ask = |cluster: &Cluster, namespace: &str, secret: &str| {
        cluster.send(&format!("create -n {namespace} --dry-run=server"), &pod(mounting(secret)))
    };
    let is_denied = |outcome: Outcome| outcome.is_err_and(|why| why.contains("denied the request"));
    ["shop", "bank", "later"].into_iter().for_each(|name| cluster.namespace(name));

    let operator = start_cold(&cluster);
    cluster.govern("shop", decoy("old"));
    cluster.govern("bank", decoy("old"));
    eventually("both policies hold", || ["shop", "bank"].iter().all(|it| is_denied(ask(&cluster, it, "old"))));

    // Frozen, it misses a change and a deletion, and etcd forgets that they happened.
    operator.signal(Signal::STOP);
    cluster.restart_etcd();
    cluster.restart_api_server("--watch-cache=false --etcd-compaction-interval=1s");
    cluster.kubectl(&format!("patch riskpolicy shop --type merge -p '{}'", json!({"spec": decoy("new")}))).unwrap();
    cluster.kubectl("delete riskpolicy bank").unwrap();
    let version = cluster.get("riskpolicy/shop", ".metadata.resourceVersion");
    let watch = format!("/apis/wardkeep.dev/v1alpha1/riskpolicies?watch=1&timeoutSeconds=1&resourceVersion={version}");
    eventually("its watch has expired", || {
        cluster.kubectl(&format!("get --raw {watch}")).is_ok_and(|it| it.contains("Expired"))
    });
    assert_refused(ask(&cluster, "shop", "old"), "backstop.wardkeep.dev");
    operator.signal(Signal::CONT);

    eventually("it has the change", || is_denied(ask(&cluster, "shop", "new")) && ask(&cluster, "shop", "old").is_ok());
    eventually("it has the deletion", || ask(&cluster, "bank", "old").is_ok());
    cluster.govern("later", decoy("old"));
    eventually("it leads on", || is_denied(ask(&cluster, "later", "old")));
    assert!(operator.log().contains("Expired"), "it was told to list anew");
}

/// Starts a replica that may list nothing until it has been seen not to be ready.
fn start_cold(cluster: &Cluster) -> Daemon {
    let bind = |account: &str| {
        let change = json!([{"op": "replace", "path": "/subjects/0/name", "value": account}]);
        cluster.kubectl(&format!("patch clusterrolebinding wardkeep-operator --type json -p '{change}'")).unwrap();
    };
    bind("nobody");
    let may_list = format!("auth can-i list namespaces --as system:serviceaccount:{HOME}:wardkeep-operator");
    eventually("its rights are gone", || cluster.kubectl(&may_list).is_err());
    thread::scope(|scope| {
        let ready = scope.spawn(|| cluster.operator(1, 1));
        let log = || fs::read_to_string(cluster.path("operator-1.log")).unwrap_or_default();
        eventually("it has tried again", || log().matches(r#""resource":"/api/v1/nodes""#).count() > 1);
        assert!(!ready.is_finished(), "it is ready with empty caches");
        assert_eq!(cluster.get("validatingwebhookconfiguration/wardkeep", ".webhooks"), "");
        bind("wardkeep-operator");
        ready.join().unwrap()
    })
}
