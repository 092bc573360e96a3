//! Which requests the gate's two admission webhooks are sent, as rules and CEL conditions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    domain::{Agent, DataKind, Policy, Principal, PrincipalKind},
    engine::BUILT_IN_CONTROLLERS,
    formats::{pod::SPEC_PATHS, proxy::ENTRANCES, request::LEGACY_TOKEN},
    webhook::registrar::{Registrar, condition, rule},
};

/// The fields of a pod spec that decide which data it holds, and which code holds it.
const REACHING: [&str; 6] =
    ["containers", "initContainers", "ephemeralContainers", "volumes", "imagePullSecrets", "serviceAccountName"];

const NEW_POD: &str = "request.operation == 'CREATE' && request.kind.kind == 'Pod'";
/// With lists up to this long, [`holds_data`] stays within what the API server will spend on a condition.
const LONGEST_WALK: usize = 64;

/// The webhook that fails open sees all that there is to learn from.
pub fn gate<'a>(registrar: &Registrar, policies: impl Iterator<Item = &'a Policy>) -> (Vec<Value>, Vec<Value>) {
    let classed = classed(policies);
    let mut rules = rules(&["CREATE", "UPDATE", "DELETE"]);
    if classed.contains(&DataKind::ConfigMaps) {
        rules.push(rule("", &["configmaps"], &["UPDATE", "DELETE"]));
    }
    // Any account but `default` may have habits, and so lead to data.
    let for_its_account =
        if classed.contains(&DataKind::ServiceAccounts) { "true" } else { &runs_as_another("object.spec") };
    // A new pod that holds no data is not worth a call. A controller's is looked at for what other webhooks put in.
    let judged = format!(
        "!(request.userInfo.username in {}) && (!({NEW_POD}) || {for_its_account}) || {NEW_POD} && {}",
        json!(BUILT_IN_CONTROLLERS),
        holds_data("object.spec", &classed, any_or_many)
    );
    let mut conditions = conditions(&registrar.exempt_users, &[]);
    conditions.push(condition("may-have-something-to-judge", judged));
    (rules, conditions)
}

/// The webhook that fails closed sees only what must not pass unjudged. Deleting always may, and so may Helm's
/// bookkeeping, without which a release can be neither rolled back nor uninstalled. So may tokens that a namespace
/// mints for itself: a network plugin does that before any pod can start on its node.
pub fn backstop<'a>(registrar: &Registrar, policies: impl Iterator<Item = &'a Policy>) -> (Vec<Value>, Vec<Value>) {
    let built_in = BUILT_IN_CONTROLLERS.iter().map(|&name| name.to_owned());
    let users: Vec<_> = built_in.chain(registrar.exempt_users.iter().cloned()).collect();
    let classed = classed(policies);
    let for_its_account = if classed.contains(&DataKind::ServiceAccounts) { &runs_as_another("s") } else { "false" };
    let reaches = format!(
        "request.operation == 'CONNECT' || (request.kind.kind == 'TokenRequest' ? \
         !request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') : \
         request.kind.kind != 'Secret' ? [{}].exists(s, {for_its_account} || {}) : \
         object.?type.orValue('') == '{LEGACY_TOKEN}' || request.operation == 'UPDATE' && \
         object.?type.orValue('') != 'helm.sh/release.v1' && !has(object.metadata.deletionTimestamp))",
        spec("object"),
        holds_data("s", &classed, any)
    );
    let mut conditions = conditions(&users, &registrar.break_glass);
    conditions.push(condition("may-reach-protected-data", reaches));
    (rules(&["CREATE", "UPDATE"]), conditions)
}

/// The kinds that the policies protect by name. An account that a class is granted to is as good as in it.
fn classed<'a>(policies: impl Iterator<Item = &'a Policy>) -> BTreeSet<DataKind> {
    let is_account =
        |it: &Principal| it.kind == PrincipalKind::ServiceAccount || Agent::service_account_of(&it.name).is_some();
    let kinds = policies.flat_map(|policy| &policy.access.data_classes).flat_map(|class| {
        let to_account = class.granted_to.iter().any(is_account);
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

fn runs_as_another(spec: &str) -> String {
    format!("{spec}.?serviceAccountName.orValue('default') != 'default'")
}

/// Whether `test` holds of any `item` in a `list` that may be missing.
fn any(list: &str, item: &str, test: &str) -> String {
    format!("{list}.orValue([]).exists({item}, {test})")
}

/// As [`any`], and true of a long list. A condition that costs too much is an error, on which the API server skips a
/// webhook that fails open.
fn any_or_many(list: &str, item: &str, test: &str) -> String {
    format!("size({list}.orValue([])) > {LONGEST_WALK} || {}", any(list, item, test))
}

/// Errs towards yes: a volume of any kind that is not known to be harmless may name a Secret.
fn holds_data(spec: &str, classed: &BTreeSet<DataKind>, any: fn(&str, &str, &str) -> String) -> String {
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
    let (harmless, protected) = (json!(harmless), json!(protected));
    let volume = format!("v.exists(k, !(k in {harmless})) || {}", any("v.?projected.?sources", "p", &projected));
    let container = [
        any("c.?envFrom", "e", &format!("e.exists(k, k in {protected})")),
        any("c.?env", "e", &format!("has(e.valueFrom) && e.valueFrom.exists(k, k in {protected})")),
    ];
    let containers = ["containers", "initContainers", "ephemeralContainers"]
        .map(|field| any(&format!("{spec}.?{field}"), "c", &container.join(" || ")));
    let volumes = any(&format!("{spec}.?volumes"), "v", &volume);
    format!("(has({spec}.imagePullSecrets) || {volumes} || {})", containers.join(" || "))
}
