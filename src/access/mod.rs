//! The access method: what each agent habitually uses, and how risky its departures from that are.
//!
//! After "MAIDS: Malicious Agent Identification-based Data Security Model for Cloud Environments" by Gupta, Saxena,
//! Gupta and Singh. A request is held against the [`History`] in an [`Appraisal`]; the rules in [`eligibility`] and the
//! boosted trees of the [`Classifier`] judge it; an [`Observation`] is what the history then learns.

mod appraisal;
mod classifier;
mod conduct;
pub mod eligibility;
mod features;
mod habits;
mod history;
mod key;
pub mod knowledge;
mod novelty;
mod observation;
mod pace;
mod scenario;
mod shard;
mod subject;
pub mod table;
pub mod training;
mod trees;

pub use appraisal::Appraisal;
pub use classifier::Classifier;
pub use features::{Circumstances, Evidence};
pub use history::{History, ImportError};
pub use observation::{Observation, Outcome};
pub use subject::{home_of, workload_subject};
pub use trees::{Examples, FitError};

/// A time in seconds since 1970, which is as fine as the history tells time.
type Seconds = u32;

const HOUR: Seconds = 3600;
const DAY: Seconds = 24 * HOUR;

fn seconds(time: jiff::Timestamp) -> Seconds {
    time.as_second().clamp(0, Seconds::MAX.into()) as Seconds
}

/// What is left at `now` of something that happened `at`.
fn decayed(at: Seconds, now: Seconds, half_life: Seconds) -> f32 {
    (-(now.saturating_sub(at) as f32) / half_life as f32).exp2()
}
