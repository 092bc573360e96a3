//! One pass of the leader, without I/O: from the cluster as it is to the writes that it lacks.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    findings,
    ledger::{Ledger, Sight},
    models::{Card, Stream},
    nodes::{NodeView, POOL},
    profile,
    target::{Running, Target},
};
use crate::{
    api::{Subject, TrustOverride, TrustProfile, TrustProfileSpec},
    cluster::{
        Annotations, Container, Phase, PodView, names,
        protocol::{Log, NodeLog},
    },
    domain::{Period, TrustPolicy, TrustState, Workload},
};

/// Marks the profiles that Wardkeep made, and may therefore delete.
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Bare pods and Jobs that end sooner than this, as CI makes them by the thousand, get no profile.
const SETTLE: Period = Period::seconds(10);
/// What a server logs as it shuts down is seldom in its training data, so this much of its end is not scored.
const FAREWELL: Period = Period::seconds(60);
/// A CronJob's run may be over before an agent is told of it, so its log is followed for this long after.
const AFTERMATH: Period = Period::minutes(1);
/// A pool may shrink to nothing and grow again, so without nodes its models stay until they are this old.
const POOL_KEPT_FOR: Period = Period::hours(30 * 24);

/// The cluster, as the caches have it.
#[derive(Default)]
pub struct Snapshot {
    /// By covered namespace.
    pub policies: HashMap<String, TrustPolicy>,
    pub node_policy: TrustPolicy,
    pub nodes: Vec<Arc<NodeView>>,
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
    /// Absent where it is not covered.
    policy: Option<TrustPolicy>,
    node: Option<&'a NodeView>,
    pods: Vec<&'a Arc<PodView>>,
    annotations: Option<&'a Annotations>,
    profile: Option<&'a TrustProfile>,
    rulings: Vec<&'a TrustOverride>,
}

/// Brings the ledger up to date, and returns the writes, those of Untrusted workloads first.
pub fn plan(snapshot: &Snapshot, ledger: &mut Ledger, now: Timestamp) -> Vec<Write> {
    let cases = cases(snapshot, ledger);
    let targets: Vec<_> = cases.iter().flat_map(|(workload, case)| case.targets(workload, snapshot, now)).collect();
    let running = Running::new(&targets);
    let has_subject = |stream: &Stream| running.has(stream) || cases.get(&stream.workload).is_some_and(Case::is_known);
    ledger.lessons.update(&targets, |stream| has_subject(stream) && !running.has_replaced(stream), now);
    ledger.follow(targets, now);

    let (mut urgent, mut rest) = (Vec::new(), Vec::new());
    for (workload, case) in &cases {
        case.rulings.iter().for_each(|ruling| ledger.accept(workload, ruling.covers_until(), now));
        let writes = if ledger.findings(workload).any(|finding| finding.stands(now)) { &mut urgent } else { &mut rest };
        case.plan(workload, ledger, now, writes);
    }
    for Card { stream, trained, .. } in snapshot.models.values().map(Arc::as_ref) {
        let is_awaited = stream.workload.kind == POOL && now < POOL_KEPT_FOR.after(*trained);
        if !(has_subject(stream) || is_awaited) || running.has_outgrown(stream) {
            rest.push(Write::Forget(stream.clone()));
        }
    }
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
    for node in &snapshot.nodes {
        let case = Case { node: Some(node), pods: vec![&node.pod], ..Case::default() };
        cases.insert(node.pod.workload.clone(), case);
    }
    for (workload, annotations) in &snapshot.workloads {
        cases.entry(workload.clone()).or_default().annotations = Some(annotations);
    }
    for profile in snapshot.profiles.iter().filter(|it| it.name_any() == TrustProfile::name_for(&it.workload())) {
        cases.entry(profile.workload()).or_default().profile = Some(profile);
    }
    for ruling in snapshot.rulings.iter().filter(|ruling| ruling.spec.action == crate::api::Action::Accept) {
        if let Some(case) = ruling.spec.workload.as_ref().and_then(|workload| cases.get_mut(workload)) {
            case.rulings.push(ruling);
        }
    }
    for (workload, case) in &mut cases {
        case.rulings.sort_by_key(|ruling| ruling.covers_until());
        let policy = case.node.map(|_| &snapshot.node_policy).or(snapshot.policies.get(&workload.namespace));
        let learn_for = case.profile.and_then(|profile| profile.spec.learn_for);
        case.policy = policy.map(|&policy| TrustPolicy { learn_for: learn_for.unwrap_or(policy.learn_for), ..policy });
    }
    cases
}

impl Case<'_> {
    /// The pods whose logs are followed.
    fn followed(&self, now: Timestamp) -> impl Iterator<Item = &Arc<PodView>> {
        self.pods.iter().copied().filter(move |pod| match pod.phase {
            Phase::Finished => pod.workload.kind == "CronJob" && pod.ended.is_some_and(|at| now < AFTERMATH.after(at)),
            phase => phase == Phase::Running,
        })
    }

    fn targets(&self, workload: &Workload, snapshot: &Snapshot, now: Timestamp) -> Vec<Target> {
        let Some(policy) = self.policy else { return Vec::new() };
        let target = |pod: &Arc<PodView>, Container { name, image, .. }: &Container, log, excused_until| {
            let workload = self.node.map_or(workload, |node| &node.pool).clone();
            let stream = Stream { workload, container: name.clone(), image: image.clone() };
            Target {
                pod: pod.clone(),
                log,
                model: snapshot.models.get(&stream).cloned(),
                stream,
                policy,
                excused_until,
            }
        };
        if let Some(NodeView { pod, excused_until, .. }) = self.node {
            let logs = pod.containers.iter().zip(NodeLog::ALL);
            return logs.map(|(container, log)| target(pod, container, Log::Node(log), *excused_until)).collect();
        }
        let containers =
            self.followed(now).flat_map(|pod| pod.containers.iter().map(move |container| (pod, container)));
        let of_container = |(pod, container): (&Arc<PodView>, &Container)| {
            let log = Log::Container(format!("{}_{}_{}/{}", pod.namespace(), pod.name, pod.uid, container.name));
            target(pod, container, log, pod.stopping.map(|since| FAREWELL.after(since)).unwrap_or_default())
        };
        containers.map(of_container).collect()
    }

    fn exists(&self) -> bool {
        self.annotations.is_some() || !self.pods.is_empty()
    }

    /// What was learned of a workload is kept until both it and its profile are gone.
    fn is_known(&self) -> bool {
        self.exists() || self.profile.is_some()
    }

    /// Whether there is enough of the subject to make it a profile.
    fn has_settled(&self, pod: &PodView, ledger: &Ledger, now: Timestamp) -> bool {
        match pod.workload.kind.as_str() {
            _ if self.node.is_some() => ledger.sights(pod, now).any(|(_, sight)| sight != Sight::Awaited),
            "Pod" | "Job" => SETTLE.after(pod.created) <= now,
            _ => true,
        }
    }

    fn plan(&self, workload: &Workload, ledger: &Ledger, now: Timestamp, writes: &mut Vec<Write>) {
        let covered = self.policy.is_some();
        let old = self.profile.and_then(|profile| profile.status.as_ref());
        let known = old.into_iter().flat_map(|status| &status.findings).chain(ledger.findings(workload));
        let findings = findings::record(known, &self.rulings, now);
        let pods: Vec<&PodView> = self.followed(now).map(Arc::as_ref).collect();

        let mut standing = None;
        match self.profile {
            None => {
                let settled = pods.iter().any(|pod| self.has_settled(pod, ledger, now));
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
        for pod in pods.into_iter().filter(|pod| self.node.is_none() && pod.phase == Phase::Running) {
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
