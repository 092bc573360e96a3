//! Outside forms into domain values.

pub mod audit;
pub mod input;
pub mod pod;
pub mod policy;
pub mod table;
