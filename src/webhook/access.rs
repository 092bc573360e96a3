//! The admission door of the gate: gathers the facts, asks the engine, and applies the mode to its verdict.

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::admission::AdmissionResponse;
use prometheus::{IntCounter, IntCounterVec, Opts};
use serde::{Deserialize, Serialize};

use super::{Context, Hook, message, review::Review};
use crate::{
    api::{Denial, whole_seconds},
    cluster::{PodView, metric},
    domain::{AccessRequest, Mode, Policy, Verdict},
    engine::{Judgement, Observation},
};

static DECISIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = Opts::new("wardkeep_access_decisions_total", "Verdicts on protected data; only Enforce refuses");
    metric(IntCounterVec::new(options, &["mode", "verdict", "cause"]))
});
static DROPPED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new(
        "wardkeep_access_notes_dropped_total",
        "Decisions that came too fast to tell other replicas",
    ))
});

/// What a decision leaves behind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    /// What history records.
    pub observation: Option<Observation>,
    /// A policy's name, and a denial for its status.
    pub denial: Option<(String, Denial)>,
}

pub(super) fn admit(context: &Context, review: &Review, hook: Hook) -> AdmissionResponse {
    let now = Timestamp::now();
    let Some(policy) = context.coverage.policy(review.namespace()) else { return review.allow() };
    let running = |name: &str| context.pods.get(review.namespace(), name).map(|pod| PodView::clone(&pod));
    let by_deputy = policy.access.is_deputy(&review.agent());
    let Some(request) = review.access(now, by_deputy, running).filter(|it| !it.objects.is_empty()) else {
        return review.allow();
    };
    let caller = review.calling_pod().and_then(|(namespace, name)| context.pods.get(namespace, name));
    let caller_trust = caller.and_then(|pod| context.profiles.distrust(&pod, now));

    // A CronJob between runs, or a Deployment at zero, has no pod to learn its habits from.
    if let Some((workload, account, objects)) = review.held_before() {
        context.history.write().seed(&workload, &account, &objects, now);
    }

    let mode = policy.access_mode();
    let remembers = hook == Hook::Gate && !review.is_dry_run();
    let judged = if remembers {
        // One lock over judging and recording, or a sweep's parallel requests would each look like its first.
        let mut history = context.history.write();
        context.gate.judge(&history, &request, &policy, caller_trust).inspect(|judgement| {
            judgement.observation.iter().for_each(|observation| history.record(observation));
        })
    } else {
        context.gate.judge(&context.history.read(), &request, &policy, caller_trust)
    };
    let judgement = match judged {
        Ok(judgement) => judgement,
        Err(error) => {
            tracing::error!(%error, "cannot judge a request");
            return if mode == Mode::Enforce { review.deny(format!("no decision: {error}")) } else { review.allow() };
        }
    };

    let told = || message::explain(&judgement, &policy);
    let response = match (mode, judgement.decision.verdict) {
        (Mode::Enforce, Verdict::Deny) => review.deny(told()),
        (Mode::Enforce | Mode::Warn, Verdict::Deny | Verdict::Warn) if hook == Hook::Gate => review.warn(told()),
        _ => review.allow(),
    };
    let decision = &judgement.decision;
    if remembers {
        DECISIONS
            .with_label_values(&[mode.to_string(), decision.verdict.to_string(), decision.cause.to_string()])
            .inc();
    }
    // Every denial is shown, also of a dry run: Flux gets no further than that.
    if remembers || decision.verdict == Verdict::Deny {
        let observation = judgement.observation.clone().filter(|_| remembers);
        announce(context, &request, &policy, Judgement { observation, ..judgement }, hook);
    }
    response
}

fn announce(context: &Context, request: &AccessRequest, policy: &Policy, judgement: Judgement, hook: Hook) {
    let (mode, decision) = (policy.access_mode(), &judgement.decision);
    let mut denial = None;
    if decision.verdict != Verdict::Allow {
        let why = message::explain(&judgement, policy);
        tracing::warn!(
            webhook = hook.name(), policy = policy.name, %mode, verdict = %decision.verdict, cause = %decision.cause, risk = decision.risk,
            user = request.agent.name, workload = request.workload.as_ref().map(ToString::to_string), why,
            "unusual access"
        );
        denial = (decision.verdict == Verdict::Deny).then(|| {
            (
                policy.name.clone(),
                Denial { time: Time(whole_seconds(request.at)), identity: judgement.subject, mode, message: why },
            )
        });
    }
    if context.notes.try_send(Note { observation: judgement.observation, denial }).is_err() {
        DROPPED.inc();
    }
}
