//! `wardkeep forecast`: fit a series, and forecast its risky rows.

mod fit;
mod predict;

use std::{io::Write, path::Path, process::ExitCode};

use anyhow::Context;

use super::output;
use crate::{
    forecast::Step,
    formats::{
        input,
        series::{self, Columns, Sample, Series},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Learn the states of a series of signals, and how one leads to another.
    Fit(fit::Fit),
    /// Give each row of a series the probability that a risky row follows soon.
    Predict(predict::Predict),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut out = output::stdout();
        match self {
            Self::Fit(fit) => fit.run(&mut out)?,
            Self::Predict(predict) => predict.run(&mut out)?,
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read(path: &Path, columns: Columns) -> anyhow::Result<Series> {
    let read = || anyhow::Ok(series::read(input::open(path)?, columns)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn step(sample: &Sample) -> Step<'_> {
    Step { row: &sample.values, gap: sample.gap }
}

/// `value` to four significant digits.
fn short(value: f64) -> String {
    match format!("{value:.3e}").parse::<f64>() {
        Ok(rounded) if rounded == 0.0 || (1e-4..1e12).contains(&rounded.abs()) => rounded.to_string(),
        Ok(rounded) if rounded.is_finite() => format!("{rounded:e}"),
        _ => "-".into(),
    }
}
