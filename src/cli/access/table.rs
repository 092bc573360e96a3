//! `wardkeep access train` and `predict`.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::Serialize;

use crate::{
    access::{
        Examples,
        table::{self, Predictor},
    },
    cli::output::{self, Output, printable},
    formats::{
        input,
        table::{Error, Row, Table},
    },
};

/// Rows in one run of the model, whose memory grows with them.
const BATCH: usize = 1024;
/// Far more than the trees and the names of their columns take.
const MAX_MODEL_BYTES: u64 = 16 << 20;

/// The arguments of `wardkeep access train`.
#[derive(clap::Args)]
pub struct Train {
    /// A CSV file with a header. Every column of numbers is a feature, and cells may be empty.
    #[arg(value_name = "TABLE.csv")]
    table: PathBuf,
    /// The column that marks misuse: 1 or 0, true or false, yes or no.
    #[arg(long, value_name = "COLUMN")]
    label: String,
    /// The ONNX file to write.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// Seeds the choice of the rows that each tree sees.
    #[arg(long, default_value_t = output::SEED)]
    seed: u64,
}

/// The arguments of `wardkeep access predict`.
#[derive(clap::Args)]
pub struct Predict {
    /// A CSV file with the columns that the model was trained on, in any order.
    #[arg(value_name = "TABLE.csv")]
    table: PathBuf,
    /// A model from `access train`.
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A table for people, or one JSON line for each row.
    #[arg(short, long, value_enum, default_value_t)]
    output: Output,
}

#[derive(Serialize)]
struct Line {
    row: usize,
    probability: f32,
}

pub fn train(arguments: &Train) -> anyhow::Result<()> {
    output::ensure_writable([&arguments.model], [&arguments.table])?;
    let fit = || {
        let table = read(&arguments.table, &[&arguments.label])?;
        let label = table.column(&arguments.label)?;
        let labels: Vec<_> = table.rows().map(|row| is_misuse(row, label)).collect::<Result<_, _>>()?;
        ensure!(labels.contains(&true) && labels.contains(&false), "it needs rows of both misuse and benign use");
        // A column without any number holds names or notes, and one without a title a row index.
        let others = table.header().enumerate().filter(|&(column, name)| column != label && !name.is_empty());
        let (features, skipped): (Vec<_>, Vec<_>) =
            others.partition(|&(column, _)| table.rows().any(|row| row.number(column).is_ok()));
        ensure!(!features.is_empty(), "it has no column of numbers beside the label");
        let mut names: Vec<_> = features.into_iter().map(|(_, name)| name).collect();
        // Ties between splits go to the earlier column.
        names.sort_unstable();
        let examples = Examples { values: values(table.rows(), &find(&table, &names)?)?, labels, weights: Vec::new() };
        let onnx = table::train(&names, &examples, arguments.seed)?;
        for (_, name) in skipped {
            output::warn(&format!("column {name} holds no numbers, and is left out"));
        }
        Ok((onnx, format!("Trained on {} rows of {}.", examples.labels.len(), names.join(", "))))
    };
    let (onnx, summary) = fit().with_context(|| format!("cannot train on {}", arguments.table.display()))?;
    output::save(&arguments.model, &onnx)?;
    eprintln!("{}", printable(&summary));
    Ok(())
}

pub fn predict(arguments: &Predict) -> anyhow::Result<()> {
    let load = || anyhow::Ok(Predictor::load(&input::read_at_most(&arguments.model, MAX_MODEL_BYTES)?)?);
    let predictor = load().with_context(|| format!("cannot read {}", arguments.model.display()))?;
    let predict = || {
        let table = read(&arguments.table, &predictor.columns())?;
        let (columns, mut rows, mut probabilities) = (find(&table, &predictor.columns())?, table.rows(), Vec::new());
        while rows.len() > 0 {
            probabilities.extend(predictor.probabilities(&values(rows.by_ref().take(BATCH), &columns)?)?);
        }
        anyhow::Ok(probabilities)
    };
    let probabilities = predict().with_context(|| format!("cannot read {}", arguments.table.display()))?;
    ensure!(!probabilities.is_empty(), "{} has no rows", arguments.table.display());
    let mut lines = (1..).zip(probabilities).map(|(row, probability)| Line { row, probability });

    let mut out = output::stdout();
    match arguments.output {
        Output::Json => lines.try_for_each(|line| output::json_line(&mut out, &line))?,
        Output::Table => {
            let mut table = output::table(&["ROW", "PROBABILITY"]);
            table.add_rows(lines.map(|line| [line.row.to_string(), format!("{:.3}", line.probability)]));
            writeln!(out, "{}", table.trim_fmt())?;
        }
    }
    Ok(out.flush()?)
}

fn read(path: &Path, expected: &[&str]) -> Result<Table, Error> {
    Table::read(input::open(path)?, expected)
}

fn is_misuse(row: Row<'_>, column: usize) -> Result<bool, Error> {
    match (row.number(column).ok(), row.text(column).to_ascii_lowercase().as_str()) {
        (Some(1.0), _) | (_, "true" | "yes") => Ok(true),
        (Some(0.0), _) | (_, "false" | "no") => Ok(false),
        _ => Err(row.invalid(column, "is not 1 or 0, true or false, yes or no")),
    }
}

fn find(table: &Table, names: &[&str]) -> Result<Vec<usize>, Error> {
    names.iter().map(|name| table.column(name)).collect()
}

/// The cells of `columns`, row after row, with NaN for an empty one.
fn values<'a>(rows: impl ExactSizeIterator<Item = Row<'a>>, columns: &[usize]) -> Result<Vec<f32>, Error> {
    let mut values = Vec::with_capacity(rows.len() * columns.len());
    for row in rows {
        for &column in columns {
            let number = if row.text(column).is_empty() { f64::NAN } else { row.number(column)? };
            values.push((number as f32).clamp(f32::MIN, f32::MAX));
        }
    }
    Ok(values)
}
