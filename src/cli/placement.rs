//! `wardkeep placement`: export and replay a trace, and train the scorer.

mod export;
mod paper;
mod recording;
mod simulate;
mod train;

use std::{
    io::{Read, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, ensure};

use super::output;
use crate::{
    formats::{input, table, trace},
    placement::Trace,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replay a trace of pods on a set of nodes, and measure how long tenants share them.
    Simulate(simulate::Simulate),
    /// Train the scorer by policy gradient on generated workloads, or fine-tune it on a trace.
    Train(train::Train),
    /// Record a cluster's nodes and pods as a trace.
    Export(export::Export),
    /// Repeat the single-machine experiment of the paper that placement follows.
    Paper(paper::Paper),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut out = output::stdout();
        match self {
            Self::Simulate(simulate) => simulate.run(&mut out)?,
            Self::Train(train) => train.run(&mut out)?,
            Self::Export(export) => export.run(&mut out)?,
            Self::Paper(paper) => paper.run(&mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A trace with the names of its nodes and pods.
struct Named {
    trace: Trace,
    nodes: Vec<String>,
    pods: Vec<String>,
}

impl Named {
    fn read(nodes_file: &Path, pods_file: &Path) -> anyhow::Result<Self> {
        ensure!(nodes_file != Path::new("-") || pods_file != nodes_file, "only one of --nodes and --pods can be -");
        let (nodes, sizes) = read(nodes_file, |source| trace::nodes(source))?;
        ensure!(!nodes.is_empty(), "{} has a header but no nodes", nodes_file.display());
        let (pods, runs) = read(pods_file, |source| trace::pods(source))?;
        Ok(Self { trace: Trace::new(&sizes, &runs), nodes, pods })
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&mut dyn Read) -> Result<T, table::Error>) -> anyhow::Result<T> {
    let parsed = input::open(path).map_err(table::Error::from).and_then(|mut source| parse(&mut source));
    parsed.with_context(|| format!("cannot read {}", path.display()))
}
