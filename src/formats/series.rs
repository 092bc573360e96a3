//! Reads signals over time from a table, as Grafana and spreadsheets export them: a row a step, a column a signal.

mod clock;
#[cfg(test)]
mod tests;
mod time;

use std::{collections::HashSet, io::Read, sync::LazyLock};

use regex::Regex;

use super::table::{self, Row, Table, pattern};

const MAX_SIGNALS: usize = 256;
/// What exports put where there is no value, in any case.
const MISSING: [&str; 14] =
    ["", "-", "--", "–", "—", "null", "nan", "na", "n/a", "#n/a", "none", "undefined", "no data", "#div/0!"];

/// A series could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not a sound table.
    #[error(transparent)]
    Table(#[from] table::Error),
    /// The first row is data.
    #[error("its first row holds values; add a row above it that names the columns")]
    NoHeader,
    /// There is only a header.
    #[error("it has a header but no rows")]
    NoRows,
    /// Nothing was measured.
    #[error("it has no column of numbers, other than time")]
    NoSignals,
    /// Too much was.
    #[error("it has {0} columns of numbers, and the most is {MAX_SIGNALS}")]
    TooWide(usize),
    /// Several series are stacked in one column.
    #[error("its times repeat, for different values of {0:?}; give each of those a column of its own")]
    Stacked(String),
}

/// Which columns to read.
#[derive(Clone, Copy)]
pub enum Columns<'a> {
    /// These, in this order.
    Only(&'a [&'a str]),
    /// These, and then every other that holds numbers.
    AtLeast(&'a [&'a str]),
}

/// Signals over time.
#[derive(Debug)]
pub struct Series {
    /// The signals, as the header calls them.
    pub names: Vec<String>,
    /// What follows each signal's numbers, such as `ms` or nothing. Zeros alone leave it unknown.
    pub units: Vec<Option<String>>,
    /// The rows, the earliest first.
    pub samples: Vec<Sample>,
}

/// One row.
#[derive(Debug)]
pub struct Sample {
    /// Its place among the file's rows, from 0.
    pub row: usize,
    /// Its time as written, if there is a column for that.
    pub time: Option<String>,
    /// That time in Unix seconds, if it has a sure date.
    pub instant: Option<f64>,
    /// How many steps are missing before it.
    pub gap: usize,
    /// A value for each signal, NaN where there is none.
    pub values: Vec<f64>,
}

/// Reads all of `source`.
pub fn read(source: impl Read, wanted: Columns) -> Result<Series, Error> {
    let (Columns::Only(named) | Columns::AtLeast(named)) = wanted;
    let table = Table::read(source, named)?;
    let header: Vec<&str> = table.header().collect();
    if header.iter().all(|title| title.parse::<f64>().is_ok() || time::is_time(title)) {
        return Err(Error::NoHeader);
    }
    let mut columns = named.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>()?;
    if table.rows().len() == 0 {
        return Err(Error::NoRows);
    }
    let clock = clock::columns(&table, &columns);
    // A column with no name is the row number that pandas and R write.
    let is_index = |column: usize| header[column].is_empty() || column == 0 && clock::starts_with_counter(&table);
    let others = (0..header.len()).filter(|it| !columns.contains(it) && !clock.contains(it) && !is_index(*it));
    let (numbers, texts): (Vec<_>, Vec<_>) = others.partition(|&column| holds_numbers(&table, column));
    if let Columns::AtLeast(_) = wanted {
        for &column in &numbers {
            // A model finds its columns by name, so no two may share one.
            columns.push(table.column(header[column])?);
        }
    }
    match columns.len() {
        0 => return Err(Error::NoSignals),
        count if count > MAX_SIGNALS => return Err(Error::TooWide(count)),
        _ => {}
    }

    columns.iter().try_for_each(|&column| refuse_unclear_commas(&table, column))?;

    let (mut units, mut samples) = (vec![None; columns.len()], Vec::new());
    for row in table.rows() {
        let mut push = |time, values| samples.push(Sample { row: samples.len(), time, instant: None, gap: 0, values });
        if clock.is_empty() {
            // With no time, a row's place is all that says when it was.
            (0..row.empty_above()).for_each(|_| push(None, vec![f64::NAN; columns.len()]));
        }
        let values = columns.iter().zip(&mut units).map(|(&column, unit)| value(row, column, unit));
        push((!clock.is_empty()).then(|| time::text(row, &clock)), values.collect::<Result<_, _>>()?);
    }
    if !clock.is_empty() {
        let (times, are_instants) = time::read(&table, &clock)?;
        let stacks = |column: &&usize| stacks_series(&table, **column, &times);
        let id = || numbers.iter().filter(stacks).find(|&&column| is_id(&table, column, &times));
        if let Some(&label) = texts.iter().find(stacks).or_else(id) {
            return Err(Error::Stacked(header[label].into()));
        }
        samples.iter_mut().zip(&times).for_each(|(sample, &time)| sample.instant = are_instants.then_some(time));
        if time::is_out_of_order(&times) {
            samples.sort_by(|a, b| times[a.row].total_cmp(&times[b.row]));
        }
        let gaps = time::gaps(samples.iter().map(|sample| times[sample.row]));
        samples.iter_mut().zip(gaps).for_each(|(sample, gap)| sample.gap = gap);
    }
    let units = units.into_iter().map(|unit| unit.map(String::from)).collect();
    Ok(Series { names: columns.iter().map(|&column| header[column].into()).collect(), units, samples })
}

fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// A cell's number and what follows it, such as `%` or `ms`.
fn split_unit(text: &str) -> (&str, &str) {
    static UNIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*\d)\s*([\p{L}%°€][\p{L}/%]{0,11})$"));
    let parts = (!text.ends_with(|it: char| it.is_ascii_digit())).then(|| UNIT.captures(text)).flatten();
    parts.map_or((text, ""), |parts| {
        let (_, [number, unit]) = parts.extract();
        (number, unit)
    })
}

/// Whether most of the cells that are filled hold numbers, so that one that does not is a mistake to report.
fn holds_numbers(table: &Table, column: usize) -> bool {
    let is_number = |text: &str| {
        let (number, _) = split_unit(text);
        let digits = number
            .trim_start_matches(['-', '+'])
            .chars()
            .all(|it| it.is_ascii_digit() || ".,'’".contains(it) || it.is_whitespace());
        // An address or a version has digits and points too.
        number.parse::<f64>().is_ok() || digits && number.rsplit('.').nth(2).is_none_or(|_| number.contains(','))
    };
    let cells = table.rows().map(|row| row.text(column)).filter(|text| !is_missing(text));
    cells.map(|text| if is_number(text) { 1 } else { -1 }).sum::<i64>() > 0
}

/// Commas and semicolons between cells hint at what a comma in a number is. Tabs and bars do not.
fn refuse_unclear_commas(table: &Table, column: usize) -> Result<(), table::Error> {
    static UNCLEAR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?[1-9]\d{0,2},\d{3}$"));
    let number = |row: Row| split_unit(row.text(column)).0.to_owned();
    let filled = || table.rows().filter(|&row| !is_missing(row.text(column)) && number(row) != "0");
    match filled().next() {
        Some(row) if !b",;".contains(&table.delimiter()) && filled().all(|row| UNCLEAR.is_match(&number(row))) => {
            Err(row.invalid(column, "is ambiguous, as its comma may mark decimals or thousands; export plain numbers"))
        }
        _ => Ok(()),
    }
}

/// `unit` is that of the column's first value. Zero is the same in any.
fn value<'a>(row: Row<'a>, column: usize, unit: &mut Option<&'a str>) -> Result<f64, table::Error> {
    if is_missing(row.text(column)) {
        return Ok(f64::NAN);
    }
    // Prometheus divides by zero.
    if let Some(infinite) = row.text(column).parse().ok().filter(|it: &f64| it.is_infinite()) {
        return Ok(infinite);
    }
    let (number, own) = split_unit(row.text(column));
    let number = row.number_in(column, number)?;
    if number != 0.0 && *unit.get_or_insert(own) != own {
        let problem =
            "is not in the unit of the rows above; export plain numbers (in Grafana, turn off Formatted data)";
        return Err(row.invalid(column, problem));
    }
    Ok(number)
}

/// Whether many rows share a time and differ in the text of `column`.
fn stacks_series(table: &Table, column: usize, times: &[f64]) -> bool {
    let mut rows: Vec<_> = times.iter().zip(table.rows()).map(|(time, row)| (*time, row.text(column))).collect();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    3 * rows.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1).count() > rows.len()
}

/// Whether `column` has each of its values once at most times. A signal under a coarse clock repeats, or has many.
fn is_id(table: &Table, column: usize, times: &[f64]) -> bool {
    let pairs: HashSet<_> =
        times.iter().zip(table.rows()).map(|(time, row)| (time.to_bits(), row.text(column))).collect();
    let (instants, ids): (HashSet<_>, HashSet<_>) = pairs.iter().copied().unzip();
    20 * pairs.len() >= 19 * times.len() && instants.len() * ids.len() <= 2 * times.len()
}
