//! The ways in which a workload chooses its neighbours, instead of leaving the choice to the scorer.

use std::sync::Arc;

use super::{Demands, Home, Host, Reach, marks::KEPT_FOR};
use crate::domain::{Aiming, PlacementPolicy};

/// What a pod, or a workload's pod template, says of where it runs.
#[derive(Clone, Debug, Default)]
pub struct Template {
    /// Its `nodeName`.
    pub node: Option<String>,
    /// Its scheduler, unless that is the default one or Wardkeep's.
    pub other_scheduler: Option<String>,
    /// Its constraints.
    pub demands: Demands,
}

/// One choice of neighbours. Equal aims reach the same, so an update that keeps one gains nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Aim {
    /// `nodeName`.
    NodeName(String),
    /// Constraints that name hosts, and leave only this one or one that has yet to join.
    OneHost(Option<String>),
    /// Affinity to pods in these namespaces, of which one is another tenant's.
    OtherTenants(Reach),
    /// A scheduler that would not steer it.
    Scheduler(String),
}

impl Aim {
    /// Whether the policy lets a workload do this.
    pub fn is_allowed_by(&self, policy: &PlacementPolicy) -> bool {
        match self {
            Self::NodeName(_) => policy.allow_aiming.contains(&Aiming::NodeName),
            Self::OneHost(_) => policy.allow_aiming.contains(&Aiming::OneHost),
            Self::OtherTenants(_) => policy.allow_aiming.contains(&Aiming::OtherTenants),
            Self::Scheduler(name) => policy.allow_schedulers.contains(name),
        }
    }
}

impl Template {
    /// Its aims, for a workload in `home`. Few templates need `hosts` or `homes`, so they are fetched on demand.
    /// `system` are the namespaces that have no tenant.
    pub fn aims(
        &self,
        home: &Home,
        system: &[String],
        hosts: impl FnOnce() -> Vec<Arc<Host>>,
        homes: impl FnOnce() -> Vec<Home>,
    ) -> Vec<Aim> {
        let mut aims = Vec::from_iter(self.node.clone().map(Aim::NodeName));
        aims.extend(self.other_scheduler.clone().map(Aim::Scheduler));
        if self.demands.nodes.is_some() {
            aims.extend(self.pin(&hosts()));
        }
        if !self.demands.attractions.is_empty() {
            let (own, others): (Vec<_>, Vec<_>) = homes().into_iter().partition(|it| it.tenant == home.tenant);
            // A namespace that does not exist yet will be somebody else's.
            let is_foreign = |name: &String| !system.contains(name) && own.iter().all(|it| it.name != *name);
            let reaches_others = |Reach { names, selector }: &&Reach| {
                names.iter().any(is_foreign)
                    || selector.as_ref().is_some_and(|selector| others.iter().any(|it| selector.matches(&it.labels)))
            };
            aims.extend(self.demands.attractions.iter().filter(reaches_others).cloned().map(Aim::OtherTenants));
        }
        aims
    }

    /// A pool or a zone may have one node just now, so an ordinary label is never taken for a pin.
    fn pin(&self, hosts: &[Arc<Host>]) -> Option<Aim> {
        let mut admitted = hosts.iter().filter(|host| self.demands.admit(host));
        let (only, None) = (admitted.next(), admitted.next()) else { return None };
        let in_terms = self.demands.nodes.iter().flatten().flat_map(|term| term.keys());
        let mut keys = in_terms.chain(self.demands.node_labels.keys().map(String::as_str));
        // `names_hosts` has the word on the hostname, and hard isolation itself selects by the other.
        let is_alias = |key: &str| {
            ![Host::HOSTNAME, KEPT_FOR].contains(&key) && only.is_some_and(|it| it.labels.get(key) == Some(&it.name))
        };
        (self.demands.names_hosts || keys.any(is_alias)).then(|| Aim::OneHost(only.map(|host| host.name.clone())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::placement::live::{Taint, fixtures::*};

    fn aims(demands: Demands) -> Vec<Aim> {
        let mut hosts = ["n0", "n1", "control"].map(host);
        hosts[0].labels.extend([("disk".into(), "ssd".into()), ("csi.example/node".into(), "n0".into())]);
        hosts[2].taints.push(Taint { key: "control".into(), value: String::new(), effect: "NoSchedule".into() });
        let mut homes = ["shop", "shop-staging", "bank"].map(|name| Home::clone(&home(name, json!({}))));
        homes[1].tenant = homes[0].tenant.clone();
        let template = Template { demands, ..Template::default() };
        template.aims(&homes[0], &["kube-system".into()], || hosts.map(Arc::new).into(), || homes.to_vec())
    }

    #[test]
    fn naming_hosts_is_a_pin_when_it_leaves_only_one_that_the_pod_can_use() {
        let naming = |names: &[&str]| {
            let nodes = Some(names.iter().map(|name| selector(json!({Host::HOSTNAME: name}))).collect());
            aims(Demands { nodes, names_hosts: true, ..Demands::default() })
        };
        assert_eq!(naming(&["n0", "n1"]), []);
        assert_eq!(naming(&["n0", "control", "absent"]), [Aim::OneHost(Some("n0".into()))]);
        assert_eq!(naming(&["absent"]), [Aim::OneHost(None)]);
    }

    #[test]
    fn a_pool_of_one_is_no_pin_but_a_label_that_repeats_the_nodes_name_is() {
        let selecting = |labels| aims(Demands { nodes: Some(vec![selector(labels)]), ..Demands::default() });
        assert_eq!(selecting(json!({"disk": "ssd"})), []);
        assert_eq!(selecting(json!({"csi.example/node": "n0"})), [Aim::OneHost(Some("n0".into()))]);
    }

    #[test]
    fn affinity_may_reach_the_tenants_own_namespaces_and_the_systems() {
        let is_aim = |names: &[&str], labels: Option<serde_json::Value>| {
            let reach = Reach { names: names.iter().map(|&it| it.into()).collect(), selector: labels.map(selector) };
            !aims(Demands { attractions: vec![reach], ..Demands::default() }).is_empty()
        };
        assert!(!is_aim(&["shop", "shop-staging", "kube-system"], Some(json!({"name": "shop-staging"}))));
        assert!(is_aim(&["shop", "bank"], None) && is_aim(&["absent"], None) && is_aim(&[], Some(json!({}))));
    }
}
