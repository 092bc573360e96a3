//! The names that the binary and the chart agree on. They are fixed, since a cluster has one Wardkeep.

/// The field manager, both webhook configurations, and the second scheduler's `schedulerName`.
pub const WARDKEEP: &str = "wardkeep";
/// The operator's Service, ServiceAccount and Lease.
pub const OPERATOR: &str = "wardkeep-operator";
/// The agents' ServiceAccount.
pub const AGENT: &str = "wardkeep-agent";
/// The second scheduler's Lease.
pub const SCHEDULER: &str = "wardkeep-scheduler";
/// The Secret that holds the certificate authority.
pub const AUTHORITY: &str = "wardkeep-ca";
/// The ConfigMap in which the leader tells the agents its address and whom to trust.
pub const LEADER: &str = "wardkeep-leader";
/// The ConfigMap that Helm makes as an uninstall begins.
pub const LEAVING: &str = "wardkeep-leaving";

/// The name by which those who hold Wardkeep's CA verify the operator. It is never looked up, so no DNS is needed.
pub fn operator_host(namespace: &str) -> String {
    format!("{OPERATOR}.{namespace}.internal")
}

/// The name by which the API server verifies the operator when it calls a webhook.
pub fn service_host(namespace: &str) -> String {
    format!("{OPERATOR}.{namespace}.svc")
}
