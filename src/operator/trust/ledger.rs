//! What the leader has heard from the agents. It lives in memory and does no I/O.
//!
//! A new leader starts with an empty one: models and findings are in the cluster, and reports come within seconds.
//! Only the samples of containers that are still being learned are gathered anew.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::{
    findings::{self, Alarm},
    models::{Card, Stream},
};
use crate::{
    api::Finding,
    cluster::{
        PodView,
        protocol::{Assignment, ContainerId, Report},
    },
    domain::{Period, Standing, TrustPolicy, TrustScore, TrustState, Workload},
    trust::{Corpus, MIN_EVENTS, Sample},
};

/// A container with no report for this long is not being watched.
const SILENCE: Period = Period::seconds(30);
/// A doubt lasts this long, so that a state does not flicker.
const DOUBT: Period = Period::seconds(30);
/// What a server logs as it shuts down is seldom in its training data, so this much of its end is not scored.
const FAREWELL: Period = Period::seconds(60);
/// Training that left no model is tried again after this.
const RETRY: Period = Period::minutes(2);

/// A running container in a covered namespace.
pub struct Target {
    pub pod: Arc<PodView>,
    pub stream: Stream,
    pub policy: TrustPolicy,
    pub model: Option<Arc<Card>>,
}

impl Target {
    pub fn id(&self) -> ContainerId {
        ContainerId { pod: self.pod.uid.clone(), name: self.stream.container.clone() }
    }

    fn version(&self) -> Option<&str> {
        self.model.as_ref().map(|card| card.version.as_str())
    }
}

/// What is known of one container.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight {
    /// Its first report is not yet overdue.
    Awaited,
    /// Nobody reports on it.
    Lost,
    /// Its model is to come.
    Learning,
    /// It has had its time, and logs too little to learn.
    Quiet,
    /// Trusted or Suspect; only a finding makes it Untrusted.
    Scored(Standing),
}

/// What to train on.
pub enum Lesson {
    /// A stream's first model.
    First(Corpus),
    /// False alarms, for its present model.
    Accepted(Vec<Sample>),
}

/// What the agent has said of one container.
struct Heard {
    /// When it was last reported on, or else first assigned.
    at: Timestamp,
    /// Whether the last report was made with a model; `None` before the first.
    scoring: Option<bool>,
    read_until: Option<Timestamp>,
    reading: Option<(Standing, Timestamp)>,
}

struct Learner {
    corpus: Corpus,
    since: Timestamp,
    due: Timestamp,
    not_before: Timestamp,
}

/// Accepted alarms on their way into the model. That model's scores are ignored meanwhile.
struct Correction {
    windows: Vec<Sample>,
    outdated: Option<String>,
    gives_up: Timestamp,
}

#[derive(Default)]
pub struct Ledger {
    since: Timestamp,
    containers: HashMap<ContainerId, (Target, Heard)>,
    by_node: HashMap<String, Vec<ContainerId>>,
    learners: HashMap<Stream, Learner>,
    corrections: HashMap<Stream, Correction>,
    alarms: HashMap<Workload, Vec<Alarm>>,
}

impl Ledger {
    pub fn new(now: Timestamp) -> Self {
        Self { since: now, ..Self::default() }
    }

    /// Replaces the containers to watch, and drops the samples of streams that are no longer `unlearned`.
    pub fn follow(&mut self, targets: Vec<Target>, unlearned: impl Fn(&Stream) -> bool, now: Timestamp) {
        let mut before = std::mem::take(&mut self.containers);
        self.by_node.clear();
        for target in targets {
            let id = target.id();
            let fresh = Heard { at: now, scoring: None, read_until: None, reading: None };
            let heard = before.remove(&id).map_or(fresh, |(_, heard)| heard);
            if let Some(learner) = self.learners.get_mut(&target.stream) {
                learner.due = target.policy.learn_for.after(learner.since);
            }
            if self.corrections.get(&target.stream).is_some_and(|it| it.outdated.as_deref() != target.version()) {
                self.corrections.remove(&target.stream);
            }
            self.by_node.entry(target.pod.node.clone().unwrap_or_default()).or_default().push(id.clone());
            self.containers.insert(id, (target, heard));
        }
        self.learners.retain(|stream, _| unlearned(stream));
        self.corrections.retain(|_, correction| now < correction.gives_up);
        self.alarms.retain(|_, alarms| {
            alarms.retain(|alarm| findings::is_kept(&alarm.finding, now));
            !alarms.is_empty()
        });
    }

    /// Takes the reports of `node`'s agent, and gives its assignments. Reports on other nodes' pods are dropped.
    pub fn sync(&mut self, node: &str, reports: Vec<Report>, now: Timestamp) -> Vec<Assignment> {
        reports.into_iter().for_each(|report| self.hear(node, report, now));
        let assign = |id: &ContainerId| {
            let (target, heard) = &self.containers[id];
            let pod = &target.pod;
            // Old lines are worth learning from, but scoring them again would raise old alarms anew.
            let start = if target.model.is_some() { self.since } else { Timestamp::UNIX_EPOCH };
            Assignment {
                container: id.clone(),
                folder: format!("{}_{}_{}/{}", pod.namespace(), pod.name, pod.uid, id.name),
                after: heard.read_until.unwrap_or(start),
                model: target.version().map(str::to_owned),
            }
        };
        self.by_node.get(node).into_iter().flatten().map(assign).collect()
    }

    fn hear(&mut self, node: &str, report: Report, now: Timestamp) {
        let entry = self.containers.get_mut(&report.container);
        let Some((target, heard)) = entry.filter(|(target, _)| target.pod.node.as_deref() == Some(node)) else {
            return;
        };
        heard.read_until = Some(report.read_until);
        if report.model.as_deref() != target.version() {
            return;
        }
        (heard.at, heard.scoring) = (now, Some(report.model.is_some()));

        let is_leaving = target.pod.stopping.is_some_and(|since| now < FAREWELL.after(since));
        let is_scored = !is_leaving && !self.corrections.contains_key(&target.stream);
        if target.model.is_none() {
            let due = target.policy.learn_for.after(now);
            let fresh = || Learner { corpus: Corpus::default(), since: now, due, not_before: now };
            let learner = self.learners.entry(target.stream.clone()).or_insert_with(fresh);
            report.sample.into_iter().for_each(|sample| learner.corpus.add(&target.pod.uid, sample));
        } else if let Some(assessment) = report.assessment.filter(|_| is_scored) {
            let standing = Standing { state: assessment.state.min(TrustState::Suspect), score: Some(assessment.score) };
            if standing.state >= heard.standing(now).state {
                heard.reading = Some((standing, DOUBT.min(target.policy.hold_for).after(now)));
            }
            if assessment.state == TrustState::Untrusted {
                let alarms = self.alarms.entry(target.stream.workload.clone()).or_default();
                findings::raise(alarms, &target.pod.name, &target.stream, assessment, target.policy.hold_for, now);
            }
        }
    }

    /// The stream of a container, if it runs on `node`.
    pub fn stream_on(&self, node: &str, id: &ContainerId) -> Option<&Stream> {
        let (target, _) = self.containers.get(id)?;
        (target.pod.node.as_deref() == Some(node)).then_some(&target.stream)
    }

    /// Each container of `pod` that is being followed, with what is known of it.
    pub fn sights<'a>(&'a self, pod: &'a PodView, now: Timestamp) -> impl Iterator<Item = (&'a Target, Sight)> {
        pod.containers.iter().filter_map(move |container| {
            let (target, heard) =
                self.containers.get(&ContainerId { pod: pod.uid.clone(), name: container.name.clone() })?;
            let is_quiet = |it: &Learner| it.due <= now && it.corpus.events() < MIN_EVENTS;
            let sight = match heard.scoring {
                _ if SILENCE.after(heard.at) < now => Sight::Lost,
                None => Sight::Awaited,
                Some(true) if target.model.is_some() => Sight::Scored(heard.standing(now)),
                Some(_) if self.learners.get(&target.stream).is_some_and(is_quiet) => Sight::Quiet,
                Some(_) => Sight::Learning,
            };
            Some((target, sight))
        })
    }

    /// When a stream that is being learned will have had its time.
    pub fn due(&self, stream: &Stream) -> Option<Timestamp> {
        self.learners.get(stream).map(|learner| learner.due)
    }

    /// The workloads on which alarms were raised.
    pub fn alarmed(&self) -> impl Iterator<Item = &Workload> {
        self.alarms.keys()
    }

    /// The alarms raised on `workload`.
    pub fn findings(&self, workload: &Workload) -> impl Iterator<Item = &Finding> {
        self.alarms.get(workload).into_iter().flatten().map(|alarm| &alarm.finding)
    }

    /// Rules the alarms that began before `until` false, and queues what they saw for training.
    pub fn accept(&mut self, workload: &Workload, until: Timestamp, now: Timestamp) {
        let Some(alarms) = self.alarms.get_mut(workload) else { return };
        for Alarm { stream, windows, .. } in alarms.extract_if(.., |alarm| alarm.finding.first_seen.0 < until) {
            let mut outdated = None;
            for (target, heard) in self.containers.values_mut().filter(|(target, _)| target.stream == stream) {
                (outdated, heard.reading) = (target.version().map(str::to_owned), None);
            }
            let fresh = Correction { windows: Vec::new(), outdated, gives_up: RETRY.after(now) };
            self.corrections.entry(stream).or_insert(fresh).windows.extend(windows);
        }
    }

    /// The next thing to train. Corrections go first, since a person is waiting.
    pub fn next_lesson(&mut self, now: Timestamp) -> Option<(Stream, Lesson)> {
        if let Some((stream, correction)) = self.corrections.iter_mut().find(|(_, it)| !it.windows.is_empty()) {
            return Some((stream.clone(), Lesson::Accepted(std::mem::take(&mut correction.windows))));
        }
        let ripe = |it: &Learner| it.due.max(it.not_before) <= now && it.corpus.events() >= MIN_EVENTS;
        let (stream, learner) =
            self.learners.iter_mut().filter(|(_, it)| ripe(it)).min_by_key(|(_, it)| it.not_before)?;
        learner.not_before = RETRY.after(now);
        Some((stream.clone(), Lesson::First(learner.corpus.clone())))
    }
}

impl Heard {
    /// A watched container that has logged nothing unexpected lately is trusted.
    fn standing(&self, now: Timestamp) -> Standing {
        let current = self.reading.filter(|&(standing, until)| standing.state == TrustState::Trusted || now < until);
        current.map_or(Standing { state: TrustState::Trusted, score: Some(TrustScore::FULL) }, |(standing, _)| standing)
    }
}
