//! The data that a pod spec reaches, wherever in a workload that spec sits.

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, PodSpec, Volume};
use serde::Deserialize;
use serde_json::Value;

use crate::domain::{Agent, DataKind, DataObject};

/// Kubernetes mounts this public certificate into every pod.
const ROOT_CA: &str = "kube-root-ca.crt";

/// Where CronJobs, other workloads and bare pods keep their pod spec.
pub const SPEC_PATHS: [&str; 3] = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];

type Reference<'a> = (DataKind, &'a str);

/// The pod spec of a pod or of any built-in workload.
pub fn spec_of(mut object: Value) -> Option<PodSpec> {
    let spec = SPEC_PATHS.iter().find_map(|path| object.pointer_mut(path).map(Value::take))?;
    serde_json::from_value(spec).ok()
}

/// The pod spec in the JSON of the `spec` of a pod or workload of `kind`.
pub fn spec_in(kind: &str, spec: &str) -> Option<PodSpec> {
    #[derive(Deserialize)]
    struct Templated<S> {
        #[serde(alias = "jobTemplate")]
        template: Template<S>,
    }
    #[derive(Deserialize)]
    struct Template<S> {
        spec: S,
    }
    match kind {
        "Pod" => serde_json::from_str(spec).ok(),
        "CronJob" => Some(serde_json::from_str::<Templated<Templated<_>>>(spec).ok()?.template.spec.template.spec),
        _ => Some(serde_json::from_str::<Templated<_>>(spec).ok()?.template.spec),
    }
}

/// The claims that the first pod of the StatefulSet `name` gets by its `spec`. They may exist already.
pub fn claims(namespace: &str, name: &str, spec: &Value) -> Vec<DataObject> {
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    let templates = spec["volumeClaimTemplates"].as_array().into_iter().flatten();
    let names = templates.filter_map(|it| Some(format!("{}-{name}-{first}", it["metadata"]["name"].as_str()?)));
    names.map(|claim| DataObject::named(DataKind::PersistentVolumeClaims, namespace, &claim)).collect()
}

/// The user name of the ServiceAccount that `spec` runs as.
pub fn service_account(namespace: &str, spec: &PodSpec) -> String {
    Agent::service_account_name(namespace, spec.service_account_name.as_deref().unwrap_or("default"))
}

/// All that a pod with `spec` gets: its [`references`], and the ServiceAccount that it runs as.
pub fn reach(namespace: &str, spec: &PodSpec) -> Vec<DataObject> {
    let mut objects = references(namespace, spec);
    objects.push(DataObject::identity(&service_account(namespace, spec)));
    objects
}

/// Every Secret, ConfigMap and claim that `spec` refers to, sorted and without repeats.
pub fn references(namespace: &str, spec: &PodSpec) -> Vec<DataObject> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let ephemeral = spec.ephemeral_containers.iter().flatten();
    let environments = containers.map(|it| (&it.env, &it.env_from)).chain(ephemeral.map(|it| (&it.env, &it.env_from)));

    let mut objects: Vec<_> = environments
        .flat_map(|(env, from)| {
            env.iter().flatten().flat_map(in_variable).chain(from.iter().flatten().flat_map(in_source))
        })
        .chain(spec.volumes.iter().flatten().flat_map(in_volume))
        .chain(spec.image_pull_secrets.iter().flatten().map(|it| (DataKind::Secrets, it.name.as_str())))
        .filter(|&(kind, name)| !name.is_empty() && (kind, name) != (DataKind::ConfigMaps, ROOT_CA))
        .map(|(kind, name)| DataObject::named(kind, namespace, name))
        .collect();
    objects.sort();
    objects.dedup();
    objects
}

fn either<'a>(secret: Option<&'a String>, config_map: Option<&'a String>) -> impl Iterator<Item = Reference<'a>> {
    let secret = secret.map(|name| (DataKind::Secrets, name.as_str()));
    secret.into_iter().chain(config_map.map(|name| (DataKind::ConfigMaps, name.as_str())))
}

fn in_variable(variable: &EnvVar) -> impl Iterator<Item = Reference<'_>> {
    variable.value_from.iter().flat_map(|from| {
        either(from.secret_key_ref.as_ref().map(|it| &it.name), from.config_map_key_ref.as_ref().map(|it| &it.name))
    })
}

fn in_source(source: &EnvFromSource) -> impl Iterator<Item = Reference<'_>> {
    either(source.secret_ref.as_ref().map(|it| &it.name), source.config_map_ref.as_ref().map(|it| &it.name))
}

fn in_volume(volume: &Volume) -> impl Iterator<Item = Reference<'_>> {
    let direct = either(
        volume.secret.as_ref().and_then(|it| it.secret_name.as_ref()),
        volume.config_map.as_ref().map(|it| &it.name),
    );
    let projected = volume.projected.iter().flat_map(|it| it.sources.iter().flatten()).flat_map(|source| {
        either(source.secret.as_ref().map(|it| &it.name), source.config_map.as_ref().map(|it| &it.name))
    });
    let claim =
        volume.persistent_volume_claim.iter().map(|it| (DataKind::PersistentVolumeClaims, it.claim_name.as_str()));
    // Storage drivers are handed a Secret too.
    let credentials = [
        volume.csi.as_ref().and_then(|it| it.node_publish_secret_ref.as_ref()),
        volume.cephfs.as_ref().and_then(|it| it.secret_ref.as_ref()),
        volume.cinder.as_ref().and_then(|it| it.secret_ref.as_ref()),
        volume.flex_volume.as_ref().and_then(|it| it.secret_ref.as_ref()),
        volume.iscsi.as_ref().and_then(|it| it.secret_ref.as_ref()),
        volume.rbd.as_ref().and_then(|it| it.secret_ref.as_ref()),
        volume.scale_io.as_ref().map(|it| &it.secret_ref),
        volume.storageos.as_ref().and_then(|it| it.secret_ref.as_ref()),
    ];
    let credentials = credentials.into_iter().flatten().map(|it| &it.name);
    let credentials = credentials.chain(volume.azure_file.as_ref().map(|it| &it.secret_name));
    direct.chain(projected).chain(claim).chain(credentials.map(|name| (DataKind::Secrets, name.as_str())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_refer_to_data_is_found_once() {
        let spec = json!({
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"name": "i", "envFrom": [{"secretRef": {"name": "from"}}]}],
            "containers": [{"name": "c", "env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "env", "key": "k"}}}]}],
            "ephemeralContainers": [{"name": "e", "envFrom": [{"configMapRef": {"name": "settings"}}]}],
            "volumes": [
                {"name": "a", "secret": {"secretName": "env"}},
                {"name": "b", "projected": {"sources": [{"secret": {"name": "projected"}}, {"configMap": {"name": ROOT_CA}}]}},
                {"name": "c", "csi": {"driver": "d", "nodePublishSecretRef": {"name": "csi"}}},
                {"name": "d", "persistentVolumeClaim": {"claimName": "disk"}},
            ],
        });
        let cron_job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}});
        let found = references("n", &spec_of(cron_job).unwrap());
        assert_eq!(
            found.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            "Secret n/csi, Secret n/env, Secret n/from, Secret n/projected, Secret n/pull, \
             ConfigMap n/settings, PersistentVolumeClaim n/disk"
        );
    }
}
