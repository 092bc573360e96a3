//! The data that a pod spec reaches, wherever in a workload that spec sits.

use std::fmt;

use k8s_openapi::api::core::v1::{PodSpec, Volume};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use super::request::Text;
use crate::domain::{
    Agent,
    DataKind::{self, ConfigMaps, PersistentVolumeClaims, Secrets, ServiceAccounts},
    DataObject,
};

/// Kubernetes mounts this public certificate into every pod.
const ROOT_CA: &str = "kube-root-ca.crt";
const LONGEST_NAME: usize = 253;
/// A spec that names more objects of one kind counts as reaching all of that kind in its namespace, so that grants
/// and decoys still apply while the work of judging it stays bounded.
const MOST_NAMES: usize = 500;

/// Where CronJobs, other workloads and bare pods keep their pod spec.
pub const SPEC_PATHS: [&str; 3] = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"];

/// The `spec` of a pod or workload, with only the fields that lead to data. Every admission reads one, and a whole
/// `PodSpec` takes several times as long.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Spec<'a> {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<Template<'a>>>,
    containers: Found<'a>,
    init_containers: Found<'a>,
    ephemeral_containers: Found<'a>,
    volumes: Found<'a>,
    image_pull_secrets: Option<Vec<Named<'a>>>,
    service_account_name: Option<Text<'a>>,
    volume_claim_templates: Option<Vec<Claim<'a>>>,
    ordinals: Option<Ordinals>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Template<'a> {
    spec: Spec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Claim<'a> {
    metadata: Named<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u64,
}

/// A container, a volume, a variable, or a part of one. Validation allows each only one of a field's spellings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Part<'a> {
    #[serde(alias = "secretRef", alias = "secretKeyRef", alias = "nodePublishSecretRef", alias = "azureFile")]
    secret: Option<Named<'a>>,
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named<'a>>,
    persistent_volume_claim: Option<Named<'a>>,
    /// Storage drivers are handed a Secret too.
    #[serde(alias = "valueFrom", alias = "projected", alias = "sources", alias = "csi", alias = "cephfs")]
    #[serde(alias = "cinder", alias = "flexVolume", alias = "iscsi", alias = "rbd", alias = "scaleIO")]
    #[serde(alias = "storageos")]
    env: Found<'a>,
    env_from: Found<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Named<'a> {
    #[serde(alias = "secretName", alias = "claimName")]
    name: Text<'a>,
}

/// What a [`Part`], or a list of them, refers to. The parts are not kept, so an endless list takes no memory.
#[derive(Default)]
struct Found<'a>(Vec<(DataKind, Text<'a>)>);

impl<'a> Found<'a> {
    fn add(&mut self, Part { secret, config_map, persistent_volume_claim, env, env_from }: Part<'a>) {
        let own = [(Secrets, secret), (ConfigMaps, config_map), (PersistentVolumeClaims, persistent_volume_claim)];
        self.0.extend(own.into_iter().filter_map(|(kind, named)| Some((kind, named?.name))));
        self.0.extend(env.0);
        self.0.extend(env_from.0);
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Found<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Found<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a part of a pod spec")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, part: A) -> Result<Self, A::Error> {
        self.add(Part::deserialize(MapAccessDeserializer::new(part))?);
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut parts: A) -> Result<Self, A::Error> {
        while let Some(part) = parts.next_element()? {
            self.add(part);
        }
        Ok(self)
    }
}

impl Spec<'_> {
    fn of_pod(&self) -> &Self {
        self.template.as_ref().map_or(self, |template| template.spec.of_pod())
    }

    fn names(&self) -> impl Iterator<Item = (DataKind, &str)> {
        let spec = self.of_pod();
        let parts = [&spec.containers, &spec.init_containers, &spec.ephemeral_containers, &spec.volumes];
        let found = parts.into_iter().flat_map(|found| &found.0).map(|(kind, name)| (*kind, &**name));
        found.chain(spec.image_pull_secrets.iter().flatten().map(|it| (Secrets, &*it.name)))
    }

    /// Every Secret, ConfigMap and claim that its pods refer to, sorted and without repeats.
    pub fn references(&self, namespace: &str) -> Vec<DataObject> {
        objects(namespace, self.names())
    }

    /// The name of the ServiceAccount that its pods run as.
    pub fn account(&self) -> &str {
        account(self.of_pod().service_account_name.as_deref())
    }

    /// All that the pods of the workload `name` get, sorted: their references, their ServiceAccount, and the claims
    /// of a StatefulSet's first pod, which may exist already.
    pub fn reach(&self, namespace: &str, name: &str) -> Vec<DataObject> {
        let first = self.ordinals.as_ref().map_or(0, |ordinals| ordinals.start);
        let claims = self.volume_claim_templates.iter().flatten().filter(|it| !it.metadata.name.is_empty());
        let claims = Vec::from_iter(claims.map(|it| format!("{}-{name:.LONGEST_NAME$}-{first}", &*it.metadata.name)));
        let claims = claims.iter().map(|claim| (PersistentVolumeClaims, claim.as_str()));
        objects(namespace, self.names().chain(claims).chain([(ServiceAccounts, self.account())]))
    }
}

/// The [references](Spec::references) of a `spec` that is typed already.
pub fn references(namespace: &str, spec: &PodSpec) -> Vec<DataObject> {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let debuggers = spec.ephemeral_containers.iter().flatten().map(|it| (&it.env, &it.env_from));
    let mut found = Vec::from_iter(spec.image_pull_secrets.iter().flatten().map(|it| (Secrets, Some(&it.name))));
    for (env, env_from) in containers.map(|it| (&it.env, &it.env_from)).chain(debuggers) {
        for from in env.iter().flatten().flat_map(|it| &it.value_from) {
            found.push((Secrets, from.secret_key_ref.as_ref().map(|it| &it.name)));
            found.push((ConfigMaps, from.config_map_key_ref.as_ref().map(|it| &it.name)));
        }
        for from in env_from.iter().flatten() {
            found.push((Secrets, from.secret_ref.as_ref().map(|it| &it.name)));
            found.push((ConfigMaps, from.config_map_ref.as_ref().map(|it| &it.name)));
        }
    }
    for volume in spec.volumes.iter().flatten() {
        found.push((Secrets, secret_of(volume)));
        found.push((ConfigMaps, volume.config_map.as_ref().map(|it| &it.name)));
        found.push((PersistentVolumeClaims, volume.persistent_volume_claim.as_ref().map(|it| &it.claim_name)));
        for source in volume.projected.iter().flat_map(|it| it.sources.iter().flatten()) {
            found.push((Secrets, source.secret.as_ref().map(|it| &it.name)));
            found.push((ConfigMaps, source.config_map.as_ref().map(|it| &it.name)));
        }
    }
    objects(namespace, found.into_iter().filter_map(|(kind, name)| Some((kind, name?.as_str()))))
}

fn secret_of(volume: &Volume) -> Option<&String> {
    let of_drivers = [
        volume.csi.as_ref().and_then(|it| Some(&it.node_publish_secret_ref.as_ref()?.name)),
        volume.cephfs.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.cinder.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.flex_volume.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.iscsi.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.rbd.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.scale_io.as_ref().map(|it| &it.secret_ref.name),
        volume.storageos.as_ref().and_then(|it| Some(&it.secret_ref.as_ref()?.name)),
        volume.azure_file.as_ref().map(|it| &it.secret_name),
    ];
    volume.secret.iter().flat_map(|it| &it.secret_name).chain(of_drivers.into_iter().flatten()).next()
}

/// The user name of the ServiceAccount that `spec` runs as.
pub fn service_account(namespace: &str, spec: &PodSpec) -> String {
    Agent::service_account_name(namespace, account(spec.service_account_name.as_deref()))
}

fn account(named: Option<&str>) -> &str {
    named.unwrap_or("default")
}

fn objects<'n>(namespace: &str, found: impl Iterator<Item = (DataKind, &'n str)>) -> Vec<DataObject> {
    let can_exist = |name: &str| (1..=LONGEST_NAME).contains(&name.len());
    let mut found: Vec<_> = found.filter(|&it| can_exist(it.1) && it != (ConfigMaps, ROOT_CA)).collect();
    found.sort_unstable();
    found.dedup();
    let of_kinds = found.chunk_by(|a, b| a.0 == b.0).flat_map(|alike| {
        let all =
            alike.get(MOST_NAMES).map(|&(kind, _)| DataObject { kind, namespace: Some(namespace.into()), name: None });
        all.into_iter()
            .chain(alike.iter().take(MOST_NAMES).map(|&(kind, name)| DataObject::named(kind, namespace, name)))
    });
    of_kinds.collect()
}

#[cfg(test)]
mod tests;
