//! What the logged body of a write tells the gate, and the least body that tells the same.

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use crate::{
    domain::{DataKind, DataObject},
    formats::{
        pod,
        request::{LEGACY_TOKEN, TOKEN_ACCOUNT},
    },
};

/// A pod spec, or as much of one as a patch holds.
pub struct Template {
    /// What the name begins with, where the API server chooses the rest.
    pub generate_name: Option<String>,
    /// The ServiceAccount, if it is named.
    pub account: Option<String>,
    /// The Secrets, ConfigMaps and claims that it refers to, sorted and without repeats.
    pub references: Vec<DataObject>,
}

impl Template {
    /// Reads the object or patch `body`, of a kind whose pod spec is at `path`. It is none if that is left alone.
    pub fn read(body: &str, path: &str, namespace: &str) -> Option<Self> {
        let body: Value = serde_json::from_str(body).ok()?;
        let generate_name = body.pointer("/metadata/generateName").and_then(Value::as_str).map(str::to_owned);
        let objects = match body {
            Value::Array(operations) => operations.into_iter().filter_map(as_object).collect(),
            object => vec![object],
        };
        let spec = |mut object: Value| serde_json::from_value(without_nulls(object.pointer_mut(path)?.take())).ok();
        let specs: Vec<PodSpec> = objects.into_iter().filter_map(spec).collect();
        let mut references: Vec<_> = specs.iter().flat_map(|spec| pod::references(namespace, spec)).collect();
        references.sort();
        references.dedup();
        let account = |spec: &PodSpec| spec.service_account_name.clone().or_else(|| spec.service_account.clone());
        let account = specs.iter().rev().find_map(account).filter(|name| !name.is_empty());
        (!specs.is_empty()).then_some(Self { generate_name, account, references })
    }

    /// A body that reads as this, and holds no command, variable or annotation.
    pub fn to_body(&self, path: &str) -> Value {
        let volume = |DataObject { kind, name, .. }: &DataObject| match kind {
            DataKind::ConfigMaps => json!({"configMap": {"name": name}}),
            DataKind::PersistentVolumeClaims => json!({"persistentVolumeClaim": {"claimName": name}}),
            _ => json!({"secret": {"secretName": name}}),
        };
        let volumes = Vec::from_iter(self.references.iter().map(volume));
        let mut body = nested(path, json!({"serviceAccountName": self.account, "volumes": volumes}));
        body["metadata"] = json!({"generateName": self.generate_name});
        body
    }
}

/// The ServiceAccount whose token Kubernetes will put into the Secret `body`, if it is of that legacy type.
pub fn token_account(body: &str) -> Option<String> {
    let secret: Value = serde_json::from_str(body).ok().filter(|secret: &Value| secret["type"] == LEGACY_TOKEN)?;
    secret["metadata"]["annotations"][TOKEN_ACCOUNT].as_str().map(str::to_owned)
}

/// The least Secret whose [`token_account`] is `account`.
pub fn token_secret(account: &str) -> Value {
    json!({"type": LEGACY_TOKEN, "metadata": {"annotations": {TOKEN_ACCOUNT: account}}})
}

/// The part of an object that one operation of a JSON patch sets.
fn as_object(mut operation: Value) -> Option<Value> {
    let value = operation.get_mut("value").map(Value::take).unwrap_or_default();
    let path = operation.get("path")?.as_str().filter(|path| path.split('/').count() <= 32)?;
    (operation["op"] != "test").then(|| nested(path, value))
}

/// `value`, at the JSON pointer `path` of an otherwise empty object.
fn nested(path: &str, value: Value) -> Value {
    path.rsplit('/').filter(|step| !step.is_empty()).fold(value, |value, step| {
        if step == "-" || step.parse::<u32>().is_ok() { json!([value]) } else { json!({step: value}) }
    })
}

/// A patch removes with nulls, where a pod spec has none.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().filter(|it| !it.is_null()).map(without_nulls).collect(),
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        other => other,
    }
}
