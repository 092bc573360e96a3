//! Running sums of who runs where, by dense numbers in place of names. Times are in seconds.
//!
//! The sums are integers, so that taking a pod out undoes putting it in exactly, in any order.

use std::ops::{AddAssign, Sub};

use smallvec::SmallVec;

use super::{MAX_AMOUNT, Pod, Resources};

/// The number of a node, tenant or workload that the index has never seen. It reads as empty.
pub const UNSEEN: usize = usize::MAX;
/// Threat is summed in this many steps to 1.
pub const THREAT_STEPS: f32 = 16.0;
const MAX_THREAT: f32 = 64.0;
/// A history is halved on reaching this many pods, and four more for each that runs, so that it follows a change.
const HISTORY: i64 = 256;

/// CPU in thousandths and memory in MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub cpu: i64,
    pub memory: i64,
}

impl Amount {
    /// Whether `other` is no larger, in CPU and in memory.
    pub fn holds(self, other: Self) -> bool {
        other.cpu <= self.cpu && other.memory <= self.memory
    }

    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }
}

impl From<Resources> for Amount {
    fn from(it: Resources) -> Self {
        Self { cpu: it.cpu_milli.min(MAX_AMOUNT) as i64, memory: it.memory_mib.min(MAX_AMOUNT) as i64 }
    }
}

/// A [`Pod`] with numbers for names.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub tenant: Option<usize>,
    pub workload: usize,
    pub requests: Amount,
    pub threat: f32,
}

impl Member {
    pub fn new(pod: &Pod, tenant: Option<usize>, workload: usize) -> Self {
        let threat = if pod.threat.is_nan() { 1.0 } else { pod.threat.clamp(0.0, MAX_THREAT) };
        Self { tenant, workload, requests: pod.requests.into(), threat }
    }
}

/// Sums over some pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub pods: i64,
    pub cpu: i64,
    pub memory: i64,
    /// Of their start times.
    pub since: i64,
    pub threat: i64,
}

impl Tally {
    const NONE: Self = Self { pods: 0, cpu: 0, memory: 0, since: 0, threat: 0 };

    /// The seconds that these pods have run, in all.
    fn seconds(&self, now: i64) -> i64 {
        (self.pods * now - self.since).max(0)
    }

    pub fn mean_seconds(&self, now: i64) -> f32 {
        self.seconds(now) as f32 / self.pods.max(1) as f32
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.pods += other.pods;
        self.cpu += other.cpu;
        self.memory += other.memory;
        self.since += other.since;
        self.threat += other.threat;
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            pods: self.pods - other.pods,
            cpu: self.cpu - other.cpu,
            memory: self.memory - other.memory,
            since: self.since - other.since,
            threat: self.threat - other.threat,
        }
    }
}

/// Some pods that run, and how long earlier ones of their kind ran.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub running: Tally,
    pub ended: i64,
    pub ended_seconds: i64,
}

impl History {
    /// The seconds run for each pod that ended, which is the likeliest mean lifetime when some still run. `prior`
    /// counts as one more pod.
    pub fn life(&self, now: i64, prior: f32) -> f32 {
        ((self.ended_seconds + self.running.seconds(now)) as f32 + prior) / (self.ended + 1) as f32
    }

    fn record(&mut self, seconds: i64) {
        self.ended += 1;
        self.ended_seconds += seconds.max(0);
        if self.ended >= HISTORY + 4 * self.running.pods {
            self.ended /= 2;
            self.ended_seconds /= 2;
        }
    }
}

/// One node and its pods.
#[derive(Clone, Default)]
pub struct Node {
    /// `None` while only its pods are known.
    pub allocatable: Option<Amount>,
    /// All of its pods.
    pub used: Tally,
    /// Those that have a tenant, by tenant.
    pub tenants: SmallVec<[(usize, Tally); 2]>,
}

static EMPTY_NODE: Node = Node { allocatable: None, used: Tally::NONE, tenants: SmallVec::new_const() };

impl Node {
    pub fn fits(&self, pod: &Member) -> bool {
        self.free().is_some_and(|free| free.holds(pod.requests))
    }

    pub fn free(&self) -> Option<Amount> {
        self.allocatable.map(|it| Amount { cpu: it.cpu - self.used.cpu, memory: it.memory - self.used.memory })
    }

    /// The tenant that is alone here and can still grow here: a quarter of the node is free.
    pub fn home_of(&self) -> Option<usize> {
        let [(tenant, _)] = self.tenants[..] else { return None };
        let roomy = |it: Amount| 4 * self.used.cpu <= 3 * it.cpu && 4 * self.used.memory <= 3 * it.memory;
        self.allocatable.is_none_or(roomy).then_some(tenant)
    }

    /// Whether `pod`'s tenant is here, and no other.
    pub fn is_own(&self, pod: &Member) -> bool {
        matches!(self.tenants[..], [(tenant, _)] if Some(tenant) == pod.tenant)
    }

    /// How many pods of other tenants `pod` would be beside.
    pub fn strangers(&self, pod: &Member) -> i64 {
        self.tenants.iter().filter(|(tenant, _)| Some(*tenant) != pod.tenant).map(|(_, tally)| tally.pods).sum()
    }
}

/// A tenant's pods.
#[derive(Clone, Copy, Default)]
pub struct Tenant {
    pub pods: History,
    /// The nodes that are its [home](Node::home_of).
    pub homes: i64,
}

static NEW_TENANT: Tenant = Tenant { pods: History { running: Tally::NONE, ended: 0, ended_seconds: 0 }, homes: 0 };

/// A workload's pods.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    pub pods: History,
    /// Sums of its pods' node numbers and of their squares: with no variance, all are on one node.
    node_sum: i64,
    node_squares: i64,
}

impl Workload {
    /// The node that holds all of its running pods, if one does.
    pub fn only_node(&self) -> Option<usize> {
        let pods = self.pods.running.pods;
        let alike = i128::from(pods) * i128::from(self.node_squares) == i128::from(self.node_sum).pow(2);
        (pods > 0 && alike).then(|| (self.node_sum / pods) as usize)
    }
}

/// Every node, tenant and workload.
#[derive(Default)]
pub struct Index {
    nodes: Vec<Node>,
    tenants: Vec<Tenant>,
    workloads: Vec<Workload>,
    /// The sum of what nodes offer, with one "pod" for each node.
    pub capacity: Tally,
    /// The pods that have a tenant.
    pub pods: History,
    /// Tenants with a running pod.
    pub active_tenants: i64,
    /// Pairs of pods of different tenants on one node.
    pub shared_pairs: i64,
}

impl Index {
    pub fn node(&self, node: usize) -> &Node {
        self.nodes.get(node).unwrap_or(&EMPTY_NODE)
    }

    pub fn tenant(&self, tenant: usize) -> &Tenant {
        self.tenants.get(tenant).unwrap_or(&NEW_TENANT)
    }

    pub fn workload(&self, workload: usize) -> Workload {
        self.workloads.get(workload).copied().unwrap_or_default()
    }

    /// Sets what a node offers, and returns what it offered.
    pub fn set_allocatable(&mut self, node: usize, allocatable: Option<Amount>) -> Option<Amount> {
        self.count_home(node, -1);
        let before = std::mem::replace(&mut slot(&mut self.nodes, node).allocatable, allocatable);
        self.count_home(node, 1);
        let tally = |it: Amount| Tally { pods: 1, cpu: it.cpu, memory: it.memory, ..Tally::NONE };
        self.capacity += allocatable.map_or(Tally::NONE, tally) - before.map_or(Tally::NONE, tally);
        before
    }

    pub fn add(&mut self, pod: &Member, node: usize, since: i64) {
        self.count(pod, node, since, 1);
    }

    /// Undoes an [`add`](Self::add) with the same arguments.
    pub fn subtract(&mut self, pod: &Member, node: usize, since: i64) {
        self.count(pod, node, since, -1);
    }

    fn count(&mut self, pod: &Member, at: usize, since: i64, sign: i64) {
        let change = Tally {
            pods: sign,
            cpu: sign * pod.requests.cpu,
            memory: sign * pod.requests.memory,
            since: sign * since,
            threat: sign * (pod.threat * THREAT_STEPS) as i64,
        };
        let workload = slot(&mut self.workloads, pod.workload);
        workload.pods.running += change;
        workload.node_sum += sign * at as i64;
        workload.node_squares += sign * (at as i64).pow(2);

        self.count_home(at, -1);
        slot(&mut self.nodes, at).used += change;
        if let Some(tenant) = pod.tenant {
            self.shared_pairs += sign * self.nodes[at].strangers(pod);
            self.count_for_tenant(tenant, at, change);
        }
        self.count_home(at, 1);
    }

    fn count_for_tenant(&mut self, tenant: usize, node: usize, change: Tally) {
        let node = &mut self.nodes[node];
        match node.tenants.iter().position(|(it, _)| *it == tenant) {
            Some(group) if node.tenants[group].1.pods + change.pods == 0 => _ = node.tenants.swap_remove(group),
            Some(group) => node.tenants[group].1 += change,
            None => node.tenants.push((tenant, change)),
        }
        let running = &mut slot(&mut self.tenants, tenant).pods.running;
        self.active_tenants -= i64::from(running.pods > 0);
        *running += change;
        self.active_tenants += i64::from(running.pods > 0);
        self.pods.running += change;
    }

    fn count_home(&mut self, node: usize, sign: i64) {
        if let Some(tenant) = self.node(node).home_of() {
            self.tenants[tenant].homes += sign;
        }
    }

    /// Notes that `pod`, which is about to be subtracted, ended after `seconds`.
    pub fn record_lifetime(&mut self, pod: &Member, seconds: i64) {
        if let Some(tenant) = pod.tenant {
            self.tenants[tenant].pods.record(seconds);
            self.pods.record(seconds);
        }
        self.workloads[pod.workload].pods.record(seconds);
    }

    /// Drops the history of a tenant with no pods, so that its number can serve another.
    pub fn clear_tenant(&mut self, tenant: usize) {
        self.tenants[tenant] = Tenant::default();
    }

    /// Drops the history of a workload with no pods, so that its number can serve another.
    pub fn clear_workload(&mut self, workload: usize) {
        *slot(&mut self.workloads, workload) = Workload::default();
    }

    /// The replica rule: if all of the workload's pods are on one node and there is another candidate, drops that node.
    pub fn keep_replicas_apart(&self, pod: &Member, candidates: &mut Vec<usize>) {
        if let Some(only) = self.workload(pod.workload).only_node()
            && candidates.iter().any(|&node| node != only)
        {
            candidates.retain(|&node| node != only);
        }
    }
}

fn slot<T: Clone + Default>(items: &mut Vec<T>, number: usize) -> &mut T {
    if number >= items.len() {
        items.resize(number + 1, T::default());
    }
    &mut items[number]
}
