//! The authorization door, which sees reads and impersonation. It answers Deny or NoOpinion, and never Allow.
//!
//! It is asked before RBAC, and so cannot know whether a request that it lets by is served. It asks afterwards, off
//! the request's path, and only then does the request count towards a habit, or as an unauthorised attempt.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use warp::{Filter, Reply as _, reply::Response};

use super::{
    Note,
    desk::{Memory, Reply},
    marks::Mark,
};
use crate::{
    api::Door,
    cluster::{Authority, POD_NAME_CLAIM, names, serve},
    domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Period, Verb},
    engine::{BUILT_IN_CONTROLLERS, Inquiry, Observation},
    formats::request::HELM_SELECTOR,
    webhook::{Context, DURATION},
};

/// The door's path, and the purpose of its token.
pub const PATH: &str = "authorize";

/// The version in a question, such as `kubectl auth can-i` or this module's own. No real request has it.
const QUESTION: &str = "*";
/// A request that is repeated within this time is not looked into again.
const SETTLED_FOR: Period = Period::minutes(1);
const WAITING: usize = 4096;
const AT_ONCE: usize = 8;

type Unsettled = (SubjectAccessReviewSpec, Vec<Observation>);

/// The CEL conditions on which the API server calls, for a Wardkeep in the namespace `home`.
pub fn conditions(home: &str) -> Vec<String> {
    let spared = json!(crate::domain::SYSTEM_NAMESPACES.into_iter().chain([home]).collect::<Vec<_>>());
    let asked = "request.resourceAttributes";
    vec![
        format!("has({asked}) && {asked}.group == '' && {asked}.version != '{QUESTION}'"),
        format!(
            "has({asked}) && ({asked}.verb == 'impersonate' || \
             {asked}.verb in ['get', 'list', 'watch'] && {asked}.resource in ['secrets', 'configmaps'])"
        ),
        // The operator's own read of its CA shows it that the door is there.
        format!("has({asked}) && (!({asked}.namespace in {spared}) || {asked}.name == '{}')", names::AUTHORITY),
        format!("!('system:nodes' in request.groups) && !(request.user in {})", json!(BUILT_IN_CONTROLLERS)),
    ]
}

/// The door's route, which admits the holder of the API server's token alone.
pub fn route(context: Arc<Context>, client: Client, authority: &Authority) -> serve::Routes {
    let (unsettled, mut waiting) = mpsc::channel(WAITING);
    let (reviews, shared) = (Api::all(client), context.clone());
    tokio::spawn(async move {
        let waiting = futures::stream::poll_fn(|task| waiting.poll_recv(task));
        waiting.for_each_concurrent(AT_ONCE, |it| settle(&shared, &reviews, it)).await;
    });
    let answer = move |body: Bytes| answer(&context, &unsettled, &body);
    warp::path(PATH).and(serve::holder_of(authority.token(PATH))).and(serve::body()).map(answer).boxed()
}

fn answer(context: &Context, unsettled: &mpsc::Sender<Unsettled>, body: &[u8]) -> Response {
    let _timer = DURATION.with_label_values(&["authorizer"]).start_timer();
    let Ok(SubjectAccessReview { spec, .. }) = serde_json::from_slice(body) else {
        return serve::failure(StatusCode::BAD_REQUEST, "not a SubjectAccessReview");
    };
    let now = Timestamp::now();
    context.desk.knock(Door::Authorizer, None, now);
    let status = match request(&spec, now).map(|request| judge(context, unsettled, spec, &request)) {
        // The audit door knows a refusal of Wardkeep's own by the first word.
        Some(Reply::Refuse(why)) => json!({"allowed": false, "denied": true, "reason": format!("wardkeep: {why}")}),
        _ => json!({"allowed": false}),
    };
    let review: Value =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": status});
    warp::reply::json(&review).into_response()
}

fn judge(
    context: &Context,
    unsettled: &mpsc::Sender<Unsettled>,
    spec: SubjectAccessReviewSpec,
    request: &AccessRequest,
) -> Reply {
    let (policies, now) = (context.policies(request), request.at);
    let pod = spec.extra.as_ref().and_then(|extra| extra.get(POD_NAME_CLAIM)?.first());
    let caller_trust = context.distrust(&request.agent, pod.map(String::as_str), now);
    // A deputy looks at all that it is about to create. Only an audit event can tell that it found something.
    let looks = request.verb == Verb::Get && policies.iter().any(|policy| policy.access.is_deputy(&request.agent));
    let answer = if looks { Answer::Missing } else { Answer::Served };
    let inquiry = Inquiry { caller_trust, answer, ..Inquiry::of(request) };
    let decided = context.desk.decide(Door::Authorizer, &policies, inquiry, Memory::Presumed);

    let is_news = !decided.unsettled.is_empty() || decided.decision.is_some_and(|it| it.cause.is_a_ruling());
    if is_news && !has_judged(context, request) && unsettled.try_send((spec, decided.unsettled)).is_ok() {
        context.desk.note(Note::Marked(mark(request), now));
    }
    decided.reply
}

/// Whether this door has judged `request`, or its like at about that time or later.
pub(super) fn has_judged(context: &Context, request: &AccessRequest) -> bool {
    context.desk.marked(mark(request)).is_some_and(|at| request.at < SETTLED_FOR.after(at))
}

fn mark(request: &AccessRequest) -> Mark {
    Mark::of(("read", &request.agent.name, request.verb, &request.objects))
}

async fn settle(context: &Context, reviews: &Api<SubjectAccessReview>, (mut spec, observations): Unsettled) {
    if observations.is_empty() {
        return;
    }
    spec.resource_attributes.iter_mut().for_each(|asked| asked.version = Some(QUESTION.into()));
    match reviews.create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await {
        Ok(review) => {
            let answer = if review.status.is_some_and(|it| it.allowed) { Answer::Served } else { Answer::Forbidden };
            let settled = observations.into_iter().filter_map(|observation| observation.settled(answer));
            settled.for_each(|observation| context.desk.note(Note::Observed(observation)));
        }
        Err(error) => tracing::warn!(%error, "cannot ask whether RBAC allows a read"),
    }
}

fn request(spec: &SubjectAccessReviewSpec, at: Timestamp) -> Option<AccessRequest> {
    let asked = spec.resource_attributes.as_ref()?;
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    if given(&asked.group).is_some() || asked.version.as_deref() == Some(QUESTION) {
        return None;
    }
    let verb = match asked.verb.as_deref()? {
        "get" => Verb::Get,
        "list" => Verb::List,
        "watch" => Verb::Watch,
        "impersonate" => Verb::Assume,
        _ => return None,
    };
    let kind: DataKind = serde_json::from_value(json!(asked.resource)).ok()?;
    let name = given(&asked.name).or_else(|| selects_releases(asked).then(|| DataObject::HELM_RELEASES.into()));
    let objects = vec![DataObject { kind, namespace: given(&asked.namespace), name }];
    let agent = Agent { name: given(&spec.user)?, groups: spec.groups.clone().unwrap_or_default() };
    (kind.is_identity() == (verb == Verb::Assume)).then_some(AccessRequest { at, agent, verb, objects, workload: None })
}

fn selects_releases(asked: &ResourceAttributes) -> bool {
    let mut requirements = asked.label_selector.iter().flat_map(|selector| selector.requirements.iter().flatten());
    requirements.any(|it| match (it.operator.as_str(), it.values.as_deref()) {
        ("In", Some([value])) => HELM_SELECTOR.split_once('=') == Some((&it.key, value)),
        _ => false,
    })
}
