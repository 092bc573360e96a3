//! An in-memory copy of one kind of object, reduced to what Wardkeep reads and kept current by a watch.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use kube::{Api, Resource, ResourceExt};
use kube_runtime::watcher::{Config, DefaultBackoff, Event, watcher};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::Tolerant;

/// A watch is renewed this often, which is how one whose API server vanished without a word is found out.
pub const WATCH_SECONDS: u32 = 60;
/// The webhooks decide from the caches meanwhile, so a failed watch never waits the minute that kube would come to.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The namespace (empty at cluster scope) and the name.
type Key = (String, String);

/// Digests of every watched object. Clones share them.
pub struct Cache<T> {
    items: Arc<RwLock<BTreeMap<Key, Arc<T>>>>,
    synced: watch::Receiver<bool>,
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), synced: self.synced.clone() }
    }
}

/// What the API server can be asked to watch.
pub trait Watchable: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watchable for K {}

impl<T: Send + Sync + 'static> Cache<T> {
    /// Watches for as long as the runtime lives, keeping `digest` of each object.
    pub fn watch<K: Watchable>(
        api: Api<Tolerant<K>>,
        config: Config,
        digest: impl Fn(K) -> T + Send + 'static,
    ) -> Self {
        Self::watch_with(api, config, digest, |_, _| ())
    }

    /// As [`watch`](Self::watch), and after each change calls `changed` with the digests before and after.
    pub fn watch_with<K: Watchable>(
        api: Api<Tolerant<K>>,
        config: Config,
        digest: impl Fn(K) -> T + Send + 'static,
        mut changed: impl FnMut(Option<&T>, Option<&T>) + Send + 'static,
    ) -> Self {
        let (announce, synced) = watch::channel(false);
        let cache = Self { items: Arc::default(), synced };
        let items = cache.items.clone();
        tokio::spawn(async move {
            let resource = api.resource_url().to_owned();
            let (mut events, mut pauses) =
                (watcher(api, config.timeout(WATCH_SECONDS)).boxed(), DefaultBackoff::default());
            // During a relist: what was known before it and has not come by yet.
            let mut missing = HashSet::new();
            while let Some(event) = events.next().await {
                let gone = match event {
                    Ok(Event::Init) => {
                        missing = items.read().keys().cloned().collect();
                        continue;
                    }
                    Ok(Event::Apply(object) | Event::InitApply(object)) => {
                        let (key, new) = (key(&object), Arc::new(digest(object.0)));
                        missing.remove(&key);
                        let old = items.write().insert(key, new.clone());
                        changed(old.as_deref(), Some(&new));
                        continue;
                    }
                    Ok(Event::Delete(object)) => HashSet::from([key(&object)]),
                    Ok(Event::InitDone) => std::mem::take(&mut missing),
                    Err(error) => {
                        tracing::warn!(resource, %error, "a watch failed and will be retried");
                        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE)).await;
                        continue;
                    }
                };
                for key in gone {
                    let old = items.write().remove(&key);
                    changed(old.as_deref(), None);
                }
                announce.send_replace(true);
            }
        });
        cache
    }

    /// Waits until the first list is complete.
    pub async fn synced(&self) {
        // The sender lives as long as the watch, which never ends.
        _ = self.synced.clone().wait_for(|&synced| synced).await;
    }

    /// One object's digest; `namespace` is empty at cluster scope.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.items.read().get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    /// The digests in one namespace.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<T>> {
        let items = self.items.read();
        let from_its_first = items.range((namespace.to_owned(), String::new())..);
        from_its_first.take_while(|(key, _)| key.0 == namespace).map(|(_, item)| item.clone()).collect()
    }

    /// Every digest, by namespace and name.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.items.read().values().cloned().collect()
    }
}

fn key(object: &impl Resource) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}
