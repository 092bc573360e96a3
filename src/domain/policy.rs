//! What a RiskPolicy says, and which one governs a namespace.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;

use super::{AccessPolicy, ForecastPolicy, Isolation, Labels, Mode, PlacementPolicy, Selector, TrustPolicy};

/// The namespaces that no policy can cover, since the cluster heals from them.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-node-lease", "kube-public", "kube-system"];

/// One RiskPolicy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: String,
    /// When it took effect, which starts the learning period.
    pub since: Timestamp,
    /// The namespaces that it asks to govern.
    pub selector: Selector,
    /// The highest wins a namespace.
    pub priority: i32,
    /// The mode of sections that set none.
    pub mode: Mode,
    /// The trust section.
    pub trust: TrustPolicy,
    /// The access section.
    pub access: AccessPolicy,
    /// The placement section.
    pub placement: PlacementPolicy,
    /// The forecast section.
    pub forecast: ForecastPolicy,
}

impl Policy {
    /// The mode in which access is gated.
    pub fn access_mode(&self) -> Mode {
        self.access.mode.unwrap_or(self.mode)
    }

    /// The mode in which pods are placed.
    pub fn placement_mode(&self) -> Mode {
        self.placement.mode.unwrap_or(self.mode)
    }

    /// The isolation that is in force: `None` short of Enforce.
    pub fn isolation(&self) -> Isolation {
        if self.placement_mode() == Mode::Enforce { self.placement.isolation } else { Isolation::None }
    }

    /// Whether pods are handed to Wardkeep's scheduler.
    pub fn steers(&self) -> bool {
        self.isolation() != Isolation::None
    }

    /// Whether pods are evicted to break up pairs.
    pub fn rotates(&self) -> bool {
        self.steers() && self.placement.rotation.max_evictions_per_hour > 0
    }

    /// Whether pods wait rather than run unprotected.
    pub fn isolates(&self) -> bool {
        self.isolation().is_hard()
    }

    /// The policy as it applies during a pause: as in Audit.
    pub fn paused(mut self) -> Self {
        (self.mode, self.access.mode, self.placement.mode) = (Mode::Audit, None, None);
        self
    }

    /// When habits begin to count against an identity.
    pub fn learns_until(&self) -> Timestamp {
        self.access.learn_for.after(self.since)
    }
}

/// Every policy, in order of precedence.
#[derive(Clone, Debug, Default)]
pub struct Policies(Vec<Arc<Policy>>);

impl Policies {
    /// The policy that governs a namespace with `labels`: the highest priority, then the first name.
    pub fn governing(&self, labels: &Labels) -> Option<&Arc<Policy>> {
        self.0.iter().find(|policy| policy.selector.matches(labels))
    }

    /// Every policy, in order of precedence.
    pub fn iter(&self) -> std::slice::Iter<'_, Arc<Policy>> {
        self.0.iter()
    }
}

impl<P: Into<Arc<Policy>>> FromIterator<P> for Policies {
    fn from_iter<I: IntoIterator<Item = P>>(policies: I) -> Self {
        let mut policies: Vec<Arc<Policy>> = policies.into_iter().map(Into::into).collect();
        policies.sort_by_cached_key(|policy| (Reverse(policy.priority), policy.name.clone()));
        Self(policies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_priority_wins_and_names_break_ties() {
        let policy = |name: &str, priority| Policy { name: name.into(), priority, ..Policy::default() };
        let policies = Policies::from_iter([policy("a", 0), policy("c", 5), policy("b", 5)]);
        assert_eq!(policies.governing(&Labels::new()).unwrap().name, "b");
    }
}
