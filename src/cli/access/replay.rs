//! `wardkeep access replay`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use comfy_table::{Cell, Color};

use super::{judged::Judged, rules::Rules, spool::Spool};
use crate::{
    cli::output::{self, Output, printable},
    domain::Verdict,
};

/// The arguments of `wardkeep access replay`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Audit logs, plain or as EKS, GKE or AKS export them, perhaps gzipped; `-` is standard input.
    #[arg(required = true, value_name = "AUDIT")]
    logs: Vec<PathBuf>,
    #[command(flatten)]
    rules: Rules,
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

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let judged = match arguments.output {
        Output::Json => list(arguments)?,
        Output::Table => {
            let judged = arguments.rules.judge(&arguments.logs, |_, _| Ok(()))?;
            summarise(&judged)?;
            judged
        }
    };
    let failing = arguments.fail_on.map(|it| match it {
        FailOn::Warn => Verdict::Warn,
        FailOn::Deny => Verdict::Deny,
    });
    Ok(output::exit_code(failing.is_some_and(|it| judged.reaches(it))))
}

/// One line for each request, in the order given.
fn list(arguments: &Arguments) -> anyhow::Result<Judged> {
    let (mut lines, mut text) = (Spool::default(), Vec::new());
    let judged = arguments.rules.judge(&arguments.logs, |position, line| {
        text.clear();
        output::json_line(&mut text, line)?;
        lines.put(position, &text)
    })?;
    let mut out = output::stdout();
    lines.finish()?.copy_to(&mut out)?;
    out.flush()?;
    Ok(judged)
}

/// One row for each subject, the riskiest first.
fn summarise(judged: &Judged) -> io::Result<()> {
    let mut table = output::table(&["SUBJECT", "REQUESTS", "WARNED", "DENIED", "TOP RISK", "FIRST FINDING"]);
    let tally = |count, colour| if count == 0 { Cell::new(0) } else { Cell::new(count).fg(colour) };
    for record in judged.subjects() {
        table.add_row([
            Cell::new(printable(&record.subject)),
            Cell::new(record.requests),
            tally(record.warned, Color::Yellow),
            tally(record.denied, Color::Red),
            Cell::new(record.top_risk),
            Cell::new(printable(record.finding.as_deref().unwrap_or_default())),
        ]);
    }
    let mut out = output::stdout();
    if !table.is_empty() {
        writeln!(out, "{}\n", table.trim_fmt())?;
    }
    let [allowed, warned, denied] = [Verdict::Allow, Verdict::Warn, Verdict::Deny].map(|verdict| judged.count(verdict));
    let all = judged.moments.len();
    writeln!(out, "Of {all} requests, Enforce would allow {allowed}, warn of {warned} and deny {denied}.")?;
    judged.caveats().iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?;
    out.flush()
}
