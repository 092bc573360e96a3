//! What the reports say, without I/O. They hold nothing that their readers cannot see in the statuses.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{Denial, RiskPolicy, TrustProfile},
    cluster::names,
    domain::TrustState,
};

/// Keeps a report far below the API server's limit on an object.
const LISTED: usize = 500;

/// OpenReports' outcomes, the worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Fail,
    Warn,
    Skip,
    Pass,
}

/// A report for each namespace that has profiles. `governing` names a namespace's policy.
pub fn of_profiles(
    profiles: &[Arc<TrustProfile>],
    governing: impl Fn(&str) -> Option<String>,
) -> BTreeMap<String, Value> {
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for profile in profiles {
        let namespace = profile.namespace().unwrap_or_default();
        // Nodes have no policy.
        let policy = governing(&namespace).unwrap_or_else(|| names::WARDKEEP.into());
        namespaces.entry(namespace).or_default().extend(trust(profile, policy));
    }
    namespaces.into_iter().filter_map(|(namespace, results)| Some((namespace, report(results)?))).collect()
}

/// The cluster's report, of the denials and uses of break-glass that the policies list.
pub fn of_policies(policies: &[Arc<RiskPolicy>]) -> Option<Value> {
    let mut results = Vec::new();
    for policy in policies {
        let Some(status) = &policy.status else { continue };
        results.extend(status.access.denials.iter().map(|it| access(policy, "unusual-access", Outcome::Fail, it)));
        results.extend(status.access.break_glass.iter().map(|it| access(policy, "break-glass", Outcome::Warn, it)));
    }
    report(results)
}

fn trust(profile: &TrustProfile, policy: String) -> Option<(Outcome, Value)> {
    let status = profile.status.as_ref()?;
    let condition = status.conditions.first()?;
    let outcome = match status.state {
        TrustState::Untrusted => Outcome::Fail,
        TrustState::Suspect => Outcome::Warn,
        TrustState::Learning | TrustState::Unknown => Outcome::Skip,
        TrustState::Trusted => Outcome::Pass,
    };
    let workload = profile.workload();
    let mut subject = json!({"kind": workload.kind, "name": workload.name});
    if workload.kind != "Node" {
        subject["namespace"] = json!(workload.namespace);
    }
    let result = json!({
        "policy": policy,
        "rule": "usual-logs",
        "category": "Trust",
        "severity": "high",
        "message": condition.message,
        "timestamp": timestamp(condition.last_transition_time.0),
        "resources": [subject],
        "properties": {"state": status.state, "profile": profile.name_any()},
    });
    Some((outcome, result))
}

fn access(policy: &RiskPolicy, rule: &str, outcome: Outcome, denial: &Denial) -> (Outcome, Value) {
    let result = json!({
        "policy": policy.name_any(),
        "rule": rule,
        "category": "Access",
        "severity": "high",
        "message": denial.message,
        "timestamp": timestamp(denial.time.0),
        "resources": [{"apiVersion": RiskPolicy::api_version(&()), "kind": RiskPolicy::kind(&()), "name": policy.name_any()}],
        "properties": {"identity": denial.identity, "door": denial.door, "mode": denial.mode},
    });
    (outcome, result)
}

fn timestamp(time: Timestamp) -> Value {
    json!({"seconds": time.as_second(), "nanos": 0})
}

/// Lists the worst results and counts all. Without any there is no report.
fn report(mut results: Vec<(Outcome, Value)>) -> Option<Value> {
    results.sort_by_key(|&(outcome, _)| outcome);
    let count = |wanted| results.iter().filter(|&&(outcome, _)| outcome == wanted).count();
    let [fail, warn, skip, pass] = [Outcome::Fail, Outcome::Warn, Outcome::Skip, Outcome::Pass].map(count);
    let listed = results.into_iter().take(LISTED).map(|(outcome, mut result)| {
        result["result"] = json!(outcome);
        result["source"] = json!(names::WARDKEEP);
        result
    });
    let listed: Vec<_> = listed.collect();
    let summary = json!({"fail": fail, "warn": warn, "skip": skip, "pass": pass, "error": 0});
    (!listed.is_empty()).then(|| json!({"source": names::WARDKEEP, "summary": summary, "results": listed}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_report_keeps_its_failures_and_counts_everything() {
        let passes = std::iter::repeat_n((Outcome::Pass, json!({})), 2000);
        let report = report(passes.chain([(Outcome::Fail, json!({}))]).collect()).unwrap();
        assert_eq!(report["results"].as_array().unwrap().len(), LISTED);
        assert_eq!((&report["results"][0]["result"], &report["summary"]["pass"]), (&json!("fail"), &json!(2000)));
    }
}
