//! Arguments and printing.

mod access;
mod connection;
mod crds;
mod doctor;
mod doors;
mod explain;
mod exposure;
mod forecast;
mod installation;
mod named;
mod output;
mod page;
mod placement;
mod plot;
mod program;
mod propose;
mod report;
mod rotate_ca;
mod ruling;
mod scratch;
mod serve;
mod status;
mod trust;

use std::{io, iter, path::PathBuf, process::ExitCode};

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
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
    /// Show what is covered, what was found, and whether it is safe to switch to Enforce.
    Status(status::Arguments),
    /// Say why a workload has its score, an identity its verdict or a pod its node, and what to run next.
    Explain(explain::Arguments),
    /// Map which tenants share which nodes. It only reads, and needs no Wardkeep in the cluster.
    Exposure(exposure::Arguments),
    /// Check the installation: certificates, webhooks, agents, scheduler, stranded pods, quotas, CRDs and stored state.
    Doctor(doctor::Arguments),
    /// Print a RiskPolicy drawn from what runs in the cluster.
    Propose(propose::Arguments),
    /// Write a replay of audit logs, an exposure scan, or both, as one HTML file.
    Report(report::Arguments),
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
    /// Replace Wardkeep's certificate authority, with no failed request.
    RotateCa(rotate_ca::Arguments),
    /// Serve the webhooks and reconcile (the chart runs this).
    Operator(Box<Serve<operator::Options>>),
    /// Follow and score a node's container logs (the chart runs this).
    Agent(Serve<agent::Options>),
    /// Rank nodes for the second scheduler (the chart runs this).
    Extender(Serve<extender::Options>),
    /// Print the completion script for a shell.
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
    /// Write the custom resource definitions into a folder.
    Crds {
        /// The folder.
        folder: PathBuf,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if program::is_completer() {
        let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
        _ = output::print(&program::complete(Arguments::command(), &words));
        return ExitCode::SUCCESS;
    }
    let matches = Arguments::command().bin_name(program::name()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result: anyhow::Result<ExitCode> = match arguments.command {
        Command::Status(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Exposure(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Propose(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Completions { shell } => program::completions(shell, Arguments::command()),
        Command::Placement(command) => command.run(),
        Command::Forecast(command) => command.run(),
        Command::Access(command) => command.run(),
        Command::Trust(command) => command.run(),
        Command::Rule(command) => command.run(),
        Command::ApiServerConfig(command) => command.run(),
        Command::RotateCa(command) => command.run(),
        Command::Operator(command) => command.run(operator::run),
        Command::Agent(command) => command.run(agent::run),
        Command::Extender(command) => command.run(extender::run),
        Command::Crds { folder } => crds::run(&folder),
    };
    result.unwrap_or_else(|error| {
        // `wardkeep ... | head` has not failed, but neither has it passed a check. 141 is a shell's code for SIGPIPE.
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return if asks_for_verdict(&matches) { 141.into() } else { ExitCode::SUCCESS };
        }
        output::warn(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Whether an exit with 0 would say that nothing was found.
fn asks_for_verdict(matches: &ArgMatches) -> bool {
    let levels = iter::successors(Some(matches), |level| level.subcommand().map(|(_, below)| below));
    matches.subcommand_name() == Some("doctor") || levels.flat_map(ArgMatches::ids).any(|id| id == "fail_on")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doctor_and_every_fail_on_ask_for_a_verdict() {
        let asks = |line: &str| {
            let command = Arguments::command().no_binary_name(true);
            asks_for_verdict(&command.try_get_matches_from(line.split(' ')).unwrap())
        };
        assert!(asks("doctor"));
        for (line, what) in [
            ("status", "unsafe"),
            ("exposure", "shared"),
            ("report log", "deny"),
            ("access replay log", "deny"),
            ("trust score log --model m", "suspect"),
        ] {
            assert!(!asks(line) && asks(&format!("{line} --fail-on {what}")), "{line}");
        }
    }
}
