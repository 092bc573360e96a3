//! Keeps one tenant's odd object from making a whole list, and so a whole cache, unreadable.
//!
//! The API server accepts times up to the end of 9999, and k8s-openapi cannot hold the last day's. A client chooses
//! those in `managedFields`, and through a grace period the time of a deletion. It may also nest `managedFields`
//! deeper than serde_json parses, so they are only ever skipped.

use std::{borrow::Cow, collections::BTreeMap};

use jiff::Timestamp;
use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error, value::MapDeserializer},
};
use serde_json::value::{RawValue, to_raw_value};

/// A `K` without its `managedFields`, and without a deletion time that is out of range.
#[derive(Clone, Debug)]
pub struct Tolerant<K>(pub K);

impl<'de, K: DeserializeOwned> Deserialize<'de> for Tolerant<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = BTreeMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        if let Some(metadata) = object.get_mut("metadata") {
            *metadata = readable(metadata).map_err(D::Error::custom)?;
        }
        let fields = MapDeserializer::new(object.iter().map(|(field, value)| (field.as_str(), &**value)));
        K::deserialize(fields).map(Self).map_err(D::Error::custom)
    }
}

fn readable(metadata: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(metadata.get())?;
    fields.retain(|&field, value| match field {
        "deletionTimestamp" => serde_json::from_str::<Timestamp>(value.get()).is_ok(),
        field => field != "managedFields",
    });
    to_raw_value(&fields)
}

impl<K: Resource> Resource for Tolerant<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}
