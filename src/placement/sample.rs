//! Cuts many small traces from one real one, so that training sees its character rather than one run of events.

use rand::{RngExt, rngs::ChaCha8Rng, seq::SliceRandom};

use super::{Trace, index::Amount, trace::Job};

/// A sample has about this many nodes and pods at most, which bounds the time of a step whatever the trace.
const NODES: f64 = 64.0;
const PODS: usize = 6000;

/// A trace to draw samples from.
pub struct Source<'a> {
    trace: &'a Trace,
    /// Each tenant's jobs.
    tenants: Vec<Vec<usize>>,
    /// The share of its nodes that the trace fills at its peak.
    load: f64,
}

impl<'a> Source<'a> {
    /// `None` unless two tenants have a choice of nodes to share.
    pub fn new(trace: &'a Trace) -> Option<Self> {
        let mut tenants: Vec<Vec<usize>> = Vec::new();
        for (number, job) in trace.jobs.iter().enumerate() {
            let tenant = job.pod.tenant?;
            tenants.resize(tenants.len().max(tenant + 1), Vec::new());
            tenants[tenant].push(number);
        }
        let load = filled(trace.peak(), &trace.nodes);
        (tenants.len() > 1 && trace.nodes.len() > 1).then_some(Self { trace, tenants, load })
    }

    /// Some of the tenants over some of the time, on as many of the nodes as they fill to about the same load.
    pub fn draw(&self, rng: &mut ChaCha8Rng) -> Trace {
        let mut tenants: Vec<_> = self.tenants.iter().collect();
        tenants.shuffle(rng);
        let share = (NODES / self.trace.nodes.len() as f64).min(rng.random_range(0.7..1.0));
        tenants.truncate(((share * tenants.len() as f64).ceil() as usize).max(2));
        let mut numbers: Vec<_> = tenants.iter().flat_map(|jobs| jobs.iter().copied()).collect();
        numbers.sort_unstable_by_key(|&number| (self.trace.jobs[number].arrival, number));
        let jobs = stretch(numbers.iter().map(|&number| self.trace.jobs[number]).collect(), rng);

        let mut sample = Trace { nodes: self.trace.nodes.clone(), jobs };
        sample.nodes.shuffle(rng);
        let load = (self.load * rng.random_range(0.92..1.08)).min(1.0);
        // Pods that request nothing fill no node, and then the nodes keep pace with the tenants.
        let needed = if load > 0.0 { filled(sample.peak(), &sample.nodes) / load } else { 0.0 };
        let share = if needed > 0.0 { needed } else { share };
        sample.nodes.truncate(((share * sample.nodes.len() as f64).ceil() as usize).max(2));
        sample
    }
}

/// The time in which at most `PODS` of `jobs` arrive, in order, with those that are running when it starts.
fn stretch(jobs: Vec<Job>, rng: &mut ChaCha8Rng) -> Vec<Job> {
    let first = rng.random_range(..=jobs.len().saturating_sub(PODS));
    let start = jobs[first].arrival;
    let end = jobs[first..].iter().skip(PODS).map(|job| job.arrival).find(|&at| at > start).unwrap_or(i64::MAX);
    let clip = |job: Job| {
        let (arrival, until) = (job.arrival.max(start), (job.arrival + job.duration).min(end));
        (arrival < until).then(|| Job { arrival, duration: until - arrival, ..job })
    };
    jobs.into_iter().filter_map(clip).collect()
}

fn filled(peak: Amount, nodes: &[Amount]) -> f64 {
    let share = |part: fn(&Amount) -> i64| part(&peak) as f64 / nodes.iter().map(part).sum::<i64>().max(1) as f64;
    share(|it| it.cpu).max(share(|it| it.memory))
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::placement::generator;

    #[test]
    fn samples_are_small_and_about_as_full_as_their_trace() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..4 {
            let trace = generator::busy(&mut rng, 400);
            let source = Source::new(&trace).unwrap();
            let mut samples: Vec<_> = (0..9).map(|_| source.draw(&mut rng)).collect();
            samples.sort_by_key(|sample| sample.nodes.len());
            let median = &samples[4];
            assert!(median.nodes.len() < 128 && median.jobs.len() < trace.jobs.len() / 2);
            assert!((filled(median.peak(), &median.nodes) / source.load - 1.0).abs() < 0.25);
        }
    }
}
