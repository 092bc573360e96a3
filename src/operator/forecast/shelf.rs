//! Keeps each namespace's history of signals in a ConfigMap of its own, for the next leader.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::ListParams};

use super::{Namespaces, SHARE, TIMEOUT};
use crate::{
    cluster::{Kind, Process, Store},
    domain::Labels,
    forecast::Watch,
};

/// No ConfigMap is written more often than this.
const REST: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(3);
/// How many writes a leader that is stopping has in flight.
const AT_ONCE: usize = 32;

pub struct Shelf {
    maps: Api<ConfigMap>,
    store: Store,
    /// The namespaces that may have a ConfigMap, and when this leader last tried to write it.
    stored: HashMap<String, Option<Instant>>,
}

impl Shelf {
    pub fn new(Process { client, namespace, .. }: &Process) -> Self {
        let (maps, store) = (Api::namespaced(client.clone(), namespace), Store::new(client, namespace, Kind::Forecast));
        Self { maps, store, stored: HashMap::new() }
    }

    /// Waits until it has read everything, since a history that was started anew would overwrite the stored one.
    pub async fn restore(&mut self) -> HashMap<String, Watch> {
        loop {
            match self.read().await {
                Ok(watches) => return watches,
                Err(error) => tracing::warn!(%error, "cannot restore the forecast's histories"),
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn read(&mut self) -> anyhow::Result<HashMap<String, Watch>> {
        let (mut watches, prefix) = (HashMap::new(), self.store.name(""));
        for map in self.maps.list_metadata(&ListParams::default().labels(&self.store.selector())).await? {
            let Some(namespace) = map.name_any().strip_prefix(&prefix).map(str::to_owned) else { continue };
            if let Some(blob) = self.store.get(&namespace).await? {
                watches.insert(namespace.clone(), Watch::load(&blob)?);
            }
            self.stored.insert(namespace, None);
        }
        Ok(watches)
    }

    /// Writes the histories that are worth it, and deletes those of namespaces that are no longer covered.
    pub async fn tend(&mut self, namespaces: &mut Namespaces) {
        let started = Instant::now();
        let may_write =
            |tried: Option<Instant>| started.elapsed() < SHARE && tried.is_none_or(|it| it.elapsed() > REST);
        for (name, watched) in namespaces.iter_mut() {
            if watched.watch.is_worth_storing() && may_write(self.stored.get(name).copied().flatten()) {
                self.stored.insert(name.clone(), Some(Instant::now()));
                if self.put(name, &watched.watch).await {
                    watched.watch.mark_stored();
                }
            }
        }
        let gone: Vec<_> = self.stored.keys().filter(|name| !namespaces.contains_key(*name)).cloned().collect();
        for namespace in gone.into_iter().take_while(|_| started.elapsed() < SHARE) {
            // One that is left behind is found by the next leader.
            self.stored.remove(&namespace);
            if let Err(error) = self.store.delete(&namespace).await {
                tracing::warn!(namespace, %error, "cannot delete a history of signals");
            }
        }
    }

    /// Writes every history that there is time for.
    pub async fn put_all(&self, namespaces: &Namespaces) {
        let writes = namespaces.iter().map(|(name, watched)| self.put(name, &watched.watch)).collect();
        let left = undone_after(TIMEOUT, writes).await;
        if left > 0 {
            tracing::warn!(left, "some histories of signals were not stored, and lose their latest steps");
        }
    }

    /// Says whether it was stored.
    async fn put(&self, namespace: &str, watch: &Watch) -> bool {
        let stored = self.store.put(namespace, watch.save(), Labels::new()).await;
        stored.inspect_err(|error| tracing::warn!(namespace, %error, "cannot store a history of signals")).is_ok()
    }
}

/// Runs `writes` side by side, and counts those that failed or ran out of time.
async fn undone_after(limit: Duration, writes: Vec<impl Future<Output = bool>>) -> usize {
    let all = writes.len();
    let ended = stream::iter(writes).buffer_unordered(AT_ONCE).take_until(tokio::time::sleep(limit));
    all - ended.collect::<Vec<_>>().await.into_iter().filter(|&stored| stored).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_that_hangs_holds_up_no_other_and_is_counted_with_those_that_fail() {
        let write = |number: usize| async move { if number == 0 { std::future::pending().await } else { number > 1 } };
        assert_eq!(undone_after(Duration::from_millis(500), (0..100).map(write).collect()).await, 2);
    }
}
