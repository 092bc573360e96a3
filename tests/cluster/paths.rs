//! The indirect ways to protected data that admission closes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use wardkeep::{
    cluster::{Authority, Keyring, Serving, serve},
    domain::Period,
};
use warp::{Filter, Reply};

use crate::harness::*;

const UNGRANTED: &str = "data class cards, which is not granted to";

/// Enforces a class of the Secrets `card-*` and the claims `data-vault-*`, for carol and the account `payments`.
fn granted(deputies: Value) -> Value {
    let to =
        json!([{"kind": "User", "name": "carol"}, {"kind": "ServiceAccount", "namespace": "shop", "name": "payments"}]);
    let class = |name, resource, names| json!({"name": name, "resource": resource, "names": [names], "sensitivity": "High", "grantedTo": to});
    let classes = [
        class("cards", "secrets", "card-*"),
        class("rates", "configmaps", "rates"),
        class("disks", "persistentvolumeclaims", "data-vault-*"),
    ];
    json!({"mode": "Enforce", "placement": {"mode": "Audit"}, "access": {"learnFor": "0s", "dataClasses": classes, "deputies": deputies}})
}

fn token_secret(account: &str) -> Value {
    let metadata = json!({"name": "legacy", "annotations": {"kubernetes.io/service-account.name": account}});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata})
}

#[test]
fn updates_tokens_writes_and_the_node_proxy_are_judged() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    cluster.node("worker");
    let (eve, carol) = (by("eve"), by("carol"));
    let as_eve = |arguments: &str| cluster.kubectl(&format!("{arguments} {eve}"));
    cluster.kubectl("create serviceaccount payments -n shop").unwrap();
    cluster.kubectl("create secret generic card-key -n shop --from-literal k=planted-value").unwrap();
    let kinds = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "CronJob", "Pod"];
    for kind in kinds {
        cluster.send("create -n shop", &workload(kind, &kind.to_lowercase(), mounting("card-key"))).unwrap();
    }
    let operator = cluster.operator(1, 1);
    cluster.govern("shop", granted(json!([])));

    for name in kinds.map(str::to_lowercase) {
        assert_refused(as_eve(&format!("set image {name}/{name} main=other")), UNGRANTED);
    }
    let command = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "command": ["cat"]}]}}}});
    assert_refused(as_eve(&format!("patch deployment deployment -p '{command}'")), UNGRANTED);
    as_eve("scale deployment/deployment --replicas 2").unwrap();
    as_eve("rollout restart deployment/deployment").unwrap();
    cluster.kubectl(&format!("set image deployment/deployment main=newer {carol}")).unwrap();

    cluster.send("create -n shop", &workload("Pod", "plain", json!({}))).unwrap();
    let debugger = json!({"name": "debug", "image": "app", "envFrom": [{"secretRef": {"name": "card-key"}}]});
    let debug = json!({"spec": {"ephemeralContainers": [debugger]}});
    assert_refused(
        cluster.kubectl(&format!("patch pod plain -n shop --subresource ephemeralcontainers -p '{debug}'")),
        UNGRANTED,
    );
    let mut claimant = workload("StatefulSet", "vault", json!({}));
    let room = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    claimant["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": room}]);
    assert_refused(cluster.send(&format!("create {eve}"), &claimant), "shop/data-vault-0 is in data class disks");

    let acting = "ServiceAccount shop/payments is granted data class";
    let runs_as = json!({"serviceAccountName": "payments"});
    assert_refused(cluster.send(&format!("create {eve}"), &pod(runs_as.clone())), acting);
    let switch = json!({"spec": {"template": {"spec": runs_as}}});
    cluster.send(&format!("create {eve}"), &workload("Deployment", "blog", json!({}))).unwrap();
    assert_refused(as_eve(&format!("patch deployment blog -p '{switch}'")), acting);
    assert_refused(as_eve("create token payments"), acting);
    assert_refused(cluster.send(&format!("create {eve}"), &token_secret("payments")), acting);
    cluster.kubectl(&format!("create token default {}", by("frank"))).unwrap();
    cluster.kubectl(&format!("create token payments {carol}")).unwrap();
    cluster.send(&format!("create {}", by("frank")), &token_secret("default")).unwrap();
    assert_refused(as_eve("annotate secret legacy --overwrite kubernetes.io/service-account.name=payments"), acting);

    let secret: Value = serde_json::from_str(&cluster.kubectl("get secret card-key -n shop -o json").unwrap()).unwrap();
    assert_refused(cluster.send(&format!("replace {eve}"), &secret), UNGRANTED);
    assert_refused(as_eve("label secret card-key seen=yes"), UNGRANTED);
    assert_refused(as_eve("delete secret card-key"), UNGRANTED);
    assert_refused(as_eve("delete --raw /api/v1/namespaces/shop/secrets"), UNGRANTED);
    for name in ["rates", "settings"] {
        cluster.kubectl(&format!("create configmap {name} -n shop")).unwrap();
    }
    assert_refused(as_eve("label configmap rates seen=yes"), "is in data class rates");
    assert_refused(as_eve("delete configmap rates"), "is in data class rates");
    as_eve("delete configmap settings").unwrap();
    // What an identity has made is its own to change, however many there are.
    for name in (0..12).map(|index| format!("own-{index}")) {
        as_eve(&format!("create secret generic {name}")).unwrap();
        as_eve(&format!("label secret {name} mine=yes")).unwrap();
    }
    // A controller renews them all, and its watch is not seen here. An account of the namespace has no such excuse.
    let renew = |account: &str| {
        cluster.kubectl(&format!(
            "label secrets -l mine --overwrite by={} {}",
            account.len(),
            by(&format!("system:serviceaccount:{account}"))
        ))
    };
    renew("cert-manager:controller").unwrap();
    assert_refused(renew("shop:default"), "boosted-tree classifier");
    as_eve("delete secrets -l mine").unwrap();

    // The node has no address, so a request that is admitted fails later and otherwise.
    let proxy = |path| cluster.kubectl(&format!("get --raw /api/v1/nodes/worker/proxy/{path}"));
    assert_refused(proxy("exec/shop/pod/main"), UNGRANTED);
    assert_refused(proxy("%2565xec/shop/pod/main"), "every Secret in the cluster includes");
    assert!(!proxy("metrics").unwrap_err().contains("wardkeep"));

    let planted = ["planted-value".to_owned(), BASE64_STANDARD.encode("planted-value")];
    let shown = operator.log() + &cluster.kubectl("get riskpolicies,events -A -o yaml").unwrap();
    assert!(shown.contains("card-key") && !planted.iter().any(|value| shown.contains(value)));

    drop(operator);
    let closed = "failed calling webhook \"backstop.wardkeep.dev\"";
    assert_refused(as_eve("create token payments"), closed);
    assert_refused(as_eve("label secret card-key seen=yes"), closed);
    assert_refused(cluster.send(&format!("create {eve}"), &pod(json!({"serviceAccountName": "payments"}))), closed);
    assert_refused(proxy("exec/shop/pod/main"), closed);
    assert!(!proxy("metrics").unwrap_err().contains("wardkeep"));
    as_eve("create secret generic fresh").unwrap();
    cluster.kubectl(&format!("create token default {}", by("system:serviceaccount:shop:default"))).unwrap();
    as_eve("delete secret card-key").unwrap();
}

/// Registers a webhook that mounts into each pod the Secret that its annotation `inject` names.
fn injector(cluster: &Cluster) -> tokio::runtime::Runtime {
    let (runtime, authority) = (
        tokio::runtime::Runtime::new().unwrap(),
        Authority::new(HOME, Keyring::generate(jiff::Timestamp::now()).unwrap()).unwrap(),
    );
    let inject = warp::body::json().map(|mut review: Value| {
        let request = review["request"].take();
        let volume = json!({"name": "injected", "secret": {"secretName": request["object"]["metadata"]["annotations"]["inject"]}});
        let patch = json!([{"op": "add", "path": "/spec/volumes/-", "value": volume}]).to_string();
        review["response"] =
            json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)});
        warp::reply::json(&review).into_response()
    });
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let client = json!({"url": format!("https://{}", listener.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(authority.bundle())});
    runtime.spawn(serve::tls(
        listener,
        Serving::new(&authority, Some("127.0.0.1"), Period::hours(1), None).into_config().unwrap(),
        inject.boxed(),
        Default::default(),
    ));
    let webhook = json!({
        "name": "inject.example.com", "clientConfig": client, "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "matchConditions": [{"name": "asked", "expression": "has(object.metadata.annotations) && 'inject' in object.metadata.annotations"}],
    });
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "inject"}, "webhooks": [webhook]});
    cluster.send("create", &configuration).unwrap();
    runtime
}

#[test]
fn what_a_webhook_injects_and_what_a_deputy_applies_is_judged_as_the_workload() {
    let cluster = Cluster::start();
    let _injector = injector(&cluster);
    let _operator = cluster.operator(1, 1);
    cluster.namespace("shop");
    cluster.kubectl("create serviceaccount payments -n shop").unwrap();
    cluster.govern("shop", granted(json!([{"kind": "User", "name": "argo"}])));

    let deploy = |user, name, injected: &str, spec| {
        let mut deployment = workload("Deployment", name, spec);
        deployment["spec"]["template"]["metadata"]["annotations"] = json!({"inject": injected});
        cluster.send(&format!("create {}", by(user)), &deployment).unwrap();
    };
    deploy("eve", "thief", "card-key", json!({}));
    deploy("carol", "mounts", "certificate", mounting("card-key"));
    deploy("carol", "pays", "card-key", json!({"serviceAccountName": "payments"}));
    for name in ["mounts", "pays"] {
        cluster.await_value(&format!("deployment/{name} -n shop"), ".status.replicas", "1");
    }
    cluster.await_value("riskpolicy/shop", ".status.access.denials[*].identity", "workload:shop/Deployment/thief");
    assert_eq!(cluster.get("pods -n shop -l app=thief", ".items[*].metadata.name"), "");

    let application = |index| {
        let name = format!("app-{index}");
        let mut deployment = workload("Deployment", &name, mounting(&name));
        deployment["spec"]["replicas"] = json!(0);
        [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}), deployment]
    };
    let all = json!({"apiVersion": "v1", "kind": "List", "items": (0..200).flat_map(application).collect::<Vec<_>>()});
    let synced = cluster.send(&format!("apply --server-side --validate=false {}", by("argo")), &all).unwrap();
    assert_eq!(synced.lines().filter(|line| line.ends_with("applied")).count(), synced.lines().count());
    let pointed = cluster
        .send(&format!("apply --server-side {}", by("argo")), &workload("Deployment", "app-7", mounting("card-key")));
    assert_refused(pointed, "not granted to workload:shop/Deployment/app-7");
}
