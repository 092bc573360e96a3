//! Keeps the access history in the cluster, a ConfigMap a shard. Only shards that changed are written.

use std::time::Duration;

use parking_lot::RwLock;

use super::Operator;
use crate::{
    cluster::{Kind, Store, every},
    domain::Labels,
    engine::History,
};

/// At most this much history is lost if every replica dies at once.
const INTERVAL: Duration = Duration::from_secs(10);

pub struct Checkpoint {
    store: Store,
    /// The revision at which this replica last found each shard stored.
    saved: [Option<u64>; History::SHARDS],
}

impl Checkpoint {
    /// Reads the stored history into the operator's.
    pub async fn restore(operator: &Operator) -> kube::Result<Self> {
        let store = Store::new(&operator.process.client, &operator.process.namespace, Kind::History);
        for shard in 0..History::SHARDS {
            if let Some(blob) = store.get(&shard.to_string()).await? {
                operator.context.desk.history.write().import(&blob).expect("the store hands out only what can be read");
            }
        }
        Ok(Self { store, saved: [None; History::SHARDS] })
    }

    pub async fn keep(&mut self, operator: &Operator) {
        let mut ticks = every(INTERVAL);
        loop {
            ticks.tick().await;
            // One that was frozen or cut off must not write over its successor's.
            if operator.holds_lease() {
                self.save(operator).await;
            }
        }
    }

    pub async fn save(&mut self, operator: &Operator) {
        for shard in 0..History::SHARDS {
            if let Err(error) = self.save_shard(&operator.context.desk.history, shard).await {
                return tracing::warn!(%error, "cannot store the access history");
            }
        }
    }

    async fn save_shard(&mut self, history: &RwLock<History>, shard: usize) -> kube::Result<()> {
        let revision = Some(history.read().revision(shard));
        if revision == self.saved[shard] {
            return Ok(());
        }
        let (id, blob) = (shard.to_string(), history.read().export(shard));
        // A new leader does not know what the last one had stored, and looks.
        let is_stored = self.saved[shard].is_none()
            && blob == self.store.get(&id).await?.unwrap_or_else(|| History::default().export(shard));
        if !is_stored {
            self.store.put(&id, blob, Labels::new()).await?;
        }
        self.saved[shard] = revision;
        Ok(())
    }
}
