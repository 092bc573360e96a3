//! One log: its lines go into a sampler while it is learned, and into a monitor afterwards.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Instant,
};

use prometheus::IntCounter;

use super::source::Source;
use crate::{
    cluster::{
        metric,
        protocol::{Assignment, Report, Start},
    },
    domain::TrustState,
    trust::{self, Assessment, Model, Monitor, Sampler, WINDOW},
};

static LINES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_lines_total", "Log lines read")));
static GAPS: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_gaps_total", "Times that log lines were passed over")));

/// A leader stores an alarm within a second, or stops answering within its Lease: fewer answers than this.
const ANSWERS_TO_STORE: u8 = 20;

enum Task {
    Wait,
    Sample(Box<Sampler>),
    Score { version: String, model: Arc<Model>, monitor: Box<Monitor> },
}

pub struct Follower {
    assignment: Assignment,
    pub source: Source,
    task: Task,
    /// The lines read of the present run.
    lines: usize,
    /// The worst assessment that the operator has not received.
    pending: Option<Assessment>,
    /// An alarm that the leader has received and may not have stored, and how often it has answered since.
    delivered: Option<(Assessment, u8)>,
    /// Whether lines were passed over that the operator has not heard of.
    gap: bool,
    /// Whether the last poll worked; `None` before the first.
    watching: Option<bool>,
    /// When a sample was last taken.
    pub sampled: Option<Instant>,
}

impl Follower {
    pub fn new(assignment: Assignment, source: Source) -> Self {
        Self {
            assignment,
            source,
            task: Task::Wait,
            lines: 0,
            pending: None,
            delivered: None,
            gap: false,
            watching: None,
            sampled: None,
        }
    }

    /// The operator has the last report, and answers with `assignment`.
    pub fn reassign(&mut self, assignment: Assignment) -> Result<(), trust::Error> {
        let was_excused = self.assignment.is_excused;
        let alarm = self.is_alarmed().then(|| self.pending.take()).flatten();
        // A new model may be a person's answer to the alarm.
        let earlier = self.delivered.take().filter(|_| assignment.model == self.assignment.model);
        let earlier = earlier.map(|(alarm, answers)| (alarm, answers + 1)).filter(|it| it.1 <= ANSWERS_TO_STORE);
        // What the last leader had not stored died with it.
        self.pending = earlier.as_ref().filter(|_| assignment.term != self.assignment.term).map(|it| it.0.clone());
        self.delivered = alarm.map(|alarm| (alarm, 0)).or(earlier);
        (self.assignment, self.gap) = (assignment, false);
        // Charges age by lines and not by time, so those of the excused time would count afterwards.
        if was_excused && !self.assignment.is_excused { self.start_over() } else { Ok(()) }
    }

    /// Drops the charges so far, and gives the allowance for starting up that a new container gets.
    fn start_over(&mut self) -> Result<(), trust::Error> {
        self.lines = 0;
        if let Task::Score { model, monitor, .. } = &mut self.task {
            **monitor = Monitor::new(model.clone())?;
        }
        Ok(())
    }

    /// From now on, takes samples.
    pub fn sample(&mut self) {
        if !matches!(self.task, Task::Sample(_)) {
            self.task = Task::Sample(Box::default());
        }
    }

    /// From now on, scores with `model`.
    pub fn score(&mut self, version: &str, model: &Arc<Model>) -> Result<(), trust::Error> {
        if self.model().is_none_or(|(current, _)| current != version) {
            // A new model or a new agent is no reason to excuse what a log prints next.
            let is_starting =
                self.lines < WINDOW && (self.assignment.is_young || self.assignment.start == Start::Beginning);
            let monitor = Box::new(if is_starting { Monitor::new } else { Monitor::midway }(model.clone())?);
            self.task = Task::Score { version: version.into(), model: model.clone(), monitor };
        }
        Ok(())
    }

    pub fn model(&self) -> Option<(String, Arc<Model>)> {
        let Task::Score { version, model, .. } = &self.task else { return None };
        Some((version.clone(), model.clone()))
    }

    /// Reads what was logged since the last call, or the last `limit` bytes of it.
    pub fn poll(&mut self, limit: u64) {
        if matches!(self.task, Task::Wait) {
            return;
        }
        let result = self.read(limit);
        if self.watching.replace(result.is_ok()) != Some(false)
            && let Err(error) = result
        {
            let log = format!("{:?}", self.assignment.log);
            // Few nodes have every kind of log, and a deleted pod's goes before its assignment does.
            if error.kind() == io::ErrorKind::NotFound {
                tracing::debug!(log, "there is no such log");
            } else {
                tracing::warn!(log, %error, "cannot follow a log");
            }
        }
    }

    fn read(&mut self, limit: u64) -> io::Result<()> {
        let (mut lines, run) = (0, self.source.run());
        let gap = self.source.poll(limit, |line| {
            lines += 1;
            match &mut self.task {
                Task::Wait => {}
                Task::Sample(sampler) => sampler.push(line),
                Task::Score { monitor, .. } => monitor.push(line),
            }
        })?;
        self.lines = self.lines.saturating_add(lines);
        LINES.inc_by(lines as u64);
        GAPS.inc_by(gap.into());
        self.gap |= gap;
        if let Task::Score { monitor, .. } = &mut self.task {
            let latest = if self.assignment.has_ended { monitor.finish() } else { monitor.assess() };
            let assessments = self.pending.take().into_iter().chain(latest.map_err(io::Error::other)?);
            self.pending = assessments.max_by_key(|it| (it.state, std::cmp::Reverse(it.score)));
        }
        if self.source.run() != run {
            self.start_over().map_err(io::Error::other)?;
        }
        Ok(())
    }

    pub fn is_alarmed(&self) -> bool {
        self.pending.as_ref().is_some_and(|it| it.state == TrustState::Untrusted)
    }

    /// What to tell the operator. There is nothing while the log cannot be read, so that the pod becomes Unknown.
    pub fn report(&mut self, with_sample: bool) -> Option<Report> {
        if self.watching != Some(true) {
            return None;
        }
        let sample = match &mut self.task {
            Task::Sample(sampler) if with_sample => sampler.take(),
            Task::Score { monitor, .. } if with_sample => monitor.take_drift(),
            _ => None,
        };
        self.sampled = sample.as_ref().map(|_| Instant::now()).or(self.sampled);
        Some(Report {
            container: self.assignment.container.clone(),
            position: self.source.position(),
            gap: self.gap,
            model: self.model().map(|(version, _)| version),
            sample,
            assessment: self.pending.clone(),
        })
    }
}

#[cfg(test)]
mod tests;
