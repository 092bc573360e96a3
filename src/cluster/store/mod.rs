//! State that outlives a process: blobs in ConfigMaps of Wardkeep's namespace.
//!
//! A blob that this version cannot read, since it is damaged or a later version wrote it, is never handed out, and is
//! copied aside before anything replaces or deletes it.

mod aside;
mod kind;

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::Context;
pub use aside::{UNREADABLE_LABEL, WHY};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
pub use kind::Kind;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, Preconditions},
};
use parking_lot::Mutex;

use super::names;
use crate::domain::Labels;

/// By name, the latest resource version that this process wrote or could read. Replacing it takes no second look.
static SOUND: LazyLock<Mutex<BTreeMap<String, String>>> = LazyLock::new(Mutex::default);

/// Blobs of one kind.
#[derive(Clone)]
pub struct Store {
    api: Api<ConfigMap>,
    kind: Kind,
}

impl Store {
    /// The blobs of `kind` in `namespace`.
    pub fn new(client: &Client, namespace: &str, kind: Kind) -> Self {
        Self { api: Api::namespaced(client.clone(), namespace), kind }
    }

    /// The label selector for these blobs' ConfigMaps.
    pub fn selector(&self) -> String {
        format!("{}={}", Kind::LABEL, self.kind.name())
    }

    /// The name of the ConfigMap for `id`.
    pub fn name(&self, id: &str) -> String {
        format!("{}-{}-{id}", names::WARDKEEP, self.kind.name())
    }

    /// A blob. In place of one that cannot be read it is the last that could, if that is still to be had.
    pub async fn get(&self, id: &str) -> kube::Result<Option<Vec<u8>>> {
        let Some(map) = self.api.get_opt(&self.name(id)).await? else { return Ok(None) };
        let Err(why) = self.inspect(&map) else { return Ok(Some(kind::blob(&map).into())) };
        tracing::error!(name = map.name_any(), why = format!("{why:#}"), "cannot read stored state");
        Ok(aside::last_good(&self.api, self.kind, &map).await?.map(|good| kind::blob(&good).into()))
    }

    /// A blob and its resource version. One that cannot be read is an error.
    pub async fn read(&self, id: &str) -> kube::Result<anyhow::Result<Option<(Vec<u8>, String)>>> {
        let open = |map: ConfigMap| {
            self.inspect(&map).with_context(|| format!("cannot read the ConfigMap {}", self.name(id)))?;
            Ok((kind::blob(&map).into(), map.resource_version().unwrap_or_default()))
        };
        Ok(self.api.get_opt(&self.name(id)).await?.map(open).transpose())
    }

    /// Creates or replaces a blob.
    pub async fn put(&self, id: &str, blob: Vec<u8>, annotations: Labels) -> kube::Result<()> {
        let mut map = self.wrap(id, blob, annotations);
        let known = SOUND.lock().get(&self.name(id)).cloned();
        if known.is_some() {
            match self.write(&mut map, known).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                outcome => return outcome,
            }
        }
        let version = self.clear(&self.name(id)).await?;
        self.write(&mut map, version).await
    }

    /// Replaces what [`read`](Self::read) gave. It fails with a conflict if the blob no longer has `version`.
    pub async fn put_over(&self, id: &str, blob: Vec<u8>, version: Option<String>) -> kube::Result<()> {
        self.write(&mut self.wrap(id, blob, Labels::new()), version).await
    }

    /// Deletes a blob, if it is there.
    pub async fn delete(&self, id: &str) -> kube::Result<()> {
        let Some(version) = self.clear(&self.name(id)).await? else { return Ok(()) };
        self.remove(&self.name(id), Some(version)).await
    }

    /// If the ConfigMap `name`, seen at `version`, cannot be read, the last good one takes its place, or else none.
    pub async fn mend(&self, name: &str, version: &str) -> kube::Result<()> {
        if is_sound(name, version) {
            return Ok(());
        }
        let Some(map) = self.api.get_opt(name).await? else { return Ok(()) };
        let Err(why) = self.inspect(&map) else { return Ok(()) };
        let good = aside::last_good(&self.api, self.kind, &map).await?;
        let version = self.set_aside(&map, &why).await?;
        let Some(good) = good else { return self.remove(name, version).await };
        let id = name.trim_start_matches(&self.name(""));
        self.write(&mut self.wrap(id, kind::blob(&good).into(), kind::notes(&good)), version).await?;
        tracing::info!(name, "put the last good state back");
        Ok(())
    }

    fn inspect(&self, map: &ConfigMap) -> anyhow::Result<()> {
        let (name, version) = (map.name_any(), map.resource_version().unwrap_or_default());
        if !is_sound(&name, &version) {
            self.kind.open(map)?;
            SOUND.lock().insert(name, version);
        }
        Ok(())
    }

    /// Makes sure that nothing is lost with the ConfigMap `name`, and returns the version that this holds for.
    async fn clear(&self, name: &str) -> kube::Result<Option<String>> {
        let Some(map) = self.api.get_opt(name).await? else { return Ok(None) };
        match self.inspect(&map) {
            Ok(()) => Ok(map.resource_version()),
            Err(why) => self.set_aside(&map, &why).await,
        }
    }

    async fn set_aside(&self, map: &ConfigMap, why: &anyhow::Error) -> kube::Result<Option<String>> {
        aside::keep(&self.api, self.kind, map, &format!("{why:#}")).await?;
        // Text under the blob's key would make every write invalid.
        if map.data.is_some() {
            return self.remove(&map.name_any(), map.resource_version()).await.map(|()| None);
        }
        Ok(map.resource_version())
    }

    fn wrap(&self, id: &str, blob: Vec<u8>, notes: Labels) -> ConfigMap {
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name(id)),
                labels: Some([(Kind::LABEL.into(), self.kind.name().into())].into()),
                annotations: Some(kind::sealed(&blob, notes)),
                ..ObjectMeta::default()
            },
            binary_data: Some([(kind::KEY.into(), ByteString(blob))].into()),
            ..ConfigMap::default()
        }
    }

    async fn write(&self, map: &mut ConfigMap, over: Option<String>) -> kube::Result<()> {
        map.metadata.resource_version = over;
        let written = self.api.patch_metadata(&map.name_any(), &applying(), &Patch::Apply(&*map)).await?;
        SOUND.lock().insert(map.name_any(), written.resource_version().unwrap_or_default());
        Ok(())
    }

    async fn remove(&self, name: &str, resource_version: Option<String>) -> kube::Result<()> {
        SOUND.lock().remove(name);
        let unchanged = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        self.api.delete_opt(name, &unchanged).await.map(drop)
    }
}

fn is_sound(name: &str, version: &str) -> bool {
    SOUND.lock().get(name).is_some_and(|sound| sound == version)
}

/// Server-side apply, as Wardkeep.
pub fn applying() -> PatchParams {
    PatchParams::apply(names::WARDKEEP).force()
}
