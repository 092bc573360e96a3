//! Judges a replay: how long tenants were exposed to each other, and at what cost in nodes and waiting.

use std::ops::Range;

use super::{Placement, Trace, index::Member};

/// The default t1: the seconds that a side-channel attack needs to probe, and for which a pair is safe.
pub const PROBE_SECONDS: i64 = 300;

/// The measures of one replay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    /// Over pairs of pods of different tenants, the seconds together beyond t1, times both threats.
    pub exposure: f64,
    /// The mean number of nodes that hold a pod, from the first start to the last end.
    pub nodes_used: f64,
    /// Pods that started late.
    pub waited: usize,
    /// Pods too large for every node.
    pub unplaced: usize,
}

impl Trace {
    /// Measures the `placements` of a replay of this trace, with `probe` seconds for t1.
    pub fn summary(&self, placements: &[Option<Placement>], probe: i64) -> Summary {
        let mut summary = Summary::default();
        let mut nodes: Vec<Vec<(Range<i64>, &Member)>> = vec![Vec::new(); self.nodes.len()];
        let (mut first, mut last) = (i64::MAX, i64::MIN);
        for (job, placement) in self.jobs.iter().zip(placements) {
            let Some(Placement { node, start }) = *placement else {
                summary.unplaced += 1;
                continue;
            };
            summary.waited += usize::from(start > job.arrival);
            nodes[node].push((start..start + job.duration, &job.pod));
            (first, last) = (first.min(start), last.max(start + job.duration));
        }
        for stays in &mut nodes {
            stays.sort_by_key(|(stay, _)| stay.start);
            let mut busy_until = first;
            for (stay, _) in stays.iter() {
                summary.nodes_used += (stay.end - busy_until.max(stay.start)).max(0) as f64;
                busy_until = busy_until.max(stay.end);
            }
            if stays.iter().all(|(_, pod)| pod.tenant == stays[0].1.tenant) {
                continue;
            }
            for (place, (stay, pod)) in stays.iter().enumerate() {
                for (later, other) in stays[place + 1..].iter().take_while(|(later, _)| later.start < stay.end) {
                    if pod.tenant.zip(other.tenant).is_some_and(|(one, another)| one != another) {
                        let exposed = (together(stay, later) - probe).max(0);
                        summary.exposure += exposed as f64 * f64::from(pod.threat * other.threat);
                    }
                }
            }
        }
        summary.nodes_used /= last.saturating_sub(first).max(1) as f64;
        summary
    }
}

/// The paper's CoRes: how long two pods on one node overlap.
pub(super) fn together(one: &Range<i64>, other: &Range<i64>) -> i64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::{Pod, Resources, Run, Strategy};

    const LIFETIMES: [Range<i64>; 5] = [0..2, 0..4, 0..10, 2..4, 4..11];

    fn on_one_node(tenants: [Option<&str>; 5], threat: f32, probe: i64) -> Summary {
        let run = |(life, tenant): (Range<i64>, Option<&str>)| Run {
            pod: Pod { tenant: tenant.map(Into::into), workload: "w".into(), requests: Resources::default(), threat },
            arrival: life.start,
            duration: life.end - life.start,
        };
        let runs: Vec<_> = LIFETIMES.into_iter().zip(tenants).map(run).collect();
        let trace = Trace::new(&[Resources::default()], &runs);
        trace.summary(&Strategy::Pack.place(&trace).unwrap(), probe)
    }

    #[test]
    fn time_together_is_the_papers_matrix() {
        let matrix = LIFETIMES.map(|one| LIFETIMES.map(|other| together(&one, &other)));
        assert_eq!(matrix, [[2, 2, 2, 0, 0], [2, 4, 4, 2, 0], [2, 4, 10, 2, 6], [0, 2, 2, 2, 0], [0, 0, 6, 0, 7]]);
    }

    #[test]
    fn exposure_counts_pairs_of_different_tenants_beyond_the_probe_time() {
        let apart = ["a", "b", "c", "d", "e"].map(Some);
        assert_eq!(on_one_node(apart, 1.0, 0), Summary { exposure: 18.0, nodes_used: 1.0, waited: 0, unplaced: 0 });
        assert_eq!(on_one_node(apart, 1.0, 3).exposure, 1.0 + 3.0);
        assert_eq!(on_one_node(apart, 2.0, 0).exposure, 4.0 * 18.0);
        assert_eq!(on_one_node([Some("a"), Some("a"), None, Some("b"), Some("b")], 1.0, 0).exposure, 2.0);
    }
}
