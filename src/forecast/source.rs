//! What a model keeps of the file that it was fitted to, so as to tell how another file relates to that one.

use serde::{Deserialize, Serialize};

use super::rule::quantile;

/// The fitted file's units and end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// Each signal's unit, where that is known.
    pub units: Vec<Option<String>>,
    /// The last row's time, and the usual time between rows.
    end: Option<(f64, f64)>,
}

impl Source {
    /// `instants` are the rows' times, if they have any that another file's can be compared with.
    pub fn new(units: Vec<Option<String>>, instants: &[f64]) -> Self {
        let mut steps: Vec<_> = instants.windows(2).map(|pair| pair[1] - pair[0]).filter(|step| *step > 0.0).collect();
        Self { units, end: instants.last().copied().zip(quantile(&mut steps, 0.5)) }
    }

    /// Whether the fit went on until `instant` or later.
    pub fn reaches(&self, instant: Option<f64>) -> bool {
        self.end.zip(instant).is_some_and(|((last, _), instant)| instant <= last)
    }

    /// How many steps are missing between the fit and a file that begins at `instant`: all, if it does not follow.
    pub fn gap_until(&self, instant: Option<f64>) -> usize {
        if self.reaches(instant) {
            return usize::MAX;
        }
        let steps = self.end.zip(instant).map_or(0.0, |((last, step), instant)| (instant - last) / step);
        (steps.round() as usize).saturating_sub(1)
    }
}
