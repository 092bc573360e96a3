//! The data that a pod spec reaches, wherever in a workload that spec sits.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::Value;

use crate::domain::{Agent, DataKind, DataObject};

/// Kubernetes mounts this public certificate into every pod.
const ROOT_CA: &str = "kube-root-ca.crt";

/// Where CronJobs, other workloads and bare pods keep their pod spec.
pub const SPEC_PATHS: [&str; 3] = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];

/// The `spec` of a pod or workload, with only the fields that lead to data. Every admission reads one, and a whole
/// `PodSpec` takes several times as long.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Spec<'a> {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<Template<'a>>>,
    containers: Option<Vec<Container<'a>>>,
    init_containers: Option<Vec<Container<'a>>>,
    ephemeral_containers: Option<Vec<Container<'a>>>,
    volumes: Option<Vec<Source<'a>>>,
    image_pull_secrets: Option<Vec<Named<'a>>>,
    service_account_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Template<'a> {
    spec: Spec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Container<'a> {
    env: Option<Vec<Source<'a>>>,
    env_from: Option<Vec<Source<'a>>>,
}

/// A volume, a variable, or a part of one. Validation allows each only one of a field's spellings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Source<'a> {
    #[serde(alias = "secretRef", alias = "secretKeyRef", alias = "nodePublishSecretRef", alias = "azureFile")]
    secret: Option<Named<'a>>,
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named<'a>>,
    persistent_volume_claim: Option<Named<'a>>,
    /// Storage drivers are handed a Secret too.
    #[serde(alias = "projected", alias = "csi", alias = "cephfs", alias = "cinder", alias = "flexVolume")]
    #[serde(alias = "iscsi", alias = "rbd", alias = "scaleIO", alias = "storageos")]
    value_from: Option<Box<Source<'a>>>,
    sources: Option<Vec<Source<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named<'a> {
    #[serde(borrow, alias = "secretName", alias = "claimName")]
    name: Cow<'a, str>,
}

impl Spec<'_> {
    fn of_pod(&self) -> &Self {
        self.template.as_ref().map_or(self, |template| template.spec.of_pod())
    }

    /// Every Secret, ConfigMap and claim that its pods refer to, sorted and without repeats.
    pub fn references(&self, namespace: &str) -> Vec<DataObject> {
        let spec = self.of_pod();
        let containers = [&spec.containers, &spec.init_containers, &spec.ephemeral_containers];
        let environments = containers.into_iter().flatten().flatten().flat_map(|it| [&it.env, &it.env_from]);
        let pulls = spec.image_pull_secrets.iter().flatten();
        let mut found: Vec<_> = pulls.map(|it| (DataKind::Secrets, &*it.name)).collect();
        environments.chain([&spec.volumes]).flatten().flatten().for_each(|source| source.collect(&mut found));
        found.retain(|&(kind, name)| !name.is_empty() && (kind, name) != (DataKind::ConfigMaps, ROOT_CA));
        found.sort_unstable();
        found.dedup();
        found.into_iter().map(|(kind, name)| DataObject::named(kind, namespace, name)).collect()
    }

    /// All that its pods get: their references, and the ServiceAccount that they run as.
    pub fn reach(&self, namespace: &str) -> Vec<DataObject> {
        let account = self.of_pod().service_account_name.as_deref().unwrap_or("default");
        let mut objects = self.references(namespace);
        objects.push(DataObject::named(DataKind::ServiceAccounts, namespace, account));
        objects
    }
}

impl Source<'_> {
    fn collect<'s>(&'s self, found: &mut Vec<(DataKind, &'s str)>) {
        let own = [
            (DataKind::Secrets, &self.secret),
            (DataKind::ConfigMaps, &self.config_map),
            (DataKind::PersistentVolumeClaims, &self.persistent_volume_claim),
        ];
        found.extend(own.into_iter().filter_map(|(kind, named)| Some((kind, &*named.as_ref()?.name))));
        self.value_from.as_deref().into_iter().chain(self.sources.iter().flatten()).for_each(|it| it.collect(found));
    }
}

/// The [references](Spec::references) of a whole `spec`.
pub fn references(namespace: &str, spec: &PodSpec) -> Vec<DataObject> {
    let json = serde_json::to_string(spec).expect("a PodSpec serialises");
    // Only a spec that validation refuses can fail here.
    serde_json::from_str::<Spec>(&json).unwrap_or_default().references(namespace)
}

/// The pod spec of a pod or of any built-in workload.
pub fn spec_of(mut object: Value) -> Option<PodSpec> {
    let spec = SPEC_PATHS.iter().find_map(|path| object.pointer_mut(path).map(Value::take))?;
    serde_json::from_value(spec).ok()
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
                {"name": "e", "rbd": {"image": "i", "monitors": [], "secretRef": {"name": "ceph"}}},
                {"name": "f", "azureFile": {"secretName": "azure", "shareName": "s"}},
                {"name": "d", "persistentVolumeClaim": {"claimName": "disk"}},
            ],
        });
        let cron_job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": spec}}}}});
        let found = references("n", &spec_of(cron_job).unwrap());
        assert_eq!(
            found.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
            "Secret n/azure, Secret n/ceph, Secret n/csi, Secret n/env, Secret n/from, Secret n/projected, Secret n/pull, \
             ConfigMap n/settings, PersistentVolumeClaim n/disk"
        );
    }
}
