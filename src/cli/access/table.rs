//! `wardkeep access train` and `predict`.

use std::{
    fs,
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
        let examples = Examples { values: values(&table, &names)?, labels, weights: Vec::new() };
        let onnx = table::train(&names, &examples, arguments.seed)?;
        for (_, name) in skipped {
            eprintln!("wardkeep: column {} holds no numbers, and is left out", printable(name));
        }
        Ok((onnx, format!("Trained on {} rows of {}.", examples.labels.len(), names.join(", "))))
    };
    let (onnx, summary) = fit().with_context(|| format!("cannot train on {}", arguments.table.display()))?;
    output::save(&arguments.model, &onnx)?;
    eprintln!("{}", printable(&summary));
    Ok(())
}

pub fn predict(arguments: &Predict) -> anyhow::Result<()> {
    let load = || anyhow::Ok(Predictor::load(&fs::read(&arguments.model)?)?);
    let predictor = load().with_context(|| format!("cannot read {}", arguments.model.display()))?;
    let columns = predictor.columns();
    let values = read(&arguments.table, &columns).and_then(|table| values(&table, &columns));
    let values = values.with_context(|| format!("cannot read {}", arguments.table.display()))?;
    ensure!(!values.is_empty(), "{} has no rows", arguments.table.display());
    let mut lines = (1..).zip(predictor.probabilities(&values)?).map(|(row, probability)| Line { row, probability });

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

/// The cells of the columns called `names`, row after row, with NaN for an empty one.
fn values(table: &Table, names: &[&str]) -> Result<Vec<f32>, Error> {
    let columns: Vec<_> = names.iter().map(|name| table.column(name)).collect::<Result<_, _>>()?;
    let cell = |row: Row<'_>, column| match row.text(column) {
        "" => Ok(f32::NAN),
        _ => row.number(column).map(|number| (number as f32).clamp(f32::MIN, f32::MAX)),
    };
    table.rows().flat_map(|row| columns.iter().map(move |&column| cell(row, column))).collect()
}
