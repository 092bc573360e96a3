//! What the network sees of one decision, in a replay and in a live cluster alike.
//!
//! Every feature is a count on one node or a ratio, so that one model serves any size of cluster. None reads the future:
//! the index does not know when a pod will end.

use super::index::{Index, Member, THREAT_STEPS, Tally, UNSEEN};

/// How many features describe a candidate node.
pub const NODE: usize = 16;
/// How many describe the pod, its tenant and the cluster.
pub const CONTEXT: usize = 15;
/// The place of the only node feature that threats enter.
pub const RISK: usize = 0;

/// A pod that requests nothing still takes this share of a node.
const LEAST_SIZE: f32 = 1.0 / 256.0;
/// Ages below this many seconds are all alike.
const YOUNG: f32 = 300.0;

/// The features of one decision. Keep it between decisions to reuse its memory.
#[derive(Default)]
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
            let (row, room) = scene.node(node);
            empty += flag(index.node(node).tenants.is_empty());
            spare += room;
            row.map(on_grid)
        }));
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
}

impl<'a> Scene<'a> {
    fn new(index: &'a Index, pod: &'a Member, now: i64) -> Self {
        let per = |total: i64| if total > 0 { index.capacity.pods as f32 / total as f32 } else { 0.0 };
        let (per_cpu, per_memory) = (per(index.capacity.cpu), per(index.capacity.memory));
        let mut scene = Self { index, pod, now, per_cpu, per_memory, pod_size: 0.0, cluster_age: 0.0 };
        scene.pod_size = scene.size(1, pod.requests.cpu, pod.requests.memory);
        scene.cluster_age = scene.age(&index.running);
        scene
    }

    fn size(&self, pods: i64, cpu: i64, memory: i64) -> f32 {
        (cpu as f32 * self.per_cpu).max(memory as f32 * self.per_memory).max(pods as f32 * LEAST_SIZE)
    }

    fn age(&self, pods: &Tally) -> f32 {
        log(pods.seconds(self.now) as f32 / (pods.pods.max(1) as f32 * YOUNG))
    }

    /// A candidate's row, and the room that it would have left.
    fn node(&self, node: usize) -> ([f32; NODE], f32) {
        let node = self.index.node(node);
        let (mut own, mut strangers) = (0, Tally::default());
        // Their tenants' totals in the whole cluster, once for each stranger. Wide, as these are sums of products.
        let (mut kin, mut kin_cpu, mut kin_memory) = (0, 0.0, 0.0);
        for (tenant, here) in &node.tenants {
            if Some(*tenant) == self.pod.tenant {
                own = here.pods;
            } else {
                strangers += *here;
                let all = self.index.tenant(*tenant);
                kin += here.pods * all.pods;
                kin_cpu += here.pods as f64 * all.cpu as f64;
                kin_memory += here.pods as f64 * all.memory as f64;
            }
        }

        // A node whose size is not known yet is taken for a mean one.
        let (cpu, memory) = node
            .allocatable
            .map_or((1.0, 1.0), |it| (it.cpu as f32 * self.per_cpu, it.memory as f32 * self.per_memory));
        let cpu = cpu - (node.used.cpu + self.pod.requests.cpu) as f32 * self.per_cpu;
        let memory = memory - (node.used.memory + self.pod.requests.memory) as f32 * self.per_memory;
        let room = cpu.min(memory).max(0.0);

        let mut row = [0.0; NODE];
        row[1] = flag(node.tenants.is_empty());
        row[2] = flag(own > 0);
        row[3] = log(own as f32) / 2.0;
        row[4] = log(3.0 * room) - 1.0;
        row[5] = log(room / self.pod_size) / 2.0 - 1.5;
        row[6] = 2.0 * (cpu - memory).abs();
        if strangers.pods > 0 {
            let count = strangers.pods as f32;
            let kin_size = self.size(kin, kin_cpu as i64, kin_memory as i64) / count;
            let kin = kin as f32 / count;
            // How many more of the strangers' kind may want this node.
            let followers = log(kin * (room / kin_size).min(1.0)) / 2.0;
            row[RISK] = log(self.pod.threat * strangers.threat as f32 / THREAT_STEPS) / 2.0;
            row[7] = 1.0;
            row[8] = log(count) / 2.0;
            row[9] = log((node.tenants.len() - usize::from(own > 0) - 1) as f32) / 2.0;
            row[10] = own as f32 / (own as f32 + count);
            row[11] = log(kin) / 2.0 - 2.0;
            row[12] = log(8.0 * kin_size) / 2.0 - 1.0;
            row[13] = followers - 1.0;
            row[14] = followers * flag(own == 0);
            row[15] = (self.age(&strangers) - self.cluster_age) / 3.0;
        }
        (row, room)
    }

    /// `empty` candidates hold no tenant's pod, and all of them together have `spare` room.
    fn context(&self, empty: f32, spare: f32) -> [f32; CONTEXT] {
        let Index { running, capacity, active_tenants, .. } = self.index;
        let tenant = self.index.tenant(self.pod.tenant.unwrap_or(UNSEEN));
        let workload = self.index.workload(self.pod.workload);
        let nodes = capacity.pods.max(1) as f32;
        let tenants = (active_tenants + i64::from(tenant.pods == 0)) as f32;
        let load = (self.size(running.pods, running.cpu, running.memory) + self.pod_size) / nodes;
        let tenant_size = self.size(tenant.pods, tenant.cpu, tenant.memory) + self.pod_size;
        // Time run for each pod that ended: the likeliest mean lifetime, given that some are still running.
        let lifetime = (workload.ended_seconds + workload.running.seconds(self.now)) as f32 / workload.ended as f32;
        let brevity = if workload.ended > 0 { (self.cluster_age + 2.0 - log(lifetime / YOUNG)).max(0.0) } else { 0.0 };
        [
            1.0,
            3.0 * load.min(1.0) - 1.5,
            3.0 * (empty / nodes).min(1.0) - 0.5,
            log(8.0 * empty / tenants) / 1.5 - 0.5,
            log(8.0 * spare / tenants) / 1.5 - 1.5,
            log(8.0 * tenants / nodes) - 2.5,
            self.cluster_age / 5.0 - 1.0,
            log(self.pod_size / LEAST_SIZE) / 1.5 - 2.5,
            log(tenant.pods as f32) / 2.0 - 1.5,
            log(8.0 * tenant_size) / 2.0 - 1.0,
            // The nodes that the tenant would fill if it kept its share until the cluster was full.
            log(4.0 * tenant_size / load) / 2.0 - 1.0,
            flag(tenant.pods > 0) * (self.age(tenant) - self.cluster_age) / 3.0,
            log(workload.running.pods as f32) / 2.0 - 1.5,
            flag(workload.running.pods == 1),
            brevity / 3.0,
        ]
    }
}

fn flag(yes: bool) -> f32 {
    f32::from(u8::from(yes))
}

/// log2(1 + x), straight between powers of two: read off the float's bits, so quick and the same on every machine.
fn log(x: f32) -> f32 {
    ((1.0 + x).to_bits() as i32 - 1f32.to_bits() as i32) as f32 / (1 << 23) as f32
}

/// Rounds to a multiple of 1/64 within ±6, on which the network's arithmetic is exact.
fn on_grid(x: f32) -> f32 {
    // Floats of this size are 1/64 apart.
    const COARSE: f32 = 196_608.0;
    (x.clamp(-6.0, 6.0) + COARSE) - COARSE
}
