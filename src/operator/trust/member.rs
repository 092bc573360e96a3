//! What has logs and a standing: a pod of a workload, or a node.

use std::sync::Arc;

use jiff::Timestamp;

use super::{nodes::NodeView, streams::Stream};
use crate::{
    api::Finding,
    cluster::{
        Container, Phase, PodView,
        protocol::{ContainerId, Log, NodeLog},
    },
    domain::{Period, Workload},
};

/// What a server logs as it shuts down is seldom in its training data, so this much of its end is not scored.
const FAREWELL: Period = Period::seconds(60);
/// A CronJob's run may be over before an agent is told of it, so its log is followed for this long after.
const AFTERMATH: Period = Period::minutes(1);
/// A program may take this long to start up.
const YOUTH: Period = Period::minutes(5);

#[derive(Clone)]
pub enum Member {
    Pod(Arc<PodView>),
    Node(Arc<NodeView>),
}

impl Member {
    pub fn name(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.name,
            Self::Node(node) => &node.subject.name,
        }
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Pod(pod) => &pod.uid,
            Self::Node(node) => &node.uid,
        }
    }

    /// Whose profile gets its findings.
    pub fn subject(&self) -> &Workload {
        match self {
            Self::Pod(pod) => &pod.workload,
            Self::Node(node) => &node.subject,
        }
    }

    /// The node whose agent reads its logs.
    pub fn host(&self) -> Option<&str> {
        match self {
            Self::Pod(pod) => pod.node.as_deref(),
            Self::Node(_) => Some(self.name()),
        }
    }

    /// When its logs begin. A node's may go back to the making of its image.
    pub fn born(&self) -> Timestamp {
        match self {
            Self::Pod(pod) => pod.created,
            Self::Node(_) => Timestamp::MIN,
        }
    }

    /// Until then it is starting or stopping, and is not scored.
    pub fn excused_until(&self) -> Timestamp {
        match self {
            Self::Pod(pod) => pod.stopping.map(|since| FAREWELL.after(since)).unwrap_or_default(),
            Self::Node(node) => node.excused_until,
        }
    }

    /// Whether the container of this name may still be starting up. A node is excused instead.
    pub fn is_young(&self, container: &str, now: Timestamp) -> bool {
        let Self::Pod(pod) = self else { return false };
        pod.containers.iter().any(|it| it.name == container && it.since.is_some_and(|since| now < YOUTH.after(since)))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Pod(pod) if pod.phase == Phase::Finished)
    }

    pub fn is_followed(&self, now: Timestamp) -> bool {
        match self {
            Self::Pod(pod) if self.has_ended() => {
                pod.workload.kind == "CronJob" && pod.ended.is_some_and(|at| now < AFTERMATH.after(at))
            }
            Self::Pod(pod) => pod.phase == Phase::Running,
            Self::Node(_) => true,
        }
    }

    /// Those of `findings` that count against it.
    pub fn blamed_by<'a>(&'a self, findings: &'a [Finding], now: Timestamp) -> impl Iterator<Item = &'a Finding> {
        findings.iter().filter(move |finding| finding.blames(self.name(), self.born(), now))
    }

    /// What agents call its logs.
    pub fn log_ids(&self) -> Vec<ContainerId> {
        let id = |name: &str| ContainerId { pod: self.uid().into(), name: name.into() };
        match self {
            Self::Pod(pod) => pod.containers.iter().map(|container| id(&container.name)).collect(),
            Self::Node(_) => NodeLog::ALL.map(|log| id(log.name())).into(),
        }
    }

    /// Its logs, each with the stream that it would begin if no known one were like it.
    pub fn logs(&self) -> Vec<(Log, Stream)> {
        match self {
            Self::Pod(pod) => {
                let log = |container: &Container| {
                    let Container { name, image, launch, .. } = container.clone();
                    let log = Log::Container(format!("{}_{}_{}/{name}", pod.namespace(), pod.name, pod.uid));
                    (log, Stream { workload: pod.workload.clone(), container: name, image, launch: Some(launch) })
                };
                pod.containers.iter().map(log).collect()
            }
            Self::Node(node) => {
                let log = |log: NodeLog| {
                    let (workload, image) = (node.pool.clone(), node.system.clone());
                    (Log::Node(log), Stream { workload, container: log.name().into(), image, launch: None })
                };
                NodeLog::ALL.map(log).into()
            }
        }
    }
}
