//! The trained models, a ConfigMap each. The operator keeps only their labels in memory, and fetches one when asked.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, core::PartialObjectMeta};
use kube_runtime::watcher::Config;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::streams::{Card, Cards, Stream};
use crate::{
    cluster::{Cache, Kind, Process, Store},
    domain::Workload,
    trust::Model,
};

const CARD: &str = "wardkeep.dev/model";

/// What a stream's model is stored under.
fn key(Stream { workload: Workload { namespace, kind, name }, container, image, launch }: &Stream) -> String {
    let launch = launch.iter().flat_map(|it| [json!(it.revision), json!(it.settings)]);
    let parts: Value =
        [namespace, kind, name, container, image].map(|it| json!(it)).into_iter().chain(launch).collect();
    format!("{:.24x}", Sha256::digest(parts.to_string()))
}

pub struct Models {
    store: Store,
    cards: Cache<Option<Arc<Card>>>,
}

impl Models {
    pub async fn watch(Process { client, namespace, .. }: &Process) -> Self {
        let store = Store::new(client, namespace, Kind::Model);
        let config = Config::default().labels(&store.selector());
        let cards =
            Cache::watch(Api::namespaced(client.clone(), namespace), config, |it: PartialObjectMeta<ConfigMap>| {
                let card = serde_json::from_str(it.annotations().get(CARD)?).ok()?;
                Some(Arc::new(Card { version: it.resource_version()?, ..card }))
            });
        cards.synced().await;
        Self { store, cards }
    }

    pub fn all(&self) -> Cards {
        self.cards.all().iter().filter_map(|card| Option::clone(card)).map(|card| (card.stream.clone(), card)).collect()
    }

    /// The stream whose model a new one starts from: its own, or else the latest of its container.
    pub fn predecessor(&self, stream: &Stream) -> Option<Arc<Stream>> {
        let cards = self.all().into_values();
        let kin =
            cards.filter(|it| (&it.stream.workload, &it.stream.container) == (&stream.workload, &stream.container));
        kin.max_by_key(|card| (*card.stream == *stream, card.trained)).map(|card| card.stream.clone())
    }

    pub async fn fetch(&self, stream: &Stream) -> anyhow::Result<Vec<u8>> {
        self.store.get(&key(stream)).await?.context("the model is gone")
    }

    pub async fn save(&self, stream: &Arc<Stream>, model: &Model) -> anyhow::Result<()> {
        let summary = model.summary();
        let (templates, events, threshold) = (summary.templates, summary.events, summary.threshold);
        let card = Card {
            stream: stream.clone(),
            templates,
            events,
            threshold,
            trained: Timestamp::now(),
            is_provisional: model.is_provisional(),
            version: String::new(),
        };
        Ok(self
            .store
            .put(&key(stream), model.to_bytes(), [(CARD.into(), serde_json::to_string(&card)?)].into())
            .await?)
    }

    pub async fn delete(&self, stream: &Stream) -> kube::Result<()> {
        self.store.delete(&key(stream)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_without_a_launch_still_names_its_model() {
        let workload = json!({"namespace": "n", "kind": "Job", "name": "j"});
        let stream = json!({"workload": workload, "container": "c", "image": "i"});
        let card = json!({"stream": stream, "templates": 1, "events": 1, "threshold": 50, "trained": Timestamp::MAX});
        let card: Card = serde_json::from_value(card).unwrap();
        assert_eq!(key(&card.stream), format!("{:.24x}", Sha256::digest(r#"["n","Job","j","c","i"]"#)));
    }
}
