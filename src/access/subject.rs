//! The names under which records are kept, and whose they are.

use crate::domain::{Agent, Workload};

const WORKLOAD: &str = "workload:";

/// The name under which a workload's own history is kept.
pub fn workload_subject(workload: &Workload) -> String {
    format!("{WORKLOAD}{workload}")
}

/// The namespace that a subject belongs to. Its tenant can make any number of such subjects, and no people.
pub fn home_of(subject: &str) -> Option<&str> {
    let of_workload = || subject.strip_prefix(WORKLOAD)?.split_once('/');
    Agent::service_account_of(subject).or_else(of_workload).map(|(namespace, _)| namespace)
}
