//! Which requests the API server sends to which webhook, and what it does when no answer comes.
//!
//! The conditions are evaluated by the API server, so they hold while Wardkeep is down. They are what lets a cluster
//! heal, scale and restart without it.

use std::{collections::BTreeSet, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::Hook;
use crate::{
    cluster::{Authority, names},
    domain::{DataKind, Mode, Policy},
    engine::{BUILT_IN_CONTROLLERS, NAME_LABEL},
    formats::pod::SPEC_PATHS,
};

const TIMEOUT_SECONDS: u8 = 3;

/// The fields of a pod spec that decide which data it holds, and which code holds it.
const REACHING: [&str; 5] = ["containers", "initContainers", "ephemeralContainers", "volumes", "imagePullSecrets"];

/// What does not change while the operator runs.
pub struct Registrar {
    /// Signs the serving certificate and makes the paths.
    pub authority: Authority,
    /// Wardkeep's own namespace.
    pub namespace: String,
    /// Where to call instead of the Service.
    pub url: Option<String>,
    /// Namespaces that are never sent.
    pub exempt_namespaces: Vec<String>,
    /// Users whose access is never judged, beside the built-in controllers.
    pub exempt_users: Vec<String>,
    /// Groups whose access is never judged, beside the nodes.
    pub exempt_groups: Vec<String>,
}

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
        let users: Vec<_> =
            BUILT_IN_CONTROLLERS.iter().copied().chain(self.exempt_users.iter().map(String::as_str)).collect();
        let groups: Vec<_> =
            ["system:nodes"].into_iter().chain(self.exempt_groups.iter().map(String::as_str)).collect();
        let judged = [
            condition("not-an-exempt-user", format!("!(request.userInfo.username in {})", json!(users))),
            condition(
                "not-in-an-exempt-group",
                format!("!request.userInfo.?groups.orValue([]).exists(g, g in {})", json!(groups)),
            ),
            condition("changes-what-it-reaches", changes_reach()),
        ];

        let mut validating = vec![self.webhook(Hook::Gate, "Ignore", access_rules(), &everywhere, &judged)];
        if !enforced.is_empty() {
            let classed =
                enforced.iter().flat_map(|(_, policy)| &policy.access.data_classes).map(|class| class.resource);
            let holds = condition("may-hold-protected-data", holds_data(&classed.collect()));
            let names: Vec<_> = enforced.iter().map(|(name, _)| name.clone()).collect();
            let conditions = [&judged[..], &[holds]].concat();
            validating.push(self.webhook(Hook::Backstop, "Fail", access_rules(), &selector("In", &names), &conditions));
        }

        let overrides = vec![rule("wardkeep.dev", &["trustoverrides"], &["CREATE"])];
        let mut mutating = vec![self.webhook(Hook::Stamp, "Fail", overrides, &json!({}), &[])];
        if covered.iter().any(|(_, policy)| policy.steers()) {
            mutating.push(self.webhook(
                Hook::Steer,
                "Ignore",
                vec![rule("", &["pods"], &["CREATE"])],
                &everywhere,
                &[],
            ));
        }
        Webhooks { validating, mutating }
    }

    fn webhook(
        &self,
        hook: Hook,
        on_failure: &str,
        rules: Vec<Value>,
        namespaces: &Value,
        conditions: &[Value],
    ) -> Value {
        let path = format!("/admit/{}/{}", hook.name(), self.authority.token(hook.name()).expose());
        let mut client = match &self.url {
            Some(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
            None => json!({"service": {"namespace": self.namespace, "name": names::OPERATOR, "path": path}}),
        };
        client["caBundle"] = BASE64_STANDARD.encode(self.authority.certificate()).into();
        json!({
            "name": format!("{}.wardkeep.dev", hook.name()),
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

fn access_rules() -> Vec<Value> {
    let write = &["CREATE", "UPDATE"];
    vec![
        rule("", &["pods", "pods/ephemeralcontainers", "replicationcontrollers"], write),
        rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"], write),
        rule("batch", &["jobs", "cronjobs"], write),
        rule("", &["pods/exec", "pods/attach", "pods/portforward"], &["CONNECT"]),
    ]
}

fn rule(group: &str, resources: &[&str], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": operations})
}

fn selector(operator: &str, namespaces: &[String]) -> Value {
    json!({"matchExpressions": [{"key": NAME_LABEL, "operator": operator, "values": namespaces}]})
}

fn condition(name: &str, expression: String) -> Value {
    json!({"name": name, "expression": expression})
}

/// CEL for the pod spec in `object`.
fn spec(object: &str) -> String {
    let candidates = SPEC_PATHS.map(|path| format!("{object}{}", path.replace('/', ".?")));
    format!(
        "{}.value()",
        candidates.into_iter().reduce(|first, next| format!("{first}.or({next})")).unwrap_or_default()
    )
}

/// Scaling, `rollout restart`, relabelling and the like give nobody anything new.
fn changes_reach() -> String {
    let differs = REACHING.map(|field| format!("new.?{field} != old.?{field}")).join(" || ");
    format!(
        "request.operation != 'UPDATE' || [{}].exists(new, [{}].exists(old, {differs}))",
        spec("object"),
        spec("oldObject")
    )
}

/// Errs towards yes: a volume of any kind that is not known to be harmless may name a Secret.
fn holds_data(classed: &BTreeSet<DataKind>) -> String {
    let mut harmless = vec!["name", "emptyDir", "downwardAPI", "hostPath", "ephemeral", "image", "nfs", "projected"];
    let mut protected = vec!["secretRef", "secretKeyRef"];
    let mut projected = "has(p.secret)".to_owned();
    if classed.contains(&DataKind::ConfigMaps) {
        protected.extend(["configMapRef", "configMapKeyRef"]);
        projected += " || p.?configMap.?name.orValue('kube-root-ca.crt') != 'kube-root-ca.crt'";
    } else {
        harmless.push("configMap");
    }
    if !classed.contains(&DataKind::PersistentVolumeClaims) {
        harmless.push("persistentVolumeClaim");
    }
    let (harmless, protected, spec) = (json!(harmless), json!(protected), spec("object"));
    format!(
        "request.operation == 'CONNECT' || [{spec}].exists(s, has(s.imagePullSecrets) || \
         s.?volumes.orValue([]).exists(v, v.exists(k, !(k in {harmless})) || \
         v.?projected.?sources.orValue([]).exists(p, {projected})) || \
         (s.containers + s.?initContainers.orValue([]) + s.?ephemeralContainers.orValue([])).exists(c, \
         c.?envFrom.orValue([]).exists(e, e.exists(k, k in {protected})) || \
         c.?env.orValue([]).exists(e, has(e.valueFrom) && e.valueFrom.exists(k, k in {protected}))))"
    )
}
