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
        protocol::{Assignment, Report},
    },
    domain::TrustState,
    trust::{self, Assessment, Model, Monitor, Sampler},
};

static LINES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_lines_total", "Log lines read")));
static GAPS: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_gaps_total", "Times that log lines were passed over")));

enum Task {
    Wait,
    Sample(Box<Sampler>),
    Score { version: String, model: Arc<Model>, monitor: Box<Monitor> },
}

pub struct Follower {
    assignment: Assignment,
    source: Source,
    task: Task,
    /// The worst assessment that the operator has not received.
    pending: Option<Assessment>,
    /// Whether lines were passed over that the operator has not heard of.
    gap: bool,
    /// Whether the last poll worked; `None` before the first.
    watching: Option<bool>,
    /// When a sample was last taken.
    pub sampled: Option<Instant>,
}

impl Follower {
    pub fn new(assignment: Assignment, source: Source) -> Self {
        Self { assignment, source, task: Task::Wait, pending: None, gap: false, watching: None, sampled: None }
    }

    /// The operator has the last report, and answers with `assignment`.
    pub fn reassign(&mut self, assignment: Assignment) -> Result<(), trust::Error> {
        let was_excused = self.assignment.is_excused;
        (self.assignment, self.pending, self.gap) = (assignment, None, false);
        // Charges age by lines and not by time, so those of the excused time would count afterwards.
        if was_excused && !self.assignment.is_excused { self.start_over() } else { Ok(()) }
    }

    /// Drops the charges so far, and gives the allowance for starting up that a new container gets.
    fn start_over(&mut self) -> Result<(), trust::Error> {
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
            let log = format!("{:?}", self.assignment.log);
            // Few nodes have every kind of log, and a deleted pod's goes before its assignment does.
            if error.kind() == io::ErrorKind::NotFound {
                tracing::debug!(log, "there is no such log");
            } else {
                tracing::warn!(log, %error, "cannot follow a log");
            }
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let (mut lines, run) = (0, self.source.run());
        let gap = self.source.poll(|line| {
            lines += 1;
            match &mut self.task {
                Task::Wait => {}
                Task::Sample(sampler) => sampler.push(line),
                Task::Score { monitor, .. } => monitor.push(line),
            }
        })?;
        LINES.inc_by(lines);
        GAPS.inc_by(gap.into());
        self.gap |= gap;
        if let Task::Score { monitor, .. } = &mut self.task {
            let latest = if self.assignment.has_ended { monitor.finish() } else { monitor.assess() };
            let assessments = self.pending.take().into_iter().chain(latest.map_err(io::Error::other)?);
            self.pending = assessments.max_by_key(|it| (it.state, std::cmp::Reverse(it.score)));
        }
        if run.is_some_and(|run| self.source.run() != Some(run)) {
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
mod tests {
    use std::{fs::File, io::Write};

    use tempfile::TempDir;

    use super::*;
    use crate::{
        agent::tail::{Naming, Tail},
        cluster::protocol::{ContainerId, Log, Start},
        domain::TrustState::{Trusted, Untrusted},
        trust::Corpus,
    };

    const USUAL: &str = "served a request";
    const BANNER: &str = "copyright of the authors";

    static MODEL: LazyLock<Arc<Model>> = LazyLock::new(|| {
        let (mut sampler, mut corpus) = (Sampler::default(), Corpus::default());
        (0..1000).for_each(|_| sampler.push(USUAL.as_bytes()));
        corpus.add("pod", sampler.take().unwrap());
        Arc::new(trust::learn(&corpus, None, 1).unwrap())
    });

    /// A container that has started up and is scored.
    struct Container(Follower, TempDir);

    impl Container {
        fn new() -> Self {
            let (folder, start) = (TempDir::new().unwrap(), Start::Beginning);
            let assignment = Assignment {
                container: ContainerId { pod: "pod".into(), name: "main".into() },
                log: Log::Container(String::new()),
                start,
                has_ended: false,
                is_excused: false,
                model: Some("1".into()),
            };
            let source = Source::Container(Tail::new(folder.path().into(), Naming::Kubelet, start), Default::default());
            let mut container = Self(Follower::new(assignment, source), folder);
            container.0.score("1", &MODEL).unwrap();
            assert_eq!(container.logs(0, &[(50, USUAL)]), Trusted);
            container
        }

        /// The worst state that is reported of `lines`, each printed a number of times in the container's `run`.
        fn logs(&mut self, run: u32, lines: &[(usize, &str)]) -> TrustState {
            let mut file =
                File::options().create(true).append(true).open(self.1.path().join(format!("{run}.log"))).unwrap();
            for (times, line) in lines {
                file.write_all(format!("2027-01-02T10:00:00Z stdout F {line}\n").repeat(*times).as_bytes()).unwrap();
            }
            // One poll ends where the container restarted.
            (0..2).for_each(|_| self.0.poll());
            let state = self.0.report(false).unwrap().assessment.unwrap().state;
            self.excuse(self.0.assignment.is_excused);
            state
        }

        fn excuse(&mut self, is_excused: bool) {
            self.0.reassign(Assignment { is_excused, ..self.0.assignment.clone() }).unwrap();
        }
    }

    #[test]
    fn a_banner_is_no_alarm_after_a_restart_in_place_and_is_one_without() {
        let mut container = Container::new();
        assert_eq!(container.logs(1, &[(40, BANNER), (20, USUAL)]), Trusted);
        assert_eq!(container.logs(1, &[(40, BANNER), (20, USUAL)]), Untrusted);
    }

    #[test]
    fn the_last_lines_before_a_restart_still_count() {
        let mut container = Container::new();
        let last = format!("2027-01-02T10:00:00Z stdout F {BANNER}\n").repeat(40);
        File::options()
            .append(true)
            .open(container.1.path().join("0.log"))
            .unwrap()
            .write_all(last.as_bytes())
            .unwrap();
        assert_eq!(container.logs(1, &[(20, USUAL)]), Untrusted);
    }

    #[test]
    fn the_charges_of_an_excused_time_end_with_it() {
        for (is_excused, afterwards) in [(true, Trusted), (false, Untrusted)] {
            let mut container = Container::new();
            container.excuse(is_excused);
            container.logs(0, &[(40, BANNER)]);
            container.excuse(false);
            assert_eq!(container.logs(0, &[(20, USUAL)]), afterwards);
            assert_eq!(container.logs(0, &[(40, BANNER)]), Untrusted);
        }
    }
}
