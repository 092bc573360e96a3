//! The audit door, which sees everything afterwards. It teaches the history and reports, and can refuse nothing.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use kube::Client;
use prometheus::IntGauge;
use warp::{Filter, Reply, reply::Response};

use super::{Note, admission, authorizer, desk::Memory, marks::Mark};
use crate::{
    api::Door,
    cluster::{Authority, Caller, Callers, metric, serve},
    domain::{AccessRequest, DataObject, Period, Verb},
    engine::{Inquiry, Logged},
    formats::audit::Log,
    webhook::Context,
};

/// The door's path, and the purpose of the API server's token.
pub const PATH: &str = "audit";

static LAG: LazyLock<IntGauge> = LazyLock::new(|| {
    metric(IntGauge::new("wardkeep_audit_lag_seconds", "How old the newest event of the last batch was on arrival"))
});

/// The door's route, which admits the API server and the ServiceAccounts with the user names in `forwarders`.
pub fn route(context: Arc<Context>, client: Client, authority: &Authority, forwarders: Vec<String>) -> serve::Routes {
    let door = Arc::new((authority.token(PATH), Callers::new(client, forwarders)));
    let refusal = move |offered: String| {
        let door = door.clone();
        async move {
            let (token, callers) = &*door;
            if token.admits(&offered) {
                return None;
            }
            match callers.identify(offered).await {
                Ok(Caller::Expected(_)) => None,
                Ok(Caller::Other(user)) => {
                    Some((StatusCode::FORBIDDEN, format!("{user} is not in the chart's audit.forwarders")))
                }
                Ok(Caller::Nobody) => Some((StatusCode::UNAUTHORIZED, "not a token for the audience wardkeep".into())),
                Err(error) => Some((StatusCode::BAD_GATEWAY, error.to_string())),
            }
        }
    };
    // A stranger's body is not read.
    let admitted = serve::bearer().then(refusal).and_then(async |refusal: Option<(StatusCode, String)>| {
        refusal.map_or(Ok(()), |(status, why)| Err(warp::reject::custom(serve::Refusal(status, why))))
    });
    let receive = move |(), body: Bytes| {
        let context = context.clone();
        async move { tokio::task::spawn_blocking(move || receive(&context, &body)).await.expect("nothing cancels it") }
    };
    warp::path(PATH).and(admitted).and(serve::body()).then(receive).recover(serve::explain).unify().boxed()
}

fn receive(context: &Context, body: &[u8]) -> Response {
    let (mut log, now) = (Log::default(), Timestamp::now());
    if let Err(error) = log.read(body) {
        return serve::failure(StatusCode::BAD_REQUEST, error);
    }
    if let Some(latest) = log.latest {
        let lag = now.duration_since(latest).as_secs().clamp(0, u32::MAX.into());
        LAG.set(lag);
        context.desk.knock(Door::Audit, Some(Period::seconds(lag as u32)), now);
    }
    log.requests.sort_by_key(|(_, logged)| logged.request.at);
    for (id, logged) in log.requests.into_iter().filter(|(_, it)| !(it.pending || it.refused || it.dry_run)) {
        // A client may choose its request's id, but not its time.
        let mark = Mark::of(("event", id, logged.request.at));
        if context.desk.marked(mark).is_none() && judge(context, logged, now).is_some() {
            context.desk.note(Note::Marked(mark, now));
        }
    }
    StatusCode::NO_CONTENT.into_response()
}

/// Returns nothing if the event is nothing to the gate, however often it comes.
fn judge(context: &Context, mut logged: Logged, now: Timestamp) -> Option<()> {
    logged.request.at = logged.request.at.min(now);
    let held = complete(context, &mut logged)?;
    let policies = context.policies(&logged.request);
    let caller_trust = context.distrust(&logged.request.agent, logged.calling_pod.as_deref(), logged.request.at);
    if logged.judged || authorizer::has_judged(context, &logged.request) {
        // The other doors are not told who impersonates.
        let (exceptions, agent) = (context.desk.exceptions.load(), &logged.request.agent);
        let answers = |it: &_| policies.iter().all(|policy| exceptions.answers_for(it, agent, policy));
        logged.request.agent = logged.impersonator.take().filter(answers)?;
    }
    let inquiry = Inquiry { caller_trust, held: &held, ..logged.inquiry() };
    context.desk.decide(Door::Audit, &policies, inquiry, Memory::Whole).decision.map(drop)
}

/// Adds, and returns, what the event leaves out and the pods show. Returns nothing for an update that gives a workload
/// nothing new, since a log does not tell scaling from a change of code.
fn complete(context: &Context, Logged { request, .. }: &mut Logged) -> Option<Vec<DataObject>> {
    let AccessRequest { verb, objects, workload: Some(workload), at, .. } = request else { return Some(Vec::new()) };
    if *verb == Verb::Enter {
        let held = admission::held_by(&*context.pods.get(&workload.namespace, &workload.name)?);
        objects.extend_from_slice(&held);
        objects.sort();
        objects.dedup();
        return Some(held);
    }
    let pods = context.pods.in_namespace(&workload.namespace);
    let mut earlier =
        pods.iter().filter(|pod| pod.workload == *workload && Period::seconds(1).after(pod.created) < *at);
    let is_held = earlier.any(|pod| {
        objects.iter().all(|it| pod.objects.contains(it) || it.user_name().as_ref() == Some(&pod.service_account))
    });
    (!is_held).then(Vec::new)
}
