//! Outside forms into domain values.

pub mod input;
pub mod logs;
pub mod pod;
