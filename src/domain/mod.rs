//! The words that every other module speaks in.

mod access;
mod forecast;
mod period;
mod placement;
mod policy;
mod selector;
mod trust;
mod verdict;
mod workload;

pub use access::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb};
pub use forecast::{ForecastPolicy, ForecastStatus, NamespaceForecast, Outlook, Query, RiskState, SilentQuery, Stage};
pub use period::Period;
pub use placement::{Aiming, Isolation, PlacementPolicy, Rotation};
pub use policy::{
    AccessPolicy, DataClass, Mode, Policies, Policy, Principal, PrincipalKind, SYSTEM_NAMESPACES, Sensitivity,
    TrustPolicy, UnknownAgents,
};
pub use selector::{Labels, Selector};
pub use trust::{Standing, TrustScore, TrustState};
pub use verdict::{Cause, Decision, Verdict};
pub use workload::{Tenant, Workload};
