//! The abstract states of one series. Only binned states that were visited are clustered, so that memory grows with
//! the rows and never with the product of the signals' bins.
//!
//! Safe and risky states are clustered apart. The paper lets a cluster hold both, and its policy errs on those.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{
    Settings,
    abstraction::{Partition, Points},
    mdp::Members,
    rule::Rule,
};

/// A signal with no weight is tested for what it says of this many rows ahead.
const LEAD: usize = 6;
/// If it correlates less than this with risk in those rows, it would only scatter the counts, and is left out.
const RELEVANT: f64 = 0.1;

/// One abstract state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// The risk of its rows.
    pub members: Members,
    /// Each signal's mean in its rows; NaN if it had no value.
    pub typical: Vec<f64>,
    /// The signals that were unsafe in at least half of its rows.
    pub raised: Vec<usize>,
    /// Its rows' mean position among the bins.
    centre: Vec<f32>,
}

impl State {
    pub(super) fn distance(&self, other: &Self) -> f32 {
        self.centre.iter().zip(&other.centre).map(|(a, b)| (a - b).powi(2)).sum()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct States {
    /// The safe ones, then the risky ones. There is at least one of each.
    pub all: Vec<State>,
    /// How many distinct binned states the rows were in.
    pub visited: usize,
    /// The length of one bin along each signal's axis.
    emphasis: Vec<f32>,
    partitions: [Partition; 2],
}

impl States {
    /// The states, and each row's.
    pub fn fit(rule: &Rule, rows: &[&[f64]], settings: &Settings) -> (Self, Vec<usize>) {
        let width = rule.signals.len();
        // A forecast needs a risky state to end in and a safe one to return to, whether or not one was seen.
        let unseen = [false, true].into_iter().filter(|&risky| !rows.iter().any(|row| rule.is_risky(row) == risky));
        let examples: Vec<_> = unseen.map(|risky| rule.example(risky)).collect();
        let (seen, rows) = (rows.len(), rows.iter().copied().chain(examples.iter().map(Vec::as_slice)));
        let rows: Vec<&[f64]> = rows.collect();
        let risky: Vec<bool> = rows.iter().map(|row| rule.is_risky(row)).collect();

        let (mut bins, mut previous) = (Vec::with_capacity(rows.len() * width), vec![0; width]);
        for row in &rows {
            rule.bin(row, &mut previous);
            bins.extend_from_slice(&previous);
        }
        let emphasis = |(column, signal): (usize, &super::Signal)| match signal.weight > 0.0 {
            true => 1.0,
            false => relevance(bins.chunks(width).map(|bins| bins[column].into()), &risky[..seen]),
        };
        let emphasis: Vec<f32> = rule.signals.iter().enumerate().map(emphasis).collect();

        let mut classes = [(); 2].map(|()| (HashMap::default(), Points::new(width), Vec::<f32>::new()));
        let visits = bins.chunks(width).zip(&risky).map(|(bins, &risky)| {
            let (known, points, weights) = &mut classes[usize::from(risky)];
            let point = *known.entry(bins).or_insert_with(|| {
                points.push(position(bins, &emphasis));
                weights.push(0.0);
                weights.len() - 1
            });
            weights[point] += 1.0;
            point
        });
        let visits: Vec<usize> = visits.collect();
        let distinct = classes.each_ref().map(|(known, ..)| known.len());
        let budget = settings.states.unwrap_or(seen.isqrt().clamp(16, 64)).max(2);
        // Paths run through safe states and only end in risky ones, so the safe get at least three quarters.
        let for_risky = distinct[1].min((budget / 4).max(budget.saturating_sub(distinct[0])).max(1));
        let [(safe, safe_labels), (unsafe_, risky_labels)] =
            [(0, budget - for_risky), (1, for_risky)].map(|(class, count)| {
                settings.abstraction.cluster(&classes[class].1, &classes[class].2, count, settings.seed)
            });
        let label = |(&point, &risky): (&usize, &bool)| match risky {
            true => safe.count() + risky_labels[point],
            false => safe_labels[point],
        };
        let mut labels: Vec<usize> = visits.iter().zip(&risky).map(label).collect();

        let mut grouped = vec![Vec::new(); safe.count() + unsafe_.count()];
        labels
            .iter()
            .zip(rows.iter().zip(bins.chunks(width)))
            .for_each(|(&label, (&row, bins))| grouped[label].push((row, bins)));
        let describe = |(state, rows): (usize, &Vec<_>)| describe(rule, rows, &emphasis, state >= safe.count());
        let all = grouped.iter().enumerate().map(describe).collect();
        labels.truncate(seen);
        let visited = distinct[0] + distinct[1] - examples.len();
        (Self { all, visited, emphasis, partitions: [safe, unsafe_] }, labels)
    }

    /// Whether there is a state for each cluster, and all of them are of this many `signals`.
    pub fn is_coherent(&self, signals: usize) -> bool {
        let is_described = |state: &State| {
            [state.typical.len(), state.centre.len()] == [signals; 2] && state.raised.iter().all(|&it| it < signals)
        };
        signals > 0
            && self.emphasis.len() == signals
            && self.partitions.iter().all(|partition| partition.is_coherent(signals))
            && self.partitions.iter().map(Partition::count).sum::<usize>() == self.all.len()
            && self.all.iter().all(is_described)
    }

    /// The state of a row that falls in `bins`.
    pub fn place(&self, bins: &[u8], risky: bool) -> usize {
        let first = if risky { self.partitions[0].count() } else { 0 };
        first + self.partitions[usize::from(risky)].place(&position(bins, &self.emphasis).collect::<Vec<_>>())
    }
}

fn position(bins: &[u8], emphasis: &[f32]) -> impl Iterator<Item = f32> {
    bins.iter().zip(emphasis).map(|(&bin, emphasis)| f32::from(bin) * emphasis)
}

fn describe(rule: &Rule, rows: &[(&[f64], &[u8])], emphasis: &[f32], risky: bool) -> State {
    let mut members = Members::default();
    rows.iter().for_each(|(row, _)| members.add(1.0, rule.risk(row), risky));
    if rows.is_empty() {
        // Clustering can leave a cluster empty, and a later row may still be placed in it.
        members.add(1.0, rule.risk(&rule.example(risky)), risky);
    }
    let columns = 0..rule.signals.len();
    let values = |column: usize| rows.iter().map(move |(row, _)| row[column]).filter(|value| !value.is_nan());
    let unsafe_rows = |column: usize| values(column).filter(|&value| rule.signals[column].is_unsafe(value)).count();
    let bins = |column: usize| rows.iter().map(|(_, bins)| f32::from(bins[column])).sum::<f32>();
    State {
        members,
        typical: columns.clone().map(|it| values(it).sum::<f64>() / values(it).count() as f64).collect(),
        raised: columns.clone().filter(|&it| 2 * unsafe_rows(it) >= rows.len().max(1)).collect(),
        centre: columns.map(|it| emphasis[it] * bins(it) / rows.len().max(1) as f32).collect(),
    }
}

/// From 0 to 1, how much a signal's `bins` in safe rows say about the rows that follow.
fn relevance(bins: impl Iterator<Item = f64>, risky: &[bool]) -> f32 {
    let pairs = bins.zip(risky.windows(LEAD + 1)).filter(|(_, rows)| !rows[0]);
    let pairs: Vec<(f64, f64)> = pairs.map(|(bin, rows)| (bin, f64::from(rows.contains(&true)))).collect();
    let mean = |of: fn(&(f64, f64)) -> f64| pairs.iter().map(of).sum::<f64>() / pairs.len() as f64;
    let (x, y) = (mean(|it| it.0), mean(|it| it.1));
    let correlation = (mean(|it| it.0 * it.1) - x * y) / ((mean(|it| it.0 * it.0) - x * x) * y * (1.0 - y)).sqrt();
    // With nothing that varies the correlation is not a number, and fails this test.
    if (RELEVANT..f64::INFINITY).contains(&correlation.abs()) { (2.0 * correlation.abs()).min(1.0) as f32 } else { 0.0 }
}
