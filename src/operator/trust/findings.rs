//! Alarms become findings. A finding is held, lapses or is ruled on, and stays on record for a week.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{member::Member, rulings::Rulings, streams::Stream};
use crate::{
    api::Finding,
    domain::Period,
    trust::{Assessment, Sample},
};

/// How many findings a workload keeps, unless more still stand.
const KEPT: usize = 10;
const KEPT_STANDING: usize = 100;
const KEPT_FOR: Period = Period::hours(7 * 24);
const WINDOWS: usize = 8;
const EVIDENCE: usize = 5;

/// A finding that this leader saw raised, with what `accept` would train on.
pub struct Alarm {
    pub finding: Finding,
    pub stream: Arc<Stream>,
    pub windows: Vec<Sample>,
    /// Whether anybody has ruled it real, so that it is never learned.
    pub is_confirmed: bool,
}

/// Adds an Untrusted assessment of `pod` to its workload's `alarms`.
pub fn raise(
    alarms: &mut Vec<Alarm>,
    pod: &str,
    stream: &Arc<Stream>,
    assessment: Assessment,
    hold: Period,
    now: Timestamp,
) {
    let Assessment { score, mut evidence, window, .. } = assessment;
    evidence.truncate(EVIDENCE);
    let new = Finding {
        pod: pod.into(),
        container: stream.container.clone(),
        first_seen: Time(now),
        held_until: Time(hold.after(now)),
        score,
        evidence,
        accepted_by: None,
        held_by: None,
    };
    let Some(alarm) = alarms.iter_mut().find(|alarm| continues(&alarm.finding, &new)) else {
        let windows = Vec::from_iter(window);
        alarms.insert(0, Alarm { finding: new, stream: stream.clone(), windows, is_confirmed: false });
        alarms.sort_by_key(|alarm| !alarm.finding.stands(now));
        return alarms.truncate(room(alarms.iter().map(|alarm| &alarm.finding), now));
    };
    // An alarm that goes on is extended in steps of a tenth of the hold, so that status is not rewritten each second.
    if new.held_until.0.duration_since(alarm.finding.held_until.0).unsigned_abs() * 10 >= hold.duration() {
        alarm.finding = joined(&alarm.finding, &new);
    }
    alarm.windows.extend(window);
    if alarm.windows.len() > WINDOWS {
        // The onset stays, and the rest follow what happens now.
        alarm.windows.remove(1);
    }
}

fn room<'a>(findings: impl Iterator<Item = &'a Finding>, now: Timestamp) -> usize {
    findings.filter(|finding| finding.stands(now)).count().clamp(KEPT, KEPT_STANDING)
}

/// Whether `later` is the same episode as `earlier`.
fn continues(earlier: &Finding, later: &Finding) -> bool {
    (&earlier.pod, &earlier.container) == (&later.pod, &later.container) && earlier.stands(later.first_seen.0)
}

fn joined(earlier: &Finding, later: &Finding) -> Finding {
    let worse = if later.score < earlier.score { later } else { earlier };
    let held_until = earlier.held_until.clone().max(later.held_until.clone());
    Finding { first_seen: earlier.first_seen.clone(), held_until, ..worse.clone() }
}

/// Whether a finding is still on record.
pub fn is_kept(finding: &Finding, now: Timestamp) -> bool {
    now < KEPT_FOR.after(finding.lapses())
}

/// The record of a workload, given what its status holds, what this leader saw, and the rulings on it.
pub fn record(mut known: Vec<&Finding>, rulings: &Rulings<'_>, members: &[Member], now: Timestamp) -> Vec<Finding> {
    let quarantine = rulings.quarantine(&known, members);
    known.sort_by_key(|finding| finding.first_seen.0);
    let mut record: Vec<Finding> = Vec::new();
    for finding in known.into_iter().filter(|finding| !finding.is_quarantine()) {
        // A hold lasts only as long as its ruling, so it is worked out anew.
        let finding = Finding { accepted_by: rulings.acceptor(finding), held_by: None, ..finding.clone() };
        let same = |kept: &Finding| {
            (&kept.pod, &kept.container, &kept.first_seen) == (&finding.pod, &finding.container, &finding.first_seen)
        };
        match record.iter_mut().find(|kept| same(kept) || continues(kept, &finding)) {
            Some(kept) => *kept = Finding { accepted_by: kept.accepted_by.clone(), ..joined(kept, &finding) },
            None => record.push(finding),
        }
    }
    record.iter_mut().for_each(|finding| finding.held_by = rulings.confirmation(finding));
    record.retain(|finding| is_kept(finding, now));
    record.sort_by_cached_key(|it| (!it.stands(now), Reverse(it.first_seen.0), it.pod.clone(), it.container.clone()));
    record.splice(..0, quarantine);
    record.truncate(room(record.iter(), now));
    record
}
