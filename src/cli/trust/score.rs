//! `wardkeep trust score`.

use std::{borrow::Cow, collections::BTreeMap, io::Write, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, anyhow, bail};
use comfy_table::{Cell, Color};
use serde::Serialize;

use super::source::{Source, Span};
use crate::{
    cli::{
        output::{self, Output},
        page::count,
    },
    domain::{TrustScore, TrustState},
    formats::input,
    trust::{self, Assessment, BATCH, Evidence, Line, Model, Monitor, WINDOW},
};

/// More than any model takes.
const MAX_MODEL: u64 = 4 << 20;
/// The most findings in the table.
const MAX_ROWS: usize = 40;

/// The arguments of `trust score`.
#[derive(clap::Args)]
pub struct Score {
    #[command(flatten)]
    source: Source,
    /// A model that `trust learn` wrote
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// Exit with 3 if anything is in this state or a worse one
    #[arg(long, value_name = "STATE", ignore_case = true)]
    fail_on: Option<FailOn>,
    /// A table of the findings, or JSON for every session or window
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Suspect,
    Untrusted,
}

/// One session or window.
#[derive(Serialize)]
struct Row<'a> {
    id: String,
    file: Cow<'a, str>,
    first_line: usize,
    last_line: usize,
    score: TrustScore,
    state: TrustState,
    evidence: Vec<Evidence>,
}

/// The rows so far, counted.
#[derive(Default)]
struct Findings<'a> {
    total: usize,
    suspect: usize,
    untrusted: usize,
    /// The worst of those that are not Trusted, by score and place.
    lowest: BTreeMap<(TrustScore, usize), Row<'a>>,
}

impl<'a> Findings<'a> {
    fn add(&mut self, row: Row<'a>) {
        self.total += 1;
        match row.state {
            TrustState::Trusted => return,
            TrustState::Untrusted => self.untrusted += 1,
            _ => self.suspect += 1,
        }
        self.lowest.insert((row.score, self.total), row);
        if self.lowest.len() > MAX_ROWS {
            self.lowest.pop_last();
        }
    }
}

impl Score {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let model = Arc::new(self.load().with_context(|| self.model.display().to_string())?);
        let (mut out, mut findings, by_session) = (output::stdout(), Findings::default(), self.source.has_sessions());
        let report = |Span { log, id, first_line, last_line }, Assessment { score, state, evidence, .. }| {
            let file = self.source.logs[log].to_string_lossy();
            let row = Row { id, file, first_line, last_line, score, state, evidence };
            match self.output {
                Output::Json if by_session => output::json_line(&mut out, &row)?,
                // The log may be a pipe that stays open.
                Output::Json => output::json_line(&mut out, &row).and_then(|()| out.flush())?,
                Output::Table => {}
            }
            findings.add(row);
            Ok(())
        };
        if by_session { self.sessions(&model, report) } else { self.windows(&model, report) }?;
        anyhow::ensure!(findings.total > 0, "nothing to score: the logs are empty");
        if self.output == Output::Table {
            self.print(&mut out, &findings, if by_session { "session" } else { "window" })?;
        }
        out.flush()?;
        let failed = self.fail_on.is_some_and(|state| match state {
            FailOn::Suspect => findings.suspect + findings.untrusted > 0,
            FailOn::Untrusted => findings.untrusted > 0,
        });
        Ok(output::exit_code(failed))
    }

    fn load(&self) -> anyhow::Result<Model> {
        Ok(Model::from_bytes(&input::read_at_most(&self.model, MAX_MODEL)?)?)
    }

    fn sessions(
        &self,
        model: &Model,
        mut report: impl FnMut(Span, Assessment) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let sessions = self.source.sessions(|line| check_form(model, line))?;
        let assessments = sessions.recording.assess_sessions(model).map_err(with_advice)?;
        sessions.spans.into_iter().zip(assessments).try_for_each(|(span, assessment)| report(span, assessment))
    }

    /// Each log is a stream of its own, as each container is.
    fn windows(
        &self,
        model: &Arc<Model>,
        mut report: impl FnMut(Span, Assessment) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut windows = 0;
        for (log, path) in self.source.logs.iter().enumerate() {
            let mut monitor = Monitor::new(model.clone()).map_err(with_advice)?;
            let mut close = |monitor: &mut Monitor, numbers: &mut Vec<usize>| {
                for (assessment, lines) in monitor.assess_windows()?.into_iter().zip(numbers.chunks(WINDOW)) {
                    windows += 1;
                    let (first_line, last_line) = (lines[0], lines[lines.len() - 1]);
                    report(Span { log, id: windows.to_string(), first_line, last_line }, assessment)?;
                }
                numbers.clear();
                Ok(())
            };
            // Each run of the network has a price of its own, but a pipe may take long to fill a batch.
            let batch = if path != "-" && path.is_file() { BATCH } else { WINDOW };
            let mut numbers = Vec::new();
            self.source.lines(path, |number, line| {
                check_form(model, line)?;
                monitor.push_line(line);
                numbers.push(number);
                if numbers.len() == batch { close(&mut monitor, &mut numbers) } else { Ok(()) }
            })?;
            close(&mut monitor, &mut numbers)?;
        }
        Ok(())
    }

    fn print(&self, out: &mut impl Write, findings: &Findings<'_>, unit: &str) -> anyhow::Result<()> {
        let mut table = output::table(&[&unit.to_uppercase(), "LINES", "SCORE", "STATE", "EVIDENCE"]);
        let Findings { total, suspect, untrusted, ref lowest } = *findings;
        let mut worst: Vec<_> = lowest.iter().map(|(&(_, place), row)| (place, row)).collect();
        worst.sort_by_key(|&(place, _)| place);
        for (_, row) in worst {
            let file = if self.source.logs.len() > 1 { format!("{}:", row.file) } else { String::new() };
            let colour = if row.state == TrustState::Untrusted { Color::Red } else { Color::Yellow };
            table.add_row([
                Cell::new(output::printable(&row.id)),
                Cell::new(output::printable(&format!("{file}{}-{}", row.first_line, row.last_line))),
                Cell::new(row.score),
                Cell::new(row.state).fg(colour),
                Cell::new(row.evidence.iter().take(3).map(describe).collect::<Vec<_>>().join("\n")),
            ]);
        }
        if !lowest.is_empty() {
            writeln!(out, "{}\n", table.trim_fmt())?;
        }
        let trusted = total - suspect - untrusted;
        writeln!(out, "{}: {trusted} Trusted, {suspect} Suspect, {untrusted} Untrusted.", count(total, unit))?;
        if suspect + untrusted > MAX_ROWS {
            writeln!(out, "The {MAX_ROWS} lowest scores are shown; -o json prints all.")?;
        }
        Ok(())
    }
}

fn describe(Evidence { observed, expected, why, count }: &Evidence) -> String {
    let expected = expected.as_ref().map(|it| format!("; expected {it}")).unwrap_or_default();
    output::printable(&format!("{count}× {observed} ({why}{expected})"))
}

/// Input of the wrong form would be unseen from end to end, and so look like an attack.
fn check_form(model: &Model, line: Line<'_>) -> anyhow::Result<()> {
    match (model.knows_names(), line) {
        (true, Line::Text(_)) => bail!("this is text, but the model was learned from named events (evtx or sessions)"),
        (false, Line::Name(_)) => bail!("these are named events, but the model was learned from text"),
        _ => Ok(()),
    }
}

fn with_advice(error: trust::Error) -> anyhow::Error {
    match error {
        trust::Error::NeedsSessions => {
            anyhow!("{error}: give the --format sessions or --session-key that it was learned with")
        }
        trust::Error::NeedsStream => anyhow!("{error}: drop --session-key, or learn with it"),
        _ => error.into(),
    }
}
