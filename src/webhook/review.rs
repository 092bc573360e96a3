//! An AdmissionReview, read no further than a decision needs. The values of a Secret are never decoded.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::Pod,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use kube::core::admission::Operation;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::{
    cluster::PodView,
    domain::{Agent, Labels},
    formats::request::{Text, User},
};

/// The most JSON that is decoded into a tree, which can take forty times as much memory.
pub const TREE_LIMIT: usize = 1 << 20;

/// The request in an AdmissionReview. `S` is what a webhook reads of the objects' `spec`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a, S: Default + Deserialize<'de>")]
pub struct Review<'a, S> {
    pub uid: Text<'a>,
    kind: Kind<'a>,
    #[serde(default)]
    pub sub_resource: Text<'a>,
    #[serde(default)]
    pub name: Text<'a>,
    #[serde(default)]
    namespace: Text<'a>,
    pub operation: Operation,
    user_info: User<'a>,
    pub object: Option<Object<'a, S>>,
    pub old_object: Option<Object<'a, S>>,
    #[serde(default)]
    dry_run: bool,
    #[serde(skip)]
    body: &'a str,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Kind<'a> {
    kind: Text<'a>,
}

#[derive(Deserialize)]
struct Envelope<R> {
    request: R,
}

/// The object of a request, of whatever kind.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a, S: Default + Deserialize<'de>")]
pub struct Object<'a, S> {
    pub metadata: Metadata<'a>,
    pub spec: S,
    /// Of a Secret.
    pub r#type: Text<'a>,
    /// Of a request through `nodes/proxy`.
    pub path: Text<'a>,
}

/// What few decisions need is decoded when they ask for it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Metadata<'a> {
    pub name: Text<'a>,
    pub generate_name: Text<'a>,
    pub uid: Text<'a>,
    pub creation_timestamp: Option<&'a RawValue>,
    owner_references: Option<&'a RawValue>,
    annotations: Option<&'a RawValue>,
    labels: Option<&'a RawValue>,
    pub managed_fields: Option<&'a RawValue>,
}

/// A field that was put by, unless it is missing or malformed.
pub fn decoded<T: DeserializeOwned>(field: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

impl Metadata<'_> {
    pub fn labels(&self) -> Labels {
        decoded(self.labels).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        decoded::<BTreeMap<String, String>>(self.annotations)?.remove(key)
    }

    pub fn controller(&self) -> Option<OwnerReference> {
        let owners: Vec<OwnerReference> = decoded(self.owner_references.filter(|it| it.get().len() <= TREE_LIMIT))?;
        owners.into_iter().find(|owner| owner.controller == Some(true))
    }
}

impl<'a, S: Default + Deserialize<'a>> Review<'a, S> {
    pub fn parse(body: &'a [u8]) -> serde_json::Result<Self> {
        let body = str::from_utf8(body).map_err(serde::de::Error::custom)?;
        Ok(Self { body, ..serde_json::from_str::<Envelope<Self>>(body)?.request })
    }
}

impl<S> Review<'_, S> {
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn kind(&self) -> &str {
        &self.kind.kind
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// The caller's name.
    pub fn user(&self) -> &str {
        &self.user_info.username
    }

    pub fn agent(&self) -> Agent {
        self.user_info.agent()
    }

    /// The name of the pod that the caller's token is bound to.
    pub fn calling_pod(&self) -> Option<&str> {
        self.user_info.pod()
    }

    /// The pod under review, as far as its metadata tells: its name, its age and its workload.
    pub fn pod(&self) -> Option<PodView> {
        let metadata = &self.object.as_ref()?.metadata;
        let name = if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name };
        let metadata = ObjectMeta {
            name: Some(name.to_string()),
            namespace: Some(self.namespace.to_string()),
            labels: Some(metadata.labels()),
            owner_references: Some(Vec::from_iter(metadata.controller())),
            creation_timestamp: Some(Time(decoded(metadata.creation_timestamp).unwrap_or_else(Timestamp::now))),
            ..ObjectMeta::default()
        };
        Some(Pod { metadata, ..Pod::default() }.into())
    }

    /// The whole spec of the new object, for which the review is read again.
    pub fn whole_spec(&self) -> Option<Value> {
        #[derive(Deserialize)]
        struct Request {
            object: Whole,
        }
        #[derive(Deserialize)]
        struct Whole {
            spec: Value,
        }
        Some(serde_json::from_str::<Envelope<Request>>(self.body).ok()?.request.object.spec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::pod::Spec;

    #[test]
    fn deep_managed_fields_hide_nothing_of_an_object() {
        let deep =
            format!(r#"{{"managedFields": [{{"fieldsV1": {}0{}}}]}}"#, r#"{"f:a":"#.repeat(5000), "}".repeat(5000));
        let body = format!(
            r#"{{"request": {{"uid": "u", "kind": {{"kind": "StatefulSet"}}, "operation": "CREATE", "userInfo": {{}},
            "object": {{"metadata": {deep}, "spec": {{"template": {{"metadata": {deep}, "spec": {{
            "imagePullSecrets": [{{"name": "keys"}}]}}}}}}}}}}}}"#
        );
        let review = Review::<Spec>::parse(body.as_bytes()).unwrap();
        assert!(review.pod().is_some());
        assert_eq!(review.object.unwrap().spec.references("n")[0].to_string(), "Secret n/keys");
    }
}
