//! The custom resources of `wardkeep.dev/v1alpha1`. These types are the one source of `crds/`.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod access;
mod condition;
mod placement;
mod risk_policy;
mod trust_override;
mod trust_profile;
mod trust_summary;

pub use access::{AccessStatus, Denial, Door};
pub use condition::{Conditions, whole_seconds};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use placement::{Exposed, ExposureStatus, IsolationStatus, NotSteered, PlacementStatus};
pub use risk_policy::{RiskPolicy, RiskPolicySpec, RiskPolicyStatus};
pub use trust_override::{Action, ObjectName, TrustOverride, TrustOverrideSpec};
pub use trust_profile::{
    ContainerStatus, Finding, Hold, Ruled, Subject, TrustProfile, TrustProfileSpec, TrustProfileStatus,
};
pub use trust_summary::{Distrusted, TrustSummary};

/// The definition of every custom resource.
pub fn definitions() -> [CustomResourceDefinition; 3] {
    [RiskPolicy::crd(), TrustProfile::crd(), TrustOverride::crd()]
}
