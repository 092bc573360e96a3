//! Judges audit logs as Enforce would have.

use std::{
    io, mem,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::{
    judged::{Judged, Line},
    spool::Spool,
};
use crate::{
    access::eligibility,
    cli::output,
    domain::{AccessRequest, Cause, Period, Policies, Policy, SYSTEM_NAMESPACES, Selector, Verb},
    engine::{Gate, Logged, NAME_LABEL, Replay},
    formats::{
        audit::{Keep, Log},
        input, policy,
    },
};

/// The flags that say how logs are judged.
#[derive(clap::Args)]
pub struct Rules {
    /// RiskPolicies in YAML. Without them, every Secret in every namespace is covered.
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// For this long after the first event, only decoys and grants deny [default: the policy's, or 72h].
    #[arg(long, value_name = "DURATION")]
    learn_for: Option<Period>,
}

/// The requests of all logs. Only their times stay in memory.
#[derive(Default)]
struct Backlog<'a> {
    policies: &'a [Policy],
    spool: Spool,
    /// By position; none for a request that is not of a gated kind.
    times: Vec<Option<Timestamp>>,
    record: Vec<u8>,
}

impl Keep for Backlog<'_> {
    fn keep(&mut self, position: usize, id: &str, logged: Logged) -> io::Result<()> {
        let Self { policies, spool, times, record } = self;
        times.resize(times.len().max(position + 1), None);
        let may_be_gated = logged.request.verb == Verb::Mount || is_gated(&logged.request, policies);
        times[position] = may_be_gated.then_some(logged.request.at);
        if may_be_gated {
            record.clear();
            *record = postcard::to_extend(&(id, logged), mem::take(record)).map_err(io::Error::other)?;
            spool.put(position, record)?;
        }
        Ok(())
    }
}

impl Rules {
    /// Judges in order of time, since rotated and forwarded logs are not in it. `each` is given every line, after its
    /// position in the input.
    pub fn judge(
        &self,
        logs: &[PathBuf],
        mut each: impl FnMut(usize, &Line<'_>) -> io::Result<()>,
    ) -> anyhow::Result<Judged> {
        let mut policies = match &self.policy {
            Some(path) => read_policies(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => vec![Policy::default()],
        };
        let Log { requests: Backlog { spool, times, .. }, start, bodiless, .. } = read_logs(logs, &policies)?;
        for policy in &mut policies {
            policy.since = start.unwrap_or_default();
            policy.access.learn_for = self.learn_for.unwrap_or(policy.access.learn_for);
        }
        let mut judged = Judged::new(policies.iter().map(Policy::learns_until).min().unwrap_or_default(), bodiless);
        // As in a cluster, a RiskPolicy never covers these.
        let uncovered: &[&str] = if self.policy.is_some() { &SYSTEM_NAMESPACES } else { &[] };
        let gate = Gate::shipped()?;
        let mut replay = Replay::new(&gate, Policies::from_iter(policies.clone()), uncovered);

        let mut records = spool.finish()?;
        let mut by_time = Vec::from_iter((0..times.len()).filter(|&position| times[position].is_some()));
        by_time.sort_by_key(|&position| times[position]);
        drop(times);
        let progress = output::progress("Replaying", by_time.len() as u64);
        for position in progress.wrap_iter(by_time.into_iter()) {
            let (audit_id, mut logged): (&str, Logged) = postcard::from_bytes(records.get(position)?)?;
            let judgement = replay.step(&mut logged)?;
            // Only the history tells what a patched workload holds, and whether its ServiceAccount leads to data.
            if judgement.decision.cause != Cause::Exempt || is_gated(&logged.request, &policies) {
                let (subject, decision) = (&judgement.subject, &judgement.decision);
                let line = Line { audit_id, time: logged.request.at, subject, decision };
                judged.add(&line);
                each(position, &line)?;
            }
        }
        progress.finish_and_clear();
        Ok(judged)
    }
}

fn read_logs<'a>(paths: &[PathBuf], policies: &'a [Policy]) -> anyhow::Result<Log<Backlog<'a>>> {
    let mut log = Log::keeping(Backlog { policies, ..Backlog::default() });
    for path in paths {
        let read = input::open(path).map_err(Into::into).and_then(|input| log.read(input));
        read.with_context(|| format!("cannot read {}", path.display()))?;
    }
    ensure!(log.start.is_some(), "the input holds no audit events");
    if log.damaged > 0 {
        output::warn(&format!("passed over {} events that a log service had cut short", log.damaged));
    }
    Ok(log)
}

fn read_policies(path: &Path) -> anyhow::Result<Vec<Policy>> {
    let mut policies = policy::parse(&io::read_to_string(input::open(path)?)?)?;
    for policy in &mut policies {
        let Some(label) = policy.selector.keys().find(|&key| key != NAME_LABEL) else { continue };
        output::warn(&format!(
            "policy {} selects by the label {label}, which a log does not show, so it is applied to every \
             namespace; select by {NAME_LABEL} to narrow it",
            policy.name
        ));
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
