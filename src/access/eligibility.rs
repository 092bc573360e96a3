//! The rules that need no model: who is exempt, who stands in for whom, and what a policy's classes permit.

use super::History;
use crate::domain::{AccessPolicy, AccessRequest, Agent, DataClass, DataKind, DataObject, Sensitivity, Verb};

/// The parts of Kubernetes that read Secrets or make pods on others' behalf. Nodes are exempt by their group.
pub const BUILT_IN_CONTROLLERS: &[&str] = &[
    "eks:kms-storage-migrator",
    "system:apiserver",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:serviceaccount:kube-system:attachdetach-controller",
    "system:serviceaccount:kube-system:bootstrap-signer",
    "system:serviceaccount:kube-system:cronjob-controller",
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:serviceaccount:kube-system:deployment-controller",
    "system:serviceaccount:kube-system:ephemeral-volume-controller",
    "system:serviceaccount:kube-system:expand-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:job-controller",
    "system:serviceaccount:kube-system:legacy-service-account-token-cleaner",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:persistent-volume-binder",
    "system:serviceaccount:kube-system:pod-garbage-collector",
    "system:serviceaccount:kube-system:pvc-protection-controller",
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:replication-controller",
    "system:serviceaccount:kube-system:root-ca-cert-publisher",
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:kube-system:storage-version-migrator-controller",
    "system:serviceaccount:kube-system:token-cleaner",
    "system:serviceaccount:kube-system:ttl-after-finished-controller",
];

/// Whether `agent` is a part of Kubernetes itself.
pub fn is_built_in(agent: &Agent) -> bool {
    BUILT_IN_CONTROLLERS.contains(&agent.name.as_str()) || agent.groups.iter().any(|group| group == "system:nodes")
}

/// The name under which a user's history is kept. The caller chooses the session of an assumed AWS role, so it goes.
pub fn subject_of(user: &str) -> &str {
    match user.rsplit_once('/') {
        Some((role, _)) if role.starts_with("arn:") && role.contains(":assumed-role/") => role,
        _ => user,
    }
}

/// Secrets always are protected; other data when a class names it.
pub fn is_protected(policy: &AccessPolicy, object: &DataObject) -> bool {
    object.kind == DataKind::Secrets || policy.classes_of(object).next().is_some()
}

/// Whether acting as `object` is a way to protected data, although no class says so: it has habits of its own.
///
/// Pods run as `default` for want of another choice, and whoever runs as itself gains nothing.
pub fn leads_to_data(history: &History, request: &AccessRequest, object: &DataObject) -> bool {
    let incidental = matches!(request.verb, Verb::Mount | Verb::Enter) && object.name.as_deref() == Some("default");
    object.kind.is_identity() && !incidental && object.user_name().is_some_and(|user| history.knows(subject_of(&user)))
}

/// Whether `object` is the identity that `agent` has already.
pub fn is_own(agent: &Agent, object: &DataObject) -> bool {
    match object.kind {
        DataKind::Groups => object.name.as_ref().is_some_and(|group| agent.groups.contains(group)),
        _ => object.user_name().is_some_and(|user| user == agent.name),
    }
}

/// Whether creating `object` shows it to be the creator's own. All revisions of a Helm release are one object, and
/// anyone can add a later one.
pub fn is_own_work(object: &DataObject) -> bool {
    object.name.as_ref().is_none_or(|name| !name.starts_with(DataObject::HELM_PREFIX) || name.ends_with(".v1"))
}

/// The decoy class of an object that is asked for by name. Every list could return a decoy, so none counts.
pub fn decoy<'a>(policy: &'a AccessPolicy, object: &'a DataObject) -> Option<&'a DataClass> {
    policy.classes_of(object).find(|class| class.sensitivity == Sensitivity::Decoy && object.name.is_some())
}

/// A class that `object` is in, or for a list could reach, and that is not granted to `agent`: (8).
pub fn ungranted<'a>(policy: &'a AccessPolicy, agent: &Agent, object: &'a DataObject) -> Option<&'a DataClass> {
    let granted =
        |class: &DataClass| class.granted_to.is_empty() || class.granted_to.iter().any(|it| it.includes(agent));
    policy.classes_of(object).find(|class| !granted(class))
}

/// The highest sensitivity that a class gives `object`, decoys aside.
pub fn sensitivity(policy: &AccessPolicy, object: &DataObject) -> Option<Sensitivity> {
    policy.classes_of(object).map(|class| class.sensitivity).filter(|&it| it != Sensitivity::Decoy).max()
}
