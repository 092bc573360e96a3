//! What a state remembers of the risky rows before it.
//!
//! Risk comes in bursts and on schedules, which the present row alone does not show. Along a path that meets no risky
//! state the memory's future is known, so it adds no branch to the tree.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// How many summaries of the past there are.
pub const CUES: usize = 5;
/// Each summary is a number below this.
pub const CUE_VALUES: usize = 33;
/// The longest schedule that is looked for: over a day of five-minute rows, or two weeks of hourly ones.
const LONGEST_PERIOD: usize = 336;
/// A schedule is checked this many periods back.
const BEATS: usize = 3;
const SPAN: usize = BEATS * LONGEST_PERIOD + 1;
/// What is left of the evidence for a period after each further burst.
const PERIOD_KEPT: f32 = 0.97;

/// How many of the last 8, 32 and 128 rows were risky; how long ago the last was; whether one is due.
pub type Cues = [u8; CUES];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    /// Whether each row was risky, the latest first.
    rows: VecDeque<bool>,
    /// The latest of those again, as bits that are quick to count.
    recent: u128,
    /// By lag, how often a burst began that long after another.
    echoes: Vec<f32>,
    period: Option<usize>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { rows: VecDeque::new(), recent: 0, echoes: vec![0.0; LONGEST_PERIOD + 1], period: None }
    }
}

impl Memory {
    /// Whether its lags are those that are looked for.
    pub fn is_coherent(&self) -> bool {
        self.echoes.len() == LONGEST_PERIOD + 1 && self.period.is_none_or(|it| (2..=LONGEST_PERIOD).contains(&it))
    }

    pub fn push(&mut self, risky: bool) {
        self.rows.push_front(risky);
        self.rows.truncate(SPAN);
        self.recent = self.recent << 1 | u128::from(risky);
        if self.began(0) {
            for lag in 2..=LONGEST_PERIOD {
                self.echoes[lag] = PERIOD_KEPT * self.echoes[lag] + f32::from(self.began(lag));
            }
            // Of equals, the shortest: its multiples echo too.
            let heard = (2..=LONGEST_PERIOD).rev().filter(|&lag| self.echoes[lag] > 0.0);
            self.period = heard.max_by(|&a, &b| self.echoes[a].total_cmp(&self.echoes[b]));
        }
    }

    /// Passes over steps that have no row, so that a schedule keeps its phase.
    pub fn skip(&mut self, steps: usize) {
        (0..steps.min(SPAN)).for_each(|_| self.push(false));
    }

    /// The cues after `ahead` more rows, none of them risky.
    pub fn cues(&self, ahead: usize) -> Cues {
        let recent = self.recent.unbounded_shl(ahead as u32);
        let among = |rows: u32| (u32::BITS - (recent << (u128::BITS - rows)).count_ones().leading_zeros()) as u8;
        let age = recent.trailing_zeros().min(CUE_VALUES as u32 - 1) as u8;
        let due = self.period.map_or(0, |period| {
            let before_next = |lag: usize| lag.checked_sub(ahead + 1).is_some_and(|ago| self.was_risky(ago));
            let beats = (1..=BEATS).filter(|beat| before_next(beat * period)).count() as u8;
            let near =
                if before_next(period) { 2 } else { u8::from(before_next(period - 1) || before_next(period + 1)) };
            3 * beats + near
        });
        [among(8), among(32), among(128), age, due]
    }

    fn was_risky(&self, ago: usize) -> bool {
        self.rows.get(ago) == Some(&true)
    }

    fn began(&self, ago: usize) -> bool {
        self.was_risky(ago) && !self.was_risky(ago + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_ahead_gives_what_safe_rows_would() {
        let mut memory = Memory::default();
        (0..200).for_each(|row| memory.push(row % 12 < 2 || row % 31 == 0));
        let mut later = memory.clone();
        for ahead in 0..150 {
            assert_eq!(memory.cues(ahead), later.cues(0), "{ahead}");
            later.push(false);
        }
    }
}
