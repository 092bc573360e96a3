//! The gate's knowledge base in the cluster. The leader adds to it and a person may roll it back, so no write is blind.

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use kube_runtime::watcher::Config;

use super::{Cache, Store};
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
        Self { store: Store::new(client, namespace, "knowledge"), client: client.clone(), namespace: namespace.into() }
    }

    /// What is stored, which at first is nothing.
    pub async fn get(&self) -> anyhow::Result<Knowledge> {
        decode(self.store.get(ID).await?.as_deref())
    }

    /// Stores what `change` makes of it, if that differs. It fails if somebody else wrote in between.
    pub async fn update<T>(&self, change: impl FnOnce(&mut Knowledge) -> T) -> anyhow::Result<T> {
        let (blob, version) = self.store.get_versioned(ID).await?.unzip();
        let before = decode(blob.as_deref())?;
        let mut after = before.clone();
        let result = change(&mut after);
        if after != before {
            self.store.put_over(ID, after.to_bytes(), version).await?;
        }
        Ok(result)
    }

    /// Watches it. The cache holds one item at most, and what cannot be read counts as nothing.
    pub fn watch(&self) -> Cache<Knowledge> {
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        Cache::watch(api, Config::default().labels(&self.store.selector()), |map: ConfigMap| {
            decode(Some(&Store::blob(map))).unwrap_or_else(|error| {
                tracing::error!(error = format!("{error:#}"), "the shipped model serves");
                Knowledge::default()
            })
        })
    }
}

fn decode(blob: Option<&[u8]>) -> anyhow::Result<Knowledge> {
    let knowledge = blob.map(Knowledge::from_bytes).transpose();
    Ok(knowledge
        .context("cannot read the ConfigMap wardkeep-knowledge-access; delete it to start anew")?
        .unwrap_or_default())
}
