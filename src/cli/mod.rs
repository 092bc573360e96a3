//! Arguments and printing.

mod access;
mod output;
mod placement;
mod trust;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

/// Learns how workloads and identities in a Kubernetes cluster normally behave, and acts on the difference.
#[derive(Parser)]
#[command(name = "wardkeep", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Replay traces under the placement scorer, and train it.
    #[command(subcommand)]
    Placement(placement::Command),
    /// Judges access to Secrets from audit logs, and trains boosted trees.
    #[command(subcommand)]
    Access(access::Command),
    /// Learn normal behaviour from logs, and score other logs against it
    #[command(subcommand)]
    Trust(trust::Command),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Arguments::parse().command {
        Command::Placement(command) => command.run(),
        Command::Access(command) => command.run(),
        Command::Trust(command) => command.run(),
    };
    result.unwrap_or_else(|error| {
        // `wardkeep ... | head` has not failed.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("wardkeep: {}", output::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
