//! RiskPolicies from a YAML file, for use away from a cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::{
    api::{RiskPolicy, RiskPolicySpec},
    domain::{Policy, PrincipalKind},
};

/// The file does not hold RiskPolicies.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not YAML, or a value has the wrong form.
    #[error("{0}")]
    Yaml(String),
    /// A misspelt field would silently take its default.
    #[error("unknown field {0}")]
    UnknownField(String),
    /// Such a principal would match nobody.
    #[error("the ServiceAccount {0} needs a namespace")]
    NoNamespace(String),
    /// It is empty.
    #[error("it holds no RiskPolicy")]
    Empty,
}

#[derive(Deserialize)]
enum Kind {
    RiskPolicy,
}

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(default)]
    metadata: ObjectMeta,
    spec: RiskPolicySpec,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

/// A document, and the first of its fields that was not understood.
struct Checked(Document, Option<String>);

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = None;
        let document = serde_ignored::deserialize(deserializer, |path| {
            let path = path.to_string().replace(".?", "");
            if path != "status" {
                unknown.get_or_insert(path);
            }
        })?;
        Ok(Self(document, unknown))
    }
}

/// The policies in one or more YAML documents.
pub fn parse(yaml: &str) -> Result<Vec<Policy>, Error> {
    let documents: Vec<Checked> =
        serde_saphyr::from_str_multiple(yaml).map_err(|error| Error::Yaml(error.without_snippet().to_string()))?;
    if documents.is_empty() {
        return Err(Error::Empty);
    }
    documents.into_iter().map(policy).collect()
}

fn policy(Checked(document, unknown): Checked) -> Result<Policy, Error> {
    if let Some(field) = unknown {
        return Err(Error::UnknownField(field));
    }
    let access = &document.spec.access;
    let mut principals = access.deputies.iter().chain(access.data_classes.iter().flat_map(|class| &class.granted_to));
    if let Some(account) = principals.find(|it| it.kind == PrincipalKind::ServiceAccount && it.namespace.is_none()) {
        return Err(Error::NoNamespace(account.name.clone()));
    }
    Ok(Policy::from(&RiskPolicy::new(&document.metadata.name.unwrap_or_default(), document.spec)))
}
