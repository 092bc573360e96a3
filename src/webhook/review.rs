//! An AdmissionReview, read no further than a decision needs.

use jiff::Timestamp;
use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::Pointer};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
use serde::de::Error;
use serde_json::Value;

use crate::{
    cluster::PodView,
    domain::{AccessRequest, Agent, Verb, Workload},
    formats,
};

/// The request in an AdmissionReview.
pub struct Review(AdmissionRequest<DynamicObject>);

impl Review {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        let review: AdmissionReview<DynamicObject> = serde_json::from_slice(body)?;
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
        Some((namespace, user.extra.as_ref()?.get(crate::cluster::POD_NAME_CLAIM)?.first()?))
    }

    /// The pod under review.
    pub fn pod(&self) -> Option<PodView> {
        let mut pod: Pod = self.0.object.clone()?.try_parse().ok()?;
        pod.metadata.namespace.clone_from(&self.0.namespace);
        Some(pod.into())
    }

    /// The data that the request reaches. `running` finds a pod by name, since exec and its kin carry no spec.
    pub fn access(&self, at: Timestamp, running: impl FnOnce(&str) -> Option<PodView>) -> Option<AccessRequest> {
        let (verb, workload, objects) =
            match (self.0.sub_resource.as_deref().unwrap_or_default(), self.0.kind.kind.as_str()) {
                ("exec" | "attach" | "portforward", _) => {
                    running(&self.0.name).map(|pod| (Verb::Enter, pod.workload, pod.objects))?
                }
                ("ephemeralcontainers", _) => self.pod().map(|pod| (Verb::Enter, pod.workload, pod.objects))?,
                (_, "Pod") => self.pod().map(|pod| (Verb::Mount, pod.workload, pod.objects))?,
                (_, kind) => {
                    let workload =
                        Workload { namespace: self.namespace().into(), kind: kind.into(), name: self.0.name.clone() };
                    (Verb::Mount, workload, formats::pod::references(self.namespace(), &self.template()?))
                }
            };
        Some(AccessRequest { at, agent: self.agent(), verb, objects, workload: Some(workload) })
    }

    fn template(&self) -> Option<PodSpec> {
        formats::pod::spec_of(self.0.object.as_ref()?.data.clone())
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
