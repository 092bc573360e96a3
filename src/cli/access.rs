//! `wardkeep access`: the gate, its audit events and its trees.

mod forward;
pub mod judged;
mod model;
mod replay;
pub mod rules;
mod spool;
mod table;

use std::{path::PathBuf, process::ExitCode};

use super::output;
use crate::access::training::{Lessons, SHIPPED_SEED};

/// The subcommands of `wardkeep access`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Shows what Enforce would have done with the requests in Kubernetes audit logs.
    Replay(replay::Arguments),
    /// Sends audit events to the operator, which learns habits and detects misuse from them.
    Forward(forward::Arguments),
    /// Shows which classifier a cluster's gate serves and how its retraining went, or rolls it back.
    Model(model::Arguments),
    /// Trains boosted trees on a table of numbers, such as one row of totals for each user.
    Train(table::Train),
    /// Gives each row of a table its probability of misuse, by a model from `train`.
    Predict(table::Predict),
    /// Trains the gate's classifier on generated scenarios, as the built-in one was.
    TrainGate {
        /// The ONNX file to write.
        #[arg(long, value_name = "FILE")]
        model: PathBuf,
        /// Seeds the scenarios.
        #[arg(long, default_value_t = SHIPPED_SEED)]
        seed: u64,
    },
}

impl Command {
    /// Runs the subcommand.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Replay(arguments) => return replay::run(&arguments),
            Self::Forward(arguments) => return forward::run(arguments),
            Self::Model(arguments) => return model::run(&arguments),
            Self::Train(arguments) => table::train(&arguments)?,
            Self::Predict(arguments) => table::predict(&arguments)?,
            Self::TrainGate { model, seed } => {
                let lessons = Lessons::generate(seed);
                output::save(&model, &lessons.fit(seed)?)?;
                eprintln!("Trained on {} benign requests and {} of misuse.", lessons.benign, lessons.misuse);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
