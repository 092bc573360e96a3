//! Copies what the statuses say into OpenReports, in clusters that have those resources.

mod content;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch},
};
use serde_json::{Value, json};

use super::Operator;
use crate::cluster::{applying, every, names};

const GROUP: &str = "openreports.io";
const VERSION: &str = "v1alpha1";
const INTERVAL: Duration = Duration::from_secs(5);
const WRITES_PER_PASS: usize = 50;

/// The leader's loop. The resources may be installed and removed while it runs.
pub async fn keep(operator: &Operator) {
    let client = &operator.process.client;
    let (mut namespaced, mut cluster_wide) = (Shelf::new(client, "Report"), Shelf::new(client, "ClusterReport"));
    let mut ticks = every(INTERVAL);
    loop {
        ticks.tick().await;
        let pass = async {
            if !operator.holds_lease() || !client.list_api_groups().await?.groups.iter().any(|it| it.name == GROUP) {
                return Ok(());
            }
            let coverage = &operator.context.coverage;
            let governing = |namespace: &str| coverage.policy(namespace).map(|it| it.name.clone());
            namespaced.store(content::of_profiles(&operator.context.profiles.all(), governing)).await?;
            cluster_wide
                .store(content::of_policies(&coverage.resources()).map(|it| (String::new(), it)).into_iter().collect())
                .await
        };
        if let Err(error) = pass.await {
            tracing::warn!(%error, "cannot list the reports");
        }
    }
}

/// Wardkeep's reports of one kind, by namespace.
struct Shelf {
    client: Client,
    resource: ApiResource,
    /// The last attempt at each, and the resource version that it left.
    sent: HashMap<String, (Value, Option<String>)>,
}

impl Shelf {
    fn new(client: &Client, kind: &str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind));
        Self { client: client.clone(), resource, sent: HashMap::new() }
    }

    fn api(&self, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &self.resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
        }
    }

    /// Writes the reports that differ from `wanted`, also where someone else changed them, and deletes the rest.
    async fn store(&mut self, wanted: BTreeMap<String, Value>) -> kube::Result<()> {
        let ours = ListParams::default().fields(&format!("metadata.name={}", names::WARDKEEP));
        let found = self.api("").list_metadata(&ours).await?.into_iter();
        let found: HashMap<_, _> =
            found.map(|it| (it.namespace().unwrap_or_default(), it.resource_version())).collect();
        self.sent.retain(|namespace, _| wanted.contains_key(namespace));

        let obsolete = found.keys().filter(|namespace| !wanted.contains_key(*namespace));
        for namespace in obsolete.take(WRITES_PER_PASS) {
            if let Err(error) = self.api(namespace).delete_opt(names::WARDKEEP, &DeleteParams::default()).await {
                tracing::warn!(namespace, %error, "cannot delete a report");
            }
        }
        let is_stored = |(namespace, content): &(String, Value)| {
            self.sent
                .get(namespace)
                .is_some_and(|(sent, version)| sent == content && found.get(namespace) == Some(version))
        };
        let mut stale: Vec<_> = wanted.into_iter().filter(|it| !is_stored(it)).collect();
        // Those that were refused last time go last, so that they crowd out no others.
        stale.sort_by_key(|(namespace, _)| self.sent.get(namespace).is_some_and(|(_, version)| version.is_none()));
        for (namespace, content) in stale.into_iter().take(WRITES_PER_PASS) {
            let version = self.write(&namespace, content.clone()).await;
            let version = version.inspect_err(|error| tracing::warn!(namespace, %error, "cannot write a report"));
            self.sent.insert(namespace, (content, version.ok().flatten()));
        }
        Ok(())
    }

    async fn write(&self, namespace: &str, mut report: Value) -> kube::Result<Option<String>> {
        report["apiVersion"] = json!(self.resource.api_version);
        report["kind"] = json!(self.resource.kind);
        report["metadata"] =
            json!({"name": names::WARDKEEP, "labels": {"app.kubernetes.io/managed-by": names::WARDKEEP}});
        let stored = self.api(namespace).patch_metadata(names::WARDKEEP, &applying(), &Patch::Apply(report)).await?;
        Ok(stored.resource_version())
    }
}
