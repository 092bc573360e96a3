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
            for (place, (stay, pod)) in stays.iter().enumerate() {
                summary.nodes_used += (stay.end - busy_until.max(stay.start)).max(0) as f64;
                busy_until = busy_until.max(stay.end);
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
fn together(one: &Range<i64>, other: &Range<i64>) -> i64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0)
}
