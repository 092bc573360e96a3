//! From a measure of strangeness to a score and a state, with evidence.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sample, text::token};
use crate::domain::{TrustScore, TrustState};

/// Scores below this are the alarm, in every model. What differs is how much strangeness it takes to get there.
pub const THRESHOLD: u8 = 50;
/// The most pieces of evidence in an assessment.
pub const MAX_EVIDENCE: usize = 5;
const MAX_CHARS: usize = 200;
/// The share of the way to the alarm at which a subject is Suspect.
const SUSPECT: f32 = 0.7;
/// The share of the way to the alarm under which a standing alarm ends.
const RECOVERED: f32 = 0.4;

/// How far some lines are trusted, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assessment {
    /// 100 is most trusted.
    pub score: TrustScore,
    /// `Trusted`, `Suspect` or `Untrusted`.
    pub state: TrustState,
    /// At most five findings, the weightiest first; none when Trusted.
    pub evidence: Vec<Evidence>,
    /// The masked lines of a stream that is not Trusted, for [`Model::accept`](super::Model::accept).
    pub window: Option<Sample>,
}

/// Something that a log did and was not expected to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// The kind of line that came, with `*` for each value.
    pub observed: String,
    /// The kind of line that the model expected most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What is wrong with it.
    pub why: String,
    /// How many such lines came.
    pub count: u32,
}

impl Evidence {
    pub(super) fn new(observed: &str, expected: Option<&str>, why: impl ToString, count: usize) -> Self {
        let shown = |shape| token::display(shape).chars().filter(|it| !it.is_control()).take(MAX_CHARS).collect();
        Self { observed: shown(observed), expected: expected.map(shown), why: why.to_string(), count: count as u32 }
    }
}

/// Where on some measure normal behaviour lies, and where the alarm.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scale {
    usual: f32,
    /// What normal behaviour seldom exceeds.
    pub high: f32,
    alarm: f32,
}

impl Scale {
    /// The scale on which the median of `normal` is usual, and `alarm` of their `quantile` is the alarm.
    pub fn calibrate(mut normal: Vec<f32>, quantile: f32, alarm: impl Fn(f32) -> f32) -> Self {
        normal.sort_unstable_by(f32::total_cmp);
        let at =
            |share: f32| normal.get((share * normal.len() as f32) as usize).or(normal.last()).map_or(0.0, |it| *it);
        Self { usual: at(0.5), high: at(quantile), alarm: alarm(at(quantile)) }
    }

    /// How far `value` is on the way to the alarm.
    pub fn deviation(self, value: f32) -> Deviation {
        Deviation(((value - self.usual) / (self.alarm - self.usual).max(f32::EPSILON)).max(0.0))
    }
}

/// 0 is usual and 1 is the alarm.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Deviation(pub f32);

impl Deviation {
    /// The state of a subject that was in state `before`. An alarm outlasts its cause a little, so as not to flap.
    pub fn state(self, before: TrustState) -> TrustState {
        match self.0 {
            1.0.. => TrustState::Untrusted,
            RECOVERED.. if before == TrustState::Untrusted => before,
            SUSPECT.. => TrustState::Suspect,
            _ => TrustState::Trusted,
        }
    }

    /// The score of a subject in `state`. It is flat near 100, so that noise does not move a healthy score.
    pub fn score(self, state: TrustState) -> TrustScore {
        let score = (100.0 / (1.0 + self.0.powi(3))).round() as u8;
        if state == TrustState::Untrusted { score.min(THRESHOLD - 1) } else { score }.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_stands_until_its_cause_is_well_past() {
        use TrustState::{Suspect, Trusted, Untrusted};
        let states = |before| [1.0, 0.8, 0.5, 0.3].map(|deviation| Deviation(deviation).state(before));
        assert_eq!(states(Trusted), [Untrusted, Suspect, Trusted, Trusted]);
        assert_eq!(states(Untrusted), [Untrusted, Untrusted, Untrusted, Trusted]);
    }
}
