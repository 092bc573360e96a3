//! `wardkeep trust`: the trust method on files.

mod score;
mod source;

use std::{cmp::Reverse, io::Write, path::PathBuf, process::ExitCode};

use serde_json::json;

use self::source::Source;
use super::output::{self, Output};
use crate::{formats::logs::Format, trust::Recording};

/// The subcommands of `trust`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Group a log's lines by the statement that printed them
    Templates(Templates),
    /// Learn a model from logs of normal behaviour
    Learn(Learn),
    /// Score logs against a model, session by session or in windows of 100 lines
    Score(score::Score),
}

impl Command {
    /// Carries the command out.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Templates(templates) => templates.run().map(|()| ExitCode::SUCCESS),
            Self::Learn(learn) => learn.run().map(|()| ExitCode::SUCCESS),
            Self::Score(score) => score.run(),
        }
    }
}

/// The arguments of `trust templates`.
#[derive(clap::Args)]
pub struct Templates {
    /// A log file, plain or gzipped; - is standard input
    log: PathBuf,
    /// The form of the log [default: the file's own; `sessions` must be named]
    #[arg(long)]
    format: Option<Format>,
    /// A table of the templates, or JSON with the template of each line
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

impl Templates {
    fn run(self) -> anyhow::Result<()> {
        let (mut recording, mut numbers) = (Recording::default(), Vec::new());
        source::lines(&self.log, self.format, |number, line| {
            recording.push(0, line);
            numbers.push(number);
            Ok(())
        })?;
        let (templates, of_lines) = recording.templates();
        let mut out = output::stdout();
        if self.output == Output::Json {
            // There are few templates and many lines, so each one's part of a line is made once.
            let part = |(index, text)| format!(r#"{{"template":{},"text":{},"line":"#, index + 1, json!(text));
            let parts: Vec<String> = templates.iter().map(|template| &template.text).enumerate().map(part).collect();
            for (template, number) in of_lines.zip(numbers) {
                writeln!(out, "{}{number}}}", parts[template])?;
            }
        } else {
            let mut rows: Vec<_> = (1..).zip(&templates).collect();
            rows.sort_by_key(|(_, template)| Reverse(template.lines));
            let mut table = output::table(&["ID", "LINES", "TEMPLATE"]);
            for (id, template) in rows {
                table.add_row([format!("{id}"), template.lines.to_string(), output::printable(&template.text)]);
            }
            writeln!(out, "{}", table.trim_fmt())?;
        }
        Ok(out.flush()?)
    }
}

/// The arguments of `trust learn`.
#[derive(clap::Args)]
pub struct Learn {
    #[command(flatten)]
    source: Source,
    /// Where to write the model, an ONNX file
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// The same logs and seed give the same model
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// How to report what was learned
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

impl Learn {
    fn run(self) -> anyhow::Result<()> {
        let target = self.model.canonicalize().ok();
        let is_a_log = target.is_some() && self.source.logs.iter().any(|log| log.canonicalize().ok() == target);
        anyhow::ensure!(!is_a_log, "--model {} would overwrite one of the logs", self.model.display());

        let model = if self.source.has_sessions() {
            self.source.sessions(|_| Ok(()))?.recording.learn_sessions(self.seed)?
        } else {
            let mut recording = Recording::default();
            for (sequence, log) in self.source.logs.iter().enumerate() {
                self.source.lines(log, |_, line| {
                    recording.push(sequence, line);
                    Ok(())
                })?;
            }
            recording.learn_stream(self.seed)?
        };
        let (bytes, summary) = (model.to_bytes(), model.summary());
        output::save(&self.model, &bytes)?;

        let mut out = output::stdout();
        match self.output {
            Output::Json => output::json_line(&mut out, &summary)?,
            Output::Table => writeln!(
                out,
                "Learned {} kinds of event from {} events, and wrote {} ({} KiB). Scores below {} are Untrusted.",
                summary.templates,
                summary.events,
                output::printable(&self.model.to_string_lossy()),
                bytes.len().div_ceil(1024),
                summary.threshold,
            )?,
        }
        Ok(out.flush()?)
    }
}
