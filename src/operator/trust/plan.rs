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
    member::Member,
    nodes::{NodeView, POOL},
    profile,
    rulings::{self, Rulings},
    streams::{Card, Cards, Stream, Unlearned},
    target::{Running, Target},
    workloads::WorkloadView,
};
use crate::{
    api::{Finding, Subject, TrustOverride, TrustProfile, TrustProfileSpec},
    cluster::{Annotations, PodView, names},
    domain::{Period, TrustPolicy, TrustState, Workload},
};

/// Marks the profiles that Wardkeep made, and may therefore delete.
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Bare pods and Jobs that end sooner than this, as CI makes them by the thousand, get no profile.
const SETTLE: Period = Period::seconds(10);
/// A pool may shrink to nothing and grow again, so without nodes its models stay until they are this old.
const POOL_KEPT_FOR: Period = Period::hours(30 * 24);

/// The cluster, as the caches have it.
#[derive(Clone, Default)]
pub struct Snapshot {
    /// By covered namespace.
    pub policies: HashMap<String, TrustPolicy>,
    pub node_policy: TrustPolicy,
    /// Whether annotations are removed instead of written.
    pub without_annotations: bool,
    pub nodes: Vec<Arc<NodeView>>,
    pub pods: Vec<Arc<PodView>>,
    pub workloads: Vec<Arc<WorkloadView>>,
    pub profiles: Vec<Arc<TrustProfile>>,
    pub models: Cards,
    pub rulings: Vec<Arc<TrustOverride>>,
}

/// The namespaces to plan.
pub type Due = foldhash::HashSet<String>;

/// One change to the cluster.
#[derive(Debug)]
pub enum Write {
    Create(TrustProfile),
    /// The profile with its new status, and the state that it leaves.
    Status(TrustProfile, Option<TrustState>),
    Delete(TrustProfile),
    /// A workload, or a pod under the kind `Pod`.
    Annotate(Workload, Annotations),
    Forget(Arc<Stream>),
}

impl Write {
    /// What it touches. A model counts as in its workload's namespace.
    pub fn object(&self) -> Workload {
        let (kind, about) = match self {
            Self::Annotate(target, _) => return target.clone(),
            Self::Create(profile) | Self::Status(profile, _) | Self::Delete(profile) => {
                ("TrustProfile", profile.workload())
            }
            Self::Forget(stream) => ("Model", stream.workload.clone()),
        };
        Workload { kind: kind.into(), name: TrustProfile::name_for(&about), namespace: about.namespace }
    }
}

/// All that bears on one workload or node.
#[derive(Default)]
struct Case<'a> {
    /// Absent where it is not covered.
    policy: Option<TrustPolicy>,
    members: Vec<Member>,
    object: Option<&'a WorkloadView>,
    profile: Option<&'a TrustProfile>,
    rulings: Rulings<'a>,
    findings: Vec<Finding>,
    without_annotations: bool,
}

/// Brings the ledger up to date for the namespaces that are `due`, and returns their writes, those of Untrusted
/// workloads first.
pub fn plan(snapshot: &Snapshot, due: &Due, ledger: &mut Ledger, now: Timestamp) -> Vec<Write> {
    let (mut cases, mut targets) = (cases(snapshot, due, ledger, now), Vec::new());
    for (workload, case) in &mut cases {
        case.rulings.iter().for_each(|ruling| ledger.heed(workload, ruling, now));
        let shown = case.profile.iter().flat_map(|profile| &profile.status).flat_map(|status| &status.findings);
        case.findings =
            findings::record(shown.chain(ledger.findings(workload)).collect(), &case.rulings, &case.members, now);
        targets.extend(case.targets(snapshot, &mut ledger.unlearned, now));
    }

    let running = Running::new(&targets);
    let has_subject = |stream: &Stream| running.has(stream) || cases.get(&stream.workload).is_some_and(Case::is_known);
    let is_due = |stream: &Stream| due.contains(&stream.workload.namespace);
    let is_wanted = |stream: &Stream| !is_due(stream) || has_subject(stream) && !running.has_replaced(stream);
    ledger.lessons.update(&targets, is_wanted, now);
    ledger.unlearned.retain(|stream| is_wanted(stream) && !snapshot.models.contains_key(stream));
    let is_obsolete = |Card { stream, trained, .. }: &&Card| {
        let is_awaited = stream.workload.kind == POOL && now < POOL_KEPT_FOR.after(*trained);
        !(has_subject(stream) || is_awaited) || running.has_outgrown(stream)
    };
    let obsolete = snapshot.models.values().map(Arc::as_ref).filter(|it| is_due(&it.stream)).filter(is_obsolete);
    let forgotten: Vec<_> = obsolete.map(|card| Write::Forget(card.stream.clone())).collect();
    ledger.follow(|namespace| due.contains(namespace), targets, now);

    let (mut urgent, mut rest) = (Vec::new(), Vec::new());
    for (workload, case) in &cases {
        case.plan(workload, ledger, now, if case.is_accused(now) { &mut urgent } else { &mut rest });
    }
    by_turns(urgent).chain(by_turns(rest)).chain(forgotten).collect()
}

/// Namespaces take turns, so that a busy one starves no other. Each keeps its own order.
fn by_turns(writes: Vec<Write>) -> impl Iterator<Item = Write> {
    let mut counts = HashMap::<_, usize>::new();
    let mut turn = |write: &Write| *counts.entry(write.object().namespace).and_modify(|it| *it += 1).or_default();
    let mut ranked: Vec<_> = writes.into_iter().map(|write| (turn(&write), write)).collect();
    ranked.sort_by_key(|&(turn, _)| turn);
    ranked.into_iter().map(|(_, write)| write)
}

fn cases<'a>(snapshot: &'a Snapshot, due: &Due, ledger: &Ledger, now: Timestamp) -> BTreeMap<Workload, Case<'a>> {
    let is_due = |workload: &Workload| due.contains(&workload.namespace);
    let mut cases: BTreeMap<_, Case<'_>> =
        ledger.alarmed().filter(|it| is_due(it)).map(|workload| (workload.clone(), Case::default())).collect();
    // A static pod's logs are filed under a uid that the API does not show, and its mirror takes no annotations.
    for pod in snapshot.pods.iter().filter(|pod| !pod.is_mirror && is_due(&pod.workload)) {
        cases.entry(pod.workload.clone()).or_default().members.push(Member::Pod(pod.clone()));
    }
    for node in snapshot.nodes.iter().filter(|node| is_due(&node.subject)) {
        let (policy, members) = (Some(snapshot.node_policy), vec![Member::Node(node.clone())]);
        cases.insert(node.subject.clone(), Case { policy, members, ..Case::default() });
    }
    for object in snapshot.workloads.iter().filter(|it| is_due(&it.workload)) {
        cases.entry(object.workload.clone()).or_default().object = Some(object);
    }
    let profiles = snapshot.profiles.iter().filter(|it| it.metadata.namespace.iter().any(|it| due.contains(it)));
    for profile in profiles.filter(|it| it.name_any() == TrustProfile::name_for(&it.workload())) {
        cases.entry(profile.workload()).or_default().profile = Some(profile);
    }
    for ruling in snapshot.rulings.iter().filter(|ruling| now < ruling.expires()) {
        if let Some(case) = ruling.spec.workload.as_ref().and_then(|workload| cases.get_mut(workload)) {
            case.rulings.add(ruling);
        }
    }
    for (workload, case) in &mut cases {
        case.without_annotations = snapshot.without_annotations;
        let policy = case.policy.or(snapshot.policies.get(&workload.namespace).copied());
        let learn_for = case.profile.and_then(|profile| profile.spec.learn_for);
        case.policy = policy.map(|policy| TrustPolicy { learn_for: learn_for.unwrap_or(policy.learn_for), ..policy });
    }
    cases
}

impl Case<'_> {
    fn followed(&self, now: Timestamp) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.is_followed(now))
    }

    fn is_accused(&self, now: Timestamp) -> bool {
        self.findings.iter().any(|finding| finding.stands(now))
    }

    fn targets(&self, Snapshot { models, .. }: &Snapshot, unlearned: &mut Unlearned, now: Timestamp) -> Vec<Target> {
        let Some(policy) = self.policy else { return Vec::new() };
        let (is_accused, is_condemned) = (self.is_accused(now), rulings::condemn(&self.findings, now));
        let mut targets = Vec::new();
        for member in self.followed(now) {
            let is_blamed = member.blamed_by(&self.findings, now).next().is_some();
            for (log, mut own) in member.logs() {
                if let (Some(launch), Some(revision)) =
                    (&mut own.launch, self.object.and_then(|it| it.revision.as_ref()))
                {
                    launch.revision.clone_from(revision);
                }
                let stream = unlearned.settle(own, models, is_blamed, policy.learn_for, now);
                let model = models.get(&stream).cloned();
                // A new image may be the cure for a finding, so only a person's word keeps it from being learned.
                let teaches = !if model.is_some() { is_accused } else { is_condemned };
                targets.push(Target { member: member.clone(), log, stream, policy, model, teaches });
            }
        }
        targets
    }

    fn exists(&self) -> bool {
        self.object.is_some() || !self.members.is_empty()
    }

    /// What was learned of a workload is kept until both it and its profile are gone.
    fn is_known(&self) -> bool {
        self.exists() || self.profile.is_some()
    }

    fn plan(&self, workload: &Workload, ledger: &Ledger, now: Timestamp, writes: &mut Vec<Write>) {
        let covered = self.policy.is_some();
        let old = self.profile.and_then(|profile| profile.status.as_ref());
        let (findings, members) = (&self.findings, Vec::from_iter(self.followed(now)));

        let mut standing = None;
        match self.profile {
            None => {
                let settled = members.iter().any(|member| has_settled(member, ledger, now));
                if covered && (settled || !findings.is_empty()) {
                    // Its annotations wait for the status, or each would be removed only to be written again.
                    return writes.push(Write::Create(made_for(workload)));
                }
            }
            Some(profile) if is_ours(profile) && findings.is_empty() && !(covered && self.exists()) => {
                writes.push(Write::Delete(profile.clone()));
            }
            Some(profile) => {
                let status = profile::status(profile, &members, findings.clone(), ledger, now);
                standing = Some(status.standing()).filter(|_| covered && !self.without_annotations);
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
        if let Some(WorkloadView { annotations: found, .. }) = self.object {
            annotate(&|| workload.clone(), found, standing.map(|it| found.updated(it)).unwrap_or_default());
        }
        for member in self.members.iter().filter(|member| !member.has_ended()) {
            let Member::Pod(pod) = member else { continue };
            // Nothing is known of a pod that does not run yet, whatever its template claims.
            let standing = standing.filter(|_| member.is_followed(now));
            let wanted = match standing.map(|_| profile::standing_of(member, findings, ledger, now)) {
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

/// Whether there is enough of the member to make its subject a profile.
fn has_settled(member: &Member, ledger: &Ledger, now: Timestamp) -> bool {
    match member {
        Member::Node(_) => ledger.sights(member, now).any(|(_, sight)| sight != Sight::Awaited),
        Member::Pod(pod) => !matches!(&*pod.workload.kind, "Pod" | "Job") || SETTLE.after(pod.created) <= now,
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
