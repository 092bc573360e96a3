//! How signals are binned, and which rows are risky. A row holds a value for each signal, NaN where there is none.

use serde::{Deserialize, Serialize};

/// The paper's α: a row is risky when its unsafe signals weigh more than this share of all.
pub const ALPHA: f64 = 0.5;
/// Even, so that "the first half of the bins" is exactly half the range.
const EQUAL_BINS: usize = 8;
/// Where safe values are cut: finer towards the limit, where the next step matters most.
const QUANTILES: [f64; 3] = [0.5, 0.75, 0.9];

/// One measured quantity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    /// Its name.
    pub name: String,
    /// A value above this is unsafe.
    pub limit: f64,
    /// What it adds to the risk metric while it is unsafe.
    pub weight: f64,
    /// The upper ends of all bins but the last, rising. The limit is one of them.
    edges: Vec<f64>,
}

impl Signal {
    /// As in the paper: bins of equal width over the range of `values`, whose upper half is unsafe.
    pub fn halved(name: &str, values: impl Iterator<Item = f64>, weight: f64) -> Self {
        let values = values.filter(|value| value.is_finite());
        let (least, most) = values.fold((f64::NAN, f64::NAN), |(least, most), it| (least.min(it), most.max(it)));
        let edge = |bin| {
            if least < most { least + bin as f64 * (most / 2.0 - least / 2.0) / (EQUAL_BINS / 2) as f64 } else { most }
        };
        Self::new(name, edge(EQUAL_BINS / 2), weight, (1..EQUAL_BINS).map(edge).collect())
    }

    /// Unsafe above `limit`, and binned by the quantiles of those `values` that are safe.
    pub fn limited(name: &str, values: impl Iterator<Item = f64>, limit: f64, weight: f64) -> Self {
        let mut safe: Vec<f64> = values.filter(|value| *value <= limit).collect();
        let edges = QUANTILES.iter().filter_map(|&share| quantile(&mut safe, share)).chain([limit]).collect();
        Self::new(name, limit, weight, edges)
    }

    /// Never unsafe, though it may foretell that another will be.
    pub fn bystander(name: &str, values: impl Iterator<Item = f64>) -> Self {
        Self::limited(name, values, f64::INFINITY, 0.0)
    }

    fn new(name: &str, limit: f64, weight: f64, mut edges: Vec<f64>) -> Self {
        edges.dedup();
        Self { name: name.into(), limit, weight, edges }
    }

    /// Whether `value` is unsafe. No value is not.
    pub fn is_unsafe(&self, value: f64) -> bool {
        value > self.limit
    }

    /// The bin of `value`. With none, the signal stays in the `previous` bin, or falls to the highest safe one.
    pub(super) fn bin(&self, value: f64, previous: u8) -> u8 {
        let bin = |value| self.edges.partition_point(|edge| *edge < value) as u8;
        if value.is_nan() { previous.min(bin(self.limit)) } else { bin(value) }
    }
}

/// The signals, and how much of them must be unsafe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// In the order of a row's values.
    pub signals: Vec<Signal>,
    /// A row whose risk metric exceeds this is risky. At zero, any unsafe signal with a weight makes it so.
    pub threshold: f64,
}

impl Rule {
    /// The paper's rule (4).
    pub fn weighted(signals: Vec<Signal>) -> Self {
        let rule = Self { signals, threshold: 0.0 };
        Self { threshold: ALPHA * rule.total_weight(), ..rule }
    }

    /// The risk metric of a row in which every signal is unsafe.
    pub fn total_weight(&self) -> f64 {
        self.signals.iter().map(|signal| signal.weight).sum()
    }

    /// The risk metric (3): the weights of the unsafe signals.
    pub fn risk(&self, row: &[f64]) -> f64 {
        self.unsafe_in(row).map(|signal| self.signals[signal].weight).sum()
    }

    /// Whether `row` is risky.
    pub fn is_risky(&self, row: &[f64]) -> bool {
        self.risk(row) > self.threshold
    }

    /// The numbers of the signals that are unsafe in `row`.
    pub fn unsafe_in(&self, row: &[f64]) -> impl Iterator<Item = usize> {
        (0..self.signals.len()).filter(|&signal| self.signals[signal].is_unsafe(row[signal]))
    }

    /// Moves `bins` on from the previous row to `row`.
    pub(super) fn bin(&self, row: &[f64], bins: &mut [u8]) {
        for ((signal, &value), bin) in self.signals.iter().zip(row).zip(bins) {
            *bin = signal.bin(value, *bin);
        }
    }

    /// A row with every signal as low as can be, but for the fewest that make it risky if it is to be.
    pub(super) fn example(&self, risky: bool) -> Vec<f64> {
        let mut row = vec![f64::NAN; self.signals.len()];
        let mut heaviest: Vec<_> = self.signals.iter().enumerate().collect();
        heaviest.sort_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
        for (column, signal) in heaviest {
            if risky && !self.is_risky(&row) {
                row[column] = signal.limit.next_up();
            }
        }
        row
    }
}

/// The value that `share` of `values` do not exceed.
pub(super) fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let rank = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paper_s_rule_needs_more_than_half_the_weight_in_the_upper_half() {
        let signal = |weight| Signal::halved("load", [10.0, f64::NAN, 30.0].into_iter(), weight);
        let rule = Rule::weighted(vec![signal(1.0), signal(1.0), signal(2.0)]);
        assert!(!rule.is_risky(&[21.0, 21.0, 20.0]));
        assert!(!rule.is_risky(&[0.0, f64::NAN, 99.0]));
        assert!(rule.is_risky(&[21.0, 0.0, 21.0]));
        assert!(rule.is_risky(&rule.example(true)) && !rule.is_risky(&rule.example(false)));
    }

    #[test]
    fn a_constant_signal_is_safe() {
        assert!(!Signal::halved("load", [0.1; 9].into_iter(), 1.0).is_unsafe(0.1));
    }

    #[test]
    fn a_missing_value_keeps_its_bin_unless_that_is_unsafe() {
        let signal = Signal::limited("load", (0..=100).map(f64::from), 100.0, 1.0);
        assert_eq!([50.0, 51.0, 100.0, 101.0].map(|value| signal.bin(value, 0)), [0, 1, 3, 4]);
        assert_eq!([1, 4].map(|previous| signal.bin(f64::NAN, previous)), [1, 3]);
    }
}
