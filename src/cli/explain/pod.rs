//! Why a pod is on its node, and who else is there.

use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    api::{RiskPolicy, TrustProfile},
    cli::{
        exposure::scan::Scan,
        named,
        page::{Page, Tone, count, some, span},
    },
    cluster::{PodView, command},
    domain::Policy,
    placement::live::PlacedBy,
};

pub struct Facts<'a> {
    pub pod: &'a PodView,
    /// What its scheduler says, while it has no node.
    pub unplaced: Option<String>,
    pub profile: Option<&'a TrustProfile>,
    /// What governs it, if the caller may know.
    pub policy: Option<&'a RiskPolicy>,
    /// Its node as its tenant sees it, if the caller may know.
    pub scan: Option<&'a Scan>,
}

impl Facts<'_> {
    pub fn explain(&self, page: &mut Page, now: Timestamp) {
        let pod = self.pod;
        let section = page.section(format!("Pod {} and its node", pod.name));
        let mut findings = self.profile.iter().flat_map(|it| &it.status).flat_map(|it| &it.findings);
        match findings.find(|finding| finding.blames(&pod.name, pod.created, now)) {
            Some(finding) if finding.is_quarantine() => {
                section.fact("Trust", Tone::Bad.of("its workload is quarantined"))
            }
            Some(finding) if finding.names(&pod.name) => {
                section.fact("Trust", Tone::Bad.of("a finding stands against it"))
            }
            Some(_) => section.fact("Trust", Tone::Bad.of("it was created under a finding, which passes to it")),
            None if self.profile.is_some() => section.fact("Trust", "no finding stands against this pod"),
            None => section.fact("Trust", format!("{} has no TrustProfile", named::word(&pod.workload))),
        }
        let waited = span(pod.created, now);
        match (&pod.node, &self.unplaced) {
            (Some(node), _) => {
                section.fact("Node", format!("{node}, for {}", span(pod.bound.unwrap_or(pod.created), now)))
            }
            (None, Some(why)) => section.fact("Node", Tone::Warning.of(format!("none after {waited}: {why}"))),
            (None, None) => {
                section.fact("Node", Tone::Warning.of(format!("none after {waited}; no scheduler has answered")))
            }
        }
        section.fact("Placed by", self.chooser());
        for shield in &pod.demands.shields {
            section.fact("Isolation", format!("{:?}, as anti-affinity in the pod", shield.kind));
        }
        if let Some((scan, node)) = self.scan.and_then(|scan| Some((scan, scan.nodes.first()?))) {
            let others = node.tenants.iter().filter(|(tenant, _)| Some(*tenant) != scan.focus.as_ref());
            let others: Vec<_> = others.map(|(tenant, pods)| format!("{} of {tenant}", count(pods, "pod"))).collect();
            section.fact("Neighbours", if others.is_empty() { "no other tenant".into() } else { some(others) });
        }
        if self.scan.is_some() {
            page.next(command(["exposure", "-n", pod.namespace()]), "see all the nodes that its tenant shares");
        } else if pod.node.is_none() && self.policy.is_some() {
            page.next(command(["doctor"]), "see whether the scheduler runs");
        }
    }

    fn chooser(&self) -> String {
        match self.pod.placed_by() {
            PlacedBy::Static => "its kubelet: it is a static pod".into(),
            PlacedBy::DaemonSet => "its DaemonSet, which has one on each node".into(),
            PlacedBy::OtherScheduler => format!("the scheduler that it names, {}", self.pod.scheduler),
            PlacedBy::Wardkeep => {
                "Wardkeep's scheduler, whose scorer ranks the nodes that fit by how little they expose tenants".into()
            }
            PlacedBy::DefaultScheduler => {
                let why = self.policy.map(|policy| match Policy::from(policy) {
                    it if it.steers() => ": it was created while steering was off or suspended".into(),
                    _ => format!(": RiskPolicy {} does not steer", policy.name_any()),
                });
                format!("the default scheduler, or its own nodeName{}", why.unwrap_or_default())
            }
        }
    }
}

/// Adds who is on the one node of `scan`.
pub fn tenants(page: &mut Page, scan: &Scan) {
    let Some(node) = scan.nodes.first() else {
        page.section("Exposure").fact("Tenants", "none has a pod here");
        return;
    };
    let section = page.section("Exposure");
    section.fact("Pairs", format!("{} across tenants, {} past the attack time", node.pairs.all, node.pairs.launch));
    node.tenants.iter().for_each(|(tenant, pods)| section.fact("Tenants", format!("{tenant}: {}", count(pods, "pod"))));
    page.next(command(["exposure"]), "compare it with the other nodes");
}
