//! The simulator: replays a trace, and asks a policy where each pod goes.
//!
//! Pods are placed in arrival order, after that second's departures. One that no node fits waits, holds up nobody, and
//! runs for its whole duration once it starts.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Pod, Resources,
    cluster::Names,
    index::{Amount, Index, Member},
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

/// Where and when a pod started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The node's place in the trace.
    pub node: usize,
    /// The second at which it started.
    pub start: i64,
}

/// Nodes, and the pods that come to them.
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

    /// Each pod's placement, or `None` if it is too large for every node.
    ///
    /// `policy` is given the nodes that fit and that the replica rule allows, at least one, and returns one of them.
    pub(super) fn replay<E>(
        &self,
        policy: impl FnMut(&Index, &Member, &[usize], i64) -> Result<usize, E>,
    ) -> Result<Vec<Option<Placement>>, E> {
        let mut replay = Replay {
            jobs: &self.jobs,
            policy,
            index: Index::default(),
            placements: vec![None; self.jobs.len()],
            departures: BinaryHeap::new(),
            candidates: Vec::new(),
        };
        for (node, &allocatable) in self.nodes.iter().enumerate() {
            replay.index.set_allocatable(node, Some(allocatable));
        }
        let every_node: Vec<_> = (0..self.nodes.len()).collect();
        let mut arrivals: Vec<_> = (0..self.jobs.len()).collect();
        arrivals.sort_by_key(|&job| self.jobs[job].arrival);
        let mut arrivals = arrivals.into_iter().peekable();
        let (mut waiting, mut freed) = (Vec::new(), Vec::new());

        loop {
            let arrival = arrivals.peek().map(|&job| self.jobs[job].arrival);
            // Once every pod has started, the departures to come change nothing.
            let departure = replay.departures.peek().filter(|_| !waiting.is_empty()).map(|Reverse((end, _))| *end);
            let Some(now) = arrival.into_iter().chain(departure).min() else { return Ok(replay.placements) };

            replay.depart(now, &mut freed);
            // A pod that has been waiting can only fit where another has just left.
            if !freed.is_empty() {
                let mut still = 0;
                for place in 0..waiting.len() {
                    if !replay.start(waiting[place], &freed, now)? {
                        waiting[still] = waiting[place];
                        still += 1;
                    }
                }
                waiting.truncate(still);
            }
            while let Some(job) = arrivals.next_if(|&job| self.jobs[job].arrival == now) {
                let asks = self.jobs[job].pod.requests;
                if !replay.start(job, &every_node, now)?
                    && self.nodes.iter().any(|node| asks.cpu <= node.cpu && asks.memory <= node.memory)
                {
                    waiting.push(job);
                }
            }
        }
    }
}

struct Replay<'a, P> {
    jobs: &'a [Job],
    policy: P,
    index: Index,
    placements: Vec<Option<Placement>>,
    /// The second at which each running job ends, the soonest on top.
    departures: BinaryHeap<Reverse<(i64, usize)>>,
    candidates: Vec<usize>,
}

impl<E, P: FnMut(&Index, &Member, &[usize], i64) -> Result<usize, E>> Replay<'_, P> {
    /// Ends the jobs that are due, and lists their nodes in `freed`.
    fn depart(&mut self, now: i64, freed: &mut Vec<usize>) {
        freed.clear();
        while let Some(&Reverse((end, job))) = self.departures.peek()
            && end <= now
        {
            self.departures.pop();
            let Placement { node, start } = self.placements[job].expect("only a job that started departs");
            self.index.record_lifetime(&self.jobs[job].pod, end - start);
            self.index.subtract(&self.jobs[job].pod, node, start);
            freed.push(node);
        }
        freed.sort_unstable();
        freed.dedup();
    }

    /// Starts a job on one of `nodes`, and says whether any fitted.
    fn start(&mut self, job: usize, nodes: &[usize], now: i64) -> Result<bool, E> {
        let Job { pod, duration, bound, .. } = &self.jobs[job];
        self.candidates.clear();
        self.candidates.extend(nodes.iter().filter(|&&node| self.index.node(node).fits(pod)));
        if self.candidates.is_empty() {
            return Ok(false);
        }
        self.index.keep_replicas_apart(pod, &mut self.candidates);
        let node = match bound.filter(|node| self.candidates.contains(node)) {
            Some(node) => node,
            None => (self.policy)(&self.index, pod, &self.candidates, now)?,
        };
        self.placements[job] = Some(Placement { node, start: now });
        if *duration > 0 {
            self.index.add(pod, node, now);
            self.departures.push(Reverse((now + duration, job)));
        }
        Ok(true)
    }
}
