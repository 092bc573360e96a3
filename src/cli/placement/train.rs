//! `wardkeep placement train`: trains or fine-tunes the scorer, and plots its learning curve.

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use serde_json::json;

use super::Named;
use crate::{
    cli::{
        output::{self, Output},
        plot::Chart,
    },
    placement::{Course, Trained},
};

#[derive(clap::Args)]
pub struct Train {
    /// Where to write the model.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// With --pods: fine-tune the built-in model on this trace, which `placement export` can record.
    #[arg(long, value_name = "CSV", requires = "pods")]
    nodes: Option<PathBuf>,
    /// The trace's pods.
    #[arg(long, value_name = "CSV", requires = "nodes")]
    pods: Option<PathBuf>,
    /// How many gradient steps to take. By default as many as the built-in model took, or 100 on a trace.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// The seed of the workloads and the exploration.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// Also draw the learning curve in this SVG file.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// How to print the learning curve.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

impl Train {
    pub fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        output::ensure_writable(self.plot.iter().chain([&self.model]), self.nodes.iter().chain(&self.pods))?;
        let own = self.nodes.zip(self.pods).map(|(nodes, pods)| Named::read(&nodes, &pods)).transpose()?;
        let (course, title) = match &own {
            None => (Course::Generated, "Cost on generated workloads kept out of training"),
            Some(own) => {
                let course =
                    Course::on(&own.trace).context("to learn from, a trace needs two tenants and two nodes")?;
                (course, "Cost on samples of the trace")
            }
        };

        let steps = self.steps.unwrap_or(course.steps());
        let progress = output::progress("Training", steps.into());
        let Trained { onnx, curve, kept } = course.train(self.seed, steps, || progress.inc(1));
        progress.finish_and_clear();
        output::save(&self.model, &onnx)?;

        let chart = Chart::new(title, "step", "% of greedy's")
            .line("learned", curve.iter().map(|point| (point.step.into(), 100.0 * point.versus_greedy)))
            .line("greedy", [(0.0, 100.0), (steps.into(), 100.0)]);
        self.plot.iter().try_for_each(|path| chart.save(path))?;
        if self.output == Output::Json {
            for point in curve {
                let line =
                    json!({"step": point.step, "versus_greedy": point.versus_greedy, "kept": point.step == kept.step});
                output::json_line(out, &line)?;
            }
            return Ok(());
        }
        let [first, last] = [curve[0], kept].map(|point| 100.0 * point.versus_greedy);
        writeln!(out, "{}\nFrom {first:.1}% of greedy's to {last:.1}% at step {}.", chart.text(), kept.step)?;
        writeln!(out, "Saved the model to {}", output::printable(&self.model.to_string_lossy()))?;
        Ok(())
    }
}
