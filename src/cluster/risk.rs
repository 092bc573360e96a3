//! What policies and trust make of a pod or a node, for placement.

use jiff::Timestamp;

use super::{Coverage, PodView, Profiles};
use crate::{
    domain::{Sensitivity, Tenant, TrustState, Workload},
    placement,
};

/// The part of a pod's description that can change while the pod does not.
pub struct RiskFactors {
    /// `None` for a DaemonSet, static or system pod.
    pub tenant: Option<Tenant>,
    /// Bad evidence against it, if there is any.
    pub trust: Option<TrustState>,
    /// The most sensitive class of data that it holds.
    pub holds: Option<Sensitivity>,
}

impl RiskFactors {
    /// Those of `pod` at `now`.
    pub fn of(pod: &PodView, coverage: &Coverage, profiles: &Profiles, now: Timestamp) -> Self {
        let holds = coverage.policy(pod.namespace()).and_then(|policy| {
            pod.objects.iter().flat_map(|object| policy.access.classes_of(object)).map(|class| class.sensitivity).max()
        });
        let tenant = coverage.tenant(pod.namespace()).filter(|_| !pod.is_per_node());
        Self { tenant, trust: profiles.distrust(pod, now), holds }
    }

    /// Whether a finding stands against it.
    pub fn is_untrusted(&self) -> bool {
        self.trust == Some(TrustState::Untrusted)
    }

    /// Whether it holds data that other tenants' Untrusted pods are kept away from.
    pub fn is_sensitive(&self) -> bool {
        self.holds > Some(Sensitivity::Low)
    }

    /// Its weight in a pair's risk.
    pub fn threat(&self) -> f32 {
        placement::threat(self.trust, self.holds)
    }

    /// `pod` as the scorer takes it.
    pub fn describe(&self, pod: &PodView) -> placement::Pod {
        let workload = pod.workload.to_string().into();
        placement::Pod { tenant: self.tenant.clone(), workload, requests: pod.requests, threat: self.threat() }
    }
}

/// Whether a finding stands against the node's own logs. Nodes' profiles are in `home`, Wardkeep's namespace.
pub fn is_untrusted_node(name: &str, home: &str, profiles: &Profiles, now: Timestamp) -> bool {
    let workload = Workload { namespace: home.into(), kind: "Node".into(), name: name.into() };
    let node = PodView { name: name.into(), workload, ..PodView::default() };
    profiles.distrust(&node, now) == Some(TrustState::Untrusted)
}
