//! Makes up clusters and their workloads, for training and validation.
//!
//! Each trace draws its own character first (size, load, number of tenants, how unequal they are, churn), so the
//! policy has to read the kind of cluster from its features.

use std::ops::{Range, RangeInclusive};

use rand::{RngExt, rngs::ChaCha8Rng, seq::SliceRandom};
use rand_distr::StandardNormal;

use super::{
    Trace,
    index::{Amount, Member},
    trace::Job,
};

const HOUR: f64 = 3600.0;
/// The size of a typical pod; nodes are sized to suit.
const UNIT: f64 = 1000.0;

/// The ranges and chances from which a busy trace draws its character.
struct Family {
    /// The share of tenants and replicas that are there from the start.
    standing: Range<f64>,
    /// The median life of a service's pod, as a share of the trace's length.
    lifetime: Range<f64>,
    /// The share of workloads that are batch work, and the share of those whose every job has a new name.
    batch_share: Range<f64>,
    one_off: f64,
    pods_per_node: Range<f64>,
    tenants_per_node: Range<f64>,
    /// The deviation of the logarithm of tenants' sizes.
    inequality: Range<f64>,
    peak_load: Range<f64>,
    /// The most workloads that a tenant may have.
    workloads: RangeInclusive<usize>,
    /// The chance that every tenant has several workloads, and every workload several replicas.
    replicated: f64,
    /// The chance of each complication: pods that start and end together, or arrive workload by workload; unequal
    /// nodes; unequal threats; a past under the default scheduler.
    complication: f64,
}

/// Long-lived, replicated services that just about need all of the nodes, where foresight matters most.
const SERVICES: Family = Family {
    standing: 0.7..0.95,
    lifetime: 1.0..8.0,
    batch_share: 0.0..0.12,
    one_off: 0.0,
    pods_per_node: 14.0..45.0,
    tenants_per_node: 0.22..0.75,
    inequality: 1.2..2.2,
    workloads: 2..=3,
    peak_load: 0.74..0.94,
    replicated: 0.9,
    complication: 0.1,
};

/// Jobs and virtual machines that come and go, so that nodes empty again.
const JOBS: Family = Family {
    standing: 0.3..1.0,
    lifetime: 0.5..8.0,
    batch_share: 0.6..1.0,
    one_off: 0.7,
    pods_per_node: 5.0..20.0,
    tenants_per_node: 0.3..2.0,
    inequality: 0.8..2.0,
    workloads: 1..=2,
    peak_load: 0.72..0.96,
    replicated: 0.1,
    complication: 0.1,
};

/// Anything from a slowly filling cluster to one with several tenants for each node.
const ASSORTED: Family = Family {
    standing: 0.0..1.0,
    lifetime: 0.1..4.0,
    batch_share: 0.0..0.6,
    one_off: 0.3,
    pods_per_node: 5.0..30.0,
    tenants_per_node: 0.15..2.0,
    inequality: 0.5..2.0,
    workloads: 2..=9,
    peak_load: 0.5..0.97,
    replicated: 0.5,
    complication: 0.35,
};

/// A cluster of `nodes` nodes that fills up, with tenants that come, grow, churn and go.
pub fn busy(rng: &mut ChaCha8Rng, nodes: usize) -> Trace {
    let family = match rng.random_range(0..5) {
        0 => JOBS,
        1 => ASSORTED,
        _ => SERVICES,
    };
    let horizon = log_uniform(rng, 6.0 * HOUR..1500.0 * HOUR);
    let character = Character {
        horizon,
        standing: rng.random_range(family.standing),
        lifetime: horizon * log_uniform(rng, family.lifetime),
        batch_share: rng.random_range(family.batch_share),
        one_off: family.one_off,
        elasticity: if rng.random_bool(2.0 * family.complication) { 2.0 } else { 0.0 },
        in_step: family.complication,
    };
    let pods = nodes as f64 * log_uniform(rng, family.pods_per_node);
    let tenants = (nodes as f64 * log_uniform(rng, family.tenants_per_node)).max(2.0);
    let inequality = rng.random_range(family.inequality);
    let weights: Vec<_> = (0..tenants as usize).map(|_| log_normal(rng, inequality)).collect();
    let pods_per_weight = pods / weights.iter().sum::<f64>();
    let (size_spread, shape_spread) = (rng.random_range(0.2..1.2), rng.random_range(0.0..0.5));
    let fewest = if rng.random_bool(family.replicated) { 2 } else { 1 };
    let [threats, in_order, unsteered_past, unequal_nodes] = [(); 4].map(|()| rng.random_bool(family.complication));

    let most = rng.random_range(family.workloads).max(fewest);

    let mut jobs: Vec<Job> = Vec::new();
    for (tenant, weight) in weights.iter().enumerate() {
        let born = character.start(rng, 0.0);
        let shares: Vec<_> = (0..rng.random_range(fewest..=most)).map(|_| log_normal(rng, 0.7)).collect();
        for share in &shares {
            let replicas = (weight * pods_per_weight * share / shares.iter().sum::<f64>()).ceil() as usize;
            let size = UNIT * log_normal(rng, size_spread).min(4.0);
            let requests = Amount { cpu: size as i64, memory: (size * log_normal(rng, shape_spread)) as i64 };
            let workload = jobs.last().map_or(0, |job| job.pod.workload + 1);
            let pod = Member { tenant: Some(tenant), workload, requests, threat: threat(rng, threats) };
            character.workload(rng, pod, replicas.max(fewest), born, &mut jobs);
        }
    }
    if !in_order {
        jobs.shuffle(rng);
    }
    jobs.sort_by_key(|job| job.arrival);
    if unsteered_past {
        let unsteered = rng.random_range(..=jobs.len() / 4);
        jobs[..unsteered].iter_mut().for_each(|job| job.bound = Some(rng.random_range(..nodes)));
    }
    let sizes: Vec<_> =
        (0..nodes).map(|_| if unequal_nodes { f64::from(1 << rng.random_range(0..3)) } else { 1.0 }).collect();
    let load = rng.random_range(family.peak_load);
    let trace = Trace { nodes: Vec::new(), jobs };
    Trace { nodes: nodes_for(rng, &trace, &sizes, load), ..trace }
}

/// Nearly empty nodes, often just three, with some pods put anywhere, on which tenants deploy pods that request little or nothing.
pub fn quiet(rng: &mut ChaCha8Rng) -> Trace {
    let nodes = if rng.random_bool(0.4) { 3 } else { log_uniform(rng, 4.0..40.0) as usize };
    let tenants = rng.random_range(2..=nodes.min(9) + 1);
    let (threats, deploy_at) = (rng.random_bool(0.3), log_uniform(rng, 5.0..300.0 * HOUR) as i64);
    let end = deploy_at + log_uniform(rng, 2.0 * HOUR..300.0 * HOUR) as i64;
    let mut jobs = Vec::new();
    let pod = |rng: &mut ChaCha8Rng, tenant, workload| {
        let cpu = if rng.random_bool(0.5) { 0 } else { log_uniform(rng, 5.0..100.0) as i64 };
        let requests = Amount { cpu, memory: cpu * rng.random_range(0..4) };
        Member { tenant: Some(tenant), workload, requests, threat: threat(rng, threats) }
    };
    let standing = rng.random_range(..=2 * tenants + 2);
    for workload in 0..standing {
        let (tenant, arrival) = (rng.random_range(..=tenants), rng.random_range(0..deploy_at));
        let bound = Some(rng.random_range(..nodes));
        jobs.push(Job { pod: pod(rng, tenant, workload), arrival, duration: end - arrival, bound });
    }
    for deployment in 0..rng.random_range(tenants..=2 * tenants) {
        let pod = pod(rng, deployment % tenants, standing + deployment);
        let job = Job { pod, arrival: deploy_at, duration: end - deploy_at, bound: None };
        jobs.extend(std::iter::repeat_n(job, rng.random_range(1..=10)));
    }
    if rng.random_bool(0.5) {
        jobs.shuffle(rng);
    }
    let cpu = log_uniform(rng, 2.0 * UNIT..16.0 * UNIT) as i64;
    Trace { nodes: vec![Amount { cpu, memory: cpu * rng.random_range(2..=16) }; nodes], jobs }
}

/// How one trace's workloads come and go. Times are in seconds.
struct Character {
    horizon: f64,
    /// The chance that something is there from the first moment possible.
    standing: f64,
    /// The median life of a service's pod.
    lifetime: f64,
    batch_share: f64,
    one_off: f64,
    /// At most how many passing pods a service has for each replica.
    elasticity: f64,
    in_step: f64,
}

impl Character {
    fn start(&self, rng: &mut ChaCha8Rng, earliest: f64) -> f64 {
        if rng.random_bool(self.standing) { earliest } else { rng.random_range(earliest..self.horizon) }
    }

    /// Adds `replicas` chains of pods, in a few waves. A service replaces a pod at once, and a batch job after a pause.
    fn workload(&self, rng: &mut ChaCha8Rng, pod: Member, replicas: usize, born: f64, jobs: &mut Vec<Job>) {
        let batch = rng.random_bool(self.batch_share);
        if batch && rng.random_bool(self.one_off) {
            return self.one_offs(rng, pod, replicas, born, jobs);
        }
        let median =
            if batch { log_uniform(rng, 30.0..self.horizon / 8.0) } else { self.lifetime * log_normal(rng, 1.2) };
        let (scatter, in_step) = (rng.random_range(0.3..2.0), rng.random_bool(self.in_step));
        let (mut left, mut wave_start) = (replicas, born);
        while left > 0 {
            let wave = rng.random_range(left.div_ceil(3).max(2).min(left)..=left);
            left -= wave;
            // The pods of a rollout or of a parallel job start and end together.
            let (chains, width) = if in_step { (1, wave) } else { (wave, 1) };
            for _ in 0..chains {
                let mut at = wave_start;
                for _ in 0..6 {
                    let life = (median * log_normal(rng, scatter)).min(self.horizon - at);
                    jobs.extend(std::iter::repeat_n(self.job(pod, at, life), width));
                    at += life + if batch { median * log_normal(rng, 1.0) } else { 0.0 };
                    if at + 1.0 >= self.horizon || rng.random_bool(0.08) {
                        break;
                    }
                }
            }
            wave_start = self.start(rng, born);
        }
        // Some services also take on pods for a while, as their load rises and falls.
        let (extra, stay) =
            (replicas as f64 * self.elasticity * rng.random::<f64>(), self.horizon * log_uniform(rng, 0.003..0.2));
        for _ in 0..extra as usize {
            let at = rng.random_range(born..self.horizon);
            jobs.push(self.job(pod, at, stay * log_normal(rng, 1.5)));
        }
    }

    /// Adds jobs of a few pods each, every one a workload of its own, within one spell of activity.
    fn one_offs(&self, rng: &mut ChaCha8Rng, mut pod: Member, replicas: usize, born: f64, jobs: &mut Vec<Job>) {
        let (median, scatter) = (self.horizon * log_uniform(rng, 0.004..0.3), rng.random_range(0.7..2.0));
        let spell = born..born + (self.horizon - born) * rng.random_range(0.1_f64..2.0).min(1.0);
        let (mut left, ragged) = (4 * replicas, rng.random_range(-1.0_f64..1.0).max(0.0));
        while left > 0 {
            let width = (log_normal(rng, 1.0).ceil() as usize).min(left);
            let (at, life) = (rng.random_range(spell.clone()), median * log_normal(rng, scatter));
            jobs.extend((0..width).map(|_| self.job(pod, at, life * log_normal(rng, ragged))));
            (left, pod.workload) = (left - width, pod.workload + 1);
        }
    }

    fn job(&self, pod: Member, at: f64, life: f64) -> Job {
        Job { pod, arrival: at as i64, duration: (at + life).min(self.horizon) as i64 - at as i64, bound: None }
    }
}

/// Nodes in the proportions of `sizes`, which the pods of `trace` fill to the share `load` at their peak.
fn nodes_for(rng: &mut ChaCha8Rng, trace: &Trace, sizes: &[f64], load: f64) -> Vec<Amount> {
    let (peak, largest) = (trace.peak(), trace.largest());
    let slack = rng.random_range(1.0..1.2);
    let (cpu_slack, memory_slack) = if rng.random_bool(0.5) { (1.0, slack) } else { (slack, 1.0) };
    let per_size = 1.0 / (load * sizes.iter().sum::<f64>());
    let node = |size: &f64| Amount {
        cpu: (peak.cpu as f64 * cpu_slack * size * per_size) as i64,
        memory: (peak.memory as f64 * memory_slack * size * per_size) as i64,
    };
    sizes.iter().map(|size| node(size).max(largest)).collect()
}

fn threat(rng: &mut ChaCha8Rng, varied: bool) -> f32 {
    if varied && rng.random_bool(0.25) { [1.5, 2.0, 4.0, 8.0][rng.random_range(..4usize)] } else { 1.0 }
}

pub fn log_uniform(rng: &mut ChaCha8Rng, range: Range<f64>) -> f64 {
    rng.random_range(range.start.ln()..range.end.ln()).exp()
}

/// A factor whose median is 1.
fn log_normal(rng: &mut ChaCha8Rng, sigma: f64) -> f64 {
    (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}
