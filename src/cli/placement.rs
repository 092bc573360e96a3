//! `wardkeep placement`: replay a trace, and train the scorer.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::output::{self, Output};
use crate::{
    formats::{input, table, trace},
    placement::{self, PROBE_SECONDS, Scorer, Strategy, Summary, Trace, Trained},
};

/// A model is a few KiB, so that anything past this is some other file.
const MAX_MODEL_BYTES: u64 = 1 << 20;
const BAR_WIDTH: f64 = 40.0;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replay a trace of pods on a set of nodes, and measure how long tenants share them.
    Simulate(Simulate),
    /// Train the scorer by policy gradient, on generated workloads.
    Train(Train),
}

#[derive(clap::Args)]
pub struct Simulate {
    /// Nodes, with the columns name, cpu_milli and memory_mib (- is standard input).
    #[arg(long, value_name = "CSV")]
    nodes: PathBuf,
    /// Pods, with the columns name, tenant, workload, cpu_milli, memory_mib, arrival_s and duration_s.
    #[arg(long, value_name = "CSV")]
    pods: PathBuf,
    /// The one strategy to replay; with -o json, each pod's placement is printed. Without it, all are compared.
    #[arg(long)]
    strategy: Option<Name>,
    /// A model from `placement train`, in place of the built-in one.
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// How long two pods can share a node before it counts as exposure (t1).
    #[arg(long, value_name = "DURATION", default_value_t = std::time::Duration::from_secs(PROBE_SECONDS as u64).into())]
    probe_time: humantime::Duration,
    /// The seed of the random strategy.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// How to print.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Train {
    /// Where to write the model.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// How many gradient steps to take.
    #[arg(long, default_value_t = placement::STEPS, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// The seed of the workloads and the exploration.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// How to print the learning curve.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Debug)]
#[serde(rename_all = "lowercase")]
enum Name {
    /// The trained network.
    Learned,
    /// The fewest pods of other tenants, then the fullest node.
    Greedy,
    /// The emptiest node, as the default scheduler picks.
    Spread,
    /// The fullest node.
    Pack,
    /// Any node.
    Random,
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut out = output::stdout();
        match self {
            Self::Simulate(simulate) => simulate.run(&mut out)?,
            Self::Train(train) => train.run(&mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Simulate {
    fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        ensure!(self.nodes != Path::new("-") || self.pods != self.nodes, "only one of --nodes and --pods can be -");
        let (node_names, nodes) = read(&self.nodes, |source| trace::nodes(source))?;
        ensure!(!nodes.is_empty(), "{} has a header but no nodes", self.nodes.display());
        let (pod_names, runs) = read(&self.pods, |source| trace::pods(source))?;
        let trace = Trace::new(&nodes, &runs);
        let scorer = match &self.model {
            Some(path) => load(path).with_context(|| format!("cannot load {}", path.display()))?,
            None => Scorer::shipped()?,
        };
        let place = |name| {
            let strategy = match name {
                Name::Learned => Strategy::Learned(&scorer),
                Name::Greedy => Strategy::Greedy,
                Name::Spread => Strategy::Spread,
                Name::Pack => Strategy::Pack,
                Name::Random => Strategy::Random(self.seed),
            };
            strategy.place(&trace)
        };

        if let (Some(name), Output::Json) = (self.strategy, self.output) {
            for (pod, placement) in pod_names.iter().zip(place(name)?) {
                let (node, start) = placement.map(|it| (&node_names[it.node], it.start)).unzip();
                output::json_line(out, &json!({"pod": pod, "node": node, "start_s": start}))?;
            }
            return Ok(());
        }
        let probe = self.probe_time.as_secs().try_into().unwrap_or(i64::MAX);
        let names = if self.strategy.is_some() { self.strategy.as_slice() } else { Name::value_variants() };
        let summaries = names.par_iter().map(|&name| Ok((name, trace.summary(&place(name)?, probe))));
        let summaries: Vec<_> = summaries.collect::<Result<_, placement::Error>>()?;
        if self.output == Output::Json {
            for (name, Summary { exposure, nodes_used, waited, unplaced }) in summaries {
                let line = json!({
                    "strategy": name, "exposure_s": exposure, "nodes_used": nodes_used, "waited": waited, "unplaced": unplaced
                });
                output::json_line(out, &line)?;
            }
            return Ok(());
        }
        writeln!(out, "{} pods on {} nodes\n\n{}\n", runs.len(), nodes.len(), comparison(&summaries))?;
        writeln!(
            out,
            "Exposure is the time that pairs of pods of different tenants share a node beyond {}.",
            self.probe_time
        )?;
        Ok(())
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&mut dyn Read) -> Result<T, table::Error>) -> anyhow::Result<T> {
    let parsed = input::open(path).map_err(table::Error::from).and_then(|mut source| parse(&mut source));
    parsed.with_context(|| format!("cannot read {}", path.display()))
}

fn load(path: &Path) -> anyhow::Result<Scorer> {
    let mut onnx = Vec::new();
    std::fs::File::open(path)?.take(MAX_MODEL_BYTES).read_to_end(&mut onnx)?;
    Ok(Scorer::load(&onnx)?)
}

fn comparison(summaries: &[(Name, Summary)]) -> String {
    let exposure_of = |wanted| summaries.iter().find(|(name, _)| *name == wanted).map(|(_, it)| it.exposure);
    let mut table =
        output::table(&["STRATEGY", "EXPOSURE (h)", "OF SPREAD", "OF GREEDY", "MEAN NODES", "WAITED", "UNPLACED"]);
    for (name, summary) in summaries {
        let share_of = |other| match exposure_of(other) {
            Some(whole) if whole > 0.0 => format!("{:.1}%", 100.0 * summary.exposure / whole),
            _ => "-".into(),
        };
        table.add_row([
            format!("{name:?}").to_lowercase(),
            format!("{:.1}", summary.exposure / 3600.0),
            share_of(Name::Spread),
            share_of(Name::Greedy),
            format!("{:.1}", summary.nodes_used),
            summary.waited.to_string(),
            summary.unplaced.to_string(),
        ]);
    }
    table.trim_fmt()
}

impl Train {
    fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        // Better said now than after minutes of training.
        let folder = self.model.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(!self.model.is_dir(), "cannot write {}: it is a folder", self.model.display());
        tempfile::tempfile_in(folder).with_context(|| format!("cannot write {}", self.model.display()))?;

        let progress = output::progress("Training", self.steps.into());
        let Trained { onnx, curve } = placement::train(self.seed, self.steps, || progress.inc(1));
        progress.finish_and_clear();
        output::save(&self.model, &onnx)?;

        if self.output == Output::Json {
            for point in curve {
                let line = json!({"step": point.step, "versus_greedy": point.versus_greedy});
                output::json_line(out, &line)?;
            }
            return Ok(());
        }
        writeln!(out, "Cost as a share of greedy's, on generated workloads kept out of training\n\n STEP")?;
        let worst = curve.iter().map(|point| point.versus_greedy).fold(1.0, f64::max);
        for point in curve {
            let bar = "█".repeat((BAR_WIDTH * point.versus_greedy / worst).round() as usize);
            writeln!(out, "{:>5}  {bar} {:.1}%", point.step, 100.0 * point.versus_greedy)?;
        }
        let path = output::printable(&self.model.to_string_lossy());
        writeln!(out, "\nSaved the model to {path}")?;
        Ok(())
    }
}
