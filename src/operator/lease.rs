//! Who holds a Lease, as the API server last told this replica.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_runtime::watcher::Config;

use crate::cluster::{Cache, Process};

pub struct LeaseWatch(Cache<Option<(String, Timestamp)>>);

impl LeaseWatch {
    pub async fn start(process: &Process, name: &str) -> Self {
        let api = Api::namespaced(process.client.clone(), &process.namespace);
        let cache = Cache::watch(api, Config::default().fields(&format!("metadata.name={name}")), |lease: Lease| {
            let spec = lease.spec?;
            spec.holder_identity.filter(|holder| !holder.is_empty()).zip(spec.renew_time.map(|time| time.0))
        });
        cache.synced().await;
        Self(cache)
    }

    pub fn exists(&self) -> bool {
        !self.0.all().is_empty()
    }

    /// Its holder, and when that last renewed it.
    pub fn holder(&self) -> Option<(String, Timestamp)> {
        self.0.all().first().and_then(|holder| Option::clone(holder))
    }
}
