//! What admission added to a pod.
//!
//! The API server notes in `managedFields` what a client sent before any webhook runs. So what no manager owns was
//! injected, and no copy of the pod's template is needed to tell.

use serde::Deserialize;
use serde_json::Value;

use super::pod::Spec;
use crate::domain::DataObject;

/// What a new pod's `spec` refers to beyond what its creator sent. A list that is owned whole, such as `envFrom`,
/// hides what was appended to it.
pub fn injected(namespace: &str, mut spec: Value, managed_fields: &Value) -> Option<Vec<DataObject>> {
    let references = |spec: &Value| Some(Spec::deserialize(spec).ok()?.references(namespace));
    let mut objects = references(&spec)?;
    let owned = managed_fields.as_array()?.iter().find_map(|manager| manager["fieldsV1"].get("f:spec"))?;
    keep_owned(&mut spec, owned);
    let sent = references(&spec)?;
    objects.retain(|object| !sent.contains(object));
    Some(objects)
}

fn keep_owned(value: &mut Value, owned: &Value) {
    let Some(owned) = owned.as_object().filter(|fields| !fields.is_empty()) else { return };
    let keep = |value: &mut Value, key: String| owned.get(&key).inspect(|owned| keep_owned(value, owned)).is_some();
    match value {
        Value::Object(fields) => fields.retain(|name, value| keep(value, format!("f:{name}"))),
        // Every list that can lead to data is keyed by name.
        Value::Array(items) => items.retain_mut(|item| {
            let key = format!(r#"k:{{"name":{}}}"#, item["name"]);
            keep(item, key)
        }),
        _ => {}
    }
}
