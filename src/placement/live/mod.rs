//! Decisions about a running cluster: how exposed its tenants are, who breaks a hard rule, who aims, and who moves.
//!
//! All follow from the cluster as it is and the time. Only rotation's [`Ledger`] remembers, so a restart loses nothing.

mod aiming;
mod confined;
mod demands;
#[cfg(test)]
mod fixtures;
mod isolation;
pub mod marks;
mod rotation;
mod saving;
mod survey;

use std::sync::Arc;

pub use aiming::{Aim, Template};
pub use confined::Confined;
pub use demands::{Demands, Host, Reach, Shield, Taint, Toleration};
pub use isolation::{Breach, breaches};
use jiff::Timestamp;
pub use rotation::{Departure, Ledger, Motive};
pub use saving::if_steered;
pub use survey::{Account, Exposure, Survey};

use super::Pod;
use crate::domain::{Isolation, Labels, Policy, Tenant, Workload};

/// A namespace that has a tenant.
#[derive(Clone, Debug)]
pub struct Home {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// Its owner.
    pub tenant: Tenant,
    /// What governs it.
    pub policy: Option<Arc<Policy>>,
}

impl Home {
    /// The isolation that is in force here.
    pub fn isolation(&self) -> Isolation {
        self.policy.as_ref().map_or(Isolation::None, |policy| policy.isolation())
    }

    /// The key and value of the label that names its tenant, if one does.
    pub fn naming_label(&self) -> Option<(&String, &String)> {
        self.policy.as_ref()?.placement.naming_label(&self.labels)
    }

    /// Its tenant's name, fit to be the value of a label.
    pub fn short_tenant(&self) -> &str {
        self.naming_label().map_or(&self.name, |(_, value)| value)
    }
}

/// Who chooses a pod's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacedBy {
    /// Wardkeep's scheduler.
    Wardkeep,
    /// The default scheduler, or the pod's own `nodeName`: once it runs, the two look alike.
    DefaultScheduler,
    /// A third scheduler.
    OtherScheduler,
    /// Its DaemonSet.
    DaemonSet,
    /// Its kubelet.
    Static,
}

/// A pod that has not finished.
#[derive(Clone, Debug)]
pub struct Resident {
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// What it is a replica of.
    pub workload: Workload,
    /// `None` in a system namespace.
    pub home: Option<Arc<Home>>,
    /// Its tenant, requests and threat.
    pub pod: Pod,
    /// What it asks of its node and neighbours.
    pub demands: Arc<Demands>,
    /// Who chooses its node.
    pub placed_by: PlacedBy,
    /// When it was given its node.
    pub bound: Timestamp,
    /// When it started there.
    pub since: Timestamp,
    /// Whether it is ready and has not been told to stop.
    pub is_ready: bool,
    /// Whether it has been told to stop.
    pub is_stopping: bool,
    /// Whether a finding stands against it.
    pub is_untrusted: bool,
    /// Whether it holds data of Medium sensitivity or more.
    pub is_sensitive: bool,
    /// The seconds that it asks for in which to stop.
    pub grace: i64,
    /// The labels that hard rules select by.
    pub marks: marks::PodMarks,
}

impl Resident {
    /// What governs it.
    pub fn policy(&self) -> Option<&Policy> {
        self.home.as_ref()?.policy.as_deref()
    }

    /// Whether the two make a cross-tenant pair, when on one node.
    fn is_stranger_to(&self, other: &Self) -> bool {
        self.pod.tenant.as_ref().zip(other.pod.tenant.as_ref()).is_some_and(|(one, another)| one != another)
    }

    /// Whether steering would choose the node of a pod like this, and could choose another.
    fn is_movable(&self) -> bool {
        matches!(self.placed_by, PlacedBy::Wardkeep | PlacedBy::DefaultScheduler)
            && !self.demands.is_anchored
            && self.policy().is_some()
    }
}

/// A node and its pods.
#[derive(Clone, Debug)]
pub struct Site {
    /// The node.
    pub host: Arc<Host>,
    /// Whether a finding stands against the node itself.
    pub is_untrusted: bool,
    /// The pods that are bound to it.
    pub residents: Vec<Resident>,
}

impl Site {
    fn strangers<'a>(&'a self, to: &'a Resident) -> impl Iterator<Item = &'a Resident> {
        self.residents.iter().filter(|other| other.is_stranger_to(to))
    }

    /// Whether `resident` meets the node's labels and taints, and fits beside its pods.
    fn takes(&self, resident: &Resident) -> bool {
        let requests = || self.residents.iter().chain([resident]).map(|it| it.pod.requests);
        self.host.is_open
            && self.residents.len() < self.host.most_pods
            && resident.demands.admit(&self.host)
            && requests().map(|it| it.cpu_milli).fold(0, u64::saturating_add) <= self.host.room.cpu_milli
            && requests().map(|it| it.memory_mib).fold(0, u64::saturating_add) <= self.host.room.memory_mib
    }
}

/// Who is where, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Every namespace that has a tenant.
    pub homes: Vec<Arc<Home>>,
    /// Every node, by name.
    pub sites: Vec<Site>,
    /// The pods that have no node yet.
    pub waiting: Vec<Resident>,
}

impl Census {
    /// Every pod, placed or not.
    pub fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.sites.iter().flat_map(|site| &site.residents).chain(&self.waiting)
    }
}
