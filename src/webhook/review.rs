//! An AdmissionReview, read no further than a decision needs.

use jiff::Timestamp;
use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::Pointer};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use serde::de::Error;
use serde_json::Value;

use crate::{
    cluster::{POD_NAME_CLAIM, PodView, Tolerant},
    domain::{AccessRequest, Agent, DataObject, Verb, Workload},
    formats,
};

/// The request in an AdmissionReview.
pub struct Review(AdmissionRequest<Tolerant<DynamicObject>>);

impl Review {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        let review: AdmissionReview<Tolerant<DynamicObject>> = serde_json::from_slice(body)?;
        review.try_into().map(Self).map_err(serde_json::Error::custom)
    }

    pub fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or_default()
    }

    pub fn is_dry_run(&self) -> bool {
        self.0.dry_run
    }

    pub fn agent(&self) -> Agent {
        let user = &self.0.user_info;
        Agent { name: user.username.clone().unwrap_or_default(), groups: user.groups.clone().unwrap_or_default() }
    }

    /// The namespace and name of the pod that the caller's token is bound to.
    pub fn calling_pod(&self) -> Option<(&str, &str)> {
        let user = &self.0.user_info;
        let (namespace, _) = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some((namespace, user.extra.as_ref()?.get(POD_NAME_CLAIM)?.first()?))
    }

    /// The pod under review.
    pub fn pod(&self) -> Option<PodView> {
        let mut pod: Pod = self.0.object.clone()?.0.try_parse().ok()?;
        pod.metadata.namespace.clone_from(&self.0.namespace);
        Some(pod.into())
    }

    /// The data that the request reaches. `running` finds a pod by name, since exec and its kin carry no spec.
    pub fn access(
        &self,
        at: Timestamp,
        by_deputy: bool,
        running: impl FnOnce(&str) -> Option<PodView>,
    ) -> Option<AccessRequest> {
        let entered = |pod: PodView| (Verb::Enter, pod.workload, pod.objects);
        let (verb, workload, objects) = match self.0.sub_resource.as_deref().unwrap_or_default() {
            "exec" | "attach" | "portforward" => entered(running(&self.0.name)?),
            "ephemeralcontainers" => entered(self.pod()?),
            _ => (Verb::Mount, self.workload(by_deputy), self.holdings(self.0.object.as_ref()?)?.1),
        };
        Some(AccessRequest { at, agent: self.agent(), verb, objects, workload: Some(workload) })
    }

    /// In an update of a workload's template: the workload, its ServiceAccount and the data that it held before.
    pub fn held_before(&self) -> Option<(Workload, String, Vec<DataObject>)> {
        let old = self.0.old_object.as_ref().filter(|_| self.0.kind.kind != "Pod")?;
        self.holdings(old).map(|(account, objects)| (self.workload(false), account, objects))
    }

    /// Anyone can write an owner reference, so only a deputy's is believed. With it, a controller's pods and
    /// ReplicaSets count as the one workload that they belong to.
    fn workload(&self, by_deputy: bool) -> Workload {
        let owners = self.0.object.iter().flat_map(|object| object.owner_references());
        let owner = owners.filter(|_| by_deputy).find(|owner| owner.controller == Some(true));
        let (kind, name) = match owner {
            Some(owner) if matches!(self.0.kind.kind.as_str(), "Pod" | "ReplicaSet") => (&owner.kind, &owner.name),
            _ => (&self.0.kind.kind, &self.0.name),
        };
        Workload { namespace: self.namespace().into(), kind: kind.clone(), name: name.clone() }
    }

    fn holdings(&self, Tolerant(object): &Tolerant<DynamicObject>) -> Option<(String, Vec<DataObject>)> {
        let spec = formats::pod::spec_of(object.data.clone())?;
        Some((
            formats::pod::service_account(self.namespace(), &spec),
            formats::pod::references(self.namespace(), &spec),
        ))
    }

    pub fn allow(&self) -> AdmissionResponse {
        AdmissionResponse::from(&self.0)
    }

    pub fn warn(&self, warning: String) -> AdmissionResponse {
        let mut response = self.allow();
        response.warnings = Some(vec![warning]);
        response
    }

    pub fn deny(&self, why: impl ToString) -> AdmissionResponse {
        let mut response = self.allow().deny(why);
        (response.result.code, response.result.reason) = (403, "Forbidden".into());
        response
    }

    /// Allows the request, with the field at `path` set.
    pub fn set(&self, path: &'static str, value: Value) -> AdmissionResponse {
        let add = AddOperation { path: Pointer::from_static(path).to_buf(), value };
        self.allow().with_patch(Patch(vec![PatchOperation::Add(add)])).expect("JSON values serialise")
    }
}
