//! Which requests placement's webhooks are sent, as rules and CEL conditions.

use serde_json::{Value, json};

use crate::{
    engine::BUILT_IN_CONTROLLERS,
    placement::live::marks::DAEMON_SET_POD,
    webhook::{
        access::rules::spec,
        registrar::{Registrar, condition, rule},
    },
};

/// The fields of a pod spec that can aim.
const AIMING: [&str; 4] = ["nodeName", "nodeSelector", "affinity", "schedulerName"];

/// New pods, but for those that belong to their node.
pub fn steer(registrar: &Registrar) -> (Vec<Value>, Vec<Value>) {
    (vec![rule("", &["pods"], &["CREATE"])], vec![not_per_node(registrar)])
}

/// Pods that take on the label by which hard isolation knows a DaemonSet's.
pub fn poser(registrar: &Registrar) -> (Vec<Value>, Vec<Value>) {
    let has_label = |object| format!("{object}.metadata.?labels[?'{DAEMON_SET_POD}'].hasValue()");
    let takes_it = format!("{} && (request.operation == 'CREATE' || !{})", has_label("object"), has_label("oldObject"));
    let conditions = vec![
        condition("takes-a-daemon-sets-label", takes_it),
        not_per_node(registrar),
        condition("not-exempt", in_no_exempt_group(registrar)),
    ];
    (vec![rule("", &["pods"], &["CREATE", "UPDATE"])], conditions)
}

/// What people and their tools apply, if it says where to run. A gated pod's constraints can be updated too.
pub fn aim(registrar: &Registrar) -> (Vec<Value>, Vec<Value>) {
    let write = &["CREATE", "UPDATE"];
    let rules = vec![
        rule("", &["pods", "replicationcontrollers"], write),
        rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"], write),
        rule("batch", &["jobs", "cronjobs"], write),
    ];
    let is_judged = format!("!({}) && {}", by_controller(registrar), in_no_exempt_group(registrar));
    let (new, old) = (spec("object"), spec("oldObject"));
    let chooses = format!(
        "[{new}].exists(s, has(s.nodeName) || has(s.nodeSelector) || has(s.affinity) || \
         !(s.?schedulerName.orValue('') in ['', 'default-scheduler', 'wardkeep']))"
    );
    let differs = AIMING.map(|field| format!("new.?{field} != old.?{field}")).join(" || ");
    let changes = format!("request.operation != 'UPDATE' || [{new}].exists(new, [{old}].exists(old, {differs}))");
    let conditions = [("not-exempt", is_judged), ("says-where-it-runs", chooses), ("changes-where-it-runs", changes)];
    (rules, conditions.map(|(name, expression)| condition(name, expression)).into())
}

/// Anyone can write an owner reference, so only a controller's is believed.
fn not_per_node(registrar: &Registrar) -> Value {
    let expression = format!(
        "!('system:nodes' in request.userInfo.?groups.orValue([]) || {} && \
         object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet'))",
        by_controller(registrar)
    );
    condition("not-static-nor-a-daemon-sets", expression)
}

fn in_no_exempt_group(registrar: &Registrar) -> String {
    let groups: Vec<_> = registrar.break_glass.iter().map(String::as_str).chain(["system:nodes"]).collect();
    format!("!request.userInfo.?groups.orValue([]).exists(g, g in {})", json!(groups))
}

fn by_controller(registrar: &Registrar) -> String {
    let users = BUILT_IN_CONTROLLERS.iter().copied().chain(registrar.exempt_users.iter().map(String::as_str));
    format!("request.userInfo.username in {}", json!(Vec::from_iter(users)))
}
