//! What the network sees of one decision, in a replay and in a live cluster alike.
//!
//! Every feature is a count on one node or a ratio, so that one model serves any size of cluster. None reads the future:
//! the index does not know when a pod will end.

use super::index::{Index, Member, Node, THREAT_STEPS, Tally, UNSEEN};

/// How many features describe a candidate node.
pub const NODE: usize = 16;
/// How many describe the pod, its tenant and the cluster.
pub const CONTEXT: usize = 19;

// The places in a candidate's row. Strangers are pods of other tenants, and the host is the tenant with most of them.
// Each feature is scaled so that a price of 1 is a moderate one, since training explores all prices alike.

/// The pod's threat times the strangers' (equation 1): the only feature that threats enter.
pub const RISK: usize = 0;
/// No tenant has a pod here.
pub const EMPTY: usize = 1;
/// Only the pod's own tenant has.
pub const OWN: usize = 2;
/// There are strangers, and none of the tenant's own.
pub const NEWCOMER: usize = 3;
/// The only node that the host has to itself with room to grow.
pub const LAST_HOME: usize = 4;
/// Free CPU and free memory would differ.
const IMBALANCE: usize = 5;
/// On the tenant's own node: the room left, its pods and their age.
pub const OWN_ROOM: usize = 6;
const OWN_PODS: usize = 7;
const OWN_AGE: usize = 8;
/// Among strangers: the tenant's pods and the room left.
const SHARED_OWN_PODS: usize = 9;
const SHARED_ROOM: usize = 10;
/// For a newcomer, the host's share of the cluster, in nodes.
pub const HOST_SIZE: usize = 11;
/// In a last home, how many more of the host's pods are likely to want it.
const HOST_FOLLOWERS: usize = 12;
/// Tenants share the node already.
const MIXED: usize = 13;
/// Old pods tend to stay, and those of a tenant that churns tend to go.
const STRANGERS_AGE: usize = 14;
const HOST_TURNOVER: usize = 15;

/// The place in the context of how much the pod is a stray of a small tenant.
pub const SMALL_STRAY: usize = 13;

/// A pod that requests nothing still takes this share of a node.
const LEAST_SIZE: f32 = 1.0 / 256.0;
/// Ages below this many seconds are all alike.
const YOUNG: f32 = 300.0;

/// The features of one decision. Keep it between decisions to reuse its memory.
#[derive(Debug, Default, PartialEq)]
pub struct Features {
    pub context: [f32; CONTEXT],
    /// One row for each candidate.
    pub nodes: Vec<[f32; NODE]>,
}

impl Features {
    /// Describes putting `pod` on each of `candidates`.
    pub fn describe(&mut self, index: &Index, pod: &Member, candidates: &[usize], now: i64) {
        let scene = Scene::new(index, pod, now);
        let (mut empty, mut spare) = (0.0, 0.0);
        self.nodes.clear();
        self.nodes.extend(candidates.iter().map(|&node| {
            let node = index.node(node);
            let (row, room) = scene.node(node);
            empty += flag(node.tenants.is_empty());
            spare += room;
            row
        }));
        self.nodes.as_flattened_mut().iter_mut().for_each(|it| *it = on_grid(*it));
        self.context = scene.context(empty, spare).map(on_grid);
    }
}

/// What all candidates of a decision share. Sizes are in mean nodes.
struct Scene<'a> {
    index: &'a Index,
    pod: &'a Member,
    now: i64,
    per_cpu: f32,
    per_memory: f32,
    pod_size: f32,
    /// The logarithm of the mean age of all running pods, which other ages are measured against.
    cluster_age: f32,
    /// The share of the cluster that is requested.
    load: f32,
}

impl<'a> Scene<'a> {
    fn new(index: &'a Index, pod: &'a Member, now: i64) -> Self {
        let per = |total: i64| if total > 0 { index.capacity.pods as f32 / total as f32 } else { 0.0 };
        let (per_cpu, per_memory) = (per(index.capacity.cpu), per(index.capacity.memory));
        let mut scene = Self { index, pod, now, per_cpu, per_memory, pod_size: 0.0, cluster_age: 0.0, load: 0.0 };
        scene.pod_size =
            scene.size(&Tally { pods: 1, cpu: pod.requests.cpu, memory: pod.requests.memory, ..Tally::default() });
        scene.cluster_age = scene.age(&index.running);
        scene.load = (scene.size(&index.running) + scene.pod_size) / index.capacity.pods.max(1) as f32;
        scene
    }

    fn size(&self, pods: &Tally) -> f32 {
        larger(
            larger(pods.cpu as f32 * self.per_cpu, pods.memory as f32 * self.per_memory),
            pods.pods as f32 * LEAST_SIZE,
        )
    }

    fn age(&self, pods: &Tally) -> f32 {
        log(pods.seconds(self.now) as f32 / (pods.pods.max(1) as f32 * YOUNG))
    }

    /// A candidate's row, and the room that it would have left.
    #[inline]
    fn node(&self, node: &Node) -> ([f32; NODE], f32) {
        // A node whose size is not known yet is taken for a mean one.
        let (cpu, memory) = node
            .allocatable
            .map_or((1.0, 1.0), |it| (it.cpu as f32 * self.per_cpu, it.memory as f32 * self.per_memory));
        let cpu = cpu - (node.used.cpu + self.pod.requests.cpu) as f32 * self.per_cpu;
        let memory = memory - (node.used.memory + self.pod.requests.memory) as f32 * self.per_memory;
        let room = larger(smaller(cpu, memory), 0.0);

        let (mut own, mut strangers) = (Tally::default(), Tally::default());
        // The other tenant with the most pods here, or on a tie the oldest, stands for them all.
        let (mut host, mut host_rank) = (UNSEEN, (0, 0));
        for &(tenant, here) in &node.tenants {
            if Some(tenant) == self.pod.tenant {
                own = here;
            } else {
                strangers += here;
                if (here.pods, -here.since) > host_rank {
                    (host, host_rank) = (tenant, (here.pods, -here.since));
                }
            }
        }

        let mut row = [0.0; NODE];
        row[EMPTY] = flag(node.tenants.is_empty());
        row[IMBALANCE] = (cpu - memory).abs() / 4.0;
        if strangers.pods == 0 {
            if own.pods > 0 {
                row[OWN] = 1.0;
                row[OWN_ROOM] = log(3.0 * room) / 4.0;
                row[OWN_PODS] = log(own.pods as f32) / 8.0;
                row[OWN_AGE] = (self.age(&own) - self.cluster_age) / 8.0;
            }
            return (row, room);
        }
        let host = self.index.tenant(host);
        let host_size = self.size(&host.running);
        row[RISK] = log(self.pod.threat * strangers.threat as f32 / THREAT_STEPS);
        row[SHARED_ROOM] = (log(3.0 * room) - 1.0) / 4.0;
        row[MIXED] = flag(node.tenants.len() > 1) / 4.0;
        row[STRANGERS_AGE] = (self.age(&strangers) - self.cluster_age) / 8.0;
        row[HOST_TURNOVER] = host.ended as f32 / (2 * (host.ended + host.running.pods)) as f32;
        if own.pods > 0 {
            row[SHARED_OWN_PODS] = log(own.pods as f32) / 8.0;
        } else {
            row[NEWCOMER] = 0.25;
            row[HOST_SIZE] = (log(2.0 * host_size / self.load) - 1.0) / 4.0;
        }
        if host.homes == 1 && node.home_of().is_some() {
            row[LAST_HOME] = 1.0;
            row[HOST_FOLLOWERS] = (log(host.running.pods as f32 * smaller(room / host_size, 1.0)) - 2.0) / 8.0;
        }
        (row, room)
    }

    /// `empty` candidates hold no tenant's pod, and all of them together have `spare` room.
    fn context(&self, empty: f32, spare: f32) -> [f32; CONTEXT] {
        let tenant = self.index.tenant(self.pod.tenant.unwrap_or(UNSEEN));
        let workload = self.index.workload(self.pod.workload);
        let nodes = self.index.capacity.pods.max(1) as f32;
        let known = tenant.running.pods > 0;
        let tenants = (self.index.active_tenants + i64::from(!known)) as f32;
        let tenant_size = self.size(&tenant.running) + self.pod_size;
        // The nodes that the tenant would fill if it kept its share until the cluster was full.
        let projected = tenant_size / self.load;
        let smallness = 1.0 / (1.0 + projected * projected);
        // The replica rule sends it away from a home that has room, so its tenant may never follow it.
        let stray = flag(workload.only_node().is_some() && tenant.homes > 0);
        let small_stray = 3.0 * stray * smallness;
        // Time run for each pod that ended: the likeliest mean lifetime, given that some are still running.
        let lifetime = (workload.ended_seconds + workload.running.seconds(self.now)) as f32 / workload.ended as f32;
        let brevity =
            if workload.ended > 0 { larger(self.cluster_age + 1.0 - log(lifetime / YOUNG), 0.0) } else { 0.0 };
        let empty_share = smaller(empty / nodes, 1.0);
        let crowding = log(8.0 * tenants / nodes) - 2.0;
        [
            1.0,
            smaller(self.load, 1.0) - 0.5,
            empty_share - 0.125,
            (log(4.0 * empty / tenants) - 0.5) / 4.0,
            (log(8.0 * spare / tenants) - 2.5) / 4.0,
            crowding / 4.0,
            (self.cluster_age - 4.0) / 16.0,
            (log(self.pod_size / LEAST_SIZE) - 3.5) / 4.0,
            (log(tenant.running.pods as f32) - 4.0) / 8.0,
            smallness - 0.125,
            flag(known) * (self.age(&tenant.running) - self.cluster_age) / 8.0,
            flag(tenant.homes > 0) / 4.0,
            stray,
            small_stray,
            (log(self.pod_size * (tenant.running.pods + 1) as f32 / tenant_size) - 1.0) / 2.0,
            brevity / 8.0,
            (log((self.index.running.pods + 1) as f32 / (nodes * self.load)) - 4.5) / 4.0,
            small_stray * (empty_share - 0.25),
            small_stray * crowding / 2.0,
        ]
    }
}

// One instruction each, where `f32::max` and `f32::min` also look for NaN.
fn larger(one: f32, other: f32) -> f32 {
    if one > other { one } else { other }
}

fn smaller(one: f32, other: f32) -> f32 {
    if one < other { one } else { other }
}

fn flag(yes: bool) -> f32 {
    f32::from(u8::from(yes))
}

/// log2(1 + x), straight between powers of two: read off the float's bits, so quick and the same on every machine.
fn log(x: f32) -> f32 {
    ((1.0 + x).to_bits() as i32 - 1f32.to_bits() as i32) as f32 / (1 << 23) as f32
}

/// Rounds to a multiple of 1/256 within ±16, on which the network's arithmetic is exact.
fn on_grid(x: f32) -> f32 {
    // Floats of this size are 1/256 apart.
    const COARSE: f32 = 49_152.0;
    (smaller(larger(x, -16.0), 16.0) + COARSE) - COARSE
}
