//! The words that every other module speaks in.

mod access;
mod access_policy;
mod forecast;
mod mode;
mod period;
mod placement;
mod policy;
mod selector;
mod trust;
mod verdict;
mod workload;

pub use access::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb};
pub use access_policy::{AccessPolicy, DataClass, Principal, PrincipalKind, Sensitivity, UnknownAgents};
pub use forecast::{ForecastPolicy, ForecastStatus, NamespaceForecast, Outlook, Query, RiskState, SilentQuery, Stage};
pub use mode::Mode;
pub use period::Period;
pub use placement::{Aiming, Isolation, PlacementPolicy, Rotation};
pub use policy::{Policies, Policy, SYSTEM_NAMESPACES};
pub use selector::{Labels, Selector};
pub use trust::{Standing, TrustPolicy, TrustScore, TrustState};
pub use verdict::{Cause, Decision, Verdict};
pub use workload::{Tenant, Workload};
