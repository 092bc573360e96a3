//! The custom resources of `wardkeep.dev/v1alpha1`. These types are the one source of `crds/`.

mod risk_policy;

pub use risk_policy::{RiskPolicy, RiskPolicySpec};
