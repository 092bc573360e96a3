//! What the webhooks' rules are made from, and the two forms that they are written in.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::{Authority, Issued};

/// All that the webhooks depend on, beside the policies.
pub struct Registrar {
    /// Signs the serving certificate and makes the paths.
    pub authority: Authority,
    /// A certificate whose CA is trusted too.
    pub issued: Option<Arc<Issued>>,
    /// Wardkeep's own namespace.
    pub namespace: String,
    /// Where to call instead of the Service.
    pub url: Option<String>,
    /// Namespaces that are never sent.
    pub exempt_namespaces: Vec<String>,
    /// Users whose access is never judged, beside the built-in controllers.
    pub exempt_users: Vec<String>,
    /// Groups whose access is recorded, and never refused.
    pub break_glass: Vec<String>,
}

pub fn rule(group: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations})
}

pub fn condition(name: &str, expression: String) -> Value {
    json!({"name": name, "expression": expression})
}
