//! State that outlives a process: blobs in ConfigMaps of Wardkeep's namespace. Each blob carries its format version.

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{
    Api, Client,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams},
};

use super::names;
use crate::domain::Labels;

const KIND_LABEL: &str = "wardkeep.dev/state";
const KEY: &str = "data";

/// Blobs of one kind.
#[derive(Clone)]
pub struct Store {
    api: Api<ConfigMap>,
    kind: &'static str,
}

impl Store {
    /// The blobs of `kind` in `namespace`.
    pub fn new(client: &Client, namespace: &str, kind: &'static str) -> Self {
        Self { api: Api::namespaced(client.clone(), namespace), kind }
    }

    /// The label selector for these blobs' ConfigMaps.
    pub fn selector(&self) -> String {
        format!("{KIND_LABEL}={}", self.kind)
    }

    /// The name of the ConfigMap for `id`.
    pub fn name(&self, id: &str) -> String {
        format!("{}-{}-{id}", names::WARDKEEP, self.kind)
    }

    /// A blob, if it is there.
    pub async fn get(&self, id: &str) -> kube::Result<Option<Vec<u8>>> {
        Ok(self.api.get_opt(&self.name(id)).await?.map(Self::blob))
    }

    /// A blob, if it is there, and its resource version.
    pub async fn get_versioned(&self, id: &str) -> kube::Result<Option<(Vec<u8>, String)>> {
        let versioned = |mut map: ConfigMap| {
            let version = map.metadata.resource_version.take().unwrap_or_default();
            (Self::blob(map), version)
        };
        Ok(self.api.get_opt(&self.name(id)).await?.map(versioned))
    }

    /// The blob in one of the ConfigMaps.
    pub fn blob(map: ConfigMap) -> Vec<u8> {
        map.binary_data.unwrap_or_default().remove(KEY).unwrap_or_default().0
    }

    /// Creates or replaces a blob.
    pub async fn put(&self, id: &str, blob: Vec<u8>, annotations: Labels) -> kube::Result<()> {
        self.apply(id, blob, annotations, None).await
    }

    /// As [`put`](Self::put), but fails with a conflict if the blob no longer has `version`.
    pub async fn put_over(&self, id: &str, blob: Vec<u8>, version: Option<String>) -> kube::Result<()> {
        self.apply(id, blob, Labels::new(), version).await
    }

    async fn apply(&self, id: &str, blob: Vec<u8>, annotations: Labels, version: Option<String>) -> kube::Result<()> {
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name(id)),
                labels: Some([(KIND_LABEL.into(), self.kind.into())].into()),
                annotations: Some(annotations),
                resource_version: version,
                ..ObjectMeta::default()
            },
            binary_data: Some([(KEY.into(), ByteString(blob))].into()),
            ..ConfigMap::default()
        };
        self.api.patch_metadata(&self.name(id), &applying(), &Patch::Apply(map)).await.map(drop)
    }

    /// Deletes a blob, if it is there.
    pub async fn delete(&self, id: &str) -> kube::Result<()> {
        self.api.delete_opt(&self.name(id), &DeleteParams::default()).await.map(drop)
    }
}

/// Server-side apply, as Wardkeep.
pub fn applying() -> PatchParams {
    PatchParams::apply(names::WARDKEEP).force()
}
