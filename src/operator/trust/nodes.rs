//! Nodes as subjects. Each has a profile of its own, and shares its models with its pool, since nodes come and go.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::domain::{Period, Workload};

/// The kind that a pool's models are stored under.
pub const POOL: &str = "NodePool";

/// The labels that name a pool, the first present one deciding. Nodes with none are one pool.
const POOL_LABELS: [&str; 6] = [
    "wardkeep.dev/pool",
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "node-role.kubernetes.io/control-plane",
];
const BOOT: Period = Period::minutes(5);

#[derive(Hash)]
pub struct NodeView {
    /// The node, as its profile names it.
    pub subject: Workload,
    pub uid: String,
    pub pool: Workload,
    /// Its operating system, which takes the place of an image.
    pub system: String,
    /// A node is not scored as it boots, nor while it is cordoned for maintenance.
    pub excused_until: Timestamp,
}

impl NodeView {
    /// `home` is Wardkeep's namespace, where nodes' profiles live.
    pub fn new(node: &Node, home: &str) -> Self {
        let subject = |kind: &str, name: String| Workload { namespace: home.into(), kind: kind.into(), name };
        let pool = POOL_LABELS.iter().find_map(|key| node.labels().get(*key).map(|value| format!("{key}={value}")));
        let status = node.status.as_ref();
        let system = status.and_then(|it| it.node_info.as_ref()).map(|info| info.os_image.clone()).unwrap_or_default();
        let ready = status.iter().flat_map(|it| it.conditions.iter().flatten()).find(|it| it.type_ == "Ready");
        let booted = ready.and_then(|it| it.last_transition_time.as_ref()).map(|time| BOOT.after(time.0));
        let is_cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        Self {
            subject: subject("Node", node.name_any()),
            uid: node.uid().unwrap_or_default(),
            system,
            pool: subject(POOL, pool.unwrap_or_else(|| "default".into())),
            excused_until: if is_cordoned { Timestamp::MAX } else { booted.unwrap_or_default() },
        }
    }
}
