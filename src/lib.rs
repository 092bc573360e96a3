//! Wardkeep learns how workloads and identities in a Kubernetes cluster normally behave, and acts on the difference.
//!
//! Modules are listed from the outside in, and import only from groups below their own.
//! From `engine` down the code is synchronous, knows neither kube nor tokio, and is handed the time.

pub mod cli;

pub mod agent;
pub mod extender;
pub mod operator;
pub mod webhook;

pub mod cluster;

pub mod api;
pub mod formats;

pub mod engine;

pub mod access;
pub mod forecast;
pub mod placement;
pub mod trust;

pub mod ml;

pub mod domain;
