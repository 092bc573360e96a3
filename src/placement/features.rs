//! What the network sees of one decision, in a replay and in a live cluster alike.
//!
//! Every feature is a count on one node or a ratio, so that one model serves any size of cluster. None reads the future:
//! the index does not know when a pod will end.

use super::{
    arithmetic::{flag, larger, log, on_grid, smaller},
    index::{Index, Member, Node, THREAT_STEPS, Tally, UNSEEN},
};

/// How many features describe a candidate node.
pub const NODE: usize = 20;
/// How many describe the pod, its tenant and the cluster.
pub const CONTEXT: usize = 23;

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
/// By how much the pod is likely to outlast the strangers, or the pods on its tenant's own node.
const OUTLASTS_STRANGERS: usize = 16;
const OUTLASTS_OWN: usize = 17;
/// The pods that could still come, for each stranger: they will all pay for this one.
const LATECOMERS: usize = 18;
/// On a node that the host has to itself, how soon it is likely to want the room.
const HOST_DEMAND: usize = 19;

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

/// Measures CPU and memory in mean nodes.
#[derive(Clone, Copy)]
struct Scale {
    per_cpu: f32,
    per_memory: f32,
}

impl Scale {
    fn of(capacity: &Tally) -> Self {
        let per = |total: i64| if total > 0 { capacity.pods as f32 / total as f32 } else { 0.0 };
        Self { per_cpu: per(capacity.cpu), per_memory: per(capacity.memory) }
    }

    fn size(self, pods: &Tally) -> f32 {
        larger(
            larger(pods.cpu as f32 * self.per_cpu, pods.memory as f32 * self.per_memory),
            pods.pods as f32 * LEAST_SIZE,
        )
    }
}

/// What all candidates of a decision share.
struct Scene<'a> {
    index: &'a Index,
    pod: &'a Member,
    now: i64,
    scale: Scale,
    pod_size: f32,
    /// The logarithm of the mean age of all running pods, which other ages are measured against.
    cluster_age: f32,
    /// The share of the cluster that is requested.
    load: f32,
    /// The pods that a full node holds.
    density: f32,
    /// The seconds that any pod, and this one, are likely to run.
    cluster_life: f32,
    pod_life: f32,
}

impl<'a> Scene<'a> {
    fn new(index: &'a Index, pod: &'a Member, now: i64) -> Self {
        let (scale, running) = (Scale::of(&index.capacity), &index.pods.running);
        let pod_size =
            scale.size(&Tally { pods: 1, cpu: pod.requests.cpu, memory: pod.requests.memory, ..Tally::default() });
        let filled = scale.size(running) + pod_size;
        // A new workload is taken to be like its tenant's others, and a new tenant like the cluster's.
        let cluster_life = index.pods.life(now, YOUNG);
        let tenant_life = index.tenant(pod.tenant.unwrap_or(UNSEEN)).pods.life(now, cluster_life);
        Self {
            index,
            pod,
            now,
            scale,
            pod_size,
            cluster_age: log(running.mean_seconds(now) / YOUNG),
            load: filled / index.capacity.pods.max(1) as f32,
            density: (running.pods + 1) as f32 / filled,
            cluster_life,
            pod_life: index.workload(pod.workload).pods.life(now, tenant_life),
        }
    }

    /// Positive for pods that are older than the cluster's.
    fn seniority(&self, pods: &Tally) -> f32 {
        (log(pods.mean_seconds(self.now) / YOUNG) - self.cluster_age) / 8.0
    }

    /// A candidate's row, and the room that it would have left.
    #[inline]
    fn node(&self, node: &Node) -> ([f32; NODE], f32) {
        let Scale { per_cpu, per_memory } = self.scale;
        // A node whose size is not known yet is taken for a mean one.
        let (cpu, memory) =
            node.allocatable.map_or((1.0, 1.0), |it| (it.cpu as f32 * per_cpu, it.memory as f32 * per_memory));
        let cpu = cpu - (node.used.cpu + self.pod.requests.cpu) as f32 * per_cpu;
        let memory = memory - (node.used.memory + self.pod.requests.memory) as f32 * per_memory;
        let room = larger(smaller(cpu, memory), 0.0);

        let mut row = [0.0; NODE];
        row[IMBALANCE] = (cpu - memory).abs() / 4.0;
        if node.tenants.is_empty() {
            row[EMPTY] = 1.0;
        } else if node.is_own(self.pod) {
            let own = &node.tenants[0].1;
            row[OWN] = 1.0;
            row[OWN_ROOM] = log(3.0 * room) / 4.0;
            row[OWN_PODS] = log(own.pods as f32) / 8.0;
            row[OWN_AGE] = self.seniority(own);
            row[OUTLASTS_OWN] = log(self.pod_life / (own.mean_seconds(self.now) + self.pod_life / 16.0 + 1.0)) / 8.0;
        } else {
            self.among_strangers(node, room, &mut row);
        }
        (row, room)
    }

    #[inline]
    fn among_strangers(&self, node: &Node, room: f32, row: &mut [f32; NODE]) {
        let (mut own, mut strangers) = (0, Tally::default());
        // The other tenant with the most pods here, or on a tie the oldest, stands for them all.
        let (mut host, mut host_rank) = (UNSEEN, (0, 0));
        for &(tenant, here) in &node.tenants {
            if Some(tenant) == self.pod.tenant {
                own = here.pods;
            } else {
                strangers += here;
                if (here.pods, -here.since) > host_rank {
                    (host, host_rank) = (tenant, (here.pods, -here.since));
                }
            }
        }
        let host = self.index.tenant(host);
        let (host_size, host_life) = (self.scale.size(&host.pods.running), host.pods.life(self.now, self.cluster_life));
        let turnover = self.cluster_life / (host_life + 1.0);
        // A pod that has run long is likely to run as long again.
        let strangers_life = strangers.mean_seconds(self.now) + host_life / 2.0 + 1.0;

        row[RISK] = log(self.pod.threat * strangers.threat as f32 / THREAT_STEPS);
        row[SHARED_ROOM] = (log(3.0 * room) - 1.0) / 4.0;
        row[STRANGERS_AGE] = self.seniority(&strangers);
        row[HOST_TURNOVER] = (log(turnover) - 1.0) / 4.0;
        row[OUTLASTS_STRANGERS] = log(self.pod_life / strangers_life) / 4.0;
        row[LATECOMERS] = log(room * self.density / (2 * strangers.pods) as f32) / 4.0;
        if own > 0 {
            row[SHARED_OWN_PODS] = log(own as f32) / 8.0;
        } else {
            row[NEWCOMER] = 0.25;
            row[HOST_SIZE] = (log(2.0 * host_size / self.load) - 1.0) / 4.0;
        }
        if node.tenants.len() > 1 {
            row[MIXED] = 0.25;
            return;
        }
        let demand = host_size * (smaller(turnover, 4.0) + 0.5) / (self.load * (host.homes + 1) as f32);
        row[HOST_DEMAND] = log(demand) * smaller(room, 1.0) / 2.0;
        if host.homes == 1 && node.home_of().is_some() {
            row[LAST_HOME] = 1.0;
            row[HOST_FOLLOWERS] = (log(host.pods.running.pods as f32 * smaller(room / host_size, 1.0)) - 2.0) / 8.0;
        }
    }

    /// `empty` candidates hold no tenant's pod, and all of them together have `spare` room.
    fn context(&self, empty: f32, spare: f32) -> [f32; CONTEXT] {
        let tenant = self.index.tenant(self.pod.tenant.unwrap_or(UNSEEN));
        let workload = self.index.workload(self.pod.workload);
        let nodes = self.index.capacity.pods.max(1) as f32;
        let known = tenant.pods.running.pods > 0;
        let tenants = (self.index.active_tenants + i64::from(!known)) as f32;
        let tenant_size = self.scale.size(&tenant.pods.running) + self.pod_size;
        // The nodes that the tenant would fill if it kept its share until the cluster was full.
        let projected = tenant_size / self.load;
        let smallness = 1.0 / (1.0 + projected * projected);
        // The replica rule sends it away from a home that has room, so its tenant may never follow it.
        let stray = flag(workload.only_node().is_some() && tenant.homes > 0);
        let small_stray = 3.0 * stray * smallness;
        let all = &self.index.pods;
        // Where pods end, nodes empty again, and there is less need to save them.
        let churn = all.ended as f32 / (all.ended + all.running.pods + 1) as f32;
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
            (log(tenant.pods.running.pods as f32) - 4.0) / 8.0,
            smallness - 0.125,
            flag(known) * self.seniority(&tenant.pods.running),
            flag(tenant.homes > 0) / 4.0,
            stray,
            small_stray,
            (log(self.pod_size * (tenant.pods.running.pods + 1) as f32 / tenant_size) - 1.0) / 2.0,
            (log(4.0 * self.cluster_life / (self.pod_life + 1.0)) - 2.0) / 6.0,
            (log(self.density) - 4.5) / 4.0,
            small_stray * (empty_share - 0.25),
            small_stray * crowding / 2.0,
            small_stray * churn,
            churn - 0.25,
            // How much is shared already, and whether the tenant's other workloads may send strays too.
            log(8.0 * self.index.shared_pairs as f32 / (all.running.pods + 1) as f32) / 4.0 - 0.25,
            stray * (log(tenant.pods.running.pods as f32 / (workload.pods.running.pods + 1) as f32) - 1.0) / 2.0,
        ]
    }
}
