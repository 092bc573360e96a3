//! `wardkeep forecast predict`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use serde::Serialize;

use super::{read, short, step};
use crate::{
    cli::{
        output::{self, Output, printable},
        plot::Chart,
    },
    forecast::{Model, Skill, Source},
    formats::{
        input,
        series::{Columns, Series},
    },
};

/// Anything past this is some other file.
const MAX_MODEL_BYTES: u64 = 64 << 20;
/// A chart has about this many points across; more rows are drawn as the greatest of each run.
const CHART_POINTS: usize = 600;
/// How many signals describe a state, and how many of the tree's leaves are listed.
const SHOWN: usize = 4;

#[derive(clap::Args)]
pub struct Predict {
    /// A table with the columns that the model was fitted to, at the same interval (- is standard input).
    #[arg(value_name = "SERIES.csv")]
    series: PathBuf,
    /// A model from `forecast fit`. It goes on learning from each row, and the file is left as it is.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// How many rows ahead to look.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2000))]
    steps: u16,
    /// Also draw the forecasts and the risky rows, as an SVG file.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Also draw how often risk followed each level of forecast, as an SVG file.
    #[arg(long, value_name = "FILE")]
    calibration: Option<PathBuf>,
    /// How to print. JSON has a line for every row.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<&'a str>,
    risky: bool,
    probability: f64,
}

impl Predict {
    pub fn run(self, out: &mut impl Write) -> anyhow::Result<()> {
        output::ensure_writable(self.plot.iter().chain(&self.calibration), [&self.series, &self.model])?;
        let (mut model, source) = load(&self.model).with_context(|| format!("cannot load {}", self.model.display()))?;
        let names: Vec<&str> = model.rule().signals.iter().map(|signal| signal.name.as_str()).collect();
        let series = read(&self.series, Columns::Only(&names))?;
        check_units(&series, &source).with_context(|| format!("cannot forecast {}", self.series.display()))?;
        let mut samples = series.samples;
        samples[0].gap = source.gap_until(samples[0].instant);
        let seen = samples.iter().take_while(|sample| source.reaches(sample.instant)).count();
        if seen > 0 {
            output::warn(&format!(
                "{seen} rows are no later than the fit's last, so their forecasts use hindsight and are not scored"
            ));
        }
        let (steps, progress) = (usize::from(self.steps), output::progress("Forecasting", samples.len() as u64));
        let forecast = |sample| {
            model.observe(step(sample));
            (model.rule().is_risky(&sample.values), model.tree(steps).probability)
        };
        let rows: Vec<(bool, f64)> = progress.wrap_iter(samples.iter()).map(forecast).collect();
        progress.finish_and_clear();

        let (timeline, skill) = (timeline(&rows, steps), Skill::of(&rows[seen..], steps));
        if let Some(path) = &self.plot {
            timeline.save(path)?;
        }
        if let Some(path) = &self.calibration {
            calibration(skill.as_ref().context("--calibration needs more rows after the fit's last than --steps")?)
                .save(path)?;
        }
        if self.output == Output::Json {
            let mut lines: Vec<_> = samples.iter().zip(rows).collect();
            lines.sort_by_key(|(sample, _)| sample.row);
            for (sample, (risky, probability)) in lines {
                let probability = (1e6 * probability).round() / 1e6;
                output::json_line(out, &Line { time: sample.time.as_deref(), risky, probability })?;
            }
            return Ok(());
        }
        writeln!(out, "{}", timeline.text())?;
        if let Some(skill) = skill {
            write_skill(out, &skill)?;
        }
        let latest = samples.last().and_then(|sample| sample.time.as_deref());
        write_outlook(out, &model, steps, &latest.map_or("the last row".into(), printable))
    }
}

fn check_units(series: &Series, source: &Source) -> anyhow::Result<()> {
    let words = |unit: &str| if unit.is_empty() { "no unit".into() } else { format!("the unit {unit}") };
    for ((name, unit), fitted) in series.names.iter().zip(&series.units).zip(&source.units) {
        if let Some((unit, fitted)) = unit.as_deref().zip(fitted.as_deref()).filter(|(unit, fitted)| unit != fitted) {
            let (unit, fitted) = (words(unit), words(fitted));
            bail!("{name:?} has {unit}, and was fitted with {fitted}; export both files as plain numbers");
        }
    }
    Ok(())
}

fn load(path: &Path) -> anyhow::Result<(Model, Source)> {
    Ok(Model::load(&input::read_at_most(path, MAX_MODEL_BYTES)?)?)
}

fn timeline(rows: &[(bool, f64)], steps: usize) -> Chart {
    let run = rows.len().div_ceil(CHART_POINTS);
    let greatest = |of: fn(&(bool, f64)) -> f64| {
        rows.chunks(run)
            .enumerate()
            .map(move |(at, rows)| ((at * run + 1) as f64, rows.iter().map(of).fold(0.0, f64::max)))
    };
    // Risky rows hang below the axis, where they hide no forecast.
    Chart::new(&format!("Probability of a risky row among the next {steps}"), "row", "probability")
        .line("forecast", greatest(|row| row.1))
        .line("risky rows (below 0)", greatest(|row| row.0.into()).map(|(row, risky)| (row, -0.1 - 0.1 * risky)))
}

fn calibration(skill: &Skill) -> Chart {
    Chart::new("Calibration", "forecast", "share that risk followed")
        .line("observed", skill.calibration.iter().map(|band| (band.forecast, band.observed)))
        .line("ideal", [(0.0, 0.0), (1.0, 1.0)])
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn write_skill(out: &mut impl Write, skill: &Skill) -> anyhow::Result<()> {
    let Skill { judged, brier, persistence, base_rate, calibration } = skill;
    writeln!(out, "Brier score over {judged} rows, where lower is better: {brier:.4}")?;
    writeln!(out, "Persistence scores {persistence:.4}, and the base rate known in hindsight {base_rate:.4}.\n")?;
    let mut table = output::table(&["FORECAST", "RISK FOLLOWED", "ROWS"]);
    for band in calibration {
        table.add_row([percent(band.forecast), percent(band.observed), band.rows.to_string()]);
    }
    Ok(writeln!(out, "{}\n", table.trim_fmt())?)
}

fn write_outlook(out: &mut impl Write, model: &Model, steps: usize, after: &str) -> anyhow::Result<()> {
    let (tree, signals) = (model.tree(steps), &model.rule().signals);
    let name = |signal: usize| printable(&signals[signal].name);
    let describe = |state: usize| {
        let state = &model.states()[state];
        let shown = state.raised.iter().copied().chain((0..signals.len()).filter(|it| !state.raised.contains(it)));
        let mark = |signal| if state.raised.contains(&signal) { " (unsafe)" } else { "" };
        let value = |signal: usize| format!("{} ≈ {}{}", name(signal), short(state.typical[signal]), mark(signal));
        shown.take(SHOWN).map(value).collect::<Vec<_>>().join(", ")
    };
    writeln!(out, "After {after}, a risky row follows within {steps} with probability {}.", percent(tree.probability))?;
    let drivers = model.drivers(&tree).into_iter().take(SHOWN);
    let drivers: Vec<_> = drivers.map(|(signal, share)| format!("{} ({})", name(signal), percent(share))).collect();
    writeln!(out, "Signals that would be unsafe, by share of that: {}\n", drivers.join(", "))?;

    let mut leaves = output::table(&["PROBABILITY", "FIRST RISKY STATE"]);
    tree.leaves.iter().take(SHOWN).for_each(|&(leaf, chance)| _ = leaves.add_row([percent(chance), describe(leaf)]));
    let mut path = output::table(&["STEP", &format!("LIKELIEST PATH ({})", percent(tree.path_probability))]);
    for (ahead, &state) in tree.path.iter().enumerate() {
        if ahead == 0 || ahead + 1 == tree.path.len() || state != tree.path[ahead - 1] {
            path.add_row([if ahead == 0 { "now".into() } else { format!("+{ahead}") }, describe(state)]);
        }
    }
    Ok(writeln!(out, "{}\n\n{}", leaves.trim_fmt(), path.trim_fmt())?)
}
