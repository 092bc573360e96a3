//! What the operator gathers from a workload's samples, in bounded memory.

use std::{collections::VecDeque, hash::BuildHasher};

use foldhash::quality::FixedState;

use super::{
    Sample, stream,
    text::{ShapeId, Shapes},
};

/// With fewer lines than this, a workload has not shown enough of itself for their order to be judged.
pub const MIN_EVENTS: usize = stream::FEWEST_FOR_ORDER;

/// Lines in a complete run.
const RUN: usize = 400;
/// The most complete runs kept.
const MAX_RUNS: usize = 64;
/// The most sources whose runs are being continued.
const MAX_SOURCES: usize = 64;
/// The room for shapes.
const BUDGET: usize = 384 << 10;
/// Stands between short runs that are stored as one.
const SEAM: ShapeId = ShapeId::MAX;

/// The samples of one container of a workload, from all of its replicas.
///
/// Every shape is counted. The order of lines is kept for a uniform choice of runs from the whole time.
#[derive(Clone, Default)]
pub struct Corpus {
    shapes: Shapes<BUDGET>,
    /// Incomplete runs by the hash of their source, the longest idle first.
    open: VecDeque<(u64, Vec<ShapeId>)>,
    runs: Vec<Vec<ShapeId>>,
    /// How many runs have been offered to `runs`.
    offered: u64,
    events: usize,
}

impl Corpus {
    /// Adds the next sample from `source`, such as a pod's uid. Each source is a sequence of its own.
    pub fn add(&mut self, source: &str, sample: Sample) {
        let source = FixedState::default().hash_one(source);
        let known = self.open.iter().position(|(open, _)| *open == source);
        let mut run = known.and_then(|at| self.open.remove(at)).map(|(_, run)| run).unwrap_or_default();
        for shape in sample.unpack(&mut self.shapes) {
            self.events = self.events.saturating_add(1);
            run.push(shape);
            if run.len() == RUN {
                self.offer(std::mem::take(&mut run));
            }
        }
        match sample.is_cut() {
            _ if run.is_empty() => {}
            true => self.offer(run),
            false => self.open.push_back((source, run)),
        }
        if self.open.len() > MAX_SOURCES
            && let Some((_, idle)) = self.open.pop_front()
        {
            self.offer(idle);
        }
    }

    /// Reservoir sampling (Vitter, 1985). Short runs are first joined, so that many short-lived pods fill it too.
    fn offer(&mut self, run: Vec<ShapeId>) {
        if let Some(short) = self.runs.iter_mut().find(|kept| kept.len() + run.len() < RUN) {
            short.push(SEAM);
            return short.extend(run);
        }
        self.offered += 1;
        if self.runs.len() < MAX_RUNS {
            self.runs.push(run);
        } else if let Some(kept) =
            self.runs.get_mut((FixedState::default().hash_one(self.offered) % self.offered) as usize)
        {
            *kept = run;
        }
    }

    /// How many lines it has been given in order.
    pub fn events(&self) -> usize {
        self.events
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let runs = self.runs.iter().chain(self.open.iter().map(|(_, run)| run));
        self.shapes.bytes() + runs.map(Vec::capacity).sum::<usize>() * size_of::<ShapeId>()
    }

    pub(super) fn shapes(&self) -> Vec<(&str, u64)> {
        self.shapes.counted()
    }

    /// Each run of consecutive lines that it has kept.
    pub(super) fn runs(&self) -> Vec<Vec<ShapeId>> {
        let kept = self.runs.iter().chain(self.open.iter().map(|(_, run)| run));
        kept.flat_map(|joined| joined.split(|&shape| shape == SEAM)).map(<[_]>::to_vec).collect()
    }
}
