//! Endless identities, and objects as large and as deep as the API server takes.

use wardkeep::{
    access::History,
    domain::{DataKind, DataObject},
};

use super::*;

const PODS: &str = "/api/v1/namespaces/shop/pods";
const EVE: (&str, &str) = ("eve", "staff");

/// Anyone can work out in which piece of the history an identity is kept.
fn shard_of(user: &str) -> usize {
    let mut history = History::default();
    history.accept(user, &[DataObject::named(DataKind::Secrets, "any", "any")], jiff::Timestamp::now());
    (0..History::SHARDS).find(|&shard| history.revision(shard) > 0).unwrap()
}

fn pulling(secrets: usize) -> Value {
    json!({"imagePullSecrets": Vec::from_iter((0..secrets).map(|it| json!({"name": format!("s{it}")})))})
}

#[test]
fn endless_accounts_push_out_no_other_tenants_habits_or_denials() {
    let cluster = Cluster::start();
    let (operator, api) = (cluster.operator(1, 1), Direct::to(&cluster));
    for namespace in ["shop", "bank"] {
        cluster.namespace(namespace);
    }
    let govern = |learn_for| {
        let mut spec = guarded(learn_for);
        spec["namespaceSelector"] = json!({});
        cluster.send("apply", &resource("RiskPolicy", "all", spec)).unwrap();
        let generation = cluster.get("riskpolicy/all", ".metadata.generation");
        cluster.await_value("riskpolicy/all", ".status.observedGeneration", &generation);
    };
    let in_bank = |user: &str, extra| api.call((user, "staff"), "POST", "/api/v1/namespaces/bank/pods", &pod(extra));
    let teller = "system:serviceaccount:bank:teller";
    govern("72h");
    in_bank(teller, pulling(20)).unwrap();
    assert_refused(in_bank("thief", mounting("bait")), "is a decoy");
    // The flood must be the later, by the seconds that the history counts in.
    std::thread::sleep(std::time::Duration::from_secs(1));

    let names = (0..).map(|number| format!("system:serviceaccount:shop:flood-{number}"));
    for (count, account) in names.filter(|name| shard_of(name) == shard_of(teller)).take(400).enumerate() {
        api.call((&account, "staff"), "POST", PODS, &pod(pulling(1))).unwrap();
        if count % 10 == 0 {
            assert_refused(api.call((&account, "staff"), "POST", PODS, &pod(mounting("bait"))), "is a decoy");
        }
    }
    cluster.await_value("riskpolicy/all", ".status.access.openDenials", "41");
    assert!(cluster.get("riskpolicy/all", ".status.access.denials[*].identity").contains("thief"));
    assert!(!operator.fetch("/metrics").contains("flood-"));

    operator.terminate();
    let _operator = cluster.operator(1, 1);
    govern("0s");
    eventually("the new operator refuses a stranger", || {
        in_bank("stranger", pulling(20)).is_err_and(|why| why.contains("classifier"))
    });
    in_bank(teller, pulling(20)).unwrap();
}

#[test]
fn huge_and_deep_objects_neither_stop_the_operator_nor_escape_it() {
    let cluster = Cluster::start();
    let api = Direct::to(&cluster);
    cluster.namespace("shop");
    let fields = (0..500).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let deep = json!([{
        "manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields,
    }]);
    let mut nested = workload("Pod", "nested", mounting("bait"));
    nested["metadata"]["managedFields"] = deep.clone();
    assert!(api.call(EVE, "POST", PODS, &nested).unwrap().matches("f:a\"").count() >= 500);

    // Each is about 1 MB as the API server stores it, and 70 MB if every item is held in full.
    let mut huge = pod(pulling(10_000));
    huge["spec"]["volumes"] = (0..30_000).map(|it| json!({"name": format!("v{it}"), "emptyDir": {}})).collect();
    huge["metadata"]["managedFields"] = json!([{}]);
    huge["spec"]["schedulingGates"] = json!([{"name": "a.example/never"}]);
    huge["spec"]["tolerations"] = vec![json!({"operator": "Exists"}); 10_000].into();
    (0..8).for_each(|_| _ = api.call(EVE, "POST", PODS, &huge).unwrap());

    let operator = cluster.operator(1, 1);
    let mut spec = guarded("0s");
    spec["placement"] = json!({});
    cluster.govern("shop", spec);
    assert_refused(cluster.kubectl("get --raw /api/v1/namespaces/shop/pods/nested/portforward"), "is a decoy");
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "app"}]}});
    let path = format!("{PODS}/nested/ephemeralcontainers");
    assert_refused(api.call(("admin", "system:masters"), "PATCH", &path, &debug), "is a decoy");
    for (kind, extra, why) in [
        ("Deployment", mounting("bait"), "is a decoy"),
        ("StatefulSet", mounting("bait"), "is a decoy"),
        ("Deployment", json!({"nodeName": "chosen"}), "nodeName"),
    ] {
        let mut object = workload(kind, "nested", extra);
        object["spec"]["template"]["metadata"]["managedFields"] = deep.clone();
        let path = format!("/apis/apps/v1/namespaces/shop/{}s", kind.to_lowercase());
        assert_refused(api.call(("frank", "staff"), "POST", &path, &object), why);
    }
    // On a slow machine the webhook may run out of time, which refuses it too.
    assert_refused(api.call(EVE, "POST", PODS, &huge), ".wardkeep.dev");
    assert!(operator.peak_mib() < 400, "{} MiB", operator.peak_mib());
}
