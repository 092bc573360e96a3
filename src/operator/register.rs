//! Fills the webhook configurations that the chart creates empty.
//!
//! So they are never in force before there is something to call, and Helm removes them. The operator may not create
//! them: deleting them switches Wardkeep's admission off, and it stays off.

use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::Operator;
use crate::{cluster::names, webhook::registration::Registrar};

/// How often the configurations are checked for others' changes, and a failure is retried.
const RECHECK: Duration = Duration::from_secs(10);

pub struct Registration {
    registrar: Registrar,
    validating: Configuration,
    mutating: Configuration,
}

struct Configuration {
    resource: ApiResource,
    webhooks: Vec<Value>,
    checked: Instant,
    /// The resource version that holds `webhooks`, or why none does.
    stored: Result<Option<String>, String>,
}

impl Registration {
    pub fn new(registrar: Registrar) -> Self {
        let configuration =
            |resource| Configuration { resource, webhooks: Vec::new(), checked: Instant::now(), stored: Ok(None) };
        Self {
            registrar,
            validating: configuration(ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
            mutating: configuration(ApiResource::erase::<MutatingWebhookConfiguration>(&())),
        }
    }

    /// Brings the configurations in line with the policies.
    pub async fn ensure(&mut self, operator: &Operator) {
        let wanted = self.registrar.webhooks(&operator.context.coverage.covered());
        self.validating.ensure(operator, wanted.validating).await;
        self.mutating.ensure(operator, wanted.mutating).await;
    }

    /// Why the webhooks are not registered.
    pub fn problem(&self) -> Option<&str> {
        [&self.validating, &self.mutating].into_iter().find_map(|it| it.stored.as_ref().err()).map(String::as_str)
    }
}

impl Configuration {
    async fn ensure(&mut self, operator: &Operator, wanted: Vec<Value>) {
        let api = Api::<DynamicObject>::all_with(operator.process.client.clone(), &self.resource);
        if wanted == self.webhooks {
            if self.checked.elapsed() < RECHECK {
                return;
            }
            self.checked = Instant::now();
            if api.get_metadata(names::WARDKEEP).await.is_ok_and(|found| Ok(found.resource_version()) == self.stored) {
                return;
            }
        }
        // A merge patch replaces the whole list, and cannot create the object.
        let params = PatchParams { field_manager: Some(names::WARDKEEP.into()), ..PatchParams::default() };
        let patched = api.patch(names::WARDKEEP, &params, &Patch::Merge(json!({"webhooks": wanted}))).await;
        self.webhooks = wanted;
        self.stored = patched.map(|it| it.resource_version()).map_err(|error| {
            tracing::warn!(kind = self.resource.kind, %error, "cannot register the webhooks");
            match error {
                kube::Error::Api(status) if status.is_not_found() => {
                    format!("the {} is gone; helm upgrade brings it back", self.resource.kind)
                }
                _ => format!("cannot write the {}; the operator's log says why", self.resource.kind),
            }
        });
    }
}
