//! Where the doors meet: asks the engine, remembers, applies the mode to the verdict, and tells whom it concerns.

use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::{Mutex, RwLock};
use prometheus::IntCounter;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{List, News, Note, counts, marks::Mark, message};
use crate::{
    access::knowledge::Scored,
    api::{Denial, Door, whole_seconds},
    cluster::{
        decisions::{Kind, Record},
        metric,
    },
    domain::{Cause, Decision, Mode, Period, Policy, Verdict},
    engine::{Error, Exceptions, Gate, Hearing, History, Inquiry, Observation},
};

static DROPPED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new("wardkeep_access_notes_dropped_total", "Notes that came too fast to tell other replicas"))
});

const RELISTED_AFTER: Period = Period::minutes(5);

/// The gate, and all that it remembers.
pub struct Desk {
    /// The decision function.
    pub gate: Gate,
    /// What every identity has done.
    pub history: RwLock<History>,
    /// What people have decided.
    pub exceptions: ArcSwap<Exceptions>,
    /// What else decisions have left behind.
    pub news: Mutex<News>,
    /// Takes what the other replicas should hear of.
    notes: mpsc::Sender<Note>,
}

/// What is remembered of a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Memory {
    /// All of it.
    Whole,
    /// What holds whatever RBAC goes on to answer.
    Presumed,
    /// Nothing. A denial is listed all the same: Flux gets no further than a dry run.
    Nothing,
}

/// What a door that can answer does with a request.
#[derive(Default)]
pub(super) enum Reply {
    #[default]
    Pass,
    Warn(String),
    Refuse(String),
}

/// A request that was decided.
#[derive(Default)]
pub(super) struct Decided {
    pub reply: Reply,
    /// None if the request was nothing to the gate.
    pub decision: Option<Decision>,
    /// Under [`Memory::Presumed`], what waits for RBAC's answer.
    pub unsettled: Vec<Observation>,
}

impl Desk {
    /// A desk with no history, which sends its notes to `notes`.
    pub fn new(gate: Gate, notes: mpsc::Sender<Note>) -> Self {
        let (history, exceptions, news) = Default::default();
        Self { gate, history, exceptions, news, notes }
    }

    /// Takes in a note of another replica's.
    pub fn hear(&self, note: &Note) {
        match note {
            Note::Observed(observation) => self.history.write().record(observation),
            other => self.news.lock().add(other),
        }
    }

    /// Takes in a note, and passes it on.
    pub fn note(&self, note: Note) {
        self.hear(&note);
        self.tell(note);
    }

    fn tell(&self, note: Note) {
        if self.notes.try_send(note).is_err() {
            DROPPED.inc();
        }
    }

    pub(super) fn knock(&self, door: Door, lag: Option<Period>, now: Timestamp) {
        if self.news.lock().doors.hear(door, lag, now) {
            self.tell(Note::Heard(door, lag, now));
        }
    }

    pub(super) fn marked(&self, mark: Mark) -> Option<Timestamp> {
        self.news.lock().marks.get(mark)
    }

    /// Puts `denial` into a list in the status of `policy`, unless its like was put there a moment ago: a client that
    /// retries would have status written each second. Like denials are `about` the same thing.
    pub(in crate::webhook) fn list(&self, list: List, policy: &Policy, denial: Denial, about: impl Serialize) {
        let Denial { time: Time(now), identity, door, mode, cause, .. } = &denial;
        let mark = Mark::of((list, &policy.name, identity, door, mode, cause, about));
        if self.marked(mark).is_none_or(|listed| RELISTED_AFTER.after(listed) <= *now) {
            self.note(Note::Marked(mark, *now));
            self.note(Note::Listed(list, policy.name.clone(), denial));
        }
    }

    pub(super) fn decide(&self, door: Door, policies: &[Arc<Policy>], inquiry: Inquiry<'_>, memory: Memory) -> Decided {
        let mut unsettled = Vec::new();
        let hearing = match self.judge(policies, inquiry, memory, &mut unsettled) {
            Ok(Some(hearing)) if hearing.judgement.decision.cause != Cause::Exempt => hearing,
            Ok(_) => return Decided::default(),
            Err(error) => {
                tracing::error!(%error, "cannot judge a request");
                let closed = door == Door::Admission && policies.iter().any(|it| it.access_mode() == Mode::Enforce);
                let reply = if closed { Reply::Refuse(format!("no decision: {error}")) } else { Reply::Pass };
                return Decided { reply, ..Decided::default() };
            }
        };
        let (mode, Decision { verdict, cause, .. }) = (hearing.policy.access_mode(), &hearing.judgement.decision);
        if memory != Memory::Nothing {
            self.count(door, &hearing, inquiry);
        }
        let reply = if *verdict == Verdict::Allow && *cause != Cause::BreakGlass {
            Reply::Pass
        } else {
            let why = message::explain(&hearing, door, inquiry.answer);
            if memory != Memory::Nothing || *verdict == Verdict::Deny {
                self.report(door, &hearing, inquiry, &why, memory != Memory::Nothing);
            }
            match (mode, verdict) {
                (Mode::Enforce, Verdict::Deny) => Reply::Refuse(why),
                (Mode::Audit, _) => Reply::Pass,
                _ => Reply::Warn(why),
            }
        };
        Decided { reply, decision: Some(hearing.judgement.decision), unsettled }
    }

    fn judge<'a>(
        &self,
        policies: &'a [Arc<Policy>],
        inquiry: Inquiry<'_>,
        memory: Memory,
        unsettled: &mut Vec<Observation>,
    ) -> Result<Option<Hearing<'a>>, Error> {
        let hear = |history: &History| self.gate.hear(history, &self.exceptions.load(), policies, inquiry);
        // One lock over judging and recording, or a sweep's parallel requests would each look like its first.
        let recording = (memory != Memory::Nothing).then(|| self.history.write());
        let mut hearing = recording.as_deref().map_or_else(|| hear(&self.history.read()), hear)?;
        let scored = (hearing.as_ref().map(|hearing| &hearing.judgement))
            .filter(|it| recording.is_some() || it.decision.verdict == Verdict::Deny)
            .and_then(|it| Some(Scored::new(it.observation.as_ref()?, it.evidence.as_ref()?)));
        if let Some(mut history) = recording {
            let kept = hearing.iter_mut().flat_map(Hearing::take_observations).filter_map(|it| match memory {
                Memory::Presumed => unsettled.push_mut(it).presumed(),
                _ => Some(it),
            });
            for observation in kept {
                history.record(&observation);
                self.tell(Note::Observed(observation));
            }
        }
        scored.into_iter().for_each(|scored| self.note(Note::Scored(scored)));
        Ok(hearing)
    }

    fn count(&self, door: Door, Hearing { policy, judgement, .. }: &Hearing<'_>, inquiry: Inquiry<'_>) {
        let Decision { verdict, cause, .. } = judgement.decision;
        // Nothing tells whether the authorizer saw this very read, and a habit is not worth a mark.
        let is_read = inquiry.request.verb.is_read();
        let counted = || self.news.lock().doors.is_open(Door::Authorizer, Timestamp::now());
        if door == Door::Audit && cause == Cause::Habit && is_read && counted() {
            return;
        }
        counts::add(door, policy.access_mode(), verdict, cause);
        if let Some(namespace) = inquiry.request.objects.first().and_then(|object| object.namespace.clone()) {
            self.note(Note::Asked(namespace, Mark::of(&judgement.subject), verdict == Verdict::Deny));
        }
    }

    fn report(
        &self,
        door: Door,
        Hearing { policy, judgement, .. }: &Hearing<'_>,
        inquiry: Inquiry<'_>,
        why: &str,
        counted: bool,
    ) {
        let (mode, request, Decision { verdict, cause, risk, .. }) =
            (policy.access_mode(), inquiry.request, &judgement.decision);
        let kind = Kind::Access {
            time: request.at,
            policy: &policy.name,
            mode,
            door,
            verdict: *verdict,
            refused: (mode, *verdict) == (Mode::Enforce, Verdict::Deny) && door != Door::Audit,
            counted,
            cause: *cause,
            risk: *risk,
            user: &request.agent.name,
            impersonator: inquiry.impersonator.map(|it| it.name.as_str()),
            verb: request.verb,
            objects: judgement.refused.iter().map(ToString::to_string).collect(),
            workload: request.workload.as_ref().map(ToString::to_string),
        };
        let namespace = request.objects.first().and_then(|object| object.namespace.as_deref());
        Record { subject: &judgement.subject, namespace, message: why, kind }.log();
        let list = match (cause, verdict) {
            (Cause::BreakGlass, _) => List::BreakGlass,
            (_, Verdict::Deny) => List::Denials,
            _ => return,
        };
        let (time, identity) = (Time(whole_seconds(request.at)), format!("{:.1024}", judgement.subject));
        let denial = Denial { time, identity, door, mode, cause: Some(*cause), message: why.into() };
        self.list(list, policy, denial, &judgement.refused);
    }
}

#[cfg(test)]
mod tests;
