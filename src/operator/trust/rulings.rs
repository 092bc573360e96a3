//! What people's rulings on a workload do to its findings.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::member::Member;
use crate::api::{Action, Finding, Hold, Ruled, TrustOverride};

/// The most pods that a quarantine follows by name.
const NAMED_PODS: usize = 100;

/// The rulings on one workload that have not expired, the earliest first.
#[derive(Default)]
pub struct Rulings<'a>(Vec<&'a TrustOverride>);

impl<'a> Rulings<'a> {
    pub fn add(&mut self, ruling: &'a TrustOverride) {
        let order = |it: &'a TrustOverride| (it.covers_until(), &it.metadata.name);
        self.0.insert(self.0.partition_point(|it| order(it) < order(ruling)), ruling);
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a TrustOverride> {
        self.0.iter().copied()
    }

    fn of(&self, action: Action) -> impl Iterator<Item = &'a TrustOverride> {
        self.iter().filter(move |ruling| ruling.spec.action == action)
    }

    fn on(&self, finding: &Finding, action: Action) -> impl Iterator<Item = &'a TrustOverride> {
        self.of(action).filter(|ruling| finding.first_seen.0 < ruling.covers_until())
    }

    /// Who ruled `finding` a false alarm. That outlasts the ruling.
    pub fn acceptor(&self, finding: &Finding) -> Option<String> {
        finding.accepted_by.clone().or_else(|| self.on(finding, Action::Accept).next().map(author))
    }

    /// The confirmation that holds `finding` the longest.
    pub fn confirmation(&self, finding: &Finding) -> Option<Hold> {
        let ruling = self.on(finding, Action::Confirm).max_by_key(|ruling| ruling.expires());
        ruling.filter(|_| finding.accepted_by.is_none()).map(|ruling| hold(ruling, Ruled::Confirmed))
    }

    /// The finding of the quarantine that lasts the longest. `known` may have it from an earlier pass.
    pub fn quarantine(&self, known: &[&Finding], members: &[Member]) -> Option<Finding> {
        let ruling = self.of(Action::Quarantine).max_by_key(|ruling| ruling.expires())?;
        let earlier = known.iter().filter(|it| it.is_quarantine()).find_map(|it| it.held_by.as_ref());
        let present = || {
            let mut names: Vec<_> = members.iter().map(|member| member.name().to_owned()).collect();
            names.sort();
            names.truncate(NAMED_PODS);
            names
        };
        let pods = earlier.map_or_else(present, |hold| hold.pods.clone());
        Some(Finding {
            pod: String::new(),
            container: String::new(),
            first_seen: ruling.creation_timestamp()?,
            held_until: Time(ruling.expires()),
            score: 0.into(),
            evidence: Vec::new(),
            accepted_by: None,
            held_by: Some(Hold { pods, ..hold(ruling, Ruled::Quarantined) }),
        })
    }
}

/// Whether a person has said that the workload with these `findings` misbehaves.
pub fn condemn(findings: &[Finding], now: Timestamp) -> bool {
    findings.iter().any(|finding| finding.held_by.is_some() && finding.stands(now))
}

fn author(ruling: &TrustOverride) -> String {
    ruling.spec.author.clone().unwrap_or_default()
}

fn hold(ruling: &TrustOverride, ruled: Ruled) -> Hold {
    let lift = format!("kubectl delete trustoverride {}", ruling.name_any());
    Hold { ruled, author: author(ruling), until: Time(ruling.expires()), lift, pods: Vec::new() }
}
