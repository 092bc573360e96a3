//! The fields of an audit event that the gate reads, borrowed from its JSON.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use crate::formats::request::{Text, User};

/// The members of a JSON object.
pub type Members<'a> = BTreeMap<Text<'a>, &'a RawValue>;

/// The text of a field that may be missing.
pub fn text<'a>(field: &'a Option<Text<'_>>) -> &'a str {
    field.as_deref().unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a", expecting = "a JSON object")]
pub struct Event<'a> {
    #[serde(rename = "auditID")]
    pub audit_id: Option<Text<'a>>,
    pub stage: Option<Text<'a>>,
    pub request_received_timestamp: Option<Timestamp>,
    /// The form of 2017 has only this.
    pub timestamp: Option<Timestamp>,
    pub stage_timestamp: Option<Timestamp>,
    pub verb: Text<'a>,
    #[serde(rename = "requestURI")]
    pub request_uri: Text<'a>,
    pub user: User<'a>,
    pub impersonated_user: Option<User<'a>>,
    pub object_ref: Option<Reference<'a>>,
    pub response_status: Option<Status<'a>>,
    /// Seldom needed, and so not parsed at once.
    pub annotations: Option<&'a RawValue>,
    pub request_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Reference<'a> {
    pub api_group: Option<Text<'a>>,
    pub resource: Option<Text<'a>>,
    pub subresource: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Status<'a> {
    pub code: u16,
    pub message: Option<Text<'a>>,
}

impl Event<'_> {
    /// When the request was made.
    pub fn time(&self) -> Option<Timestamp> {
        self.request_received_timestamp.or(self.timestamp).or(self.stage_timestamp)
    }

    /// Whether the request was only received, so that a later event tells its answer.
    pub fn is_pending(&self) -> bool {
        text(&self.stage) == "RequestReceived"
    }

    /// The HTTP status of the answer, or 0.
    pub fn code(&self) -> u16 {
        self.response_status.as_ref().map_or(0, |status| status.code)
    }

    /// The request's path, without its query.
    pub fn path(&self) -> &str {
        self.request_uri.split('?').next().unwrap_or_default()
    }

    /// The value of a parameter in the request's query.
    pub fn parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        let query = self.request_uri.split_once('?')?.1;
        form_urlencoded::parse(query.as_bytes()).find_map(|(key, value)| (key == name).then_some(value))
    }
}
