//! The simulator: replays a trace, and asks a policy where each pod goes.
//!
//! Pods are placed in arrival order, after that second's departures. One that no node fits waits, holds up nobody, and
//! runs for its whole duration once it starts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque},
};

use super::{
    Trace, autoscaler,
    index::{Index, Member},
    trace::Job,
};

/// Where and when a pod started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The node's place in the trace.
    pub node: usize,
    /// The second at which it started.
    pub start: i64,
}

/// Is given the nodes that fit and that the replica rule allows, at least one, and the time. Returns one of the nodes.
pub(super) trait Policy<E>: FnMut(&Index, &Member, &[usize], i64) -> Result<usize, E> {}

impl<E, P: FnMut(&Index, &Member, &[usize], i64) -> Result<usize, E>> Policy<E> for P {}

/// Which of a trace's nodes are up.
#[derive(Clone, Copy, PartialEq)]
pub enum Fleet {
    /// All of them, throughout.
    Fixed,
    /// None at first. One starts when a pod fits no other, and one that is under half full is drained if it can be.
    Autoscaled,
}

/// What happened in a replay.
pub struct Outcome {
    /// The trace as it ran: an eviction cuts a pod short, and adds one at the end for the rest of its time.
    pub trace: Trace,
    /// For each pod of that trace; `None` if it is too large for every node.
    pub placements: Vec<Option<Placement>>,
    /// How many pods the autoscaler moved.
    pub evictions: usize,
}

/// The jobs that no node fits, each after its time of arrival, by the CPU and memory that they ask for.
type Waiting = BTreeMap<(i64, i64), VecDeque<(i64, usize)>>;

pub(super) struct Replay<P> {
    outcome: Outcome,
    policy: P,
    fleet: Fleet,
    index: Index,
    /// The nodes that the autoscaler could start.
    down: BTreeSet<usize>,
    /// The second at which each running job ends, the soonest on top.
    departures: BinaryHeap<Reverse<(i64, usize)>>,
    candidates: Vec<usize>,
}

impl<P> Replay<P> {
    pub fn new(trace: &Trace, policy: P, fleet: Fleet) -> Self {
        let (mut index, mut down) = (Index::default(), BTreeSet::new());
        for (node, &allocatable) in trace.nodes.iter().enumerate() {
            match fleet {
                Fleet::Fixed => _ = index.set_allocatable(node, Some(allocatable)),
                Fleet::Autoscaled => _ = down.insert(node),
            }
        }
        let outcome = Outcome { trace: trace.clone(), placements: vec![None; trace.jobs.len()], evictions: 0 };
        Self { outcome, policy, fleet, index, down, departures: BinaryHeap::new(), candidates: Vec::new() }
    }

    pub fn run<E>(mut self) -> Result<Outcome, E>
    where
        P: Policy<E>,
    {
        let every_node: Vec<_> = (0..self.outcome.trace.nodes.len()).collect();
        let mut arrivals: Vec<_> = self.outcome.trace.jobs.iter().map(|job| job.arrival).zip(0..).collect();
        arrivals.sort();
        let mut arrivals = arrivals.into_iter().peekable();
        let (mut waiting, mut freed, mut scan) = (Waiting::new(), Vec::new(), None);
        let autoscaled = self.fleet == Fleet::Autoscaled;

        loop {
            let arrival = arrivals.peek().map(|&(at, _)| at);
            // On fixed nodes, a departure matters at once only to a pod that waits.
            let departure = self.departures.peek().filter(|_| autoscaled || !waiting.is_empty()).map(|it| it.0.0);
            let Some(now) = [arrival, departure, scan].into_iter().flatten().min() else { return Ok(self.outcome) };

            self.depart(now, &mut freed);
            if scan.take_if(|at| *at == now).is_some() {
                self.consolidate(now, &every_node, &mut freed)?;
            }
            if autoscaled && [arrival, departure].contains(&Some(now)) {
                scan.get_or_insert(now + autoscaler::DELAY);
            }
            // A pod that has been waiting can only fit where another has just left.
            if !freed.is_empty() {
                freed.sort_unstable();
                freed.dedup();
                self.start_waiting(&mut waiting, &freed, now)?;
            }
            while let Some((_, job)) = arrivals.next_if(|&(at, _)| at == now) {
                let asks = self.outcome.trace.jobs[job].pod.requests;
                if !self.start(job, &every_node, now)? && self.outcome.trace.nodes.iter().any(|it| it.holds(asks)) {
                    waiting.entry((asks.cpu, asks.memory)).or_default().push_back((now, job));
                }
            }
        }
    }

    /// Starts those that now fit on the `freed` nodes, in order of arrival.
    fn start_waiting<E>(&mut self, waiting: &mut Waiting, freed: &[usize], now: i64) -> Result<(), E>
    where
        P: Policy<E>,
    {
        let mut firsts = BinaryHeap::from_iter(waiting.iter().map(|(&size, queue)| Reverse((queue[0], size))));
        // If the first of a size does not fit, neither do those behind it.
        while let Some(Reverse(((_, job), size))) = firsts.pop() {
            if self.start(job, freed, now)? {
                let queue = waiting.get_mut(&size).expect("a size with a first has a queue");
                queue.pop_front();
                match queue.front() {
                    Some(&next) => firsts.push(Reverse((next, size))),
                    None => _ = waiting.remove(&size),
                }
            }
        }
        Ok(())
    }

    /// Ends the jobs that are due, and lists their nodes in `freed`.
    fn depart(&mut self, now: i64, freed: &mut Vec<usize>) {
        freed.clear();
        while let Some(&Reverse((end, job))) = self.departures.peek()
            && end <= now
        {
            self.departures.pop();
            freed.push(self.end(job, end));
        }
    }

    /// Takes a job off its node, and returns the node.
    fn end(&mut self, job: usize, at: i64) -> usize {
        let Placement { node, start } = self.outcome.placements[job].expect("only a job that started ends");
        let Job { pod, duration, .. } = &mut self.outcome.trace.jobs[job];
        *duration = at - start;
        self.index.record_lifetime(pod, *duration);
        self.index.subtract(pod, node, start);
        node
    }

    /// Starts a job on one of `nodes` or else on a new node, and says whether any fitted.
    fn start<E>(&mut self, job: usize, nodes: &[usize], now: i64) -> Result<bool, E>
    where
        P: Policy<E>,
    {
        let Outcome { trace, placements, .. } = &mut self.outcome;
        let Job { pod, duration, bound, .. } = &trace.jobs[job];
        self.candidates.clear();
        self.candidates.extend(nodes.iter().filter(|&&node| self.index.node(node).fits(pod)));
        if self.candidates.is_empty() {
            let Some(&node) = self.down.iter().find(|&&node| trace.nodes[node].holds(pod.requests)) else {
                return Ok(false);
            };
            self.down.remove(&node);
            self.index.set_allocatable(node, Some(trace.nodes[node]));
            self.candidates.push(node);
        }
        self.index.keep_replicas_apart(pod, &mut self.candidates);
        let node = match bound.filter(|node| self.candidates.contains(node)) {
            Some(node) => node,
            None => (self.policy)(&self.index, pod, &self.candidates, now)?,
        };
        placements[job] = Some(Placement { node, start: now });
        if *duration > 0 {
            self.index.add(pod, node, now);
            self.departures.push(Reverse((now + duration, job)));
        }
        Ok(true)
    }

    /// Stops each node that the autoscaler can do without, and has the policy place its pods again.
    fn consolidate<E>(&mut self, now: i64, every_node: &[usize], freed: &mut Vec<usize>) -> Result<(), E>
    where
        P: Policy<E>,
    {
        for node in autoscaler::underused(&self.index, every_node) {
            let Outcome { trace, placements, .. } = &self.outcome;
            let is_here = |job: usize| placements[job].is_some_and(|it| it.node == node);
            let mut evicted: Vec<_> = self.departures.iter().map(|it| it.0).filter(|&(_, job)| is_here(job)).collect();
            evicted.sort_by_key(|&(_, job)| (Reverse(trace.jobs[job].pod.requests.cpu), job));
            if !autoscaler::can_drain(&self.index, every_node, node, evicted.iter().map(|it| &trace.jobs[it.1].pod)) {
                continue;
            }
            self.departures.retain(|&Reverse((_, job))| !is_here(job));
            evicted.iter().for_each(|&(_, job)| _ = self.end(job, now));
            self.index.set_allocatable(node, None);
            self.down.insert(node);
            freed.push(node);
            for (end, job) in evicted {
                let Outcome { trace, placements, evictions } = &mut self.outcome;
                trace.jobs.push(Job { arrival: now, duration: end - now, bound: None, ..trace.jobs[job] });
                placements.push(None);
                *evictions += 1;
                // It always starts: at worst, its node comes back.
                self.start(self.outcome.placements.len() - 1, every_node, now)?;
            }
        }
        Ok(())
    }
}
