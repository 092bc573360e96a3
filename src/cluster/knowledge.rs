//! The gate's knowledge base in the cluster. The leader adds to it and a person may roll it back, so no write is blind.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use kube_runtime::watcher::Config;

use super::{Cache, Kind, Store};
use crate::access::knowledge::Knowledge;

const ID: &str = "access";

/// The one ConfigMap that holds the labelled requests and the retrained models.
pub struct KnowledgeStore {
    store: Store,
    client: Client,
    namespace: String,
}

impl KnowledgeStore {
    /// That of the Wardkeep in `namespace`.
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            store: Store::new(client, namespace, Kind::Knowledge),
            client: client.clone(),
            namespace: namespace.into(),
        }
    }

    /// What is stored, which at first is nothing. What cannot be read is an error.
    pub async fn get(&self) -> anyhow::Result<Knowledge> {
        decode(self.store.read(ID).await??.map(|(blob, _)| blob))
    }

    /// As [`get`](Self::get), but in place of what cannot be read it is the last that could.
    pub async fn last_good(&self) -> anyhow::Result<Knowledge> {
        decode(self.store.get(ID).await?)
    }

    /// Stores what `change` makes of it, if that differs. It fails if somebody else wrote in between.
    pub async fn update<T>(&self, change: impl FnOnce(&mut Knowledge) -> T) -> anyhow::Result<T> {
        let (blob, version) = self.store.read(ID).await??.unzip();
        let before = decode(blob)?;
        let mut after = before.clone();
        let result = change(&mut after);
        if after != before {
            self.store.put_over(ID, after.to_bytes(), version).await?;
        }
        Ok(result)
    }

    /// Watches it. The cache holds one item at most, which is `None` if it cannot be read.
    pub fn watch(&self) -> Cache<Option<Arc<Knowledge>>> {
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        Cache::watch(api, Config::default().labels(&self.store.selector()), |map: ConfigMap| {
            Knowledge::from_bytes(Kind::Knowledge.open(&map).ok()?).ok().map(Arc::new)
        })
    }
}

fn decode(blob: Option<Vec<u8>>) -> anyhow::Result<Knowledge> {
    Ok(blob.as_deref().map(Knowledge::from_bytes).transpose()?.unwrap_or_default())
}
