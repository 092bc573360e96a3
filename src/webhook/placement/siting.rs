//! What the spec of a pod or workload under review says of where it runs.

use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{
    cluster::constraints,
    placement::live::PlacedBy,
    webhook::review::{self, TREE_LIMIT, decoded},
};

/// A review, as placement's webhooks read it.
pub type Review<'a> = review::Review<'a, Siting<'a>>;

/// The rest is skipped: a mutating webhook is called before validation, and a list of empty volumes would take a
/// hundred times its size as a `PodSpec`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Siting<'a> {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<Template<'a>>>,
    node_name: Option<String>,
    scheduler_name: Option<String>,
    node_selector: Option<&'a RawValue>,
    affinity: Option<&'a RawValue>,
    tolerations: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Template<'a> {
    spec: Siting<'a>,
}

impl Siting<'_> {
    /// These fields of its pods' spec. For a validating webhook only, which is sent no endless list of empty terms.
    pub fn pod_spec(&self) -> PodSpec {
        if let Some(template) = &self.template {
            return template.spec.pod_spec();
        }
        PodSpec {
            node_name: self.node_name.clone(),
            scheduler_name: self.scheduler_name.clone(),
            node_selector: decoded(self.node_selector),
            affinity: decoded(self.affinity),
            tolerations: decoded(self.tolerations),
            ..PodSpec::default()
        }
    }

    /// A pod's affinity, which is null if it has none. None if it is too large to be changed.
    pub fn affinity(&self) -> Option<Value> {
        self.affinity.map_or(Some(Value::Null), |it| decoded(Some(it).filter(|it| it.get().len() <= TREE_LIMIT)))
    }

    /// Whether a pod names neither a node nor a scheduler.
    pub fn is_left_to_the_default_scheduler(&self) -> bool {
        let scheduler = constraints::scheduler(self.scheduler_name.as_deref().unwrap_or_default());
        scheduler == PlacedBy::DefaultScheduler && self.node_name.is_none()
    }
}
