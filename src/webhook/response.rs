//! The answer to an AdmissionReview.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use warp::{Reply, reply};

use crate::domain::{Cause, Verdict};

/// What a webhook makes of a request.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Annotations>,
}

#[derive(Serialize)]
struct Annotations {
    #[serde(serialize_with = "in_words")]
    verdict: (Verdict, Cause),
}

fn in_words<S: Serializer>((verdict, cause): &(Verdict, Cause), serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{verdict} {cause}"))
}

impl Response {
    pub fn allow() -> Self {
        Self { allowed: true, ..Self::default() }
    }

    pub fn warn(warning: String) -> Self {
        Self { warnings: vec![warning], ..Self::allow() }
    }

    pub fn deny(why: impl ToString) -> Self {
        let status = json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": why.to_string()});
        Self { status: Some(status), ..Self::default() }
    }

    /// Allows the request, with the field at each path set.
    pub fn set<'p>(fields: impl IntoIterator<Item = (&'p str, Value)>) -> Self {
        let patch: Value =
            fields.into_iter().map(|(path, value)| json!({"op": "add", "path": path, "value": value})).collect();
        Self { patch: Some(BASE64_STANDARD.encode(patch.to_string())), patch_type: Some("JSONPatch"), ..Self::allow() }
    }

    pub fn without_warning(self) -> Self {
        Self { warnings: Vec::new(), ..self }
    }

    /// Has the API server put the verdict into the request's audit event, after the webhook's name.
    pub fn annotated(self, verdict: Verdict, cause: Cause) -> Self {
        Self { audit_annotations: Some(Annotations { verdict: (verdict, cause) }), ..self }
    }

    /// The reply to the review with this `uid`.
    pub fn to(self, uid: &str) -> reply::Response {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Review<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: Addressed<'a>,
        }
        #[derive(Serialize)]
        struct Addressed<'a> {
            uid: &'a str,
            #[serde(flatten)]
            response: Response,
        }
        let response = Addressed { uid, response: self };
        reply::json(&Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }).into_response()
    }
}
