//! A namespace's past steps, and which of them can be learned from.

use half::bf16;

use super::signals;
use crate::{domain::ForecastPolicy, forecast::Rule};

/// A day, at the default horizon.
pub const KEPT_STEPS: usize = 2880;

#[derive(Default)]
pub struct History {
    /// Each signal's source and values, the oldest first.
    pub columns: Vec<(String, Vec<bf16>)>,
    /// By step, how many went unwatched before it.
    pub gaps: Vec<usize>,
}

/// A history as a model takes it.
#[derive(Default)]
pub struct Lessons {
    /// Row after row, ending with the latest.
    pub values: Vec<f64>,
    /// By row, how many steps are missing before it.
    pub gaps: Vec<usize>,
    /// The signals that now have no value, and were unsafe when they last had one.
    pub lost: Vec<usize>,
}

impl History {
    pub fn steps(&self) -> usize {
        self.gaps.len()
    }

    /// Gives each new query an empty past, and says whether the signals changed.
    pub fn follow(&mut self, policy: &ForecastPolicy) -> bool {
        let changed = !signals::sources(policy).eq(self.columns.iter().map(|(source, _)| source));
        if changed {
            let column = |source: &str| match self.columns.iter().find(|(known, _)| known == source) {
                Some(known) => known.clone(),
                None => (source.into(), vec![bf16::NAN; self.steps()]),
            };
            self.columns = signals::sources(policy).map(column).collect();
        }
        changed
    }

    pub fn push(&mut self, gap: usize, row: impl Iterator<Item = bf16>) {
        let old = self.steps().saturating_sub(KEPT_STEPS - 1);
        for ((_, column), value) in self.columns.iter_mut().zip(row.chain(std::iter::repeat(bf16::NAN))) {
            column.drain(..old);
            column.push(value);
        }
        self.gaps.drain(..old);
        self.gaps.push(gap);
    }

    /// A past step that is safe only because a query fell silent is a gap, since it shows no recovery.
    pub fn lessons(&self, rule: &Rule) -> Lessons {
        let (mut lessons, mut missing) = (Lessons::default(), 0_usize);
        let (mut row, mut known) = (vec![f64::NAN; self.columns.len()], vec![f64::NAN; self.columns.len()]);
        for (step, &gap) in self.gaps.iter().enumerate() {
            for (signal, (_, column)) in self.columns.iter().enumerate() {
                row[signal] = column[step].into();
                if !row[signal].is_nan() {
                    known[signal] = row[signal];
                }
            }
            missing = missing.saturating_add(gap);
            if step + 1 < self.steps() && rule.is_risky(&known) && !rule.is_risky(&row) {
                missing = missing.saturating_add(1);
            } else {
                lessons.values.extend(&row);
                lessons.gaps.push(std::mem::take(&mut missing));
            }
        }
        Lessons { lost: rule.unsafe_in(&known).filter(|&signal| row[signal].is_nan()).collect(), ..lessons }
    }
}
