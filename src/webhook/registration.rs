//! Which requests the API server sends to which webhook, and what it does when no answer comes.
//!
//! The conditions are evaluated by the API server, so they hold while Wardkeep is down. They are what lets a cluster
//! heal, scale and restart without it.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub use super::registrar::Registrar;
use super::{
    Hook,
    access::rules,
    placement,
    registrar::{condition, rule},
};
use crate::{
    cluster::names,
    domain::{Isolation, Mode, Policy},
    engine::NAME_LABEL,
    placement::live::marks::DAEMON_SET_POD,
};

const TIMEOUT_SECONDS: u8 = 3;
/// The webhook that holds up `helm uninstall` while the second scheduler's pods are handed back.
pub const LEAVE: &str = "leave";
/// The longest that an API server waits for a webhook.
pub const LEAVE_SECONDS: u8 = 30;

/// The `webhooks` of the two configurations.
#[derive(PartialEq)]
pub struct Webhooks {
    /// Of the ValidatingWebhookConfiguration.
    pub validating: Vec<Value>,
    /// Of the MutatingWebhookConfiguration.
    pub mutating: Vec<Value>,
}

impl Registrar {
    /// The webhooks for these covered namespaces.
    pub fn webhooks(&self, covered: &[(String, Arc<Policy>)]) -> Webhooks {
        let enforced: Vec<_> = covered.iter().filter(|(_, policy)| policy.access_mode() == Mode::Enforce).collect();
        let everywhere = selector("NotIn", &self.exempt_namespaces);
        let mut validating = Vec::new();
        let (rules, conditions) = rules::gate(self, covered.iter().map(|(_, policy)| &**policy));
        validating.push(self.webhook(Hook::Gate.name(), "Ignore", rules, &everywhere, &conditions));
        if !enforced.is_empty() {
            let (rules, conditions) = rules::backstop(self, enforced.iter().map(|(_, policy)| &**policy));
            let names: Vec<_> = enforced.iter().map(|(name, _)| name.clone()).collect();
            validating.push(self.webhook(Hook::Backstop.name(), "Fail", rules, &selector("In", &names), &conditions));
        }

        let overrides = vec![rule("wardkeep.dev", &["trustoverrides"], &["CREATE"])];
        let mut mutating = vec![self.webhook(Hook::Stamp.name(), "Fail", overrides, &json!({}), &[])];
        let placing = |hook: Hook, on_failure, (rules, conditions): (_, Vec<_>), namespaces: &Value| {
            self.webhook(hook.name(), on_failure, rules, namespaces, &conditions)
        };
        if covered.iter().any(|(_, policy)| policy.placement.isolation != Isolation::None) {
            validating.push(placing(Hook::Aim, "Ignore", placement::rules::aim(self), &everywhere));
        }
        let isolated: Vec<_> = covered.iter().filter(|(_, it)| it.isolates()).map(|(name, _)| name.clone()).collect();
        if covered.iter().any(|(_, policy)| policy.steers()) {
            // Under hard isolation the next webhook gives the same answer.
            let elsewhere = selector("NotIn", &[&self.exempt_namespaces[..], &isolated].concat());
            mutating.push(placing(Hook::Steer, "Ignore", placement::rules::steer(self), &elsewhere));
        }
        if !isolated.is_empty() {
            let mut isolate = placing(Hook::Isolate, "Fail", placement::rules::steer(self), &selector("In", &isolated));
            // A later webhook may replace the pod's affinity.
            isolate["reinvocationPolicy"] = json!("IfNeeded");
            mutating.push(isolate);
            let mut poser = placing(Hook::Poser, "Fail", placement::rules::poser(self), &everywhere);
            // It spares the API server the conditions for every other pod.
            poser["objectSelector"] = json!({"matchExpressions": [{"key": DAEMON_SET_POD, "operator": "Exists"}]});
            validating.push(poser);
        }
        validating.push(self.leave());
        Webhooks { validating, mutating }
    }

    fn leave(&self) -> Value {
        let (rules, home) = (vec![rule("", &["configmaps"], &["DELETE"])], std::slice::from_ref(&self.namespace));
        let notice = condition("is-the-notice", format!("request.name == '{}'", names::LEAVING));
        let mut leave = self.webhook(LEAVE, "Ignore", rules, &selector("In", home), &[notice]);
        leave["timeoutSeconds"] = json!(LEAVE_SECONDS);
        leave
    }

    fn webhook(
        &self,
        name: &str,
        on_failure: &str,
        rules: Vec<Value>,
        namespaces: &Value,
        conditions: &[Value],
    ) -> Value {
        let path = format!("/admit/{name}/{}", self.authority.token(name).expose());
        let mut client = match &self.url {
            Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            None => json!({"service": {"namespace": self.namespace, "name": names::OPERATOR, "path": path}}),
        };
        let issuer = self.issued.as_ref().and_then(|it| it.authority()).unwrap_or_default();
        client["caBundle"] = BASE64_STANDARD.encode(self.authority.bundle() + &issuer).into();
        json!({
            "name": format!("{name}.wardkeep.dev"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "failurePolicy": on_failure,
            "clientConfig": client,
            "rules": rules,
            "namespaceSelector": namespaces,
            "matchConditions": conditions,
        })
    }
}

fn selector(operator: &str, namespaces: &[String]) -> Value {
    json!({"matchExpressions": [{"key": NAME_LABEL, "operator": operator, "values": namespaces}]})
}
