//! `wardkeep trust learn`.

use std::{io::Write, path::PathBuf};

use super::source::Source;
use crate::{
    cli::output::{self, Output},
    trust::Recording,
};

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
    pub fn run(self) -> anyhow::Result<()> {
        output::ensure_writable([&self.model], &self.source.logs)?;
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
