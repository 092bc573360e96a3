//! Whether it is safe to switch a policy to Enforce.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{Door, RiskPolicy},
    cli::page::{count, span},
    domain::{Isolation, Mode, Period, Policy},
};

/// Daily jobs have all run once after this long.
const A_DAY: Period = Period::hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    /// Access and placement are both in Enforce.
    Enforcing,
    /// Nothing that was seen would be refused.
    Safe,
    NotYet,
    /// The policy governs no namespace.
    Idle,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Enforcing => "on",
            Self::Safe => "safe to switch",
            Self::NotYet => "not yet safe",
            Self::Idle => "it governs no namespace",
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Readiness {
    pub verdict: Verdict,
    /// What makes it unsafe.
    pub blockers: Vec<String>,
    /// What to know before switching.
    pub cautions: Vec<String>,
}

/// `is_led` tells whether an operator leads, if that is known.
pub fn assess(resource: &RiskPolicy, is_led: Option<bool>, now: Timestamp) -> Readiness {
    let policy = Policy::from(resource);
    let only = |verdict, blocker: Option<&str>| Readiness {
        verdict,
        blockers: Vec::from_iter(blocker.map(Into::into)),
        cautions: Vec::new(),
    };
    let gates = policy.access_mode() == Mode::Enforce;
    let places = policy.placement_mode() == Mode::Enforce || policy.placement.isolation == Isolation::None;
    let status = match &resource.status {
        Some(status) if status.namespaces == 0 => return only(Verdict::Idle, None),
        _ if gates && places => return only(Verdict::Enforcing, None),
        _ if is_led == Some(false) => return only(Verdict::NotYet, Some("no operator is running")),
        Some(status) if status.observed_generation == resource.metadata.generation => status,
        _ => return only(Verdict::NotYet, Some("the operator has not taken up the policy as it now is")),
    };

    let (mut blockers, mut cautions) = (Vec::new(), Vec::new());
    blockers.extend(
        status.conditions.iter().filter(|it| it.type_ == "Ready" && it.status != "True").map(|it| it.message.clone()),
    );
    if !gates {
        // Nothing can be denied while it learns, so a clean record means something only some time afterwards.
        let learned = policy.learns_until();
        let judged = policy.access.learn_for.min(A_DAY).after(learned);
        if now < learned {
            blockers.push(format!("it learns for another {}, and until then judges no habit", span(now, learned)));
        } else if now < judged {
            let (past, left) = (span(learned, now), span(now, judged));
            blockers.push(format!("it has judged habits for {past} only; give it another {left}"));
        } else if now < A_DAY.after(learned) {
            cautions.push(format!("it has judged habits for {}, so a daily job may not have run", span(learned, now)));
        }
        if status.access.open_denials > 0 {
            let identities = count(status.access.open_denials, "identity");
            blockers.push(format!("nobody has ruled on the denials of {identities}"));
        }
        if !status.access.doors.contains(&Door::Authorizer) {
            cautions.push("get, list and watch will not be refused: no authorizer is connected".into());
        }
    }
    if !places {
        let aims = status.placement.as_ref().map_or(0, |it| it.denials.len());
        let allows = !policy.placement.allow_aiming.is_empty() || !policy.placement.allow_schedulers.is_empty();
        let aimed = format!("this week {} applied a workload that chooses its neighbours", count(aims, "identity"));
        match (aims, allows) {
            (0, _) => {}
            (_, false) => blockers.push(format!("{aimed}; allow that, or enforce access alone")),
            (_, true) => cautions.push(format!("{aimed}; see that the policy now allows it")),
        }
        if policy.placement.isolation.is_hard() {
            cautions.push("under hard isolation, no pod is created while Wardkeep is down".into());
        }
    }
    Readiness { verdict: if blockers.is_empty() { Verdict::Safe } else { Verdict::NotYet }, blockers, cautions }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn assessed(hours: i64, is_led: bool, change: Value) -> (Verdict, String) {
        let mut policy = json!({
            "metadata": {"name": "p", "generation": 1, "creationTimestamp": Timestamp::UNIX_EPOCH},
            "spec": {"namespaceSelector": {}},
            "status": {
                "observedGeneration": 1, "conditions": [], "namespaces": 2,
                "access": {"doors": ["Admission"], "learningUntil": Timestamp::UNIX_EPOCH},
            },
        });
        json_patch::merge(&mut policy, &change);
        let now = Timestamp::from_second(hours * 3600).unwrap();
        let readiness = assess(&serde_json::from_value(policy).unwrap(), Some(is_led), now);
        (readiness.verdict, readiness.blockers.join("; "))
    }

    #[test]
    fn a_clean_record_is_safe_only_after_a_day_of_judging() {
        assert!(assessed(70, true, json!({})).1.contains("learns for another 2h"));
        assert!(assessed(75, true, json!({})).1.contains("give it another 21h"));
        assert_eq!(assessed(96, true, json!({})), (Verdict::Safe, String::new()));
    }

    #[test]
    fn each_doubt_blocks_the_switch() {
        let aim = json!({"time": Timestamp::UNIX_EPOCH, "identity": "a", "mode": "Audit", "message": ""});
        let placement =
            crate::api::PlacementStatus { denials: vec![serde_json::from_value(aim).unwrap()], ..Default::default() };
        let unready = json!({
            "type": "Ready", "status": "False", "reason": "", "message": "gone",
            "lastTransitionTime": Timestamp::UNIX_EPOCH,
        });
        for (is_led, change, why) in [
            (false, json!({}), "no operator"),
            (true, json!({"metadata": {"generation": 2}}), "not taken up"),
            (true, json!({"status": {"conditions": [unready]}}), "gone"),
            (true, json!({"status": {"access": {"openDenials": 12}}}), "12 identities"),
            (true, json!({"status": {"placement": placement}}), "chooses its neighbours"),
        ] {
            let (verdict, blockers) = assessed(100, is_led, change);
            assert!(verdict == Verdict::NotYet && blockers.contains(why), "{why}: {blockers}");
        }
        assert_eq!(assessed(0, true, json!({"spec": {"mode": "Enforce"}})).0, Verdict::Enforcing);
        assert_eq!(assessed(0, true, json!({"status": {"namespaces": 0}})).0, Verdict::Idle);
    }
}
