//! What the methods share: an optimiser, writing ONNX, and running it.

pub mod adam;
pub mod onnx;
pub mod runtime;
