//! The node agent: follows the logs that the operator assigns, and reports masked samples or scores.
//!
//! Raw lines never leave the node. The agent keeps no state of its own: after a restart the operator says where it was.

mod follower;
mod journal;
mod source;
mod tail;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use follower::Follower;
use jiff::Timestamp;
use prometheus::{IntCounter, IntGauge};
use source::{Folders, Source};

use crate::{
    cluster::{
        Process, Uplink, every, metric,
        protocol::{self, Assignment, ContainerId, Log, Report, Start},
    },
    trust::Model,
};

const POLL: Duration = Duration::from_secs(1);
/// Reports go this often, and at once on an alarm.
const SYNC: Duration = Duration::from_millis(1900);
/// Keeps a report under the operator's body limit. Containers take turns.
const SAMPLES_PER_SYNC: usize = 64;

static FOLLOWED: LazyLock<IntGauge> =
    LazyLock::new(|| metric(IntGauge::new("wardkeep_agent_logs", "Logs that the agent can read and follows")));
static FAILURES: LazyLock<IntCounter> =
    LazyLock::new(|| metric(IntCounter::new("wardkeep_agent_sync_failures_total", "Reports that reached no operator")));

/// The agent's settings.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    folders: Folders,
    /// A token for the audience `wardkeep`, bound to the agent's pod.
    #[arg(long, default_value = "/var/run/wardkeep/token")]
    token_file: PathBuf,
}

/// Runs the agent until it is told to stop.
pub async fn run(process: Process, options: Options) -> anyhow::Result<()> {
    tail::check(&options.folders.log_dir)?;
    let uplink = Uplink::new(&process.client, &process.namespace, options.token_file);
    let mut agent = Agent { folders: options.folders, uplink, followers: HashMap::new(), term: None };
    // Ready does not wait for the operator, whose absence must not stall a rollout of nodes or agents.
    process.ready();

    let (mut ticks, mut synced, mut connected) = (every(POLL), None::<Instant>, None);
    while process.stop.run_until_cancelled(ticks.tick()).await.is_some() {
        tokio::task::block_in_place(|| agent.poll());
        if synced.is_some_and(|at| at.elapsed() < SYNC) && !agent.followers.values().any(Follower::is_alarmed) {
            continue;
        }
        synced = Some(Instant::now());
        let result = agent.sync().await;
        FAILURES.inc_by(result.is_err().into());
        if connected.replace(result.is_ok()) != Some(result.is_ok()) {
            match result {
                Ok(()) => tracing::info!("reporting to the operator"),
                Err(error) => tracing::warn!(error = format!("{error:#}"), "cannot report; scoring goes on"),
            }
        }
    }
    Ok(())
}

struct Agent {
    folders: Folders,
    uplink: Uplink,
    followers: HashMap<ContainerId, Follower>,
    /// That of the last answer, unless it was empty.
    term: Option<Timestamp>,
}

impl Agent {
    fn poll(&mut self) {
        let limit = tail::fair_limit(self.followers.values().map(|follower| follower.source.unread()).collect());
        self.followers.values_mut().for_each(|follower| follower.poll(limit));
    }

    async fn sync(&mut self) -> anyhow::Result<()> {
        let reports = self.reports();
        let assignments: Vec<Assignment> = serde_json::from_slice(&self.uplink.post(protocol::SYNC, &reports).await?)?;
        let mut before = std::mem::take(&mut self.followers);
        let mut models: HashMap<String, Arc<Model>> = before.values().filter_map(Follower::model).collect();
        // After an empty answer, a log may be old and only newly covered.
        let term = assignments.first().map(|it| it.term);
        let is_new_leader = std::mem::replace(&mut self.term, term).is_some_and(|last| Some(last) != term);
        for mut assignment in assignments {
            // A new leader cannot tell a pod that began while none led from one whose lines were scored. An agent can.
            if is_new_leader && assignment.start == Start::End && matches!(assignment.log, Log::Container(_)) {
                assignment.start = Start::Beginning;
            }
            let fresh = || Follower::new(assignment.clone(), Source::new(&self.folders, &assignment));
            let mut follower = before.remove(&assignment.container).unwrap_or_else(fresh);
            if let Err(error) = self.equip(&mut follower, &assignment, &mut models).await {
                tracing::warn!(log = ?assignment.log, error = format!("{error:#}"), "cannot load a model");
            }
            self.followers.insert(assignment.container, follower);
        }
        FOLLOWED.set(reports.len() as i64);
        Ok(())
    }

    fn reports(&mut self) -> Vec<Report> {
        let mut followers: Vec<_> = self.followers.values_mut().collect();
        followers.sort_by_key(|follower| follower.sampled);
        let mut room = SAMPLES_PER_SYNC;
        let report = |follower: &mut Follower| {
            let report = follower.report(room > 0)?;
            room -= usize::from(report.sample.is_some());
            Some(report)
        };
        followers.into_iter().filter_map(report).collect()
    }

    /// Gives a follower its assignment, and the model in it. Replicas on one node share that.
    async fn equip(
        &mut self,
        follower: &mut Follower,
        assignment: &Assignment,
        models: &mut HashMap<String, Arc<Model>>,
    ) -> anyhow::Result<()> {
        follower.reassign(assignment.clone())?;
        let Some(version) = &assignment.model else {
            follower.sample();
            return Ok(());
        };
        if !models.contains_key(version) {
            let bytes = self.uplink.post(protocol::MODEL, &assignment.container).await?;
            models.insert(version.clone(), Arc::new(Model::from_bytes(&bytes)?));
        }
        Ok(follower.score(version, &models[version])?)
    }
}
