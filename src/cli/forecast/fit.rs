//! `wardkeep forecast fit`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;

use super::{read, short, step};
use crate::{
    cli::output::{self, Output, printable},
    forecast::{Abstraction, Model, Rule, Settings, Signal, Solver, Source},
    formats::series::{Columns, Series},
};

/// Fewer rows than this say nothing of how a series moves.
const MIN_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct Fit {
    /// A table with a row for each step and a column for each signal (- is standard input).
    #[arg(value_name = "SERIES.csv")]
    series: PathBuf,
    /// Where to write the model.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A row is risky when this column exceeds this value, or another named column its own. May be repeated.
    ///
    /// Without it, a row is risky when the columns that are in the upper half of their range weigh more than half.
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = assignment)]
    risky_above: Vec<(String, f64)>,
    /// A column's weight, where no --risky-above is given. The others weigh 1. May be repeated.
    #[arg(long, value_name = "COLUMN=WEIGHT", value_parser = assignment, conflicts_with = "risky_above")]
    weight: Vec<(String, f64)>,
    /// The most abstract states [default: the root of the number of rows, from 16 to 64]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..=4096))]
    states: Option<u16>,
    /// How binned states are clustered into abstract ones.
    #[arg(long, value_enum, default_value_t)]
    abstraction: Abstraction,
    /// How the Markov decision process is solved.
    #[arg(long, value_enum, default_value_t)]
    solver: Solver,
    /// The seed of the clustering.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
    /// How to print.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

/// Split at the last `=`, since Grafana's columns have names like `up{job="api"}`.
fn assignment(text: &str) -> Result<(String, f64), &'static str> {
    let (column, value) = text.rsplit_once('=').ok_or("give a column, = and a number, such as latency=0.5")?;
    let value = value.trim().parse().ok().filter(|value: &f64| value.is_finite());
    Ok((column.trim().into(), value.ok_or("what follows = must be a plain number, such as 0.5")?))
}

impl Fit {
    pub fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        output::ensure_writable([&self.model], [&self.series])?;
        let named: Vec<&str> = self.risky_above.iter().chain(&self.weight).map(|(name, _)| name.as_str()).collect();
        let series = read(&self.series, Columns::AtLeast(&named))?;
        let rule = self.rule(&series).with_context(|| format!("cannot fit {}", self.series.display()))?;
        let steps: Vec<_> = series.samples.iter().map(step).collect();
        let Self { abstraction, solver, seed, .. } = self;
        let model =
            Model::fit(rule, &steps, &Settings { states: self.states.map(usize::from), abstraction, solver, seed })?;
        let instants: Vec<_> = series.samples.iter().filter_map(|sample| sample.instant).collect();
        output::save(&self.model, &model.save(&Source::new(series.units.clone(), &instants)))?;

        let (rule, rows, states) = (model.rule(), steps.len(), model.states().len());
        let risky = steps.iter().filter(|step| rule.is_risky(step.row)).count();
        let gaps = steps.iter().filter(|step| step.gap > 0).count();
        if self.output == Output::Json {
            let line = json!({
                "rows": rows, "risky_rows": risky, "gaps": gaps, "signals": series.names,
                "visited_states": model.visited(), "states": states, "policy_accuracy": model.accuracy(),
            });
            return Ok(output::json_line(out, &line)?);
        }
        let mut table = output::table(&["SIGNAL", "UNSAFE ABOVE", "WEIGHT", "UNSAFE ROWS", "EMPTY"]);
        for (column, signal) in rule.signals.iter().enumerate() {
            let count = |of: &dyn Fn(f64) -> bool| steps.iter().filter(|step| of(step.row[column])).count().to_string();
            let (above, empty) = (count(&|value| signal.is_unsafe(value)), count(&f64::is_nan));
            table.add_row([printable(&signal.name), short(signal.limit), short(signal.weight), above, empty]);
        }
        writeln!(out, "{}\n", table.trim_fmt())?;
        writeln!(
            out,
            "{risky} of {rows} rows are risky: their unsafe signals weigh more than {}.",
            short(rule.threshold)
        )?;
        if risky == 0 {
            writeln!(out, "With none to learn from, forecasts stay near zero until `predict` meets one.")?;
        }
        if gaps > 0 {
            writeln!(out, "Gaps in time, across which nothing was learned: {gaps}.")?;
        }
        let (visited, accuracy) = (model.visited(), 100.0 * model.accuracy());
        writeln!(out, "{visited} binned states were visited, and {states} abstract ones stand for them.")?;
        writeln!(out, "The policy agrees with the rule on {accuracy:.1}% of the rows.")?;
        Ok(writeln!(out, "\nSaved the model to {}", printable(&self.model.to_string_lossy()))?)
    }

    /// The named columns are the first of `series`.
    fn rule(&self, Series { names, samples, .. }: &Series) -> anyhow::Result<Rule> {
        ensure!(samples.len() >= MIN_ROWS, "it takes at least {MIN_ROWS} rows, and there are {}", samples.len());
        let signal = |(column, name): (usize, &String)| {
            let values = samples.iter().map(|sample| sample.values[column]);
            let weight = self.weight.get(column).map_or(1.0, |(_, weight)| *weight);
            ensure!(!names[..column].contains(name), "{name:?} is named twice");
            ensure!(values.clone().any(|value| !value.is_nan()), "{name:?} has no values");
            ensure!((0.0..=1e9).contains(&weight), "the weight of {name:?} is not between 0 and a billion");
            Ok(match self.risky_above.get(column) {
                Some(&(_, limit)) => Signal::limited(name, values, limit, 1.0),
                None if self.risky_above.is_empty() && weight > 0.0 => Signal::halved(name, values, weight),
                None => Signal::bystander(name, values),
            })
        };
        let signals = names.iter().enumerate().map(signal).collect::<anyhow::Result<_>>()?;
        Ok(if self.risky_above.is_empty() { Rule::weighted(signals) } else { Rule { signals, threshold: 0.0 } })
    }
}
