//! Arguments and printing.

mod access;
mod connection;
mod crds;
mod doors;
mod forecast;
mod output;
mod placement;
mod plot;
mod ruling;
mod serve;
mod trust;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use serve::Serve;

use crate::{agent, extender, operator};

/// Learns how workloads and identities in a Kubernetes cluster normally behave, and acts on the difference.
#[derive(Parser)]
#[command(name = "wardkeep", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Learn normal behaviour from logs, and score other logs against it.
    #[command(subcommand)]
    Trust(trust::Command),
    /// Judge the access to Secrets in an audit log, and train boosted trees.
    #[command(subcommand)]
    Access(access::Command),
    /// Replay a trace under the placement scorer, and train it.
    #[command(subcommand)]
    Placement(placement::Command),
    /// Forecast the risky rows of a series of metrics.
    #[command(subcommand)]
    Forecast(forecast::Command),
    #[command(flatten)]
    Rule(ruling::Command),
    /// Print the files and flags with which an API server has reads judged, and sends its audit events.
    ApiServerConfig(doors::ApiServerConfig),
    /// Serve the webhooks and reconcile (the chart runs this).
    Operator(Box<Serve<operator::Options>>),
    /// Follow and score a node's container logs (the chart runs this).
    Agent(Serve<agent::Options>),
    /// Rank nodes for the second scheduler (the chart runs this).
    Extender(Serve<extender::Options>),
    /// Write the custom resource definitions into a folder.
    Crds {
        /// The folder.
        folder: PathBuf,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Arguments::parse().command {
        Command::Placement(command) => command.run(),
        Command::Forecast(command) => command.run(),
        Command::Access(command) => command.run(),
        Command::Trust(command) => command.run(),
        Command::Rule(command) => command.run(),
        Command::ApiServerConfig(command) => command.run(),
        Command::Operator(command) => command.run(operator::run),
        Command::Agent(command) => command.run(agent::run),
        Command::Extender(command) => command.run(extender::run),
        Command::Crds { folder } => crds::run(&folder),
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
