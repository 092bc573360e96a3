//! A policy's status, for people.

use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    readiness::{Readiness, Verdict},
    tally,
};
use crate::{
    api::{AccessStatus, Action, Denial, Door, PlacementStatus, RiskPolicy, TrustOverride},
    cli::{
        installation::Installation,
        named,
        page::{Page, Section, Text, Tone, count, reasons_of, some, span},
    },
    cluster::command,
    domain::{DataObject, ForecastStatus, Mode, Policy},
};

/// Starts the page with what holds for all policies.
pub fn header<'a>(page: &'a mut Page, installation: &Installation, is_led: Option<bool>) -> &'a mut Section {
    let section = page.section(installation.home.as_ref().map_or("Wardkeep".into(), |it| format!("Wardkeep in {it}")));
    match is_led {
        Some(true) => section.fact("Operator", Tone::Good.of("running")),
        Some(false) => section.fact("Operator", Tone::Bad.of("not running; what follows is as it last wrote")),
        None => {}
    }
    if installation.policies.is_empty() {
        section.fact("Policies", Tone::Warning.of("none, so nothing is watched"));
    }
    let status = installation.policies.iter().find_map(|policy| policy.status.as_ref());
    status.into_iter().flat_map(|it| doors(&it.access)).for_each(|door| section.fact("Doors", door));
    section
}

fn doors(access: &AccessStatus) -> [Text; 3] {
    let lag = access.audit_lag.map(|lag| format!(", up to {lag} late")).unwrap_or_default();
    let audit = format!("audit: connected{lag}");
    [
        (Door::Admission, "admission: mounts, exec, tokens and writes are judged", "admission: not connected"),
        (Door::Authorizer, "authorizer: reads are judged", "authorizer: not connected, so no read is refused"),
        (Door::Audit, &audit, "audit: not connected"),
    ]
    .map(|(door, open, shut)| if access.doors.contains(&door) { open.into() } else { Tone::Warning.of(shut) })
}

/// `Audit`, or `access in Enforce, placement in Audit`.
pub fn modes(policy: &Policy) -> String {
    match (policy.access_mode(), policy.placement_mode()) {
        (access, placement) if access == placement => access.to_string(),
        (access, placement) => format!("access in {access}, placement in {placement}"),
    }
}

/// Adds a section on one policy, its open denials, and what to do about it.
pub fn summarise(
    page: &mut Page,
    resource: &RiskPolicy,
    readiness: &Readiness,
    rulings: &[TrustOverride],
    now: Timestamp,
) {
    let (policy, name) = (Policy::from(resource), resource.name_any());
    let reach = resource.status.as_ref().map(|it| format!(", {}", count(it.namespaces, "namespace")));
    let section = page.section(format!("RiskPolicy {name}: {}{}", modes(&policy), reach.unwrap_or_default()));
    let Some(status) = &resource.status else { return verdict(section, readiness) };
    if readiness.verdict != Verdict::Idle {
        let said = |kind: &str| status.conditions.iter().find(|it| it.type_ == kind);
        section.fact("Trust", tally(&status.trust));
        if !status.trust.worst.is_empty() {
            let named = status
                .trust
                .worst
                .iter()
                .map(|it| format!("{} in {}", named::word(&it.workload), it.workload.namespace));
            section.fact("Trust", format!("worst: {}", some(named)));
        }
        for (label, kind) in [("Access", "Gating"), ("Placement", "Steering"), ("Placement", "Isolating")] {
            let Some(it) = said(kind) else { continue };
            let is_meant = it.status == "True" || matches!(it.reason.as_str(), "Audit" | "Warn" | "Off" | "Learning");
            let text = match it.reason.as_str() {
                "Audit" | "Warn" | "Learning" if now < policy.learns_until() => {
                    format!("learning for another {}; only decoys and grants count", span(now, policy.learns_until()))
                }
                "Audit" | "Warn" => "habits are judged, and nothing is refused".into(),
                "Paused" => "paused: nothing is refused or rerouted".into(),
                _ => it.message.clone(),
            };
            section.fact(label, if is_meant { Tone::Plain } else { Tone::Warning }.of(text));
        }
        status.placement.iter().for_each(|it| section.fact("Placement", exposure(it)));
        section.fact("Forecast", forecast(&status.forecast));
    }
    verdict(section, readiness);

    let open = status.access.open_denials as usize;
    let is_open = |denial: &&Denial| open > 0 && !rulings.iter().any(|ruling| denial.is_settled_by(ruling));
    let listed: Vec<_> = status.access.denials.iter().filter(is_open).collect();
    let part = if open > listed.len() { format!(" (the latest {} of {open})", listed.len()) } else { String::new() };
    let title = if policy.access_mode() == Mode::Enforce { "Denied" } else { "Enforce would have denied" };
    denials(page, format!("{title}{part}"), listed.iter().copied(), now);
    denials(page, "Chose their neighbours".into(), status.placement.iter().flat_map(|it| &it.denials), now);
    denials(page, "Broke glass".into(), &status.access.break_glass, now);

    if let Some(worst) = status.trust.worst.first() {
        let explain = command(["explain", &named::word(&worst.workload), "-n", &worst.workload.namespace]);
        page.next(explain, format!("see why it is {}", worst.state));
    }
    if let Some(denial) = listed.first() {
        page.next(command(["explain", &format!("user/{}", denial.identity)]), "look into the latest denial");
    }
    if let Some(alarm) = status.forecast.namespaces.iter().find(|it| it.outlook.state.is_alarm()) {
        page.next(command(["explain", &format!("namespace/{}", alarm.name)]), "see what is forecast");
    }
    if open > 0 {
        page.next(command(["accept", "--all", "--dry-run"]), "list every denial that waits for a ruling");
    }
    if readiness.verdict == Verdict::Safe {
        page.next(
            command(["propose", &name, "--mode", "Enforce"]),
            "print a policy that enforces, to review and apply",
        );
    }
}

/// Adds whether it is safe to switch, and why not.
pub fn verdict(section: &mut Section, readiness: &Readiness) {
    let tone = match readiness.verdict {
        Verdict::Enforcing | Verdict::Safe => Tone::Good,
        Verdict::NotYet => Tone::Warning,
        Verdict::Idle => Tone::Plain,
    };
    section.fact("Enforce", tone.of(readiness.verdict));
    readiness.blockers.iter().for_each(|blocker| section.fact("Enforce", format!("- {blocker}")));
    readiness.cautions.iter().for_each(|caution| section.fact("Note", caution));
}

fn exposure(placement: &PlacementStatus) -> String {
    let steered = placement.pairs_if_steered.map(|pairs| format!("; about {pairs} if all were steered"));
    match placement.exposure.pairs {
        0 => "no two tenants share a node".into(),
        pairs => format!(
            "{} of pods, {} past the attack time{}",
            count(pairs, "cross-tenant pair"),
            placement.exposure.launch,
            steered.unwrap_or_default()
        ),
    }
}

fn forecast(forecast: &ForecastStatus) -> Text {
    let alarms = forecast.namespaces.iter().filter(|it| it.outlook.state.is_alarm());
    match (forecast.alarms, forecast.unknown) {
        (0, 0) => "no namespace is at risk".into(),
        (0, unknown) => format!("no alarm; too little history for {}", count(unknown, "namespace")).into(),
        (number, _) => Tone::Warning.of(format!("{number} at risk: {}", some(alarms.map(|it| &it.name)))),
    }
}

/// Adds a table of denials, if there are any.
fn denials<'a>(page: &mut Page, title: String, denials: impl IntoIterator<Item = &'a Denial>, now: Timestamp) {
    let row = |it: &Denial| vec![it.identity.clone().into(), span(it.time.0, now).into(), reason(it).into()];
    page.table(title, &["IDENTITY", "AGE", "WHY"], denials.into_iter().map(row));
}

/// The reasons in a denial's message, without the identity before them and the advice after.
pub fn reason(Denial { identity, message, .. }: &Denial) -> String {
    if message.is_empty() {
        return "not kept, since there are many later ones".into();
    }
    let text = message.rsplit_once(". If this is legitimate").map_or(message.as_str(), |(text, _)| text);
    let (_, reasons) = text.split_once(" under RiskPolicy ").filter(|_| text.starts_with(identity)).unzip();
    let reasons = reasons.and_then(|rest| rest.split_once(": ")).map_or(text, |(_, reasons)| reasons);
    reasons_of(identity, reasons.split("; "))
}

/// Whether a ruling changes what happens while it stands. The others have taught what they had to.
pub fn is_in_force(ruling: &TrustOverride) -> bool {
    matches!(ruling.spec.action, Action::Pause | Action::Exempt | Action::Quarantine)
}

/// Adds a table of rulings, if there are any.
pub fn rulings<'a>(page: &mut Page, rulings: impl IntoIterator<Item = &'a TrustOverride>, now: Timestamp) {
    let row = |ruling: &TrustOverride| {
        let spec = &ruling.spec;
        let objects = (!spec.objects.is_empty()).then(|| some(spec.objects.iter().map(DataObject::from)));
        let on = spec.identity.clone().or(spec.workload.as_ref().map(ToString::to_string)).or(spec.policy.clone());
        let on = Vec::from_iter(on.into_iter().chain(objects)).join(": ");
        let by = Vec::from_iter(spec.author.iter().chain(&spec.reason).cloned()).join(": ");
        let on = if on.is_empty() { "every policy".into() } else { on };
        [ruling.name_any(), on, span(now, ruling.expires()), by].map(Text::from).into()
    };
    page.table("Rulings", &["TRUSTOVERRIDE", "ON", "LEFT", "BY"], rulings.into_iter().map(row));
}
