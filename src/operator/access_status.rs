//! What a policy's status says of the gate, and the Events that call attention to it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube_runtime::events::{Event, EventType};

use crate::{
    api::{AccessStatus, Conditions, Denial, Door},
    domain::{Mode, Period, Policy},
    webhook::access::{List, News},
};

/// An identity gets another Event when it has been quiet for this long.
const QUIET: Period = Period::minutes(5);

pub fn status(news: &News, policy: &Policy, old: Option<&AccessStatus>, now: Timestamp) -> AccessStatus {
    AccessStatus {
        doors: news.doors.open(now),
        audit_lag: news.doors.lag(now),
        learning_until: Time(policy.learns_until()),
        open_denials: news.docket.identities(&policy.name) as i32,
        denials: news.denials.of(List::Denials, policy, old.map_or(&[], |it| &it.denials), now),
        break_glass: news.denials.of(List::BreakGlass, policy, old.map_or(&[], |it| &it.break_glass), now),
    }
}

/// The condition `Gating` of a policy whose webhooks are registered.
pub fn gating(policy: &Policy, status: &AccessStatus, conditions: &Conditions) -> Condition {
    let off = |reason: &str, message| conditions.make("Gating", Some(false), reason, message);
    let reads = match status.doors.as_slice() {
        doors if doors.contains(&Door::Authorizer) => "so are unusual reads",
        doors if doors.contains(&Door::Audit) => "reads are only reported, afterwards",
        _ => "reads are not seen",
    };
    match policy.access_mode() {
        Mode::Enforce if conditions.now < policy.learns_until() => off("Learning", "only decoys and grants deny"),
        Mode::Enforce => {
            let message = format!("unusual mounts, exec, tokens and writes are refused; {reads}");
            conditions.make("Gating", Some(true), "Enforcing", message)
        }
        mode => off(&mode.to_string(), "nothing is refused; status lists what Enforce would refuse"),
    }
}

/// The Events for what is new in `new`.
pub fn events(old: Option<&AccessStatus>, new: &AccessStatus) -> Vec<Event> {
    let fresh = |reason: &'static str, list: fn(&AccessStatus) -> &[Denial]| {
        let earlier = old.map_or(&[][..], list);
        let is_told = move |it: &Denial| {
            earlier.iter().any(|told| told.topic() == it.topic() && it.time.0 < QUIET.after(told.time.0))
        };
        list(new).iter().filter(move |it| !is_told(it)).map(move |it| Event {
            type_: EventType::Warning,
            reason: reason.into(),
            note: Some(it.message.clone()),
            // The recorder folds Events that differ only in their note into one series.
            action: format!(
                "{} {:.100}",
                if it.door == Door::Audit { "Report" } else { "Judge" },
                it.identity.replace(|it: char| !it.is_ascii_graphic(), "?")
            ),
            secondary: None,
        })
    };
    fresh("UnusualAccess", |it| &it.denials).chain(fresh("BreakGlass", |it| &it.break_glass)).collect()
}
