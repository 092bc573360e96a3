//! Wardkeep's processes against a real API server, controller manager and Helm, under the chart's own RBAC.
//!
//! Each test starts its own control plane, with the tools that `make test` puts on the path.

mod aiming;
mod api;
mod burst;
mod charted;
mod doctor;
mod doors;
mod ecosystem;
mod forecast;
mod forward;
mod gate;
mod harness;
mod inspect;
mod install;
mod isolation;
mod life;
mod outage;
mod paths;
mod placing;
mod rest;
mod restraint;
mod retraining;
mod rulings;
mod tenants;
mod trust;
