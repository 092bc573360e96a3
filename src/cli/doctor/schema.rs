//! Whether a cluster's custom resource definitions are this version's. Helm never upgrades them.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Definition;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::checks::{Finding, Outcome};
use crate::cli::page::some;

const APPLY: &str = "kubectl apply --server-side --force-conflicts -f crds/";

/// Each pair is what the cluster has, and this version's own.
pub fn check(pairs: &[(Option<Definition>, Definition)]) -> Finding {
    let (mut missing, mut unknown) = (Vec::new(), Vec::new());
    for (installed, own) in pairs {
        let version = &own.spec.versions[0].name;
        let Some(theirs) = installed.as_ref().and_then(|it| fields(it, version)) else {
            return Outcome::Fail.because(format!("{} is not served at {version}", own.name_any())).fix(APPLY);
        };
        let ours = fields(own, version).unwrap_or_default();
        missing.extend(ours.difference(&theirs).cloned());
        unknown.extend(theirs.difference(&ours).cloned());
    }
    if !missing.is_empty() {
        let detail = format!("they are older than this program, and the API server drops {}", some(missing));
        Outcome::Fail.because(detail).fix(APPLY)
    } else if !unknown.is_empty() {
        Outcome::Warn.because(format!("they are newer than this program, which does not know {}", some(unknown)))
    } else {
        Outcome::Ok.because(format!("they have the fields of version {}", env!("CARGO_PKG_VERSION")))
    }
}

/// The path of every field, if `version` is served.
fn fields(definition: &Definition, version: &str) -> Option<BTreeSet<String>> {
    let served = definition.spec.versions.iter().find(|it| it.name == version && it.served)?;
    let mut paths = BTreeSet::new();
    walk(&json!(served.schema.as_ref()?.open_api_v3_schema), &definition.spec.names.kind, &mut paths);
    Some(paths)
}

fn walk(schema: &Value, path: &str, paths: &mut BTreeSet<String>) {
    for (name, field) in schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        walk(field, &path, paths);
        paths.insert(path);
    }
}
