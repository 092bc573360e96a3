//! The admission webhooks. Every replica answers them from memory, with no call to the API server.

pub mod access;
mod placement;
mod registrar;
pub mod registration;
mod response;
mod review;

use std::sync::{Arc, LazyLock, atomic::AtomicBool};

use access::{Desk, admission};
use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use placement::{aim, steer};
use prometheus::{HistogramOpts, HistogramVec};
pub(crate) use response::Response;
pub(crate) use review::{Review, decoded};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use warp::{Filter, Rejection, reply};

use crate::{
    cluster::{Authority, Cache, Coverage, PodView, Profiles, metric, serve},
    domain::{AccessRequest, Agent, Policy, TrustState},
    placement::live::Host,
};

static DURATION: LazyLock<HistogramVec> = LazyLock::new(|| {
    let options = HistogramOpts::new("wardkeep_admission_duration_seconds", "Time to answer a review");
    metric(HistogramVec::new(options.buckets(vec![1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 1.0]), &["webhook"]))
});

/// What the webhooks decide from.
pub struct Context {
    /// Policies and namespaces.
    pub coverage: Coverage,
    /// Every pod.
    pub pods: Cache<PodView>,
    /// Every node.
    pub hosts: Cache<Host>,
    /// Every TrustProfile.
    pub profiles: Profiles,
    /// The gate, and what it remembers.
    pub desk: Desk,
    /// Whether the second scheduler can be handed pods.
    pub scheduler_works: AtomicBool,
}

impl Context {
    /// The policies that a request is before: that of its namespace or, without one, all.
    fn policies(&self, request: &AccessRequest) -> Vec<Arc<Policy>> {
        match request.objects.first().map(|object| &object.namespace) {
            Some(Some(namespace)) => self.coverage.policy(namespace).into_iter().collect(),
            Some(None) => self.coverage.in_force(),
            None => Vec::new(),
        }
    }

    /// What stands against the pod, of this name, that the token of `agent` is bound to.
    fn distrust(&self, agent: &Agent, pod: Option<&str>, now: Timestamp) -> Option<TrustState> {
        let (namespace, _) = Agent::service_account_of(&agent.name)?;
        self.profiles.distrust(&*self.pods.get(namespace, pod?)?, now)
    }
}

/// One of the webhooks.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Hook {
    /// Judges access, refuses it in Enforce, and remembers it. It fails open.
    Gate,
    /// Judges again in Enforce, remembers nothing, and fails closed.
    ///
    /// A managed API server cannot authenticate to a webhook, so a secret path is all that keeps a pod from feeding
    /// history. The API server shows a failed webhook's URL to the caller, unless that webhook fails open.
    Backstop,
    /// Gives new pods their hard isolation, and hands them to the second scheduler. It fails open.
    Steer,
    /// Does so again under hard isolation, and fails closed.
    Isolate,
    /// Refuses pods that pose as a DaemonSet's, while hard isolation is enforced anywhere. It fails closed.
    Poser,
    /// Refuses in Enforce the workloads that choose their neighbours. It fails open.
    Aim,
    /// Writes the author into a TrustOverride.
    Stamp,
}

impl Hook {
    const ALL: [Self; 7] =
        [Self::Gate, Self::Backstop, Self::Steer, Self::Isolate, Self::Poser, Self::Aim, Self::Stamp];

    fn name(self) -> &'static str {
        match self {
            Self::Gate => "gate",
            Self::Backstop => "backstop",
            Self::Steer => "steer",
            Self::Isolate => "isolate",
            Self::Poser => "poser",
            Self::Aim => "aim",
            Self::Stamp => "stamp",
        }
    }

    fn answer(self, context: &Context, body: &[u8]) -> reply::Response {
        match self {
            Self::Gate => answer(body, |review| admission::gate(context, review)),
            Self::Backstop => answer(body, |review| admission::backstop(context, review)),
            Self::Steer | Self::Isolate => answer(body, |review| steer::admit(context, review, self == Self::Isolate)),
            Self::Poser => answer(body, |_: &Review<IgnoredAny>| steer::refuse_poser()),
            Self::Aim => answer(body, |review| aim::admit(context, review)),
            Self::Stamp => answer(body, stamp),
        }
    }
}

/// Reads the review in `body` as far as `decide` needs, and gives its answer.
fn answer<'a, S>(body: &'a [u8], decide: impl FnOnce(&Review<'a, S>) -> Response) -> reply::Response
where
    S: Default + Deserialize<'a>,
{
    match Review::parse(body) {
        Ok(review) => decide(&review).to(&review.uid),
        // The parser's own message may quote the body.
        Err(error) => {
            let why = format!("not an AdmissionReview (line {}, column {})", error.line(), error.column());
            serve::failure(StatusCode::BAD_REQUEST, why)
        }
    }
}

fn stamp(review: &Review<IgnoredAny>) -> Response {
    Response::set([("/spec/author", json!(review.agent().name))])
}

/// The routes of all webhooks.
pub fn routes(context: Arc<Context>, authority: &Authority) -> serve::Routes {
    let durations = Hook::ALL.map(|hook| DURATION.with_label_values(&[hook.name()]));
    let answer = move |hook: Hook, body: Bytes| {
        durations[hook as usize].observe_closure_duration(|| hook.answer(&context, &body))
    };
    posted_to(Hook::ALL.map(|hook| (hook.name(), hook)), authority).map(answer).boxed()
}

/// Takes what is posted to `/admit/NAME/TOKEN` for one of the named `hooks`, and gives that hook and the body.
pub(crate) fn posted_to<H: Copy + Send + Sync, const N: usize>(
    hooks: [(&'static str, H); N],
    authority: &Authority,
) -> impl Filter<Extract = (H, Bytes), Error = Rejection> + Clone + use<H, N> {
    let hooks = Arc::new(hooks.map(|(name, hook)| (name, authority.token(name), hook)));
    let hook = move |called: String, offered: String| {
        let found = hooks.iter().find(|(name, token, _)| *name == called && token.admits(&offered));
        std::future::ready(found.map(|&(.., hook)| hook).ok_or_else(warp::reject::not_found))
    };
    warp::path!("admit" / String / String).and_then(hook).and(serve::body())
}
