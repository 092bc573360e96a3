//! Arguments and printing.

mod output;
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
    /// Learn normal behaviour from logs, and score other logs against it
    #[command(subcommand)]
    Trust(trust::Command),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Arguments::parse().command {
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
