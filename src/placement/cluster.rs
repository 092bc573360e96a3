//! A live cluster: gives the index its numbers for the names in watch events, and takes them back.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, VecDeque},
    hash::Hash,
    sync::Arc,
};

use foldhash::HashMap;
use jiff::Timestamp;

use super::{
    Pod, Resources,
    index::{Index, Member, UNSEEN},
};
use crate::domain::Tenant;

/// A tenant or workload with no pods, such as a CronJob between runs, keeps its history for this many departures of any pod.
const REMEMBERED_DEPARTURES: usize = 16_384;

/// Who runs where. Events may come in any order, and memory follows what exists, not what has existed.
#[derive(Default)]
pub struct Cluster {
    index: Index,
    pods: HashMap<Box<str>, Resident>,
    nodes: Names<Arc<str>>,
    tenants: Names<Tenant>,
    workloads: Names<Arc<str>>,
    /// How many pods each workload has on each node.
    replicas: BTreeMap<(usize, usize), usize>,
    /// The latest pods to end, which still hold their tenants' and workloads' numbers.
    departed: VecDeque<Member>,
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
        *self.replicas.entry((pod.workload, node)).or_default() += 1;
        if let Some(before) = self.pods.insert(id.into(), Resident { pod, node, since }) {
            self.vacate(&before);
            self.release(&before.pod);
        }
    }

    /// Notes that a pod ended, and learns from how long it ran.
    pub fn remove(&mut self, id: &str, now: Timestamp) {
        let Some(resident) = self.pods.remove(id) else { return };
        self.index.record_lifetime(&resident.pod, now.as_second() - resident.since);
        self.vacate(&resident);
        self.departed.push_back(resident.pod);
        if self.departed.len() > REMEMBERED_DEPARTURES
            && let Some(oldest) = self.departed.pop_front()
        {
            self.release(&oldest);
        }
    }

    /// Drops a pod that was only assumed, and never ran there.
    pub fn forget(&mut self, id: &str) {
        let Some(resident) = self.pods.remove(id) else { return };
        self.vacate(&resident);
        self.release(&resident.pod);
    }

    /// The tenant and the threat with which a pod was placed.
    pub fn standing(&self, id: &str) -> Option<(Option<&Tenant>, f32)> {
        let pod = self.pods.get(id)?.pod;
        Some((pod.tenant.map(|tenant| &self.tenants.holders[tenant].0), pod.threat))
    }

    /// The nodes on which `workload` has pods, and how many.
    pub fn replicas(&self, workload: &str) -> Vec<(&str, usize)> {
        let workload = self.workloads.number(workload);
        let counts = self.replicas.range((workload, 0)..=(workload, usize::MAX));
        counts.map(|(&(_, node), &count)| (&*self.nodes.holders[node].0, count)).collect()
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
        let key = (resident.pod.workload, resident.node);
        if let Some(others @ 1..) = self.replicas.remove(&key).map(|count| count - 1) {
            self.replicas.insert(key, others);
        }
        self.nodes.release(resident.node);
    }

    fn release(&mut self, pod: &Member) {
        if self.workloads.release(pod.workload) {
            self.index.clear_workload(pod.workload);
        }
        if let Some(tenant) = pod.tenant
            && self.tenants.release(tenant)
        {
            self.index.clear_tenant(tenant);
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

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;
    use crate::placement::features::Features;

    const NODES: [&str; 4] = ["w", "x", "y", "z"];
    const SIZE: Resources = Resources { cpu_milli: 4000, memory_mib: 4000 };

    fn pod(tenant: Option<&str>, workload: &str, size: u64) -> Pod {
        let requests = Resources { cpu_milli: size, memory_mib: size };
        Pod { tenant: tenant.map(Into::into), workload: workload.into(), requests, threat: 1.0 }
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn features(cluster: &Cluster, pod: &Pod) -> Features {
        let (index, pod, nodes) = cluster.resolve(pod, &NODES);
        let mut features = Features::default();
        features.describe(index, &pod, &nodes, 100_000);
        features
    }

    #[test]
    fn any_history_of_events_leaves_what_a_fresh_list_would() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let (mut cluster, mut pods, mut nodes) = (Cluster::default(), HashMap::default(), HashMap::default());
        for _ in 0..2000 {
            let (id, node) = (rng.random_range(0..14).to_string(), NODES[rng.random_range(..NODES.len())]);
            match rng.random_range(0..6) {
                0 => {
                    let size = Resources { cpu_milli: rng.random_range(0..6000), ..SIZE };
                    cluster.set_node(node, size);
                    nodes.insert(node, size);
                }
                1 => {
                    cluster.remove_node(node);
                    nodes.remove(node);
                }
                2 => {
                    cluster.forget(&id);
                    pods.remove(&id);
                }
                _ => {
                    let tenant = [None, Some("a"), Some("b"), Some("c")][rng.random_range(..4usize)];
                    let pod = pod(tenant, tenant.unwrap_or("system"), rng.random_range(0..2000));
                    let since = at(rng.random_range(0..100_000));
                    cluster.place(&id, &pod, node, since);
                    pods.insert(id, (pod, node, since));
                }
            }

            let mut fresh = Cluster::default();
            pods.iter().for_each(|(id, (pod, node, since))| fresh.place(id, pod, node, *since));
            nodes.iter().for_each(|(node, size)| fresh.set_node(node, *size));
            let next = pod(Some("a"), "a", 100);
            assert_eq!(features(&cluster, &next), features(&fresh, &next));
            assert_eq!(BTreeMap::from_iter(cluster.replicas("a")), BTreeMap::from_iter(fresh.replicas("a")));

            let tenanted = || pods.values().filter(|(pod, ..)| pod.tenant.is_some());
            let pairs = tenanted().flat_map(|one| tenanted().filter(|it| it.1 == one.1 && it.0.tenant < one.0.tenant));
            assert_eq!(cluster.shared_pairs(), pairs.count() as u64);
        }
    }

    #[test]
    fn only_a_pod_that_ended_teaches_its_workloads_lifetime() {
        let (mut cluster, job) = (Cluster::default(), pod(Some("a"), "job", 0));
        let history = |cluster: &Cluster| {
            let workload = cluster.index.workload(cluster.workloads.number("job"));
            (workload.pods.ended, workload.pods.ended_seconds)
        };
        cluster.place("1", &job, "x", at(0));
        cluster.place("1", &job, "y", at(10));
        cluster.place("2", &job, "y", at(10));
        cluster.forget("2");
        assert_eq!(history(&cluster), (0, 0));
        cluster.remove("1", at(70));
        cluster.remove("1", at(80));
        assert_eq!(history(&cluster), (1, 60));
    }

    #[test]
    fn endless_churn_takes_bounded_memory() {
        let mut cluster = Cluster::default();
        for round in 0..3 * REMEMBERED_DEPARTURES {
            let name = round.to_string();
            cluster.set_node(&name, SIZE);
            cluster.set_node(&name, SIZE);
            cluster.place(&name, &pod(Some(&name), &name, 1), &name, at(0));
            cluster.remove_node(&name);
            cluster.remove(&name, at(1));
        }
        assert_eq!((cluster.pods.len(), cluster.nodes.holders.len()), (0, 1));
        assert_eq!([cluster.tenants.holders.len(), cluster.workloads.holders.len()], [REMEMBERED_DEPARTURES + 1; 2]);
    }
}
