//! The leader looks at each stored object when it starts to lead, and whenever somebody else changes one. So damage is
//! found while the last good version is still to be had, and not at the next restart.

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, core::PartialObjectMeta};
use kube_runtime::{
    WatchStreamExt,
    watcher::{Config, watcher},
};
use tokio::time::sleep;

use super::{Operator, PASS};
use crate::cluster::{Kind, Process, Store, Tolerant, WATCH_SECONDS};

/// No further event comes for an object whose check failed. Nor may one that always fails hold up the others for long.
const ATTEMPTS: usize = 10;

pub async fn keep(operator: &Operator) {
    let Process { client, namespace, .. } = &operator.process;
    let maps = Api::<Tolerant<PartialObjectMeta<ConfigMap>>>::namespaced(client.clone(), namespace);
    let stored = Config::default().labels(Kind::LABEL).timeout(WATCH_SECONDS);
    let mut seen = watcher(maps, stored).default_backoff().applied_objects().boxed();
    while let Some(map) = seen.next().await {
        let Some((kind, map)) = map.ok().and_then(|map| Some((Kind::of(map.labels())?, map))) else { continue };
        let (name, version) = (map.name_any(), map.resource_version().unwrap_or_default());
        for _ in 0..ATTEMPTS {
            // One that has lost the Lease unawares would undo what a later version's leader writes.
            while !operator.holds_lease() {
                sleep(PASS).await;
            }
            let Err(error) = Store::new(client, namespace, kind).mend(&name, &version).await else { break };
            tracing::warn!(name, %error, "cannot check stored state");
            sleep(PASS).await;
        }
    }
}
