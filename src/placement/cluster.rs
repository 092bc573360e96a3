//! A live cluster: gives the index its numbers for the names in watch events, and takes them back.

use std::{borrow::Borrow, collections::VecDeque, hash::Hash, sync::Arc};

use foldhash::HashMap;
use jiff::Timestamp;

use super::{
    Pod, Resources,
    index::{Index, Member, UNSEEN},
};
use crate::domain::Tenant;

/// A workload with no pods, such as a CronJob between runs, keeps its history for this many departures of any pod.
const REMEMBERED_DEPARTURES: usize = 16_384;

/// Who runs where. Events may come in any order, and memory follows what exists, not what has existed.
#[derive(Default)]
pub struct Cluster {
    index: Index,
    pods: HashMap<Box<str>, Resident>,
    nodes: Names<Arc<str>>,
    tenants: Names<Tenant>,
    workloads: Names<Arc<str>>,
    /// The workloads of the latest pods to end.
    departed: VecDeque<usize>,
}

struct Resident {
    pod: Member,
    node: usize,
    since: i64,
}

impl Cluster {
    /// Adds or updates a node.
    pub fn set_node(&mut self, name: &str, allocatable: Resources) {
        let node = self.nodes.hold(&name.into());
        if self.index.set_allocatable(node, Some(allocatable.into())).is_some() {
            self.nodes.release(node);
        }
    }

    /// Removes a node. Its pods stay until they are removed themselves.
    pub fn remove_node(&mut self, name: &str) {
        let node = self.nodes.number(name);
        if node != UNSEEN && self.index.set_allocatable(node, None).is_some() {
            self.nodes.release(node);
        }
    }

    /// Notes that a pod runs on `node`. The same `id` again updates or moves it, which is not a departure.
    pub fn place(&mut self, id: &str, pod: &Pod, node: &str, since: Timestamp) {
        let tenant = pod.tenant.as_ref().map(|tenant| self.tenants.hold(tenant));
        let pod = Member::new(pod, tenant, self.workloads.hold(&pod.workload));
        let (node, since) = (self.nodes.hold(&node.into()), since.as_second());
        self.index.add(&pod, node, since);
        if let Some(before) = self.pods.insert(id.into(), Resident { pod, node, since }) {
            self.vacate(&before);
            self.release_workload(before.pod.workload);
        }
    }

    /// Notes that a pod ended, and learns from how long it ran.
    pub fn remove(&mut self, id: &str, now: Timestamp) {
        let Some(resident) = self.pods.remove(id) else { return };
        self.vacate(&resident);
        self.index.record_lifetime(resident.pod.workload, now.as_second() - resident.since);
        self.departed.push_back(resident.pod.workload);
        if self.departed.len() > REMEMBERED_DEPARTURES
            && let Some(oldest) = self.departed.pop_front()
        {
            self.release_workload(oldest);
        }
    }

    /// Drops a pod that was only assumed, and never ran there.
    pub fn forget(&mut self, id: &str) {
        let Some(resident) = self.pods.remove(id) else { return };
        self.vacate(&resident);
        self.release_workload(resident.pod.workload);
    }

    /// How many pairs of pods of different tenants are on one node.
    pub fn shared_pairs(&self) -> u64 {
        self.index.shared_pairs as u64
    }

    /// The index, with `pod` and `nodes` in its terms.
    pub(super) fn resolve(&self, pod: &Pod, nodes: &[&str]) -> (&Index, Member, Vec<usize>) {
        let tenant = pod.tenant.as_ref().map(|tenant| self.tenants.number(tenant));
        let pod = Member::new(pod, tenant, self.workloads.number(&pod.workload));
        (&self.index, pod, nodes.iter().map(|&name| self.nodes.number(name)).collect())
    }

    fn vacate(&mut self, resident: &Resident) {
        self.index.subtract(&resident.pod, resident.node, resident.since);
        self.nodes.release(resident.node);
        if let Some(tenant) = resident.pod.tenant {
            self.tenants.release(tenant);
        }
    }

    fn release_workload(&mut self, workload: usize) {
        if self.workloads.release(workload) {
            self.index.clear_workload(workload);
        }
    }
}

/// Dense numbers for names. A number that nobody holds any longer serves the next new name.
pub(super) struct Names<K> {
    numbers: HashMap<K, usize>,
    /// For each number, its name and how many hold it.
    holders: Vec<(K, usize)>,
    free: Vec<usize>,
}

impl<K> Default for Names<K> {
    fn default() -> Self {
        Self { numbers: HashMap::default(), holders: Vec::new(), free: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash> Names<K> {
    fn number<Q: Eq + Hash + ?Sized>(&self, name: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.numbers.get(name).copied().unwrap_or(UNSEEN)
    }

    pub(super) fn hold(&mut self, name: &K) -> usize {
        if let Some(&number) = self.numbers.get(name) {
            self.holders[number].1 += 1;
            return number;
        }
        let number = self.free.pop().unwrap_or(self.holders.len());
        match self.holders.get_mut(number) {
            Some(slot) => *slot = (name.clone(), 1),
            None => self.holders.push((name.clone(), 1)),
        }
        self.numbers.insert(name.clone(), number);
        number
    }

    /// Says whether that was the last holder.
    fn release(&mut self, number: usize) -> bool {
        let (name, holders) = &mut self.holders[number];
        *holders -= 1;
        if *holders == 0 {
            self.numbers.remove(name);
            self.free.push(number);
        }
        *holders == 0
    }
}
