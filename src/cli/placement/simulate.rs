//! `wardkeep placement simulate`: replays a trace, and compares the strategies.

use std::{io::Write, path::PathBuf};

use clap::ValueEnum;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::Named;
use crate::{
    cli::output::{self, Output},
    placement::{self, Fleet, PROBE_SECONDS, Scorer, Strategy, Summary},
};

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
    /// Start a node only when a pod fits no other, and drain nodes that are under half full, as an autoscaler does.
    #[arg(long)]
    autoscale: bool,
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

impl Simulate {
    pub fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        let Named { trace, nodes, pods } = Named::read(&self.nodes, &self.pods)?;
        let scorer = Scorer::open(self.model.as_deref())?;
        let fleet = if self.autoscale { Fleet::Autoscaled } else { Fleet::Fixed };
        let replay = |name| {
            let strategy = match name {
                Name::Learned => Strategy::Learned(&scorer),
                Name::Greedy => Strategy::Greedy,
                Name::Spread => Strategy::Spread,
                Name::Pack => Strategy::Pack,
                Name::Random => Strategy::Random(self.seed),
            };
            strategy.replay(&trace, fleet)
        };

        if let (Some(name), Output::Json) = (self.strategy, self.output) {
            for (pod, placement) in pods.iter().zip(replay(name)?.placements) {
                let (node, start) = placement.map(|it| (&nodes[it.node], it.start)).unzip();
                output::json_line(out, &json!({"pod": pod, "node": node, "start_s": start}))?;
            }
            return Ok(());
        }
        let probe = self.probe_time.as_secs().try_into().unwrap_or(i64::MAX);
        let names = if self.strategy.is_some() { self.strategy.as_slice() } else { Name::value_variants() };
        let summaries = names.par_iter().map(|&name| {
            replay(name).map(|outcome| (name, outcome.trace.summary(&outcome.placements, probe), outcome.evictions))
        });
        let summaries: Vec<_> = summaries.collect::<Result<_, placement::Error>>()?;
        if self.output == Output::Json {
            for (name, Summary { exposure, nodes_used, waited, unplaced }, evictions) in summaries {
                let line = json!({
                    "strategy": name, "exposure_s": exposure, "nodes_used": nodes_used,
                    "waited": waited, "unplaced": unplaced, "evictions": evictions,
                });
                output::json_line(out, &line)?;
            }
            return Ok(());
        }
        writeln!(out, "{} pods on {} nodes\n\n{}\n", pods.len(), nodes.len(), comparison(&summaries, fleet))?;
        writeln!(
            out,
            "Exposure is the time that pairs of pods of different tenants share a node beyond {}.",
            self.probe_time
        )?;
        Ok(())
    }
}

fn comparison(summaries: &[(Name, Summary, usize)], fleet: Fleet) -> String {
    let exposure_of = |wanted| summaries.iter().find(|it| it.0 == wanted).map(|it| it.1.exposure);
    let header =
        ["STRATEGY", "EXPOSURE (h)", "OF SPREAD", "OF GREEDY", "MEAN NODES", "WAITED", "UNPLACED", "EVICTIONS"];
    let columns = header.len() - usize::from(fleet == Fleet::Fixed);
    let mut table = output::table(&header[..columns]);
    for (name, summary, evictions) in summaries {
        let share_of = |other| match exposure_of(other) {
            Some(whole) if whole > 0.0 => format!("{:.1}%", 100.0 * summary.exposure / whole),
            _ => "-".into(),
        };
        let cells = [
            format!("{name:?}").to_lowercase(),
            format!("{:.1}", summary.exposure / 3600.0),
            share_of(Name::Spread),
            share_of(Name::Greedy),
            format!("{:.1}", summary.nodes_used),
            summary.waited.to_string(),
            summary.unplaced.to_string(),
            evictions.to_string(),
        ];
        table.add_row(&cells[..columns]);
    }
    table.trim_fmt()
}
