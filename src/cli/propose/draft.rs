//! From what runs in a cluster to a policy, with a reason for each addition.
//!
//! Tenants choose much of what is observed, so nothing of theirs loosens the policy: that is left as a note.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    api::{RiskPolicy, RiskPolicySpec},
    cli::{
        installation::Landscape,
        page::{count, some},
    },
    cluster::PodView,
    domain::{DataClass, DataKind, Labels, Mode, Period, Policy, Principal, PrincipalKind, Sensitivity},
    engine::NAME_LABEL,
    placement::live::PlacedBy,
};

/// The ServiceAccounts of Argo CD, Flux and Argo Rollouts, which apply for everyone.
const DEPUTIES: [&str; 4] =
    ["argocd-application-controller", "kustomize-controller", "helm-controller", "argo-rollouts"];
/// The last parts of the label keys that commonly name a namespace's owner.
const OWNER_KEYS: [&str; 5] = ["tenant", "team", "owner", "project", "projectId"];
/// The words in a Secret's name that suggest it opens more than one service.
const WEIGHTY_WORDS: [&str; 7] = ["admin", "kms", "kubeconfig", "master", "root", "signing", "superuser"];
const WEIGHTY_CLASS: &str = "privileged";
/// The schema's bounds.
const LIST_LIMIT: usize = 64;
const TOP_PRIORITY: i32 = 1_000_000;

pub struct Observed {
    pub landscape: Landscape,
    pub pods: Vec<PodView>,
    pub bindings: Vec<ClusterRoleBinding>,
    pub now: Timestamp,
}

pub struct Draft {
    pub spec: RiskPolicySpec,
    pub notes: Vec<String>,
}

impl Draft {
    /// Policies are not merged, so it starts as a copy of `base`.
    pub fn new(base: &RiskPolicy, only: Option<&str>, mode: Mode, observed: &Observed) -> Self {
        let Observed { landscape, pods, bindings, now } = observed;
        let is_taken = |name: &str| {
            only.is_none_or(|only| only == name) && landscape.policy(name).is_some_and(|it| it.name == base.name_any())
        };
        let namespaces: Vec<_> = landscape.namespaces.iter().filter(|(name, _)| is_taken(name)).collect();
        let pods: Vec<_> = pods.iter().filter(|pod| is_taken(pod.namespace())).collect();

        let mut spec =
            RiskPolicySpec { mode, priority: (base.spec.priority + 1).min(TOP_PRIORITY), ..base.spec.clone() };
        (spec.access.mode, spec.placement.mode) = (None, None);
        if let Some(name) = only {
            spec.namespace_selector =
                serde_json::from_value(json!({"matchLabels": {NAME_LABEL: name}})).expect("it is a selector");
        }
        let seen = format!("{} in {}", count(pods.len(), "pod"), count(namespaces.len(), "namespace"));
        let origin =
            format!("Drawn from {seen}. It keeps the settings of RiskPolicy {}, and outranks it.", base.name_any());
        let mut draft = Self { spec, notes: vec![origin] };
        draft.learning(Policy::from(base).learns_until(), *now);
        draft.deputies(bindings);
        draft.classes(&pods);
        draft.tenants(&Vec::from_iter(namespaces.into_iter().map(|(_, labels)| labels)));
        draft.schedulers(&pods);
        draft
    }

    fn learning(&mut self, until: Timestamp, now: Timestamp) {
        let left = (until.as_second() - now.as_second()).clamp(0, u32::MAX.into()) as u32;
        self.spec.access.learn_for = Period::minutes(left.div_ceil(60));
        self.notes.push("access.learnFor is what the old policy has left, since habits carry over.".into());
    }

    /// A tenant can give a ServiceAccount any name, but not a ClusterRoleBinding.
    fn deputies(&mut self, bindings: &[ClusterRoleBinding]) {
        for subject in bindings.iter().flat_map(|binding| binding.subjects.iter().flatten()) {
            let (namespace, name) = (subject.namespace.clone(), subject.name.clone());
            let note = format!(
                "access.deputies has {}/{name}, which applies for everyone.",
                namespace.as_deref().unwrap_or_default()
            );
            let deputy = Principal { kind: PrincipalKind::ServiceAccount, namespace, name };
            let deputies = &mut self.spec.access.deputies;
            let is_deputy = subject.kind == "ServiceAccount" && DEPUTIES.contains(&subject.name.as_str());
            if is_deputy && !deputies.contains(&deputy) && deputies.len() < LIST_LIMIT {
                deputies.push(deputy);
                self.notes.push(note);
            }
        }
    }

    fn classes(&mut self, pods: &[&PodView]) {
        let access = &self.spec.access;
        let secrets = pods.iter().flat_map(|pod| &pod.objects).filter(|it| it.kind == DataKind::Secrets);
        let unclassed = secrets.filter(|it| access.classes_of(it).next().is_none()).filter_map(|it| it.name.as_deref());
        // A volume may name anything, and in a class `*` would stand for any text.
        let is_name =
            |name: &&str| name.len() <= 253 && name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
        let is_weighty = |name: &&str| name.split(['-', '.']).any(|word| WEIGHTY_WORDS.contains(&word));
        let names = BTreeSet::from_iter(unclassed.filter(is_name).filter(is_weighty).map(String::from));
        let classes = &mut self.spec.access.data_classes;
        if !names.is_empty() && classes.len() < LIST_LIMIT && classes.iter().all(|it| it.name != WEIGHTY_CLASS) {
            self.notes.push(format!(
                "The class {WEIGHTY_CLASS} has mounted Secrets whose names suggest it: {}.",
                some(&names)
            ));
            classes.push(DataClass {
                name: WEIGHTY_CLASS.into(),
                resource: DataKind::Secrets,
                names: names.into_iter().take(LIST_LIMIT).collect(),
                sensitivity: Sensitivity::High,
                granted_to: Vec::new(),
            });
        }
        if classes.iter().all(|class| class.sensitivity != Sensitivity::Decoy) {
            self.notes.push(
                "To catch a thief at the first touch, add a class of sensitivity Decoy for an unused Secret.".into(),
            );
        }
    }

    fn tenants(&mut self, namespaces: &[&Labels]) {
        let mut owners = BTreeMap::<&String, Vec<&String>>::new();
        let is_owner_key = |key: &str| OWNER_KEYS.contains(&key.rsplit('/').next().unwrap_or_default());
        for (key, value) in namespaces.iter().copied().flatten().filter(|(key, _)| is_owner_key(key)) {
            owners.entry(key).or_default().push(value);
        }
        // A label with one value tells no tenants apart, and one with no repeat changes nothing.
        let grouping = owners.into_iter().map(|(key, values)| (values.len(), BTreeSet::from_iter(values).len(), key));
        let best = grouping.filter(|&(labelled, tenants, _)| 1 < tenants && tenants < labelled).max();
        if let Some((labelled, tenants, key)) = best.filter(|_| self.spec.placement.tenant_label.is_none()) {
            self.spec.placement.tenant_label = Some(key.clone());
            self.notes.push(format!(
                "placement.tenantLabel is {key}, which groups {labelled} namespaces into {tenants} tenants."
            ));
        }
    }

    fn schedulers(&mut self, pods: &[&PodView]) {
        let others = pods.iter().filter(|pod| pod.placed_by() == PlacedBy::OtherScheduler).map(|pod| &pod.scheduler);
        let unlisted = BTreeSet::from_iter(others.filter(|name| !self.spec.placement.allow_schedulers.contains(name)));
        if !unlisted.is_empty() {
            let named = some(unlisted);
            self.notes.push(format!(
                "Pods name the scheduler {named}. Enforce refuses new ones unless placement.allowSchedulers has it."
            ));
        }
    }
}
