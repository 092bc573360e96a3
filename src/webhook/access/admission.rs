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
    domain::{AccessRequest, Agent, Cause, DataKind, DataObject, Verb, Verdict, Workload},
    engine::{BUILT_IN_CONTROLLERS, Inquiry},
    formats::{
        injection,
        pod::Spec,
        proxy::{self, Entry},
        request::{LEGACY_TOKEN, TOKEN_ACCOUNT},
    },
    webhook::{Context, response::Response, review},
};

type Review<'a> = review::Review<'a, Spec<'a>>;
type Object<'a> = review::Object<'a, Spec<'a>>;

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

    /// Entering a pod of `workload`, which held `held` before the request and holds `objects` after it.
    fn entering(workload: Workload, held: Vec<DataObject>, objects: Vec<DataObject>) -> Self {
        Self { verb: Verb::Enter, objects, workload: Some(workload), held }
    }
}

/// Judges a request, remembers it, and tells the caller what the mode says to.
pub fn gate(context: &Context, review: &Review) -> Response {
    let memory = if review.is_dry_run() { Memory::Nothing } else { Memory::Whole };
    let decided = match BUILT_IN_CONTROLLERS.contains(&review.user()) {
        true => injection(review).map(|(account, reach)| decide(context, review, account, reach, None, memory)),
        false => judge(context, review, memory),
    };
    decided.map_or_else(Response::allow, respond)
}

/// Judges it again, for when the gate is not heard. The gate alone warns.
pub fn backstop(context: &Context, review: &Review) -> Response {
    let decided = judge(context, review, Memory::Nothing);
    decided.map_or_else(Response::allow, respond).without_warning()
}

fn respond(Decided { reply, decision, .. }: Decided) -> Response {
    let response = match reply {
        Reply::Refuse(why) => Response::deny(why),
        Reply::Warn(why) => Response::warn(why),
        Reply::Pass => Response::allow(),
    };
    // It also tells the audit door that the request has been counted.
    let (verdict, cause) = decision.map_or((Verdict::Allow, Cause::Exempt), |it| (it.verdict, it.cause));
    response.annotated(verdict, cause)
}

/// None if the request reaches nothing.
fn judge(context: &Context, review: &Review, memory: Memory) -> Option<Decided> {
    let agent = review.agent();
    let excuse = match created(context, review, memory) {
        Some(own) => {
            decide(context, review, agent.clone(), Reach::of(Verb::Create, vec![own]), None, memory);
            Some("changes what it has created")
        }
        None => is_unseen_controller(context, review).then_some("a controller whose reads are not seen"),
    };
    // A token Secret leads to its ServiceAccount, whoever made it.
    let excuse = excuse.filter(|_| review.object.as_ref().is_none_or(|it| &*it.r#type != LEGACY_TOKEN));
    let reach = reach(context, review, &agent)?;
    Some(decide(context, review, agent, reach, excuse, memory))
}

fn decide(
    context: &Context,
    review: &Review,
    agent: Agent,
    Reach { verb, objects, workload, held }: Reach,
    excuse: Option<&'static str>,
    memory: Memory,
) -> Decided {
    let request = AccessRequest { at: Timestamp::now(), agent, verb, objects, workload };
    let caller_trust = context.distrust(&request.agent, review.calling_pod(), request.at);
    let inquiry = Inquiry { caller_trust, held: &held, excuse, ..Inquiry::of(&request) };
    context.desk.decide(Door::Admission, &context.policies(&request), inquiry, memory)
}

fn reach(context: &Context, review: &Review, agent: &Agent) -> Option<Reach> {
    let namespace = review.namespace();
    let running = |namespace, name| {
        let pod = context.pods.get(namespace, name)?;
        let held = held_by(&pod);
        Some(Reach::entering(pod.workload.clone(), held.clone(), held))
    };
    let holdings = |it: &Option<Object>| it.as_ref().map_or_else(Vec::new, |it| it.spec.reach(namespace, &review.name));
    let (objects, held) = (|| holdings(&review.object), || holdings(&review.old_object));
    Some(match (review.kind(), &*review.sub_resource) {
        (_, "exec" | "attach" | "portforward") => running(namespace, &review.name)?,
        (_, "ephemeralcontainers") => Reach::entering(review.pod()?.workload, held(), objects()),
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
            Reach { verb: Verb::Mount, objects: objects(), workload, held: held() }
        }
    })
}

/// All that someone inside `pod` has.
pub(super) fn held_by(pod: &PodView) -> Vec<DataObject> {
    pod.objects.iter().cloned().chain([DataObject::identity(&pod.service_account)]).collect()
}

/// cert-manager and its like renew Secrets in others' namespaces, months apart. Their habit is a watch, which admission
/// alone does not see; and where it is not seen, refusing the update would keep nothing from them.
fn is_unseen_controller(context: &Context, review: &Review) -> bool {
    (review.kind(), &review.operation) == ("Secret", &Operation::Update)
        && Agent::service_account_of(review.user()).is_some_and(|(home, _)| home != review.namespace())
        && context.desk.news.lock().doors.open(Timestamp::now()) == [Door::Admission]
}

/// The Secret or ConfigMap that is changed or deleted. The review of a `deletecollection` has no name of its own.
fn stored(review: &Review) -> Option<DataObject> {
    let kind = if review.kind() == "Secret" { DataKind::Secrets } else { DataKind::ConfigMaps };
    Some(DataObject::named(kind, review.namespace(), &review.old_object.as_ref()?.metadata.name))
}

/// The ServiceAccount whose token `secret` is to hold.
fn token_of(review: &Review, secret: &Object) -> Option<DataObject> {
    let account = (&*secret.r#type == LEGACY_TOKEN).then(|| secret.metadata.annotation(TOKEN_ACCOUNT));
    Some(DataObject::named(DataKind::ServiceAccounts, review.namespace(), &account??))
}

/// Admission cannot know whether a create succeeds, since the name may be taken. The uid that it saw, found again on
/// the stored Secret, shows that it did.
fn created(context: &Context, review: &Review, memory: Memory) -> Option<DataObject> {
    let secret = review.old_object.as_ref().or(review.object.as_ref()).filter(|_| review.kind() == "Secret")?;
    let receipt = Mark::of(("created", review.user(), &secret.metadata.uid));
    if review.operation == Operation::Create && memory == Memory::Whole {
        context.desk.note(Note::Marked(receipt, Timestamp::now()));
    }
    stored(review).filter(|_| context.desk.marked(receipt).is_some())
}

/// What admission has put into a controller's pod, and the pod's ServiceAccount.
fn injection(review: &Review) -> Option<(Agent, Reach)> {
    let object = review.object.as_ref()?;
    let managed = review::decoded(object.metadata.managed_fields)?;
    let objects =
        injection::injected(review.namespace(), review.whole_spec()?, &managed).filter(|it| !it.is_empty())?;
    // A Job's name does not last, so it can have neither habits nor grants of its own.
    let workload = Some(review.pod()?.workload).filter(|workload| workload.kind != "Job");
    Some((
        Agent { name: Agent::service_account_name(review.namespace(), object.spec.account()), groups: Vec::new() },
        Reach { workload, ..Reach::of(Verb::Inject, objects) },
    ))
}

/// Anyone can write an owner reference, so only a deputy's is believed. With it, a controller's pods and ReplicaSets
/// count as the one workload that they belong to.
fn workload(review: &Review, object: &Object, by_deputy: bool) -> Workload {
    let believed = by_deputy && matches!(review.kind(), "Pod" | "ReplicaSet");
    let owner = believed.then(|| object.metadata.controller()).flatten();
    // A deputy's hooks come back under new names, and are one workload.
    let stem = Some(object.metadata.generate_name.trim_end_matches('-')).filter(|stem| by_deputy && !stem.is_empty());
    let (kind, name) =
        owner.map_or_else(|| (review.kind().into(), stem.unwrap_or(&review.name).into()), |it| (it.kind, it.name));
    Workload { namespace: review.namespace().into(), kind, name }
}
