//! What Wardkeep stores: its size, and that it outlasts an upgrade, a rollback and damage. The logs are synthetic.

use std::{collections::BTreeMap, fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};
use wardkeep::cluster::Kind;

use super::*;
use crate::{
    charted,
    trust::{Replica, agent, intrusion, usual},
};

const PROFILE: &str = "trustprofile/deployment-web -n shop";
const STATE: &str = "wardkeep.dev/state";
const KEPT_ASIDE: &str = "wardkeep.dev/unreadable";

fn maps(cluster: &Cluster, selector: &str) -> Vec<ConfigMap> {
    let listed = cluster.kubectl(&format!("get configmaps -n {HOME} -l {selector} -o json")).unwrap();
    serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()["items"].take()).unwrap()
}

fn of_kind(cluster: &Cluster, kind: &str) -> Vec<ConfigMap> {
    maps(cluster, &format!("{STATE}={kind}"))
}

fn blob(map: &ConfigMap) -> &[u8] {
    map.binary_data.as_ref().map_or(&[], |data| &data["data"].0)
}

fn enforce(cluster: &Cluster, learn_for: &str) {
    let access = json!({"mode": "Enforce", "learnFor": learn_for});
    cluster.govern("shop", json!({"trust": {"learnFor": "1s"}, "access": access}));
}

/// Runs shop/web until it has a model of what it `says`.
fn learn(cluster: &Cluster, says: fn(usize) -> Vec<String>) -> Replica {
    cluster.send("create -n shop", &workload("Deployment", "web", json!({"nodeName": "one"}))).unwrap();
    let replica = Replica::start(cluster, "web");
    replica.logs(250, says);
    cluster.await_value(PROFILE, ".status.state", "Trusted");
    replica
}

/// The stored model, and no new one, tells an intrusion.
fn assert_model_serves(cluster: &Cluster, operator: &Daemon, replica: &Replica) {
    eventually("the intrusion is found", || {
        replica.logs(20, intrusion);
        cluster.get(PROFILE, ".status.state") == "Untrusted"
    });
    assert_eq!(operator.metric("wardkeep_trust_trainings_total"), 0.0);
}

/// Makes the chart of a later version, in which policies and profiles have one more field, and there is one more door.
fn later_chart(cluster: &Cluster) -> String {
    let chart = cluster.path("later").display().to_string();
    cluster.run("cp", &format!("-r charts/wardkeep {chart}"), "").unwrap();
    let edit = |file: &str, change: Value| {
        let path = format!("{chart}/{file}");
        let mut document: Value = serde_saphyr::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        json_patch::patch(&mut document, &serde_json::from_value::<json_patch::Patch>(change).unwrap()).unwrap();
        fs::write(path, document.to_string()).unwrap();
    };
    edit(
        "Chart.yaml",
        json!(["/version", "/appVersion"].map(|it| json!({"op": "add", "path": it, "value": "99.0.0"}))),
    );
    let root = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let doors = format!("{root}/status/properties/access/properties/doors/items/enum/-");
    edit("crds/riskpolicies.yaml", json!([{"op": "add", "path": doors, "value": "Later"}]));
    let field = format!("{root}/spec/properties/later");
    for kind in ["riskpolicies", "trustprofiles"] {
        let schema = json!({"type": "string", "default": "by default"});
        edit(&format!("crds/{kind}.yaml"), json!([{"op": "add", "path": field, "value": schema}]));
    }
    chart
}

#[test]
fn promise_10_all_state_is_in_the_api_and_small_and_outlasts_an_upgrade_and_a_rollback() {
    const USERS: usize = 10;
    let cluster = Cluster::start();
    let (operator, first_agent) = (charted::operator(&cluster), agent(&cluster, "one"));
    // Nothing but Wardkeep is installed, and all that it mounts is in the API.
    assert!(cluster.get("crds", ".items[*].spec.group").split(' ').all(|group| group == "wardkeep.dev"));
    assert_eq!(cluster.get("statefulsets,persistentvolumeclaims -A", ".items[*].metadata.name"), "");
    assert_eq!(cluster.get(&format!("deployment/wardkeep-operator -n {HOME}"), "..volumes"), "");

    cluster.namespace("shop");
    enforce(&cluster, "72h");
    // Twenty kinds of line, and twenty Secrets for each user.
    let replica = learn(&cluster, |order| {
        let job = |it: usize| {
            format!("{} {}", ["sent", "read", "built", "closed"][it % 4], ["mail", "page", "cart", "bill"][it / 4])
        };
        usual(order).into_iter().chain([job(order % 16)]).collect()
    });
    let volumes = Value::from_iter(
        (0..20).map(|it| json!({"name": format!("v{it}"), "secret": {"secretName": format!("s{it}")}})),
    );
    let release = |user: &str, flags: &str| {
        cluster.send(
            &format!("create {flags} {}", by(user)),
            &pod(json!({"volumes": volumes, "nodeSelector": {"no": "where"}})),
        )
    };
    (0..USERS).for_each(|user| _ = release(&format!("user-{user}"), "").unwrap());
    cluster.kubectl("delete pods -n shop --field-selector status.phase=Pending").unwrap();
    enforce(&cluster, "0s");
    operator.terminate();

    let size = |kind| of_kind(&cluster, kind).iter().map(|it| blob(it).len()).sum::<usize>();
    let workload = size("model") + cluster.kubectl(&format!("get {PROFILE} -o jsonpath={{@}}")).unwrap().len();
    let identity = size("history") / USERS;
    eprintln!("a workload takes {workload} bytes, and an identity {identity}");
    assert!((1024..=32 << 10).contains(&workload) && (1..=2 << 10).contains(&identity));

    let kept = || (cluster.get(PROFILE, ".metadata.uid"), of_kind(&cluster, "model"), ca(&cluster, "ca.crt"));
    let before = kept();
    let return_at = |version: &str| {
        assert!(cluster.get(&format!("deployment/wardkeep-operator -n {HOME}"), "..image").ends_with(version));
        let operator = charted::operator(&cluster);
        eventually("a habit is known", || release("user-0", "--dry-run=server").is_ok());
        assert_refused(release("newcomer", "--dry-run=server"), "has no habit");
        assert!(kept() == before);
        operator
    };
    let apply_crds =
        |folder: &str| cluster.kubectl(&format!("apply --server-side --force-conflicts -f {folder}")).unwrap();
    let later = later_chart(&cluster);
    apply_crds(&format!("{later}/crds"));
    cluster.run("helm", &format!("upgrade wardkeep {later} -n {HOME} --reset-then-reuse-values"), "").unwrap();
    eventually("the new field is taken", || {
        _ = cluster.kubectl(r#"patch riskpolicy/shop --type merge -p '{"spec": {"later": "set"}}'"#);
        cluster.get("riskpolicy/shop", ".spec.later") == "set"
    });
    return_at("99.0.0").terminate();
    let status = json!({"status": {"access": {"doors": ["Admission", "Later"]}}});
    cluster.kubectl(&format!("patch riskpolicy/shop --subresource status --type merge -p '{status}'")).unwrap();

    drop(first_agent);
    cluster.run("helm", &format!("rollback wardkeep -n {HOME}"), "").unwrap();
    let (operator, _agent) = (return_at(env!("CARGO_PKG_VERSION")), agent(&cluster, "one"));
    assert_model_serves(&cluster, &operator, &replica);
    cluster.await_value("riskpolicy/shop", ".status.trust.untrusted", "1");
    assert_eq!(cluster.get("riskpolicy/shop", ".spec.later"), "set", "writing a status loses no field of the spec");

    apply_crds("crds");
    cluster.await_value("riskpolicy/shop", ".spec.later", "");
    assert!(kept() == before && maps(&cluster, KEPT_ASIDE).is_empty());
}

/// `good`, with a format version that is yet to come.
fn from_the_future(kind: &str, good: &[u8]) -> Vec<u8> {
    let replaced = |old: &str, new: &str| bstr::ByteSlice::replace(good, old, new);
    match kind {
        "model" => replaced("trust.version\x12\x011", "trust.version\x12\x019"),
        "forecast" => [b"wardkeep signals\x63", &good[17..]].concat(),
        "rotation" => replaced(r#""format":1"#, r#""format":99"#),
        _ => [&[99], &good[1..]].concat(),
    }
}

/// A history of signals that would unpack to 64 MiB.
fn bomb() -> Vec<u8> {
    let mut packed = GzEncoder::new(b"wardkeep signals\x02".to_vec(), Compression::fast());
    packed.write_all(&vec![0; 64 << 20]).unwrap();
    packed.finish().unwrap()
}

#[test]
fn promise_10_state_that_is_damaged_oversized_or_of_a_later_format_is_kept_aside_and_the_last_good_one_serves() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    // Version 0.1.0 wrote these.
    cluster.kubectl(&format!("create -n {HOME} -f tests/fixtures/formats/state.json")).unwrap();
    cluster.kubectl(&format!("delete configmaps -n {HOME} -l {STATE}=model")).unwrap();
    let (operator, first_agent) = (cluster.operator(1, 1), agent(&cluster, "one"));
    enforce(&cluster, "72h");
    let (replica, load) = (learn(&cluster, usual), Load::start(&cluster));

    let kinds = ["model", "history", "forecast", "denials", "knowledge", "rotation"];
    let mut good = BTreeMap::new();
    for kind in kinds {
        // The forecast of a namespace that does not exist is deleted.
        let map = of_kind(&cluster, kind).into_iter().rfind(|it| it.name_any() != "wardkeep-forecast-bank");
        good.insert(kind, map.unwrap());
    }
    let write = |name: &str, bad: Vec<u8>| {
        let patch = json!({"binaryData": {"data": BASE64_STANDARD.encode(&bad)}}).to_string();
        cluster.run("kubectl", &format!("patch configmap/{name} -n {HOME} --patch-file /dev/stdin"), &patch).unwrap();
        bad
    };
    let damage = |how: &dyn Fn(&str, &[u8]) -> Vec<u8>| {
        Vec::from_iter(good.iter().map(|(kind, map)| write(&map.name_any(), how(kind, blob(map)))))
    };
    let await_mended = |bad: Vec<Vec<u8>>| {
        eventually("each is kept aside, and a good one is back", || {
            let (aside, stored) = (maps(&cluster, KEPT_ASIDE), maps(&cluster, STATE));
            bad.iter().all(|bad| aside.iter().any(|it| blob(it) == bad))
                && stored.iter().all(|it| Kind::of(it.labels()).unwrap().open(it).is_ok())
        });
        // The leader may have news for the others.
        for kind in ["model", "knowledge", "rotation"] {
            assert!(of_kind(&cluster, kind).iter().map(blob).eq([blob(&good[kind])]), "{kind}");
        }
    };

    await_mended(damage(&|_, good| good[..good.len() / 2].into()));
    await_mended(damage(&|kind, good| {
        if kind == "forecast" { bomb() } else { [good, &[7; 1 << 20]].concat()[..1 << 20].into() }
    }));
    load.assert_none_failed();
    eventually("it is counted", || operator.metric("wardkeep_unreadable_state_total") == 12.0);
    assert_eq!(operator.metric("wardkeep_access_model "), 1.0);
    cluster.await_value(
        &format!("events -n {HOME} --field-selector reason=UnreadableState"),
        ".items[0].type",
        "Warning",
    );
    let doctor = cluster.run(WARDKEEP, "doctor -o json", "").unwrap_or_else(|printed| printed);
    assert!(doctor.contains("12 objects could not be read"), "{doctor}");
    let earlier = format!("delete configmaps -n {HOME} -l {KEPT_ASIDE}");
    cluster.kubectl(&earlier).unwrap();

    // A rollback: this version starts on what a later one left, a part of which never had another format.
    operator.terminate();
    drop(first_agent);
    let later = damage(&from_the_future);
    assert_refused(cluster.run(WARDKEEP, "access model --rollback", ""), "has format 99");
    for (name, kind) in [("wardkeep-model-new", "model"), ("wardkeep-other-new", "other")] {
        let metadata = json!({"name": name, "namespace": HOME, "labels": {STATE: kind}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"data": "news"}});
        cluster.send("create", &map).unwrap();
    }
    let (operator, _agent) = (cluster.operator(1, 1), agent(&cluster, "one"));
    assert_eq!(operator.metric("wardkeep_access_model "), 1.0, "the last good one serves from the start");
    assert_model_serves(&cluster, &operator, &replica);
    eventually("what has no good version is moved aside", || of_kind(&cluster, "model").len() == 1);
    // A kind that this version does not know was left alone.
    cluster.kubectl(&format!("delete configmap/wardkeep-other-new -n {HOME}")).unwrap();
    await_mended(later);
    let aside = maps(&cluster, KEPT_ASIDE);
    let by_format = aside.iter().filter(|it| it.annotations()["unreadable.wardkeep.dev/why"].contains("format"));
    assert_eq!((by_format.count(), aside.iter().filter(|it| it.data.is_some()).count()), (kinds.len(), 1));
}
