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
    domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb, Workload},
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

/// How a request reaches which data, and for which workload.
type Reach = (Verb, Vec<DataObject>, Option<Workload>);

pub fn admit(context: &Context, review: &Review, hook: Hook) -> Response {
    let (now, mut agent) = (Timestamp::now(), review.agent());
    let memory = if hook == Hook::Gate && !review.is_dry_run() { Memory::Whole } else { Memory::Nothing };
    let caller_trust = context.distrust(&agent, review.calling_pod(), now);
    let decide = |agent: Agent, (verb, objects, workload): Reach| {
        let request = AccessRequest { at: now, agent, verb, objects, workload };
        let inquiry = Inquiry { request: &request, impersonator: None, caller_trust, answer: Answer::Served };
        context.desk.decide(Door::Admission, &context.policies(&request), inquiry, memory)
    };

    let reach = if BUILT_IN_CONTROLLERS.contains(&agent.name.as_str()) {
        review.pod().and_then(|pod| {
            agent = Agent { name: pod.service_account, groups: Vec::new() };
            Some((Verb::Inject, injected(review)?, Some(pod.workload)))
        })
    } else {
        if let Some(own) = created(context, review, &agent, memory, now) {
            decide(agent.clone(), own);
        }
        seed(context, review, now);
        reach(context, review, &agent)
    };
    let Some(reach) = reach else { return review.allow() };
    let Decided { reply, decision, .. } = decide(agent, reach);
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
    let entered = |pod: &PodView| {
        let objects = pod.objects.iter().cloned().chain([DataObject::identity(&pod.service_account)]);
        (Verb::Enter, objects.collect(), Some(pod.workload.clone()))
    };
    Some(match (review.kind(), review.sub_resource.as_str()) {
        (_, "exec" | "attach" | "portforward") => entered(&*context.pods.get(namespace, &review.name)?),
        (_, "ephemeralcontainers") => entered(&review.pod()?),
        (_, "proxy") => match proxy::pod_of(&review.object.as_ref()?.path)? {
            Entry::Pod { namespace, name } => entered(&*context.pods.get(namespace, name)?),
            Entry::Unclear => (Verb::Enter, vec![DataObject::every_secret()], None),
        },
        (_, "token") => {
            (Verb::Assume, vec![DataObject::named(DataKind::ServiceAccounts, namespace, &review.name)], None)
        }
        ("Secret" | "ConfigMap", _) => {
            let objects = stored(review).into_iter().chain(review.object.as_ref().and_then(|it| token_of(review, it)));
            (Verb::Write, Some(objects.collect::<Vec<_>>()).filter(|it| !it.is_empty())?, None)
        }
        _ => {
            let object = review.object.as_ref()?;
            let by_deputy = context.coverage.policy(namespace)?.access.is_deputy(agent);
            (Verb::Mount, holdings(review, object)?, Some(workload(review, object, by_deputy)))
        }
    })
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
fn created(context: &Context, review: &Review, agent: &Agent, memory: Memory, now: Timestamp) -> Option<Reach> {
    let secret = review.old_object.as_ref().or(review.object.as_ref());
    let secret = secret.filter(|_| review.kind() == "Secret" && memory == Memory::Whole)?;
    let receipt = Mark::of(("created", &agent.name, &secret.metadata.uid));
    if review.operation == Operation::Create {
        context.desk.note(Note::Marked(receipt, now));
    }
    let own = stored(review).filter(|_| context.desk.marked(receipt).is_some())?;
    Some((Verb::Create, vec![own], None))
}

/// A CronJob between runs, or a Deployment at zero, has no pod to show what it holds. Its stored template does.
fn seed(context: &Context, review: &Review, now: Timestamp) -> Option<()> {
    let old = review.old_object.as_ref().filter(|_| review.kind() != "Pod")?;
    let objects = holdings(review, old)?;
    let account = objects.iter().find_map(DataObject::user_name)?;
    context.coverage.policy(review.namespace())?;
    context.desk.history.write().seed(&workload(review, old, false), &account, &objects, now);
    Some(())
}

fn holdings(review: &Review, object: &Object) -> Option<Vec<DataObject>> {
    let mut objects = pod::reach(review.namespace(), &review.pod_spec(object)?);
    if review.kind() == "StatefulSet" {
        objects.extend(pod::claims(review.namespace(), &review.name, &object.spec()?));
        objects.sort();
    }
    Some(objects)
}

fn injected(review: &Review) -> Option<Vec<DataObject>> {
    let object = review.object.as_ref()?;
    let managed = serde_json::from_str(object.metadata.managed_fields?.get()).ok()?;
    injection::injected(review.namespace(), object.spec()?, &managed)
}

/// Anyone can write an owner reference, so only a deputy's is believed. With it, a controller's pods and ReplicaSets
/// count as the one workload that they belong to.
fn workload(review: &Review, object: &Object, by_deputy: bool) -> Workload {
    let believed = by_deputy && matches!(review.kind(), "Pod" | "ReplicaSet");
    let owner = object.metadata.owner_references.iter().find(|owner| believed && owner.controller == Some(true));
    let (kind, name) = owner.map_or((review.kind(), &review.name), |owner| (&owner.kind, &owner.name));
    Workload { namespace: review.namespace().into(), kind: kind.into(), name: name.clone() }
}
