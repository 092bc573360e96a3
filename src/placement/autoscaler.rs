//! Which nodes a simulated autoscaler removes. It follows Cluster Autoscaler's defaults, and like it ignores tenants.

use super::index::{Index, Member, Node};

/// The seconds from a change to the next look for nodes to remove.
pub const DELAY: i64 = 600;
/// A node that is fuller than this, in CPU or in memory, is kept.
const THRESHOLD: f64 = 0.5;

/// Those of `nodes` that are up and under the threshold, the emptiest first.
pub fn underused(index: &Index, nodes: &[usize]) -> Vec<usize> {
    let mut nodes: Vec<_> = nodes.iter().filter_map(|&node| Some((low_use(index.node(node))?, node))).collect();
    nodes.sort_by(|one, other| one.0.total_cmp(&other.0));
    nodes.into_iter().map(|(_, node)| node).collect()
}

/// Whether `node` is still under the threshold, and its `pods` fit on the others when each takes the first with room.
pub fn can_drain<'a>(index: &Index, nodes: &[usize], node: usize, mut pods: impl Iterator<Item = &'a Member>) -> bool {
    let mut free: Vec<_> = nodes.iter().filter(|&&it| it != node).filter_map(|&it| index.node(it).free()).collect();
    let mut take_room = |pod: &Member| {
        let room = free.iter_mut().find(|room| room.holds(pod.requests))?;
        room.cpu -= pod.requests.cpu;
        room.memory -= pod.requests.memory;
        Some(())
    };
    low_use(index.node(node)).is_some() && pods.all(|pod| take_room(pod).is_some())
}

fn low_use(node: &Node) -> Option<f64> {
    let size = node.allocatable?;
    let share = |used: i64, size: i64| used as f64 / size.max(1) as f64;
    Some(share(node.used.cpu, size.cpu).max(share(node.used.memory, size.memory))).filter(|&it| it < THRESHOLD)
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::ChaCha8Rng};

    use crate::placement::{Fleet, Outcome, Pod, Resources, Run, Strategy, Trace, generator};

    #[test]
    fn two_nodes_that_have_emptied_become_one_and_their_tenants_meet() {
        let size = |cpu_milli| Resources { cpu_milli, memory_mib: cpu_milli };
        let run = |(tenant, cpu, duration): (&str, u64, i64)| Run {
            pod: Pod { tenant: Some(tenant.into()), workload: tenant.into(), requests: size(cpu), threat: 1.0 },
            arrival: 0,
            duration,
        };
        let runs = [("a", 7, 1000), ("a", 3, 5000), ("b", 7, 1000), ("b", 3, 5000)].map(run);
        let outcome = Strategy::Greedy.replay(&Trace::new(&[size(10); 9], &runs), Fleet::Autoscaled).unwrap();
        let summary = outcome.trace.summary(&outcome.placements, 0);
        assert_eq!((outcome.evictions, summary.exposure, summary.nodes_used), (1, 3400.0, 6600.0 / 5000.0));
    }

    #[test]
    fn evictions_lose_no_running_time_and_overfill_no_node() {
        let (mut rng, mut evicted) = (ChaCha8Rng::seed_from_u64(1), 0);
        for seed in 0..12 {
            let whole = generator::busy(&mut rng, 12);
            let Outcome { trace, placements, evictions } =
                Strategy::Random(seed).replay(&whole, Fleet::Autoscaled).unwrap();
            let seconds = |trace: &Trace| trace.jobs.iter().map(|job| job.duration).sum::<i64>();
            assert_eq!(seconds(&trace), seconds(&whole));
            for (node, size) in trace.nodes.iter().enumerate() {
                let stays = trace.jobs.iter().zip(&placements).map(|(job, at)| (*job, at.unwrap()));
                let here = stays.filter(|(_, at)| at.node == node);
                let jobs = here.map(|(job, at)| crate::placement::trace::Job { arrival: at.start, ..job }).collect();
                assert!(size.holds(Trace { nodes: Vec::new(), jobs }.peak()));
            }
            evicted += evictions;
        }
        assert!(evicted > 0);
    }
}
