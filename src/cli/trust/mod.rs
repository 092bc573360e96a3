//! `wardkeep trust`: the trust method on files.

mod learn;
mod score;
mod source;
mod templates;

use std::process::ExitCode;

/// The subcommands of `trust`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Group a log's lines by the statement that printed them
    Templates(templates::Templates),
    /// Learn a model from logs of normal behaviour
    Learn(learn::Learn),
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
