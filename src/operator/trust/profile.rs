//! From what is known of a workload's containers to its profile's status and its pods' standings.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    ledger::{Ledger, Sight},
    lessons::Progress,
    member::Member,
    target::Target,
};
use crate::{
    api::{Conditions, ContainerStatus, Finding, Hold, Ruled, TrustProfile, TrustProfileStatus},
    cluster::command,
    domain::{Standing, TrustState},
    trust::{FEWEST_EVENTS, MIN_EVENTS},
};

/// How one pod or node stands; `None` while its first reports are awaited.
pub fn standing_of(member: &Member, findings: &[Finding], ledger: &Ledger, now: Timestamp) -> Option<Standing> {
    untrusted(member.blamed_by(findings, now))
        .or_else(|| seen(&ledger.sights(member, now).map(|(_, sight)| sight).collect::<Vec<_>>()))
}

fn untrusted<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<Standing> {
    findings
        .map(|finding| finding.score)
        .min()
        .map(|score| Standing { state: TrustState::Untrusted, score: Some(score) })
}

fn seen(sights: &[Sight]) -> Option<Standing> {
    let standing = |sight: &Sight| match *sight {
        Sight::Lost => Some(Standing::unscored(TrustState::Unknown)),
        Sight::Learning => Some(Standing::unscored(TrustState::Learning)),
        Sight::Scored(standing) => Some(standing),
        // A silent sidecar does not keep a learned pod in Learning.
        Sight::Awaited | Sight::Quiet => None,
    };
    let quiet = sights.contains(&Sight::Quiet).then_some(Standing::unscored(TrustState::Learning));
    sights.iter().filter_map(standing).reduce(Standing::worst).or(quiet).filter(|_| !sights.contains(&Sight::Awaited))
}

/// The status that `profile` should have, given the members whose logs are followed.
pub fn status(
    profile: &TrustProfile,
    members: &[&Member],
    findings: Vec<Finding>,
    ledger: &Ledger,
    now: Timestamp,
) -> TrustProfileStatus {
    let old = profile.status.as_ref();
    let shown = old.map(TrustProfileStatus::standing);
    let sights: Vec<_> = members.iter().flat_map(|member| ledger.sights(member, now)).collect();
    // A new leader awaits every member, and the one that made it Unknown may be the one that does not report.
    let unwatched_yet = shown.filter(|it| it.state == TrustState::Unknown);
    let is_awaited = |member| ledger.sights(member, now).any(|(_, sight)| sight == Sight::Awaited);
    let of_members = members.iter().filter_map(|member| {
        standing_of(member, &findings, ledger, now).or(unwatched_yet.filter(|_| is_awaited(member)))
    });
    let known = of_members.chain(untrusted(findings.iter().filter(|it| it.stands(now)))).reduce(Standing::worst);
    // Between two runs, a CronJob is what it was in the last.
    let is_resting = sights.is_empty() && profile.spec.subject.kind == "CronJob";
    let resting = old.filter(|old| is_resting && matches!(old.state, TrustState::Trusted | TrustState::Learning));
    let standing = match known.or(resting.map(TrustProfileStatus::standing)) {
        Some(standing) => standing.steadied(shown),
        None if sights.is_empty() => Standing::unscored(TrustState::Unknown),
        None => {
            shown.filter(|it| it.state != TrustState::Untrusted).unwrap_or(Standing::unscored(TrustState::Learning))
        }
    };

    let (trusted, why) = match (standing.state, findings.first()) {
        (TrustState::Untrusted, Some(finding)) => (Some(false), accusation(profile, finding)),
        (TrustState::Trusted, _) => (Some(true), "it logs as it did while it was learned".into()),
        (TrustState::Suspect | TrustState::Untrusted, _) => (None, "it logs unusually, short of an alarm".into()),
        (TrustState::Learning, _) => (None, "its normal logs are being gathered".into()),
        (TrustState::Unknown, _) if matches!(members, [Member::Node(_)]) => {
            (None, "no agent reports on its logs".into())
        }
        (TrustState::Unknown, _) if sights.is_empty() => (None, "it has no running pod in a covered namespace".into()),
        (TrustState::Unknown, _) => (None, unwatched(&sights)),
    };
    let generation = profile.metadata.generation;
    let conditions = Conditions { previous: old.map_or(&[], |it| &it.conditions), generation, now };
    let streams: BTreeMap<_, _> = sights.iter().map(|&(target, _)| (&target.stream, target)).collect();
    let complete = match members.iter().find(|member| ledger.has_gap(member, now)) {
        Some(member) => conditions.make(
            "Complete",
            Some(false),
            "Gap",
            format!("lines of {} came too fast, or were gone, and were passed over", member.name()),
        ),
        None => conditions.make("Complete", Some(true), "NoGap", "no line was passed over lately"),
    };
    let thresholds = streams.values().filter_map(|target| Some(target.model.as_ref()?.threshold));
    let containers = || streams.values().map(|target| container(target, ledger, now)).collect();
    TrustProfileStatus {
        observed_generation: generation,
        state: standing.state,
        score: standing.score,
        recent_scores: TrustProfileStatus::scores_after(old, standing.score),
        threshold: thresholds.max().or(resting.and_then(|old| old.threshold)),
        conditions: vec![conditions.make("Trusted", trusted, &standing.state.to_string(), why), complete],
        containers: resting.map_or_else(containers, |old| old.containers.clone()),
        findings,
    }
}

fn accusation(profile: &TrustProfile, Finding { pod, held_until, held_by, .. }: &Finding) -> String {
    if let Some(Hold { ruled, author, until, lift, .. }) = held_by {
        let what = match ruled {
            Ruled::Confirmed => format!("{pod} logged unexpected events (see the findings), and {author} confirmed it"),
            Ruled::Quarantined => format!("{author} quarantined it"),
        };
        return format!("{what}. This lapses at {}. To end it sooner, an administrator can run: {lift}", until.0);
    }
    let workload = profile.workload();
    let subject = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
    format!(
        "{pod} logged unexpected events (see the findings). This lapses at {}. If it is legitimate, an administrator can run: {}",
        held_until.0,
        command(["accept", &subject, "-n", &workload.namespace]),
    )
}

fn unwatched(sights: &[(&Target, Sight)]) -> String {
    let nodes = sights.iter().filter(|(_, sight)| *sight == Sight::Lost).filter_map(|(it, _)| it.member.host());
    nodes.min().map_or_else(
        || "its first report is awaited".into(),
        |node| format!("no agent reports on its pod on node {node}"),
    )
}

fn container(Target { stream, model, teaches, .. }: &Target, ledger: &Ledger, now: Timestamp) -> ContainerStatus {
    let model = match (model, ledger.lessons.progress(stream, now)) {
        (Some(card), _) => {
            let more = if card.is_provisional { "; lenient until it has seen more" } else { "" };
            format!("a stacked LSTM over {} templates, trained on {} lines{more}", card.templates, card.events)
        }
        (None, Some(Progress::Until(due))) => format!("learning until {due}"),
        (None, Some(Progress::Quiet(overdue))) => {
            format!("it logs little: learning until it has {MIN_EVENTS} lines or, after {overdue}, {FEWEST_EVENTS}")
        }
        (None, Some(Progress::Ripe)) => "training".into(),
        (None, None) if !teaches => "not learned while a ruling holds it Untrusted".into(),
        (None, None) => "waiting to be learned".into(),
    };
    ContainerStatus { name: stream.container.clone(), image: stream.image.clone(), model }
}
