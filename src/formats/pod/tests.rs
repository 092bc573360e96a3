use serde_json::{Value, json};

use super::*;

fn names(objects: &[DataObject]) -> Vec<String> {
    objects.iter().map(|it| format!("{} {}", it.kind, it.name.as_deref().unwrap())).collect()
}

fn with_every_way() -> Value {
    let drivers = ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"];
    let others = [
        json!({"secret": {"secretName": "env"}}),
        json!({"secret": {"secretName": "volume"}}),
        json!({"configMap": {"name": "volume"}}),
        json!({"projected": {"sources": [
            {"secret": {"name": "projected"}}, {"configMap": {"name": "projected"}}, {"configMap": {"name": ROOT_CA}},
        ]}}),
        json!({"csi": {"driver": "d", "nodePublishSecretRef": {"name": "csi"}}}),
        json!({"azureFile": {"secretName": "azure", "shareName": "s"}}),
        json!({"persistentVolumeClaim": {"claimName": "disk"}}),
        json!({"name": "scratch", "emptyDir": {}}),
    ];
    let volumes = drivers.map(|driver| json!({driver: {"secretRef": {"name": driver}}}));
    let variable = |source: &str| json!({"name": "K", "valueFrom": {source: {"name": "env", "key": "k"}}});
    json!({
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"name": "i", "env": null, "envFrom": [{"secretRef": {"name": "from"}}]}],
        "containers": [{"name": "c", "env": [variable("secretKeyRef"), variable("configMapKeyRef")], "envFrom": []}],
        "ephemeralContainers": [{"name": "e", "envFrom": [{"configMapRef": {"name": "from"}}]}],
        "volumes": Vec::from_iter(volumes.into_iter().chain(others)),
    })
}

#[test]
fn every_way_to_refer_to_data_is_found_once_in_json_and_in_a_typed_spec() {
    let secrets = "azure cephfs cinder csi env flexVolume from iscsi projected pull rbd scaleIO storageos volume";
    let mut expected = Vec::from_iter(secrets.split(' ').map(|name| format!("Secret {name}")));
    expected.extend(["env", "from", "projected", "volume"].map(|name| format!("ConfigMap {name}")));
    expected.push("PersistentVolumeClaim disk".into());

    let cron_job = json!({"jobTemplate": {"spec": {"template": {"spec": with_every_way()}}}}).to_string();
    assert_eq!(names(&serde_json::from_str::<Spec>(&cron_job).unwrap().references("n")), expected);
    assert_eq!(names(&references("n", &serde_json::from_value(with_every_way()).unwrap())), expected);
}

#[test]
fn a_stateful_set_reaches_the_claims_of_its_first_pod() {
    let spec =
        json!({"ordinals": {"start": 3}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}], "template": {}});
    let reached = Spec::deserialize(&spec).unwrap().reach("n", "db");
    assert_eq!(names(&reached), ["PersistentVolumeClaim data-db-3", "ServiceAccount default"]);
}

#[test]
fn endless_names_count_as_all_of_their_kind() {
    let reach = |count: usize| {
        let names = (0..count).map(|number| number.to_string()).chain(["n".repeat(LONGEST_NAME + 1)]);
        let spec = json!({"imagePullSecrets": Vec::from_iter(names.map(|name| json!({"name": name})))});
        let objects = Spec::deserialize(&spec).unwrap().reach("n", "p");
        assert!(objects.is_sorted());
        (objects.len(), objects[0].to_string())
    };
    assert_eq!(reach(MOST_NAMES), (MOST_NAMES + 1, "Secret n/0".into()));
    assert_eq!(reach(20 * MOST_NAMES), (MOST_NAMES + 2, "every Secret in n".into()));
}
