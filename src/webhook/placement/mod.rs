//! The webhooks of placement: what a new pod is given, and what a workload may not ask for.

pub mod aim;
pub mod rules;
mod siting;
pub mod steer;
