//! From raw lines to events.
//!
//! A line is masked into its *shape*: words separated by single spaces, with `*` for whatever varies or is private.
//! Shapes that come from one print statement form a *template*. An *event*, which is what a model predicts, is a
//! template or one of its frequent shapes.

mod mask;
mod mine;
mod shapes;
#[cfg(test)]
mod tests;
pub mod token;
mod vocabulary;
mod words;

pub use mask::{Line, MAX_SHAPE, Masker};
pub use mine::mine;
pub use shapes::{ShapeId, Shapes};
#[cfg(test)]
pub use tests::LEAKS;
pub use vocabulary::{EventId, Vocabulary};
