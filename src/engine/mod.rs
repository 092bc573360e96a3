//! Joins the methods into decisions. The webhooks and the replay both call it.

mod gate;
mod hearing;
mod inquiry;
mod replay;

pub use gate::{Gate, Judgement};
pub use hearing::{Exceptions, Hearing};
pub use inquiry::Inquiry;
pub use replay::{Logged, NAME_LABEL, Replay};

pub use crate::access::{
    Evidence, History, ImportError, Observation,
    eligibility::{BUILT_IN_CONTROLLERS, subject_of},
    workload_subject,
};
pub use crate::ml::runtime::Error;

#[cfg(test)]
mod tests;
