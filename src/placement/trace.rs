//! A trace: nodes, and the pods that come to them.

use super::{
    Pod, Resources,
    cluster::Names,
    index::{Amount, Member},
};

/// One pod of a trace.
#[derive(Clone, Debug)]
pub struct Run {
    /// What a policy may know of it.
    pub pod: Pod,
    /// The second at which it asks for a node.
    pub arrival: i64,
    /// The seconds for which it runs, which no policy is told.
    pub duration: i64,
}

/// Nodes, and the pods that come to them.
#[derive(Clone)]
pub struct Trace {
    pub(super) nodes: Vec<Amount>,
    pub(super) jobs: Vec<Job>,
}

/// A [`Run`] with numbers for names.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub pod: Member,
    pub arrival: i64,
    pub duration: i64,
    /// Where another scheduler puts it, if it fits there.
    pub bound: Option<usize>,
}

impl Trace {
    /// Pods that arrive in the same second keep their order in `runs`.
    pub fn new(nodes: &[Resources], runs: &[Run]) -> Self {
        let (mut tenants, mut workloads) = (Names::default(), Names::default());
        let job = |Run { pod, arrival, duration }: &Run| {
            let pod = Member::new(pod, pod.tenant.as_ref().map(|it| tenants.hold(it)), workloads.hold(&pod.workload));
            Job { pod, arrival: *arrival, duration: *duration, bound: None }
        };
        Self { nodes: nodes.iter().map(|&node| node.into()).collect(), jobs: runs.iter().map(job).collect() }
    }

    /// The most CPU, and the most memory, that its pods request at one time if none of them waits.
    pub(super) fn peak(&self) -> Amount {
        let mut changes: Vec<_> = (self.jobs.iter())
            .flat_map(|it| [(it.arrival, 1, it.pod.requests), (it.arrival + it.duration, -1, it.pod.requests)])
            .collect();
        changes.sort_unstable_by_key(|&(at, sign, _)| (at, sign));
        let (mut now, mut peak) = (Amount::default(), Amount::default());
        for (_, sign, requests) in changes {
            now = Amount { cpu: now.cpu + sign * requests.cpu, memory: now.memory + sign * requests.memory };
            peak = peak.max(now);
        }
        peak
    }

    /// The most CPU, and the most memory, that one pod requests.
    pub(super) fn largest(&self) -> Amount {
        self.jobs.iter().map(|job| job.pod.requests).fold(Amount::default(), Amount::max)
    }
}
