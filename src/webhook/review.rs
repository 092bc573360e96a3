//! An AdmissionReview, read no further than a decision needs. The values of a Secret are never decoded.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Pod, PodSpec},
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::core::admission::Operation;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    cluster::{PodView, Tolerant},
    domain::Agent,
    formats::{self, pod::Spec},
};

/// The request in an AdmissionReview.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Review<'a> {
    uid: String,
    kind: Kind,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    namespace: String,
    pub operation: Operation,
    user_info: UserInfo,
    pub object: Option<Object<'a>>,
    pub old_object: Option<Object<'a>>,
    #[serde(default)]
    dry_run: bool,
    #[serde(skip)]
    body: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: String,
    groups: Vec<String>,
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    #[serde(rename = "authentication.kubernetes.io/pod-name")]
    pod_name: Vec<String>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

#[derive(Deserialize)]
struct Envelope<R> {
    request: R,
}

/// The object of a request, of whatever kind.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Object<'a> {
    pub metadata: Metadata<'a>,
    /// The part of its spec that leads to data.
    pub spec: Spec<'a>,
    /// The review that it is in, and whether it is the old object there.
    #[serde(skip)]
    place: (&'a str, bool),
    /// Of a Secret.
    pub r#type: String,
    /// Of a request through `nodes/proxy`.
    pub path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Metadata<'a> {
    pub name: String,
    pub generate_name: String,
    pub uid: String,
    pub owner_references: Vec<OwnerReference>,
    annotations: Option<&'a RawValue>,
    labels: Option<&'a RawValue>,
    pub managed_fields: Option<&'a RawValue>,
}

impl Metadata<'_> {
    pub fn labels(&self) -> BTreeMap<String, String> {
        self.labels.and_then(|labels| serde_json::from_str(labels.get()).ok()).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        serde_json::from_str::<BTreeMap<String, String>>(self.annotations?.get()).ok()?.remove(key)
    }
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> serde_json::Result<Self> {
        let body = str::from_utf8(body).map_err(serde::de::Error::custom)?;
        let mut review = Self { body, ..serde_json::from_str::<Envelope<Self>>(body)?.request };
        review.object.iter_mut().for_each(|object| object.place = (body, false));
        review.old_object.iter_mut().for_each(|object| object.place = (body, true));
        Ok(review)
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn kind(&self) -> &str {
        &self.kind.kind
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn agent(&self) -> Agent {
        Agent { name: self.user_info.username.clone(), groups: self.user_info.groups.clone() }
    }

    /// The name of the pod that the caller's token is bound to.
    pub fn calling_pod(&self) -> Option<&str> {
        Some(self.user_info.extra.pod_name.first()?)
    }

    /// The pod spec in `object`, which is the new or the old one of a pod or workload.
    pub fn pod_spec(&self, object: &Object<'_>) -> Option<PodSpec> {
        formats::pod::spec_of(json!({"spec": object.spec()?}))
    }

    /// The whole of the pod under review.
    pub fn pod(&self) -> Option<PodView> {
        #[derive(Deserialize)]
        struct Request {
            object: Tolerant<Pod>,
        }
        let mut pod = serde_json::from_str::<Envelope<Request>>(self.body).ok()?.request.object.0;
        pod.metadata.namespace = Some(self.namespace.clone());
        pod.metadata.creation_timestamp.get_or_insert_with(|| Time(Timestamp::now()));
        Some(pod.into())
    }

    pub fn allow(&self) -> Response {
        Response { uid: self.uid.clone(), allowed: true, ..Response::default() }
    }

    pub fn warn(&self, warning: String) -> Response {
        Response { warnings: vec![warning], ..self.allow() }
    }

    pub fn deny(&self, why: impl ToString) -> Response {
        let status = json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": why.to_string()});
        Response { allowed: false, status: Some(status), ..self.allow() }
    }

    /// Allows the request, with the field at each path set.
    pub fn set<'p>(&self, fields: impl IntoIterator<Item = (&'p str, Value)>) -> Response {
        let patch: Value =
            fields.into_iter().map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
        Response {
            patch: Some(BASE64_STANDARD.encode(patch.to_string())),
            patch_type: Some("JSONPatch"),
            ..self.allow()
        }
    }
}

impl Object<'_> {
    /// Its whole spec, for which the review is read again.
    pub fn spec(&self) -> Option<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Request {
            object: Option<Whole>,
            old_object: Option<Whole>,
        }
        #[derive(Deserialize)]
        struct Whole {
            spec: Option<Value>,
        }
        let (body, is_old) = self.place;
        let Request { object, old_object } = serde_json::from_str::<Envelope<_>>(body).ok()?.request;
        if is_old { old_object } else { object }?.spec
    }
}

/// The answer to a review.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    /// The API server puts these into the request's audit event, after the webhook's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<&'static str, String>,
}

impl Response {
    pub fn into_review(self) -> impl Serialize {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Review {
            api_version: &'static str,
            kind: &'static str,
            response: Response,
        }
        Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self }
    }
}
