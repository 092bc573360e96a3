//! `wardkeep access replay`.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use comfy_table::{Cell, Color};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    access::eligibility,
    cli::output::{self, Output, printable},
    domain::{AccessRequest, Cause, Decision, Period, Policies, Policy, SYSTEM_NAMESPACES, Selector, Verb, Verdict},
    engine::{Gate, Logged, NAME_LABEL, Replay},
    formats::{audit::Log, input, policy},
};

/// The arguments of `wardkeep access replay`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Audit logs, plain or as EKS, GKE or AKS export them, perhaps gzipped; `-` is standard input.
    #[arg(required = true, value_name = "AUDIT")]
    logs: Vec<PathBuf>,
    /// RiskPolicies in YAML. Without them, every Secret in every namespace is covered.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// For this long after the first event, only decoys and grants deny [default: the policy's, or 72h].
    #[arg(long, value_name = "DURATION")]
    learn_for: Option<Period>,
    /// Exit with 3 if any request gets this verdict or a harder one.
    #[arg(long, value_name = "VERDICT", num_args = 0..=1, default_missing_value = "deny", ignore_case = true)]
    fail_on: Option<FailOn>,
    /// A summary for people, or one JSON line for each request.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Warn,
    Deny,
}

/// One judged request.
#[derive(Serialize)]
struct Line<'a> {
    #[serde(rename = "auditID")]
    audit_id: &'a str,
    time: Timestamp,
    subject: String,
    #[serde(flatten)]
    decision: Decision,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let mut policies = match &arguments.policy {
        Some(path) => read_policies(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => vec![Policy::default()],
    };
    let mut log = Log::default();
    for path in &arguments.logs {
        let read = input::open(path).map_err(Into::into).and_then(|input| log.read(input));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    }
    ensure!(log.start.is_some(), "the input holds no audit events");
    if log.damaged > 0 {
        eprintln!("wardkeep: passed over {} events that a log service had cut short", log.damaged);
    }
    for policy in &mut policies {
        policy.since = log.start.unwrap_or_default();
        policy.access.learn_for = arguments.learn_for.unwrap_or(policy.access.learn_for);
    }
    log.requests.retain(|(_, logged)| logged.request.verb == Verb::Mount || is_gated(&logged.request, &policies));
    let learns_until = policies.iter().map(Policy::learns_until).min().unwrap_or_default();

    // As in a cluster, a RiskPolicy never covers these.
    let uncovered: &[&str] = if arguments.policy.is_some() { &SYSTEM_NAMESPACES } else { &[] };
    let gate = Gate::shipped()?;
    let lines =
        judge(Replay::new(&gate, Policies::from_iter(policies.clone()), uncovered), &policies, &mut log.requests)?;

    let mut out = output::stdout();
    match arguments.output {
        Output::Json => lines.iter().try_for_each(|line| output::json_line(&mut out, line))?,
        Output::Table => summarise(&mut out, &lines, learns_until, log.bodiless)?,
    }
    out.flush()?;
    let failing = arguments.fail_on.map(|it| match it {
        FailOn::Warn => Verdict::Warn,
        FailOn::Deny => Verdict::Deny,
    });
    let failed = failing.is_some_and(|failing| lines.iter().any(|line| line.decision.verdict >= failing));
    Ok(if failed { output::FINDINGS.into() } else { ExitCode::SUCCESS })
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
fn judge<'a>(
    mut replay: Replay<'_>,
    policies: &[Policy],
    requests: &'a mut [(String, Logged)],
) -> anyhow::Result<Vec<Line<'a>>> {
    let mut by_time: Vec<_> = requests.iter_mut().enumerate().collect();
    by_time.sort_by_key(|(_, (_, logged))| logged.request.at);
    let progress = output::progress("Replaying", by_time.len() as u64);
    let mut lines = Vec::with_capacity(by_time.len());
    for (position, (audit_id, logged)) in progress.wrap_iter(by_time.into_iter()) {
        let judgement = replay.step(logged)?;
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

/// One row for each subject, the riskiest first.
fn summarise(out: &mut impl Write, lines: &[Line<'_>], learns_until: Timestamp, bodiless: usize) -> io::Result<()> {
    let mut subjects = BTreeMap::<&str, Vec<&Line<'_>>>::new();
    for line in lines.iter().filter(|line| line.decision.cause != Cause::Exempt) {
        subjects.entry(&line.subject).or_default().push(line);
    }
    let count = |lines: &[&Line<'_>], verdict| lines.iter().filter(|line| line.decision.verdict == verdict).count();
    let highest_risk = |lines: &[&Line<'_>]| lines.iter().map(|line| line.decision.risk).max().unwrap_or(0);
    let mut subjects = Vec::from_iter(subjects);
    subjects.sort_by_cached_key(|(_, lines)| std::cmp::Reverse((count(lines, Verdict::Deny), highest_risk(lines))));

    let mut table = output::table(&["SUBJECT", "REQUESTS", "WARNED", "DENIED", "TOP RISK", "FIRST FINDING"]);
    for (subject, lines) in &subjects {
        let first = |verdict| lines.iter().filter(|line| line.decision.verdict == verdict).min_by_key(|line| line.time);
        let finding = first(Verdict::Deny).or_else(|| first(Verdict::Warn));
        let finding = finding.map(|line| format!("{:.0}: {}", line.time, line.decision.reasons.join("; ")));
        let tally = |verdict, colour| match count(lines, verdict) {
            0 => Cell::new(0),
            some => Cell::new(some).fg(colour),
        };
        table.add_row([
            Cell::new(printable(subject)),
            Cell::new(lines.len()),
            tally(Verdict::Warn, Color::Yellow),
            tally(Verdict::Deny, Color::Red),
            Cell::new(highest_risk(lines)),
            Cell::new(printable(&finding.unwrap_or_default())),
        ]);
    }
    if !subjects.is_empty() {
        writeln!(out, "{}\n", table.trim_fmt())?;
    }
    let all: Vec<_> = lines.iter().collect();
    let [allowed, warned, denied] = [Verdict::Allow, Verdict::Warn, Verdict::Deny].map(|verdict| count(&all, verdict));
    writeln!(out, "Of {} requests, Enforce would allow {allowed}, warn of {warned} and deny {denied}.", lines.len())?;
    if !lines.is_empty() && lines.iter().all(|line| line.time < learns_until) {
        writeln!(
            out,
            "The log ends before learning does, at {learns_until:.0}. A shorter --learn-for judges habits too."
        )?;
    }
    if bodiless > 0 {
        writeln!(out, "Not judged: the mounts of {bodiless} new pods and workloads, which need audit level Request.")?;
    }
    Ok(())
}
