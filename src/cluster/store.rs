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
        let blob = |map: ConfigMap| map.binary_data.unwrap_or_default().remove(KEY).unwrap_or_default().0;
        Ok(self.api.get_opt(&self.name(id)).await?.map(blob))
    }

    /// Creates or replaces a blob.
    pub async fn put(&self, id: &str, blob: Vec<u8>, annotations: Labels) -> kube::Result<()> {
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name(id)),
                labels: Some([(KIND_LABEL.into(), self.kind.into())].into()),
                annotations: Some(annotations),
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
