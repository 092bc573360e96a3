//! Audit logs, judged as Enforce would have: what `access replay` prints and `report` draws.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    access::eligibility,
    cli::{
        output::{self, printable},
        page::reasons_of,
    },
    domain::{AccessRequest, Cause, Decision, Period, Policies, Policy, SYSTEM_NAMESPACES, Selector, Verb, Verdict},
    engine::{Gate, Logged, NAME_LABEL, Replay},
    formats::{audit::Log, input, policy},
};

/// The flags that say how logs are judged.
#[derive(clap::Args)]
pub struct Rules {
    /// RiskPolicies in YAML. Without them, every Secret in every namespace is covered.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// For this long after the first event, only decoys and grants deny [default: the policy's, or 72h].
    #[arg(long, value_name = "DURATION")]
    learn_for: Option<Period>,
}

/// One judged request.
#[derive(Serialize)]
pub struct Line {
    #[serde(rename = "auditID")]
    audit_id: String,
    pub time: Timestamp,
    subject: String,
    #[serde(flatten)]
    pub decision: Decision,
}

/// The requests of a gated kind, in the order given.
pub struct Judged {
    pub lines: Vec<Line>,
    pub learns_until: Timestamp,
    /// How many writes of pods and workloads were logged without their body.
    bodiless: usize,
}

/// What came of one subject's requests.
#[derive(Serialize)]
pub struct Record<'a> {
    pub subject: &'a str,
    pub requests: usize,
    pub warned: usize,
    pub denied: usize,
    pub top_risk: u8,
    /// Its first denial or, with none, its first warning.
    pub finding: Option<String>,
}

impl Rules {
    pub fn judge(&self, logs: &[PathBuf]) -> anyhow::Result<Judged> {
        let mut policies = match &self.policy {
            Some(path) => read_policies(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => vec![Policy::default()],
        };
        let mut log = Log::default();
        for path in logs {
            let read = input::open(path).map_err(Into::into).and_then(|input| log.read(input));
            read.with_context(|| format!("cannot read {}", path.display()))?;
        }
        ensure!(log.start.is_some(), "the input holds no audit events");
        if log.damaged > 0 {
            eprintln!("wardkeep: passed over {} events that a log service had cut short", log.damaged);
        }
        for policy in &mut policies {
            policy.since = log.start.unwrap_or_default();
            policy.access.learn_for = self.learn_for.unwrap_or(policy.access.learn_for);
        }
        log.requests.retain(|(_, logged)| logged.request.verb == Verb::Mount || is_gated(&logged.request, &policies));
        let learns_until = policies.iter().map(Policy::learns_until).min().unwrap_or_default();

        // As in a cluster, a RiskPolicy never covers these.
        let uncovered: &[&str] = if self.policy.is_some() { &SYSTEM_NAMESPACES } else { &[] };
        let gate = Gate::shipped()?;
        let lines =
            judge(Replay::new(&gate, Policies::from_iter(policies.clone()), uncovered), &policies, log.requests)?;
        Ok(Judged { lines, learns_until, bodiless: log.bodiless })
    }
}

impl Judged {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.lines.iter().filter(|line| line.decision.verdict == verdict).count()
    }

    /// Whether any request got `verdict` or a harder one.
    pub fn reaches(&self, verdict: Verdict) -> bool {
        self.lines.iter().any(|line| line.decision.verdict >= verdict)
    }

    /// The riskiest first.
    pub fn subjects(&self) -> Vec<Record<'_>> {
        let mut subjects = BTreeMap::<&str, Vec<&Line>>::new();
        for line in self.lines.iter().filter(|line| line.decision.cause != Cause::Exempt) {
            subjects.entry(&line.subject).or_default().push(line);
        }
        let record = |(subject, lines): (_, Vec<&Line>)| {
            let with = |verdict| lines.iter().filter(move |line| line.decision.verdict == verdict);
            let first = |verdict| with(verdict).min_by_key(|line| line.time);
            let finding = first(Verdict::Deny).or_else(|| first(Verdict::Warn));
            Record {
                subject,
                requests: lines.len(),
                warned: with(Verdict::Warn).count(),
                denied: with(Verdict::Deny).count(),
                top_risk: lines.iter().map(|line| line.decision.risk).max().unwrap_or(0),
                finding: finding.map(|line| {
                    format!(
                        "{:.0}: {}",
                        line.time,
                        reasons_of(subject, line.decision.reasons.iter().map(String::as_str))
                    )
                }),
            }
        };
        let mut records: Vec<_> = subjects.into_iter().map(record).collect();
        records.sort_by_key(|record| Reverse((record.denied, record.top_risk)));
        records
    }

    /// What was not judged, in sentences.
    pub fn caveats(&self) -> Vec<String> {
        let Self { lines, learns_until, bodiless } = self;
        let mut caveats = Vec::new();
        if !lines.is_empty() && lines.iter().all(|line| line.time < *learns_until) {
            caveats.push(format!(
                "The log ends before learning does, at {learns_until:.0}. A shorter --learn-for judges habits too."
            ));
        }
        if *bodiless > 0 {
            caveats.push(format!(
                "Not judged: the mounts of {bodiless} new pods and workloads, which need audit level Request."
            ));
        }
        caveats
    }
}

fn read_policies(path: &Path) -> anyhow::Result<Vec<Policy>> {
    let mut policies = policy::parse(&io::read_to_string(input::open(path)?)?)?;
    for policy in &mut policies {
        let Some(label) = policy.selector.keys().find(|&key| key != NAME_LABEL) else { continue };
        let warning = format!(
            "policy {} selects by the label {label}, which a log does not show, so it is applied to every \
                 namespace; select by {NAME_LABEL} to narrow it",
            policy.name
        );
        eprintln!("wardkeep: {}", printable(&warning));
        policy.selector = Selector::default();
    }
    Ok(policies)
}

/// A ConfigMap or claim is of a gated kind only if a class names it, and a workload only if it reaches protected data.
fn is_gated(request: &AccessRequest, policies: &[Policy]) -> bool {
    let protected = |object| policies.iter().any(|policy| eligibility::is_protected(&policy.access, object));
    match request.verb {
        Verb::Enter | Verb::Assume => true,
        Verb::Mount => request.objects.iter().any(protected),
        _ => request.objects.iter().all(|object| object.kind.is_identity() || protected(object)),
    }
}

/// Judges in order of time, since rotated and forwarded logs are not in it, and answers in the order given.
fn judge(mut replay: Replay<'_>, policies: &[Policy], requests: Vec<(String, Logged)>) -> anyhow::Result<Vec<Line>> {
    let mut by_time: Vec<_> = requests.into_iter().enumerate().collect();
    by_time.sort_by_key(|(_, (_, logged))| logged.request.at);
    let progress = output::progress("Replaying", by_time.len() as u64);
    let mut lines = Vec::with_capacity(by_time.len());
    for (position, (audit_id, mut logged)) in progress.wrap_iter(by_time.into_iter()) {
        let judgement = replay.step(&mut logged)?;
        // Only the history tells what a patched workload holds, and whether its ServiceAccount leads to data.
        if judgement.decision.cause == Cause::Exempt && !is_gated(&logged.request, policies) {
            continue;
        }
        let line = Line { audit_id, time: logged.request.at, subject: judgement.subject, decision: judgement.decision };
        lines.push((position, line));
    }
    progress.finish_and_clear();
    lines.sort_by_key(|&(position, _)| position);
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}
