//! Why a workload or a node has its score.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::{Finding, TrustProfile, TrustProfileStatus},
    cli::{
        named,
        page::{Page, Tone, count, span},
        status::why,
    },
    cluster::command,
    domain::{TrustScore, TrustState},
};

/// Findings past this many are counted, and left to `kubectl describe`.
const SHOWN: usize = 3;

pub fn fields(profile: &TrustProfile) -> Value {
    let mut fields = json!({"namespace": profile.workload().namespace, "state": profile.state(), "why": why(profile)});
    json_patch::merge(&mut fields, &profile.status.as_ref().map_or(json!({}), |status| json!(status)));
    fields
}

/// Only an administrator can rule, so a tenant is told what to ask for.
pub fn explain(page: &mut Page, profile: &TrustProfile, may_rule: bool, now: Timestamp) {
    let (workload, state) = (profile.workload(), profile.state());
    let word = named::word(&workload);
    let is_node = workload.kind == "Node";
    let section = page.section(if is_node { word.clone() } else { format!("{word} in {}", workload.namespace) });
    section.fact("State", Tone::from(state).of(state));
    section.fact("Why", why(profile).split(". This lapses").next().unwrap_or_default());
    let Some(status) = &profile.status else { return };
    score(status).into_iter().for_each(|score| section.fact("Score", score));
    for container in &status.containers {
        section.fact("Model", format!("{}: {}", container.name, container.model));
    }
    for gap in status.conditions.iter().filter(|it| it.type_ == "Complete" && it.status == "False") {
        section.fact("Gap", Tone::Warning.of(&gap.message));
    }
    if status.findings.len() > SHOWN {
        section.fact("Findings", format!("{}, of which the latest follow", status.findings.len()));
    }
    status.findings.iter().take(SHOWN).for_each(|it| finding(page, it, now));

    let standing: Vec<_> = status.findings.iter().filter(|finding| finding.stands(now)).collect();
    let who = if may_rule { "" } else { "an administrator can run this " };
    let rule = |verb: &str| command([verb, &word, "-n", &workload.namespace]);
    if let Some(Finding { pod, container, first_seen, .. }) = standing.iter().find(|it| !it.is_quarantine()) {
        if !is_node {
            let since = first_seen.0.checked_sub(jiff::SignedDuration::from_mins(1)).unwrap_or(first_seen.0);
            let since = since.to_string();
            let words = ["logs", pod, "-c", container, "-n", &workload.namespace, "--since-time", &since];
            page.next(command(words).replacen("wardkeep", "kubectl", 1), "read the lines themselves");
        }
        page.next(rule("accept"), format!("{who}if it is legitimate: lifts the finding, and learns from it"));
        if standing.iter().any(|it| it.held_by.is_none()) {
            page.next(rule("confirm"), format!("{who}if it is real: holds the finding, and never learns it"));
        }
    }
    for hold in standing.iter().flat_map(|finding| &finding.held_by) {
        page.next(&hold.lift, format!("{who}to end the ruling sooner"));
    }
    if state == TrustState::Unknown && may_rule {
        page.next(command(["doctor"]), "see whether the agents run");
    }
}

fn score(status: &TrustProfileStatus) -> Option<String> {
    let now = status.score.map_or("none now".into(), |score| format!("{score} of 100"));
    let alarm = status.threshold.map(|threshold| format!("; the alarm is below {threshold}")).unwrap_or_default();
    let scores = &status.recent_scores;
    (status.score.is_some() || !scores.is_empty()).then(|| format!("{} {now}{alarm}", sparkline(scores)).trim().into())
}

/// A bar for each score, on a scale from 0 to 100.
fn sparkline(scores: &[TrustScore]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    scores.iter().map(|score| BARS[usize::from(score.get()) * BARS.len() / 101]).collect()
}

fn finding(page: &mut Page, finding: &Finding, now: Timestamp) {
    let fate = match (&finding.accepted_by, &finding.held_by) {
        (Some(author), _) => format!("accepted by {author}"),
        _ if !finding.stands(now) => format!("lapsed {} ago", span(finding.lapses(), now)),
        (_, Some(hold)) => format!("{:?} by {} for another {}", hold.ruled, hold.author, span(now, finding.lapses())),
        _ => format!("lapses in {} unless it goes on", span(now, finding.lapses())),
    };
    let age = span(finding.first_seen.0, now);
    if finding.is_quarantine() {
        page.section(format!("Quarantine, {age} ago")).fact("Ruling", fate);
        return;
    }
    let section = page.section(format!("Finding in {}/{}, {age} ago", finding.pod, finding.container));
    section.fact("Score", format!("{}; {fate}", finding.score));
    for evidence in &finding.evidence {
        section.fact("Logged", Tone::Warning.of(&evidence.observed));
        let instead = evidence.expected.as_ref().map(|expected| format!("; expected: {expected}")).unwrap_or_default();
        section.fact("Logged", format!("  {}, {}{instead}", count(evidence.count, "time"), evidence.why));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_has_a_fixed_scale_and_the_alarm_is_its_lower_half() {
        assert_eq!(sparkline(&[100, 90, 51, 49, 0].map(Into::into)), "██▅▄▁");
    }
}
