//! Small clusters for the tests of this module's children.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Census, Demands, Home, Host, PlacedBy, Resident, Shield, Site, marks::PodMarks};
use crate::{
    domain::{Mode, Policy, Selector, Workload},
    placement::{Pod, Resources},
};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn selector(labels: Value) -> Selector {
    serde_json::from_value(json!({"matchLabels": labels})).unwrap()
}

/// A namespace that is its own tenant, under the Enforce policy `p` with this placement section.
pub fn home(name: &str, placement: Value) -> Arc<Home> {
    let placement = serde_json::from_value(placement).unwrap();
    let policy = Policy { name: "p".into(), mode: Mode::Enforce, placement, ..Policy::default() };
    let labels = [("name".into(), name.into())].into();
    Arc::new(Home { name: name.into(), labels, tenant: name.into(), policy: Some(policy.into()) })
}

/// A ready replica of its namespace's one Deployment, shielded if its policy says so.
pub fn resident(home: &Arc<Home>, name: &str, since: i64) -> Resident {
    let isolates = home.policy.as_ref().is_some_and(|policy| policy.isolates());
    let shields = Vec::from_iter(isolates.then(|| Shield { kind: home.isolation(), against: Selector::default() }));
    let requests = Resources { cpu_milli: 100, memory_mib: 100 };
    Resident {
        name: name.into(),
        uid: name.into(),
        workload: Workload { namespace: home.name.clone(), kind: "Deployment".into(), name: "web".into() },
        home: Some(home.clone()),
        pod: Pod { tenant: Some(home.tenant.clone()), workload: home.name.as_str().into(), requests, threat: 1.0 },
        demands: Arc::new(Demands { shields, ..Demands::default() }),
        placed_by: PlacedBy::Wardkeep,
        bound: at(since),
        since: at(since),
        is_ready: true,
        is_stopping: false,
        is_untrusted: false,
        is_sensitive: false,
        grace: 0,
        marks: PodMarks::default(),
    }
}

pub fn host(name: &str) -> Host {
    Host {
        name: name.into(),
        labels: [Host::HOSTNAME, Host::NAME].map(|key| (key.into(), name.into())).into(),
        taints: Vec::new(),
        is_open: true,
        room: Resources { cpu_milli: 4000, memory_mib: 4000 },
        most_pods: 110,
    }
}

/// Nodes `n0`, `n1` and so on, with these pods.
pub fn census(nodes: impl IntoIterator<Item = Vec<Resident>>) -> Census {
    let site = |(number, residents)| Site { host: host(&format!("n{number}")).into(), is_untrusted: false, residents };
    Census { sites: nodes.into_iter().enumerate().map(site).collect(), ..Census::default() }
}
