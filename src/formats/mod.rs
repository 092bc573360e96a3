//! Outside forms into domain values.

pub mod input;
pub mod pod;
pub mod table;
pub mod trace;
