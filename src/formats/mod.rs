//! Outside forms into domain values.

pub mod audit;
pub mod injection;
pub mod input;
pub mod logs;
pub mod pod;
pub mod policy;
pub mod proxy;
pub mod request;
pub mod series;
pub mod table;
pub mod trace;
