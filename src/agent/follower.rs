//! One container: its log goes into a sampler while it is learned, and into a monitor afterwards.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Instant,
};

use jiff::Timestamp;
use prometheus::IntCounter;

use super::tail::Tail;
use crate::{
    cluster::{
        metric,
        protocol::{ContainerId, Report},
    },
    domain::TrustState,
    formats::logs::Cri,
    trust::{self, Assessment, Model, Monitor, Sampler},
};

static LINES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_lines_total", "Log lines read")));
static SKIPPED: LazyLock<IntCounter> = LazyLock::new(|| {
    metric(IntCounter::new("wardkeep_agent_skipped_bytes_total", "Log bytes passed over to keep up with a flood"))
});

enum Task {
    Wait,
    Sample(Box<Sampler>),
    Score { version: String, model: Arc<Model>, monitor: Box<Monitor> },
}

pub struct Follower {
    tail: Tail,
    cri: Cri,
    task: Task,
    /// The worst assessment that the operator has not received.
    pending: Option<Assessment>,
    /// Whether the last poll worked; `None` before the first.
    watching: Option<bool>,
    /// When a sample was last taken.
    pub sampled: Option<Instant>,
}

impl Follower {
    pub fn new(folder: PathBuf, after: Timestamp) -> Self {
        let tail = Tail::new(folder, after);
        Self { tail, cri: Cri::default(), task: Task::Wait, pending: None, watching: None, sampled: None }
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
            let monitor = Box::new(Monitor::new(model.clone())?);
            self.task = Task::Score { version: version.into(), model: model.clone(), monitor };
        }
        Ok(())
    }

    pub fn model(&self) -> Option<(String, Arc<Model>)> {
        let Task::Score { version, model, .. } = &self.task else { return None };
        Some((version.clone(), model.clone()))
    }

    /// Reads what was logged since the last call.
    pub fn poll(&mut self) {
        if matches!(self.task, Task::Wait) {
            return;
        }
        let result = self.read();
        if self.watching.replace(result.is_ok()) != Some(false)
            && let Err(error) = result
        {
            tracing::warn!(folder = %self.tail.folder().display(), %error, "cannot follow a container");
        }
    }

    fn read(&mut self) -> anyhow::Result<()> {
        let mut lines = 0;
        let skipped = self.tail.poll(|record| {
            self.cri.feed(record, |line| {
                lines += 1;
                match &mut self.task {
                    Task::Wait => {}
                    Task::Sample(sampler) => sampler.push(line),
                    Task::Score { monitor, .. } => monitor.push(line),
                }
            });
        })?;
        LINES.inc_by(lines);
        SKIPPED.inc_by(skipped);
        if let Task::Score { monitor, .. } = &mut self.task {
            let assessments = self.pending.take().into_iter().chain(monitor.assess()?);
            self.pending = assessments.max_by_key(|it| (it.state, std::cmp::Reverse(it.score)));
        }
        Ok(())
    }

    pub fn is_alarmed(&self) -> bool {
        self.pending.as_ref().is_some_and(|it| it.state == TrustState::Untrusted)
    }

    /// What to tell the operator. There is nothing while the log cannot be read, so that the pod becomes Unknown.
    pub fn report(&mut self, container: &ContainerId, with_sample: bool) -> Option<Report> {
        if self.watching != Some(true) {
            return None;
        }
        let sample = match &mut self.task {
            Task::Sample(sampler) if with_sample => {
                self.sampled = Some(Instant::now());
                sampler.take()
            }
            _ => None,
        };
        Some(Report {
            container: container.clone(),
            read_until: self.tail.read_until(),
            model: self.model().map(|(version, _)| version),
            sample,
            assessment: self.pending.clone(),
        })
    }

    /// The operator has the last report.
    pub fn delivered(&mut self) {
        self.pending = None;
    }
}
