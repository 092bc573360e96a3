//! The admission door: what a review reaches, and the desk's reply as a response.

use jiff::Timestamp;
use kube::core::admission::Operation;

use super::{
    Note,
    desk::{Decided, Memory, Reply},
    marks::Mark,
};
use crate::{
    api::Door,
    cluster::PodView,
    domain::{AccessRequest, Agent, DataKind, DataObject, Verb, Workload},
    engine::{BUILT_IN_CONTROLLERS, Inquiry},
    formats::{
        injection, pod,
        proxy::{self, Entry},
    },
    webhook::{
        Context, Hook,
        review::{Object, Response, Review},
    },
};

/// The type of a Secret that the token controller fills with a token.
pub const LEGACY_TOKEN: &str = "kubernetes.io/service-account-token";

/// How a request reaches which data.
struct Reach {
    verb: Verb,
    objects: Vec<DataObject>,
    workload: Option<Workload>,
    /// What the workload holds already.
    held: Vec<DataObject>,
}

impl Reach {
    fn of(verb: Verb, objects: Vec<DataObject>) -> Self {
        Self { verb, objects, workload: None, held: Vec::new() }
    }

    /// Entering `pod`, which held `held` before the request.
    fn entering(pod: &PodView, held: Vec<DataObject>) -> Self {
        Self { workload: Some(pod.workload.clone()), held, ..Self::of(Verb::Enter, held_by(pod)) }
    }
}

pub fn admit(context: &Context, review: &Review, hook: Hook) -> Response {
    let (now, agent) = (Timestamp::now(), review.agent());
    let memory = if hook == Hook::Gate && !review.is_dry_run() { Memory::Whole } else { Memory::Nothing };
    let caller_trust = context.distrust(&agent, review.calling_pod(), now);
    let decide = |agent: Agent, Reach { verb, objects, workload, held }, excuse| {
        let request = AccessRequest { at: now, agent, verb, objects, workload };
        let inquiry = Inquiry { caller_trust, held: &held, excuse, ..Inquiry::of(&request) };
        context.desk.decide(Door::Admission, &context.policies(&request), inquiry, memory)
    };

    let decided = if BUILT_IN_CONTROLLERS.contains(&agent.name.as_str()) {
        injection(review).map(|(account, reach)| decide(account, reach, None))
    } else {
        let own = created(context, review, &agent, memory, now);
        let excuse = match &own {
            Some(_) => Some("changes what it has created"),
            None => {
                is_unseen_controller(context, review, &agent, now).then_some("a controller whose reads are not seen")
            }
        };
        if let Some(own) = own {
            decide(agent.clone(), Reach::of(Verb::Create, vec![own]), None);
        }
        // A token Secret leads to its ServiceAccount, whoever made it.
        let excuse = excuse.filter(|_| review.object.as_ref().is_none_or(|it| it.r#type != LEGACY_TOKEN));
        reach(context, review, &agent).map(|reach| decide(agent, reach, excuse))
    };
    let Some(Decided { reply, decision, .. }) = decided else { return review.allow() };
    let mut response = match reply {
        Reply::Refuse(why) => review.deny(why),
        Reply::Warn(why) if hook == Hook::Gate => review.warn(why),
        _ => review.allow(),
    };
    // It also tells the audit door that the request has been counted.
    let verdict = decision.map_or_else(|| "Allow Exempt".into(), |it| format!("{} {}", it.verdict, it.cause));
    response.audit_annotations.insert("verdict", verdict);
    response
}

fn reach(context: &Context, review: &Review, agent: &Agent) -> Option<Reach> {
    let namespace = review.namespace();
    let running = |namespace, name| context.pods.get(namespace, name).map(|pod| Reach::entering(&pod, held_by(&pod)));
    let held = || review.old_object.as_ref().and_then(|old| holdings(review, old)).unwrap_or_default();
    Some(match (review.kind(), review.sub_resource.as_str()) {
        (_, "exec" | "attach" | "portforward") => running(namespace, &review.name)?,
        (_, "ephemeralcontainers") => Reach::entering(&review.pod()?, held()),
        (_, "proxy") => match proxy::pod_of(&review.object.as_ref()?.path)? {
            Entry::Pod { namespace, name } => running(namespace, name)?,
            Entry::Unclear => Reach::of(Verb::Enter, vec![DataObject::every_secret()]),
        },
        (_, "token") => {
            Reach::of(Verb::Assume, vec![DataObject::named(DataKind::ServiceAccounts, namespace, &review.name)])
        }
        ("Secret" | "ConfigMap", _) => {
            let objects = stored(review).into_iter().chain(review.object.as_ref().and_then(|it| token_of(review, it)));
            Reach::of(Verb::Write, Some(objects.collect::<Vec<_>>()).filter(|it| !it.is_empty())?)
        }
        _ => {
            let object = review.object.as_ref()?;
            let by_deputy = context.coverage.policy(namespace)?.access.is_deputy(agent);
            let workload = Some(workload(review, object, by_deputy));
            Reach { verb: Verb::Mount, objects: holdings(review, object)?, workload, held: held() }
        }
    })
}

/// All that someone inside `pod` has.
pub(super) fn held_by(pod: &PodView) -> Vec<DataObject> {
    pod.objects.iter().cloned().chain([DataObject::identity(&pod.service_account)]).collect()
}

/// cert-manager and its like renew Secrets in others' namespaces, months apart. Their habit is a watch, which admission
/// alone does not see; and where it is not seen, refusing the update would keep nothing from them.
fn is_unseen_controller(context: &Context, review: &Review, agent: &Agent, now: Timestamp) -> bool {
    (review.kind(), &review.operation) == ("Secret", &Operation::Update)
        && Agent::service_account_of(&agent.name).is_some_and(|(home, _)| home != review.namespace())
        && context.desk.news.lock().doors.open(now) == [Door::Admission]
}

/// The Secret or ConfigMap that is changed or deleted. The review of a `deletecollection` has no name of its own.
fn stored(review: &Review) -> Option<DataObject> {
    let kind = if review.kind() == "Secret" { DataKind::Secrets } else { DataKind::ConfigMaps };
    Some(DataObject::named(kind, review.namespace(), &review.old_object.as_ref()?.metadata.name))
}

/// The ServiceAccount whose token `secret` is to hold.
fn token_of(review: &Review, secret: &Object) -> Option<DataObject> {
    let account =
        (secret.r#type == LEGACY_TOKEN).then(|| secret.metadata.annotation("kubernetes.io/service-account.name"));
    Some(DataObject::named(DataKind::ServiceAccounts, review.namespace(), &account??))
}

/// Admission cannot know whether a create succeeds, since the name may be taken. The uid that it saw, found again on
/// the stored Secret, shows that it did.
fn created(context: &Context, review: &Review, agent: &Agent, memory: Memory, now: Timestamp) -> Option<DataObject> {
    let secret = review.old_object.as_ref().or(review.object.as_ref()).filter(|_| review.kind() == "Secret")?;
    let receipt = Mark::of(("created", &agent.name, &secret.metadata.uid));
    if review.operation == Operation::Create && memory == Memory::Whole {
        context.desk.note(Note::Marked(receipt, now));
    }
    stored(review).filter(|_| context.desk.marked(receipt).is_some())
}

fn holdings(review: &Review, object: &Object) -> Option<Vec<DataObject>> {
    let mut objects = object.spec.reach(review.namespace());
    if review.kind() == "StatefulSet" {
        objects.extend(pod::claims(review.namespace(), &review.name, &object.spec()?));
        objects.sort();
    }
    Some(objects)
}

/// What admission has put into a controller's pod, and the pod's ServiceAccount.
fn injection(review: &Review) -> Option<(Agent, Reach)> {
    let object = review.object.as_ref()?;
    let managed = serde_json::from_str(object.metadata.managed_fields?.get()).ok()?;
    let objects = injection::injected(review.namespace(), object.spec()?, &managed).filter(|it| !it.is_empty())?;
    let pod = review.pod()?;
    // A Job's name does not last, so it can have neither habits nor grants of its own.
    let workload = Some(pod.workload).filter(|workload| workload.kind != "Job");
    Some((
        Agent { name: pod.service_account, groups: Vec::new() },
        Reach { workload, ..Reach::of(Verb::Inject, objects) },
    ))
}

/// Anyone can write an owner reference, so only a deputy's is believed. With it, a controller's pods and ReplicaSets
/// count as the one workload that they belong to.
fn workload(review: &Review, object: &Object, by_deputy: bool) -> Workload {
    let believed = by_deputy && matches!(review.kind(), "Pod" | "ReplicaSet");
    let owner = object.metadata.owner_references.iter().find(|owner| believed && owner.controller == Some(true));
    // A deputy's hooks come back under new names, and are one workload.
    let stem = Some(object.metadata.generate_name.trim_end_matches('-')).filter(|stem| by_deputy && !stem.is_empty());
    let (kind, name) = owner.map_or((review.kind(), stem.unwrap_or(&review.name)), |owner| (&owner.kind, &owner.name));
    Workload { namespace: review.namespace().into(), kind: kind.into(), name: name.into() }
}
