//! Who shares a node with whom: a learned ranking of nodes that keeps tenants apart.
//!
//! A live [`Cluster`] and a replayed [`Trace`] fill the same index, and one feature function reads it for the
//! [`Scorer`]. The scorer's network is trained on a [`Course`].

mod arithmetic;
mod autoscaler;
mod cluster;
mod exposure;
mod features;
mod generator;
mod index;
pub mod live;
mod network;
pub mod paper;
mod replay;
mod sample;
mod scorer;
mod strategy;
mod trace;
mod training;

use std::sync::Arc;

pub use cluster::Cluster;
pub use exposure::{PROBE_SECONDS, Summary};
pub use replay::{Fleet, Outcome, Placement};
pub use scorer::{Error, Scorer};
pub use strategy::Strategy;
pub use trace::{Run, Trace};
pub use training::{Checkpoint, Course, Trained};

use crate::domain::{Sensitivity, Tenant, TrustState};

/// The most CPU or memory that a node or a pod is taken to have, so that no sum overflows.
pub const MAX_AMOUNT: u64 = u32::MAX as u64;

/// What a node offers or a pod requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    /// Thousandths of a CPU.
    pub cpu_milli: u64,
    /// Memory in MiB.
    pub memory_mib: u64,
}

/// What placement knows of a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// `None` for a DaemonSet, static or system pod, which takes room but is nobody's neighbour.
    pub tenant: Option<Tenant>,
    /// Its workload's name, unique in the cluster.
    pub workload: Arc<str>,
    /// Often zero.
    pub requests: Resources,
    /// See [`threat`].
    pub threat: f32,
}

/// The weight of a pod in a pair's risk (equation 1): 1, rising to 8 with bad evidence and sensitive data.
pub fn threat(trust: Option<TrustState>, holds: Option<Sensitivity>) -> f32 {
    let as_attacker = match trust {
        Some(TrustState::Untrusted) => 4.0,
        Some(TrustState::Suspect) => 2.0,
        Some(TrustState::Trusted | TrustState::Learning | TrustState::Unknown) | None => 1.0,
    };
    let as_victim = match holds {
        // Whoever holds a decoy has taken the bait.
        Some(Sensitivity::High | Sensitivity::Decoy) => 2.0,
        Some(Sensitivity::Medium) => 1.5,
        Some(Sensitivity::Low) | None => 1.0,
    };
    as_attacker * as_victim
}

/// Keeps those of `nodes` whose `objection` is the least, and so at least one.
pub fn keep_least<N, K: Ord>(nodes: &mut Vec<N>, objection: impl FnMut(&N) -> K) {
    let objections = Vec::from_iter(nodes.iter().map(objection));
    let (least, mut each) = (objections.iter().min(), objections.iter());
    nodes.retain(|_| each.next() == least);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bad_evidence_and_sensitive_data_raise_the_threat() {
        assert_eq!(TrustState::ALL.map(|state| threat(Some(state), None)), [1.0, 1.0, 1.0, 2.0, 4.0]);
        assert_eq!(threat(None, None), 1.0);
        assert!(threat(None, Some(Sensitivity::High)) > threat(None, Some(Sensitivity::Medium)));
    }
}
