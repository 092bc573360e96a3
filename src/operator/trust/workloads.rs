//! The workloads that carry annotations, and that keep their profile while they have no pod. Only metadata is watched.

use std::sync::Arc;

use futures::future::join_all;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::PartialObjectMeta,
};
use kube_runtime::watcher::Config;

use crate::{
    cluster::{Annotations, Cache},
    domain::Workload,
};

const KINDS: [(&str, &str); 5] =
    [("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "CronJob"), ("batch", "Job")];

/// The API of one of the watched kinds, or else of pods.
pub fn resource(kind: &str) -> ApiResource {
    let (group, kind) = KINDS.into_iter().find(|&(_, known)| known == kind).unwrap_or(("", "Pod"));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

/// What is known of a workload from its own object.
#[derive(Clone, Default)]
pub struct WorkloadView {
    pub workload: Workload,
    pub annotations: Annotations,
    /// A CronJob's present template, which its pods do not name.
    pub revision: Option<String>,
}

pub struct Workloads([Cache<WorkloadView>; KINDS.len()]);

impl Workloads {
    pub async fn watch(client: &Client) -> Self {
        let caches = KINDS.map(|(_, kind)| {
            let api = Api::all_with(client.clone(), &resource(kind));
            Cache::watch(api, Config::default(), move |it: PartialObjectMeta<DynamicObject>| {
                let (namespace, name) = (it.namespace().unwrap_or_default(), it.name_any());
                let revision = it.uid().zip(it.metadata.generation).filter(|_| kind == "CronJob");
                let revision = revision.map(|(uid, generation)| format!("{uid}/{generation}"));
                let workload = Workload { namespace, kind: kind.into(), name };
                WorkloadView { workload, annotations: Annotations::on(&it.metadata), revision }
            })
        });
        join_all(caches.iter().map(Cache::synced)).await;
        Self(caches)
    }

    pub fn all(&self) -> Vec<Arc<WorkloadView>> {
        self.0.iter().flat_map(Cache::all).collect()
    }
}
