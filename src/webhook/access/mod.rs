//! The gate's three doors, and the desk behind them at which every request is decided and remembered.

pub(super) mod admission;
pub mod audit;
pub mod authorizer;
mod counts;
mod denials;
mod desk;
mod doors;
mod marks;
mod message;
mod news;
pub(super) mod rules;

pub use denials::List;
pub use desk::Desk;
pub use marks::Mark;
pub use news::{Activity, News, Note};
