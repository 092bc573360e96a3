//! What a pod asks of its node and its neighbours, and what a node offers.
//!
//! The scheduler has the last word on what fits. This is enough to see an aim, and to be sure of room before a move.

use crate::{
    domain::{Isolation, Labels, Selector},
    placement::Resources,
};

/// A node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// Its name.
    pub name: String,
    /// Its labels, and its name under [`NAME`](Self::NAME).
    pub labels: Labels,
    /// The taints that keep pods off, but for those that only reflect its condition.
    pub taints: Vec<Taint>,
    /// Whether it is ready, uncordoned and under no pressure.
    pub is_open: bool,
    /// What it has for pods.
    pub room: Resources,
    /// How many pods it may run.
    pub most_pods: usize,
}

impl Host {
    /// The label that tells nodes apart.
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    /// The one field that node affinity can select by. It is kept among the labels.
    pub const NAME: &str = "metadata.name";
}

/// A node's taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value, often empty.
    pub value: String,
    /// Such as `NoSchedule`.
    pub effect: String,
}

/// A pod's toleration. A part that is absent matches any.
#[derive(Clone, Debug, PartialEq)]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<String>,
    /// Its value.
    pub value: Option<String>,
    /// Its effect.
    pub effect: Option<String>,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        [(&self.key, &taint.key), (&self.value, &taint.value), (&self.effect, &taint.effect)]
            .into_iter()
            .all(|(tolerated, found)| tolerated.as_ref().is_none_or(|it| it == found))
    }
}

/// The namespaces in which an affinity term looks for pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// By name.
    pub names: Vec<String>,
    /// And by labels.
    pub selector: Option<Selector>,
}

/// The anti-affinity term that makes an isolation hard.
#[derive(Clone, Debug, PartialEq)]
pub struct Shield {
    /// `AvoidUntrusted` or `Dedicated`.
    pub kind: Isolation,
    /// The namespaces whose pods it repels.
    pub against: Selector,
}

/// A pod's constraints.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demands {
    /// Its node must meet one of these; `None` admits all.
    pub nodes: Option<Vec<Selector>>,
    /// And have these labels. With any, `nodes` is not `None`.
    pub node_labels: Labels,
    /// Whether those choose nodes by name.
    pub names_hosts: bool,
    /// Whether they do so by the node's field, as a DaemonSet's pods do.
    pub is_pinned_by_name: bool,
    /// What it tolerates.
    pub tolerations: Vec<Toleration>,
    /// The topology keys of its required affinity, anti-affinity and spread.
    pub topologies: Vec<String>,
    /// Where, beyond its own namespace, it looks for pods to be near.
    pub attractions: Vec<Reach>,
    /// Its hard isolation.
    pub shields: Vec<Shield>,
    /// Whether it needs something that is not described here: a volume, a device, a host's port, a certain neighbour.
    pub is_anchored: bool,
}

impl Demands {
    /// Whether the node's labels and taints suit.
    pub(super) fn admit(&self, host: &Host) -> bool {
        self.nodes.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(&host.labels)))
            && self.node_labels.iter().all(|(key, value)| host.labels.get(key) == Some(value))
            && host.taints.iter().all(|taint| self.tolerates(taint))
    }

    /// Whether some toleration covers `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.covers(taint))
    }

    /// Whether it must keep off the nodes of some pods in its own namespace.
    pub(super) fn spreads_over_hosts(&self) -> bool {
        self.topologies.iter().any(|key| key == Host::HOSTNAME)
    }
}
