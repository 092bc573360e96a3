//! One pass of the leader, without I/O: from the cluster as it is to the writes that it lacks.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    findings,
    ledger::{Ledger, Target},
    models::{Card, Stream},
    profile,
};
use crate::{
    api::{Subject, TrustOverride, TrustProfile, TrustProfileSpec},
    cluster::{Annotations, Container, Phase, PodView, names},
    domain::{Period, Policy, TrustPolicy, TrustState, Workload},
};

/// Marks the profiles that Wardkeep made, and may therefore delete.
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Bare pods and Jobs that end sooner than this, as CI makes them by the thousand, get no profile.
const SETTLE: Period = Period::seconds(10);

/// The cluster, as the caches have it.
#[derive(Default)]
pub struct Snapshot {
    /// By covered namespace.
    pub policies: HashMap<String, Arc<Policy>>,
    pub pods: Vec<Arc<PodView>>,
    pub workloads: HashMap<Workload, Annotations>,
    pub profiles: Vec<Arc<TrustProfile>>,
    pub models: HashMap<Stream, Arc<Card>>,
    pub rulings: Vec<Arc<TrustOverride>>,
}

/// One change to the cluster.
#[derive(Debug)]
pub enum Write {
    Create(TrustProfile),
    /// The profile with its new status, and the state that it leaves.
    Status(TrustProfile, Option<TrustState>),
    Delete(TrustProfile),
    /// A workload, or a pod under the kind `Pod`.
    Annotate(Workload, Annotations),
    Forget(Stream),
}

/// All that bears on one workload.
#[derive(Default)]
struct Case<'a> {
    pods: Vec<&'a Arc<PodView>>,
    annotations: Option<&'a Annotations>,
    profile: Option<&'a TrustProfile>,
    rulings: Vec<&'a TrustOverride>,
}

/// Brings the ledger up to date, and returns the writes, those of Untrusted workloads first.
pub fn plan(snapshot: &Snapshot, ledger: &mut Ledger, now: Timestamp) -> Vec<Write> {
    let cases = cases(snapshot, ledger);
    let targets = cases.iter().flat_map(|(workload, case)| case.targets(workload, snapshot)).collect();
    let is_needed = |stream: &Stream| cases.get(&stream.workload).is_some_and(|case| case.needs(stream));
    ledger.follow(targets, |stream| is_needed(stream) && !snapshot.models.contains_key(stream), now);

    let (mut urgent, mut rest) = (Vec::new(), Vec::new());
    for (workload, case) in &cases {
        case.rulings.iter().for_each(|ruling| ledger.accept(workload, ruling.covers_until(), now));
        let writes = if ledger.findings(workload).any(|finding| finding.stands(now)) { &mut urgent } else { &mut rest };
        case.plan(workload, snapshot.policies.contains_key(&workload.namespace), ledger, now, writes);
    }
    rest.extend(snapshot.models.keys().filter(|stream| !is_needed(stream)).cloned().map(Write::Forget));
    urgent.extend(rest);
    urgent
}

fn cases<'a>(snapshot: &'a Snapshot, ledger: &Ledger) -> BTreeMap<Workload, Case<'a>> {
    let mut cases: BTreeMap<_, Case<'_>> =
        ledger.alarmed().map(|workload| (workload.clone(), Case::default())).collect();
    // A static pod's logs are filed under a uid that the API does not show, and its mirror takes no annotations.
    for pod in snapshot.pods.iter().filter(|pod| !pod.is_mirror) {
        cases.entry(pod.workload.clone()).or_default().pods.push(pod);
    }
    for (workload, annotations) in &snapshot.workloads {
        cases.entry(workload.clone()).or_default().annotations = Some(annotations);
    }
    for profile in snapshot.profiles.iter().filter(|it| it.name_any() == TrustProfile::name_for(&it.workload())) {
        cases.entry(profile.workload()).or_default().profile = Some(profile);
    }
    for ruling in &snapshot.rulings {
        if let Some(case) = ruling.spec.workload.as_ref().and_then(|workload| cases.get_mut(workload)) {
            case.rulings.push(ruling);
        }
    }
    cases.values_mut().for_each(|case| case.rulings.sort_by_key(|ruling| ruling.covers_until()));
    cases
}

impl Case<'_> {
    fn running(&self) -> impl Iterator<Item = &Arc<PodView>> {
        self.pods.iter().copied().filter(|pod| pod.phase == Phase::Running)
    }

    fn targets(&self, workload: &Workload, snapshot: &Snapshot) -> Vec<Target> {
        let Some(Policy { trust, .. }) = snapshot.policies.get(&workload.namespace).map(Arc::as_ref) else {
            return Vec::new();
        };
        let learn_for = self.profile.and_then(|profile| profile.spec.learn_for).unwrap_or(trust.learn_for);
        let containers = self.running().flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)));
        let target = |(pod, container): (&Arc<PodView>, &Container)| {
            let stream = Stream {
                workload: workload.clone(),
                container: container.name.clone(),
                image: container.image.clone(),
            };
            let model = snapshot.models.get(&stream).cloned();
            Target { pod: pod.clone(), stream, policy: TrustPolicy { learn_for, ..*trust }, model }
        };
        containers.map(target).collect()
    }

    fn exists(&self) -> bool {
        self.annotations.is_some() || !self.pods.is_empty()
    }

    /// What was learned of a stream is kept until its workload and profile are gone, or only other images run.
    fn needs(&self, stream: &Stream) -> bool {
        let containers = self.running().flat_map(|pod| &pod.containers).filter(|it| it.name == stream.container);
        let in_use = containers.map(|container| container.image == stream.image).max();
        (self.exists() || self.profile.is_some()) && in_use != Some(false)
    }

    fn plan(&self, workload: &Workload, covered: bool, ledger: &Ledger, now: Timestamp, writes: &mut Vec<Write>) {
        let old = self.profile.and_then(|profile| profile.status.as_ref());
        let known = old.into_iter().flat_map(|status| &status.findings).chain(ledger.findings(workload));
        let findings = findings::record(known, &self.rulings, now);
        let pods: Vec<&PodView> = self.running().map(Arc::as_ref).collect();

        let mut standing = None;
        match self.profile {
            None => {
                let is_brief = matches!(workload.kind.as_str(), "Pod" | "Job");
                let settled = pods.iter().any(|pod| !is_brief || SETTLE.after(pod.created) <= now);
                writes
                    .extend((covered && (settled || !findings.is_empty())).then(|| Write::Create(made_for(workload))));
            }
            Some(profile) if is_ours(profile) && findings.is_empty() && !(covered && self.exists()) => {
                writes.push(Write::Delete(profile.clone()));
            }
            Some(profile) => {
                let status = profile::status(profile, &pods, findings.clone(), ledger, now);
                standing = Some(status.standing()).filter(|_| covered);
                if Some(&status) != old {
                    writes.push(Write::Status(
                        TrustProfile { status: Some(status), ..profile.clone() },
                        old.map(|it| it.state),
                    ));
                }
            }
        }

        let mut annotate = |target: &dyn Fn() -> Workload, found: &Annotations, wanted: Annotations| {
            writes.extend((wanted != *found).then(|| Write::Annotate(target(), wanted)));
        };
        if let Some(found) = self.annotations {
            annotate(&|| workload.clone(), found, standing.map(|it| found.updated(it)).unwrap_or_default());
        }
        for pod in pods {
            let wanted = match standing.map(|_| profile::pod_standing(pod, &findings, ledger, now)) {
                None => Annotations::default(),
                Some(Some(standing)) => pod.annotations.updated(standing),
                Some(None) => continue,
            };
            let target =
                || Workload { namespace: workload.namespace.clone(), kind: "Pod".into(), name: pod.name.clone() };
            annotate(&target, &pod.annotations, wanted);
        }
    }
}

fn made_for(workload: &Workload) -> TrustProfile {
    let subject = Subject { kind: workload.kind.clone(), name: workload.name.clone() };
    let mut profile =
        TrustProfile::new(&TrustProfile::name_for(workload), TrustProfileSpec { subject, learn_for: None });
    profile.metadata.namespace = Some(workload.namespace.clone());
    profile.labels_mut().insert(MANAGED_BY.into(), names::WARDKEEP.into());
    profile
}

/// A profile that someone declared or tuned is theirs.
fn is_ours(profile: &TrustProfile) -> bool {
    profile.spec.learn_for.is_none() && profile.labels().get(MANAGED_BY).is_some_and(|by| by == names::WARDKEEP)
}

#[cfg(test)]
mod tests;
