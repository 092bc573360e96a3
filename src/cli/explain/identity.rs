//! Why the gate denied an identity, and what people have ruled on it.

use std::cmp::Reverse;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::Explanation;
use crate::{
    api::{Action, Denial, Door, TrustOverride},
    cli::{
        installation::Installation,
        page::{Page, Tone, span},
        status::{policy, reason},
    },
    cluster::{Docket, command},
    domain::{Agent, Cause, Mode},
};

pub fn explain(name: &str, installation: &Installation, docket: Option<&Docket>, now: Timestamp) -> Explanation {
    let rulings = Vec::from_iter(installation.rulings.iter().filter(|it| it.spec.identity.as_deref() == Some(name)));
    let ruled = |action| rulings.iter().find(|it| it.spec.action == action);
    let is_settled = |denial: &Denial| rulings.iter().any(|ruling| denial.is_settled_by(ruling));
    let denials = denials(name, installation, docket);
    let open = denials.iter().find(|(_, denial)| !is_settled(denial) && denial.cause != Some(Cause::Quarantine));

    let (state, text) = match (ruled(Action::Quarantine), ruled(Action::Exempt), open) {
        (Some(_), ..) => ("Quarantined", Tone::Bad.of("quarantined: Enforce refuses it all protected data")),
        (_, Some(_), _) => ("Exempt", Tone::Warning.of("exempt: it is not judged")),
        (.., Some(_)) => {
            ("Denied", Tone::Warning.of("it has a denial that nobody has ruled on; its habits still work"))
        }
        _ if !denials.is_empty() => ("Ruled", "its denials have been ruled on".into()),
        _ => ("Clear", "no denial is on record under this name this week".into()),
    };
    let mut page = Page::default();
    let section = page.section(format!("Identity {name}"));
    section.fact("Verdict", text);
    let agent = Agent { name: name.into(), groups: Vec::new() };
    for policy in &installation.policies {
        if policy.spec.access.is_deputy(&agent) {
            section.fact("Deputy", format!("under {}: what it applies is judged as the workload", policy.name_any()));
        }
        let status = policy.status.iter();
        for glass in status.clone().flat_map(|it| &it.access.break_glass).filter(|it| it.identity == name) {
            section.fact("Broke glass", format!("{} ago: {}", span(glass.time.0, now), glass.message));
        }
        for aim in status.flat_map(|it| &it.placement).flat_map(|it| &it.denials).filter(|it| it.identity == name) {
            section.fact("Placement", format!("{} ago: {}", span(aim.time.0, now), aim.message));
        }
    }
    denials.iter().for_each(|(policy, denial)| describe(&mut page, policy, denial, now));
    policy::rulings(&mut page, rulings.iter().copied(), now);

    let standing = rulings.iter().copied().filter(|it| policy::is_in_force(it));
    advise(&mut page, name, standing, denials.iter().filter(|(_, denial)| !is_settled(denial)));
    (page, json!({"identity": name, "state": state, "denials": Vec::from_iter(denials.iter().map(|it| it.1))}))
}

/// Each with its policy's name, the latest first.
fn denials<'a>(name: &str, installation: &'a Installation, docket: Option<&'a Docket>) -> Vec<(String, &'a Denial)> {
    let listed = installation.policies.iter().flat_map(|policy| {
        policy.status.iter().flat_map(|it| &it.access.denials).map(|denial| (policy.name_any(), denial))
    });
    let open = docket.into_iter().flat_map(Docket::cases).map(|case| (case.policy.clone(), &case.denial));
    let mut denials: Vec<_> = listed.chain(open).filter(|(_, denial)| denial.identity == name).collect();
    denials.sort_by_key(|(policy, denial)| (policy.clone(), denial.is_by_class(), Reverse(denial.time.0)));
    denials.dedup_by_key(|(policy, denial)| (policy.clone(), denial.is_by_class()));
    denials.sort_by_key(|(_, denial)| Reverse(denial.time.0));
    denials
}

fn describe(page: &mut Page, policy: &str, denial: &Denial, now: Timestamp) {
    let outcome = match (denial.mode, denial.door) {
        (_, Door::Audit) => "Found in the audit log",
        (Mode::Enforce, _) => "Refused",
        _ => "Enforce would have refused it",
    };
    let section = page.section(format!("{outcome}, {} ago", span(denial.time.0, now)));
    section.fact("Policy", format!("{policy}, in {}, at the {:?} door", denial.mode, denial.door));
    let judge = denial.cause.map(|cause| match cause {
        Cause::Decoy | Cause::Grant => "a data class of the policy",
        Cause::Quarantine => "a quarantine",
        Cause::UnknownAgent => "the policy's access.unknownAgents",
        _ => "the boosted-tree classifier",
    });
    judge.into_iter().for_each(|judge| section.fact("Decided by", judge));
    reason(denial).split("; ").for_each(|reason| section.fact("Why", reason));
}

/// The commands are made from the fields, and never taken from a message, in which the caller chose some words.
fn advise<'a>(
    page: &mut Page,
    name: &str,
    standing: impl Iterator<Item = &'a TrustOverride>,
    unsettled: impl Iterator<Item = &'a (String, &'a Denial)>,
) {
    for ruling in standing {
        page.next(format!("kubectl delete trustoverride/{}", ruling.name_any()), "end the ruling sooner");
    }
    let rule = |verb: &str| command([verb, &format!("user/{name}")]);
    let unsettled: Vec<_> = unsettled.filter(|(_, denial)| denial.cause != Some(Cause::Quarantine)).collect();
    for (policy, denial) in &unsettled {
        if denial.is_by_class() {
            page.next(format!("kubectl edit riskpolicy {policy}"), "if it is legitimate: change the data class");
        } else {
            page.next(rule("accept"), "if it is legitimate: what it was refused becomes its habit");
        }
    }
    if !unsettled.is_empty() {
        page.next(rule("confirm"), "if it is misuse: costs it new access, and leaves its habits");
        page.next(rule("quarantine"), "if its credentials are stolen: refuses it all protected data");
    }
}
