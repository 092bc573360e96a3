//! What the leader has heard from the agents. It lives in memory and does no I/O.
//!
//! A new leader starts with an empty one: models and findings are in the cluster, and reports come within seconds.
//! Only the samples of containers that are still being learned are gathered anew.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{
    findings::{self, Alarm},
    lessons::{Lessons, Progress},
    member::Member,
    streams::{Stream, Unlearned},
    target::Target,
};
use crate::{
    api::{Action, Finding, TrustOverride},
    cluster::protocol::{Assignment, ContainerId, Log, Position, Report, Start},
    domain::{Period, Standing, TrustScore, TrustState, Workload},
};

/// A container with no report for this long is not being watched.
const SILENCE: Period = Period::seconds(30);
/// A doubt lasts this long, so that a state does not flicker.
const DOUBT: Period = Period::seconds(30);
const EXCUSE_LAG: Period = Period::seconds(5);
/// A gap is shown for this long.
const GAP_SHOWN: Period = Period::minutes(10);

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

/// What the agent has said of one container.
struct Heard {
    /// When it was last reported on, or else first assigned.
    at: Timestamp,
    /// Whether the last report was made with a model; `None` before the first.
    scoring: Option<bool>,
    position: Option<Position>,
    last_gap: Option<Timestamp>,
    reading: Option<(Standing, Timestamp)>,
}

#[derive(Default)]
pub struct Ledger {
    since: Timestamp,
    /// Boxed, since up to half of a table is empty.
    containers: HashMap<ContainerId, Box<(Target, Heard)>>,
    by_node: HashMap<String, Vec<ContainerId>>,
    pub unlearned: Unlearned,
    pub lessons: Lessons,
    alarms: HashMap<Workload, Vec<Alarm>>,
    /// The namespaces in which a report was news.
    stirred: HashSet<String>,
}

impl Ledger {
    pub fn new(now: Timestamp) -> Self {
        Self { since: now, ..Self::default() }
    }

    /// Replaces the logs to watch in the namespaces that are `due`.
    pub fn follow(&mut self, is_due: impl Fn(&str) -> bool, targets: Vec<Target>, now: Timestamp) {
        let is_replaced = |target: &Target| is_due(&target.stream.workload.namespace);
        let mut before: HashMap<_, _> = self.containers.extract_if(|_, it| is_replaced(&it.0)).collect();
        for host in HashSet::from_iter(before.values().map(|it| it.0.host())) {
            self.by_node.get_mut(host).into_iter().for_each(|ids| ids.retain(|id| !before.contains_key(id)));
        }
        for target in targets {
            let id = target.id();
            let fresh = Heard { at: now, scoring: None, position: None, last_gap: None, reading: None };
            let (taught, heard) = before.remove(&id).map_or((false, fresh), |old| (old.0.teaches, old.1));
            if taught && !target.teaches {
                self.lessons.distrust(&target.stream);
            }
            self.by_node.entry(target.host().into()).or_default().push(id.clone());
            self.containers.insert(id, Box::new((target, heard)));
        }
        self.by_node.retain(|_, ids| !ids.is_empty());
        self.alarms.retain(|_, alarms| {
            alarms.retain(|alarm| findings::is_kept(&alarm.finding, now));
            !alarms.is_empty()
        });
    }

    /// The namespaces in which, since the last call, a report has changed more than a score.
    pub fn take_stirred(&mut self) -> HashSet<String> {
        std::mem::take(&mut self.stirred)
    }

    /// Nobody could report until `now`, which is no reason to call anything Unknown, nor to trust what already was.
    pub fn excuse_silence(&mut self, now: Timestamp) {
        let watched = self.containers.values_mut().map(Box::as_mut).filter(|(_, heard)| !heard.is_silent(now));
        watched.for_each(|(_, heard)| heard.at = now);
    }

    /// Takes the reports of `node`'s agent, and gives its assignments. Reports on other nodes' pods are dropped.
    pub fn sync(&mut self, node: &str, reports: Vec<Report>, now: Timestamp) -> Vec<Assignment> {
        reports.into_iter().for_each(|report| self.hear(node, report, now));
        let assign = |id: &ContainerId| {
            let (target, heard) = &*self.containers[id];
            // Old lines are worth learning from, but scoring them again would raise old alarms anew.
            let first = match target.model {
                None => Start::Recent,
                Some(_) if target.member.born() >= self.since => Start::Beginning,
                Some(_) => Start::End,
            };
            Assignment {
                container: id.clone(),
                log: target.log.clone(),
                start: heard.position.map_or(first, Start::At),
                is_excused: now < target.member.excused_until(),
                is_young: target.member.is_young(&id.name, now),
                has_ended: target.member.has_ended(),
                model: target.version().map(str::to_owned),
                term: self.since,
            }
        };
        self.by_node.get(node).into_iter().flatten().map(assign).collect()
    }

    fn hear(&mut self, node: &str, report: Report, now: Timestamp) {
        let entry = self.containers.get_mut(&report.container).map(Box::as_mut);
        let Some((target, heard)) = entry.filter(|(target, _)| target.host() == node) else {
            return;
        };
        if heard.is_news(&report, now) {
            self.stirred.insert(target.stream.workload.namespace.clone());
        }
        heard.position = Some(report.position);
        heard.last_gap = report.gap.then_some(now).or(heard.last_gap);
        if report.model.as_deref() != target.version() {
            return;
        }
        (heard.at, heard.scoring) = (now, Some(report.model.is_some()));

        if target.model.is_none() {
            return self.lessons.gather(target, report.sample, now);
        }
        // A report may hold lines of a few seconds ago.
        if now < EXCUSE_LAG.after(target.member.excused_until()) || self.lessons.is_correcting(&target.stream) {
            return;
        }
        if report.sample.is_some() {
            self.lessons.gather(target, report.sample, now);
        }
        let Some(assessment) = report.assessment else { return };
        let standing = Standing { state: assessment.state.min(TrustState::Suspect), score: Some(assessment.score) };
        if standing.state >= heard.standing(now).state {
            heard.reading = Some((standing, DOUBT.min(target.policy.hold_for).after(now)));
        }
        if assessment.state == TrustState::Untrusted {
            self.lessons.distrust(&target.stream);
            let alarms = self.alarms.entry(target.member.subject().clone()).or_default();
            findings::raise(alarms, target.member.name(), &target.stream, assessment, target.policy.hold_for, now);
        }
    }

    /// The stream of a container, if it runs on `node`.
    pub fn stream_on(&self, node: &str, id: &ContainerId) -> Option<&Arc<Stream>> {
        let (target, _) = &**self.containers.get(id)?;
        (target.host() == node).then_some(&target.stream)
    }

    /// Each log of `member` that is being followed, with what is known of it.
    pub fn sights(&self, member: &Member, now: Timestamp) -> impl Iterator<Item = (&Target, Sight)> {
        self.heard_of(member).filter_map(move |(target, heard)| {
            let sight = match (heard.scoring, heard.is_silent(now)) {
                // Few nodes have every kind of log.
                (None, true) if matches!(target.log, Log::Node(_)) => return None,
                (_, true) => Sight::Lost,
                (None, _) => Sight::Awaited,
                (Some(true), _) if target.model.is_some() => Sight::Scored(heard.standing(now)),
                _ if matches!(self.lessons.progress(&target.stream, now), Some(Progress::Quiet(_))) => Sight::Quiet,
                _ => Sight::Learning,
            };
            Some((target, sight))
        })
    }

    /// Whether lines of `member` were passed over lately.
    pub fn has_gap(&self, member: &Member, now: Timestamp) -> bool {
        self.heard_of(member).any(|(_, heard)| heard.last_gap.is_some_and(|at| now < GAP_SHOWN.after(at)))
    }

    fn heard_of(&self, member: &Member) -> impl Iterator<Item = &(Target, Heard)> {
        member.log_ids().into_iter().filter_map(|id| self.containers.get(&id)).map(Box::as_ref)
    }

    /// The workloads on which alarms were raised.
    pub fn alarmed(&self) -> impl Iterator<Item = &Workload> {
        self.alarms.keys()
    }

    /// The alarms raised on `workload`.
    pub fn findings(&self, workload: &Workload) -> impl Iterator<Item = &Finding> {
        self.alarms.get(workload).into_iter().flatten().map(|alarm| &alarm.finding)
    }

    /// Applies a ruling to the alarms before it. Accepted ones go, and teach what they saw unless it was confirmed.
    pub fn heed(&mut self, workload: &Workload, ruling: &TrustOverride, now: Timestamp) {
        let Some(alarms) = self.alarms.get_mut(workload) else { return };
        let is_covered = |alarm: &mut Alarm| alarm.finding.first_seen.0 < ruling.covers_until();
        match ruling.spec.action {
            Action::Accept => {
                Vec::from_iter(alarms.extract_if(.., is_covered)).into_iter().for_each(|it| self.accept(it, now))
            }
            Action::Confirm => {
                for alarm in alarms {
                    alarm.is_confirmed |= is_covered(alarm);
                }
            }
            _ => {}
        }
    }

    fn accept(&mut self, Alarm { stream, windows, is_confirmed, .. }: Alarm, now: Timestamp) {
        let mut outdated = None;
        for (target, heard) in
            self.containers.values_mut().map(Box::as_mut).filter(|(target, _)| target.stream == stream)
        {
            (outdated, heard.reading) = (target.version().map(str::to_owned), None);
        }
        if !is_confirmed {
            self.lessons.correct(stream, outdated, windows, now);
        }
    }
}

impl Heard {
    fn is_silent(&self, now: Timestamp) -> bool {
        SILENCE.after(self.at) < now
    }

    fn is_news(&self, report: &Report, now: Timestamp) -> bool {
        let is_unusual = report.assessment.as_ref().is_some_and(|it| it.state != TrustState::Trusted);
        is_unusual || report.gap || self.is_silent(now) || self.scoring != Some(report.model.is_some())
    }

    /// A watched container that has logged nothing unexpected lately is trusted.
    fn standing(&self, now: Timestamp) -> Standing {
        let current = self.reading.filter(|&(standing, until)| standing.state == TrustState::Trusted || now < until);
        current.map_or(Standing { state: TrustState::Trusted, score: Some(TrustScore::FULL) }, |(standing, _)| standing)
    }
}
