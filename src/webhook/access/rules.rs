//! Which requests the gate's two admission webhooks are sent, as rules and CEL conditions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    domain::{DataKind, Policy, PrincipalKind},
    engine::BUILT_IN_CONTROLLERS,
    formats::{pod::SPEC_PATHS, proxy::ENTRANCES, request::LEGACY_TOKEN},
    webhook::registration::{Registrar, condition, rule},
};

/// The fields of a pod spec that decide which data it holds, and which code holds it.
const REACHING: [&str; 6] =
    ["containers", "initContainers", "ephemeralContainers", "volumes", "imagePullSecrets", "serviceAccountName"];

/// The webhook that fails open sees all that there is to learn from.
pub fn gate<'a>(registrar: &Registrar, policies: impl Iterator<Item = &'a Policy>) -> (Vec<Value>, Vec<Value>) {
    let classed = classed(policies);
    let mut rules = rules(&["CREATE", "UPDATE", "DELETE"]);
    if classed.contains(&DataKind::ConfigMaps) {
        rules.push(rule("", &["configmaps"], &["UPDATE", "DELETE"]));
    }
    // A controller's pod is looked at for what other webhooks have put into it.
    let judged = format!(
        "!(request.userInfo.username in {}) || request.operation == 'CREATE' && request.kind.kind == 'Pod' && ({})",
        json!(BUILT_IN_CONTROLLERS),
        holds_data(&classed)
    );
    let mut conditions = conditions(&registrar.exempt_users, &[]);
    conditions.push(condition("not-a-controllers-own-work", judged));
    (rules, conditions)
}

/// The webhook that fails closed sees only what must not pass unjudged. Deleting always may, and so may Helm's
/// bookkeeping, without which a release can be neither rolled back nor uninstalled. So may tokens that a namespace
/// mints for itself: a network plugin does that before any pod can start on its node.
pub fn backstop<'a>(registrar: &Registrar, policies: impl Iterator<Item = &'a Policy>) -> (Vec<Value>, Vec<Value>) {
    let built_in = BUILT_IN_CONTROLLERS.iter().map(|&name| name.to_owned());
    let users: Vec<_> = built_in.chain(registrar.exempt_users.iter().cloned()).collect();
    let reaches = format!(
        "request.operation == 'CONNECT' || (request.kind.kind == 'TokenRequest' ? \
         !request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') : \
         request.kind.kind != 'Secret' ? {} : \
         object.?type.orValue('') == '{LEGACY_TOKEN}' || request.operation == 'UPDATE' && \
         object.?type.orValue('') != 'helm.sh/release.v1' && !has(object.metadata.deletionTimestamp))",
        holds_data(&classed(policies))
    );
    let mut conditions = conditions(&users, &registrar.break_glass);
    conditions.push(condition("may-reach-protected-data", reaches));
    (rules(&["CREATE", "UPDATE"]), conditions)
}

/// The kinds that the policies protect by name. An account that a class is granted to is as good as in it.
fn classed<'a>(policies: impl Iterator<Item = &'a Policy>) -> BTreeSet<DataKind> {
    let kinds = policies.flat_map(|policy| &policy.access.data_classes).flat_map(|class| {
        let to_account = class.granted_to.iter().any(|it| it.kind == PrincipalKind::ServiceAccount);
        [class.resource].into_iter().chain(to_account.then_some(DataKind::ServiceAccounts))
    });
    kinds.collect()
}

fn rules(on_secrets: &[&str]) -> Vec<Value> {
    let write = &["CREATE", "UPDATE"];
    vec![
        rule("", &["pods", "pods/ephemeralcontainers", "replicationcontrollers"], write),
        rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"], write),
        rule("batch", &["jobs", "cronjobs"], write),
        rule("", &["pods/exec", "pods/attach", "pods/portforward", "nodes/proxy"], &["CONNECT"]),
        rule("", &["serviceaccounts/token"], &["CREATE"]),
        rule("", &["secrets"], on_secrets),
    ]
}

fn conditions(users: &[String], groups: &[String]) -> Vec<Value> {
    let groups: Vec<_> = groups.iter().map(String::as_str).chain(["system:nodes"]).collect();
    // Prometheus scrapes the kubelets by the same subresource.
    let enters = format!("(^|/)({}|[.][.]?)(/|$)|%", ENTRANCES.join("|"));
    vec![
        condition("not-an-exempt-user", format!("!(request.userInfo.username in {})", json!(users))),
        condition(
            "not-in-an-exempt-group",
            format!("!request.userInfo.?groups.orValue([]).exists(g, g in {})", json!(groups)),
        ),
        condition("changes-what-it-reaches", changes_reach()),
        condition(
            "enters-a-pod-if-proxied",
            format!("request.resource.resource != 'nodes' || object.?path.orValue('').matches('{enters}')"),
        ),
    ]
}

/// CEL for the pod spec in `object`.
pub fn spec(object: &str) -> String {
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
        "request.operation != 'UPDATE' || request.kind.kind in ['Secret', 'ConfigMap'] || \
         [{}].exists(new, [{}].exists(old, {differs}))",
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
    let account = match classed.contains(&DataKind::ServiceAccounts) {
        true => "s.?serviceAccountName.orValue('default') != 'default'",
        false => "false",
    };
    let (harmless, protected, spec) = (json!(harmless), json!(protected), spec("object"));
    format!(
        "[{spec}].exists(s, has(s.imagePullSecrets) || {account} || \
         s.?volumes.orValue([]).exists(v, v.exists(k, !(k in {harmless})) || \
         v.?projected.?sources.orValue([]).exists(p, {projected})) || \
         (s.containers + s.?initContainers.orValue([]) + s.?ephemeralContainers.orValue([])).exists(c, \
         c.?envFrom.orValue([]).exists(e, e.exists(k, k in {protected})) || \
         c.?env.orValue([]).exists(e, has(e.valueFrom) && e.valueFrom.exists(k, k in {protected}))))"
    )
}
