//! Joins the methods into decisions. The webhooks and the replay both call it.

mod gate;
mod replay;

pub use gate::{Gate, Judgement};
pub use replay::{Logged, NAME_LABEL, Replay};

pub use crate::access::{History, ImportError, Observation, eligibility::BUILT_IN_CONTROLLERS, workload_subject};
pub use crate::ml::runtime::Error;

#[cfg(test)]
mod tests;
