//! The trained models, a ConfigMap each. The operator keeps only their labels in memory, and fetches one when asked.

use std::{collections::HashMap, sync::Arc};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, core::PartialObjectMeta};
use kube_runtime::watcher::Config;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    cluster::{Cache, Process, Store},
    domain::{TrustScore, Workload},
    trust::Model,
};

const CARD: &str = "wardkeep.dev/model";

/// What one model describes: a container of a workload, or a log of a node pool, under one image. Replicas share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stream {
    pub workload: Workload,
    pub container: String,
    pub image: String,
}

impl Stream {
    fn id(&self) -> String {
        let Self { workload: Workload { namespace, kind, name }, container, image } = self;
        format!("{:.24x}", Sha256::digest(serde_json::json!([namespace, kind, name, container, image]).to_string()))
    }
}

/// What is known of a stored model without fetching it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub stream: Stream,
    pub templates: usize,
    pub events: usize,
    pub threshold: TrustScore,
    pub trained: Timestamp,
    /// Its ConfigMap's resource version.
    #[serde(skip)]
    pub version: String,
}

pub struct Models {
    store: Store,
    cards: Cache<Option<Arc<Card>>>,
}

impl Models {
    pub async fn watch(Process { client, namespace, .. }: &Process) -> Self {
        let store = Store::new(client, namespace, "model");
        let config = Config::default().labels(&store.selector());
        let cards =
            Cache::watch(Api::namespaced(client.clone(), namespace), config, |it: PartialObjectMeta<ConfigMap>| {
                let card = serde_json::from_str(it.annotations().get(CARD)?).ok()?;
                Some(Arc::new(Card { version: it.resource_version()?, ..card }))
            });
        cards.synced().await;
        Self { store, cards }
    }

    pub fn all(&self) -> HashMap<Stream, Arc<Card>> {
        self.cards.all().iter().filter_map(|card| Option::clone(card)).map(|card| (card.stream.clone(), card)).collect()
    }

    /// The stream of the same container whose model is the latest.
    pub fn predecessor(&self, stream: &Stream) -> Option<Stream> {
        let cards = self.all().into_values();
        let kin =
            cards.filter(|it| (&it.stream.workload, &it.stream.container) == (&stream.workload, &stream.container));
        kin.max_by_key(|card| card.trained).map(|card| card.stream.clone())
    }

    pub async fn fetch(&self, stream: &Stream) -> anyhow::Result<Vec<u8>> {
        self.store.get(&stream.id()).await?.context("the model is gone")
    }

    pub async fn save(&self, stream: &Stream, model: &Model) -> anyhow::Result<()> {
        let summary = model.summary();
        let (templates, events, threshold) = (summary.templates, summary.events, summary.threshold);
        let card = Card {
            stream: stream.clone(),
            templates,
            events,
            threshold,
            trained: Timestamp::now(),
            version: String::new(),
        };
        Ok(self
            .store
            .put(&stream.id(), model.to_bytes(), [(CARD.into(), serde_json::to_string(&card)?)].into())
            .await?)
    }

    pub async fn delete(&self, stream: &Stream) -> kube::Result<()> {
        self.store.delete(&stream.id()).await
    }
}
