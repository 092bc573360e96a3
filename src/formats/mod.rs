//! Outside forms into domain values.

pub mod input;
pub mod pod;
