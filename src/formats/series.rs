//! Reads signals over time from a table, as Grafana and spreadsheets export them: a row a step, a column a signal.

mod time;

use std::{io::Read, sync::LazyLock};

use regex::Regex;

use super::table::{self, Row, Table};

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
    let clock = time::columns(&table, &columns);
    // A column with no name is the row number that pandas and R write.
    let is_index = |column: usize| header[column].is_empty() || column == 0 && time::starts_with_counter(&table);
    let others = (0..header.len()).filter(|it| !columns.contains(it) && !clock.contains(it) && !is_index(*it));
    let (numbers, texts): (Vec<_>, Vec<_>) = others.partition(|&column| holds_numbers(&table, column));
    if let Columns::AtLeast(_) = wanted {
        for column in numbers {
            // A model finds its columns by name, so no two may share one.
            columns.push(table.column(header[column])?);
        }
    }
    match columns.len() {
        0 => return Err(Error::NoSignals),
        count if count > MAX_SIGNALS => return Err(Error::TooWide(count)),
        _ => {}
    }

    let mut units = vec![None; columns.len()];
    let sample = |(index, row)| {
        let values = columns.iter().zip(&mut units).map(|(&column, unit)| value(row, column, unit));
        let time = (!clock.is_empty()).then(|| time::text(row, &clock));
        Ok(Sample { row: index, time, gap: 0, values: values.collect::<Result<_, table::Error>>()? })
    };
    let mut samples = table.rows().enumerate().map(sample).collect::<Result<Vec<_>, Error>>()?;
    if !clock.is_empty() {
        let times = time::read(&table, &clock)?;
        if let Some(&label) = texts.iter().find(|&&column| stacks_series(&table, column, &times)) {
            return Err(Error::Stacked(header[label].into()));
        }
        if time::is_out_of_order(&times) {
            samples.sort_by(|a, b| times[a.row].total_cmp(&times[b.row]));
        }
        let gaps = time::gaps(samples.iter().map(|sample| times[sample.row]));
        samples.iter_mut().zip(gaps).for_each(|(sample, gap)| sample.gap = gap);
    }
    Ok(Series { names: columns.iter().map(|&column| header[column].into()).collect(), samples })
}

fn is_missing(text: &str) -> bool {
    MISSING.iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// A cell's number and what follows it, such as `%` or `ms`.
fn split_unit(text: &str) -> (&str, &str) {
    static UNIT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(.*\d)\s*([\p{L}%°€][\p{L}/%]{0,11})$").expect("the pattern is valid"));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn series(text: &str) -> Result<Series, String> {
        read(text.as_bytes(), Columns::AtLeast(&[])).map_err(|error| error.to_string())
    }

    #[test]
    fn exported_forms_read_alike() {
        for text in [
            "time,load\n0,1.125\n300,\n600,0.5\n1500,3\n",
            "sep=,\r\n\"Time\",\"load\"\r\n2026-03-01 00:00:00,1.125%\r\n2026-03-01 00:05:00,null\r\n\
             2026-03-01 00:10:00,0.5%\r\n2026-03-01 00:25:00,3%\r\n",
            "Zeit;load\n28.02.2026 23:55;1,125\n01.03.2026 00:00;#N/A\n01.03.2026 00:05;0,5\n01.03.2026 00:20;3\n",
            "ts;load\n1772323200000;1.125\n1772323500000;NaN\n1772323800000;0.5\n1772324700000;3\n",
            "when\tload\n1/31/26 11:55 PM\t1,125\n2/1/26 12:00 AM\t\n2/1/26 12:05 AM\t0,5\n2/1/26 12:20 AM\t3\n",
            "load,host,at\n3,10.0.0.1,2026-03-01T00:25:00Z\n0.5,10.0.0.1,2026-03-01T01:10:00+01:00\n\
             -,10.0.0.1,2026-03-01T00:05:00Z\n1.125,10.0.0.1,2026-03-01T00:00:00.000Z\n",
            ",Date,Time,load\n0,1 Mar 2026,23:55,1.125 ms\n1,2 Mar 2026,0:00,\n2,2 Mar 2026,0:05,0.5 ms\n\
             3,2 Mar 2026,0:20,3 ms\n",
            "id,time,load\n1,0,1.125\n2,300,\n3,600,0.5\n4,1500,3\n",
            "minute,load\n0,1.125\n5,\n10,0.5\n25,3\n",
            "stamp,load\n1772323200,1.125\n1772323500,\n1772323800,.5\n1772324700,3e0\n",
        ] {
            let Series { names, samples } = series(text).expect(text);
            let samples: Vec<_> = samples.iter().map(|sample| (sample.gap, &sample.values)).collect();
            let expected = r#"["load"] [(0, [1.125]), (0, [NaN]), (0, [0.5]), (2, [3.0])]"#;
            assert_eq!(format!("{names:?} {samples:?}"), expected, "{text}");
        }
    }

    #[test]
    fn a_series_needs_no_time_and_may_be_infinite() {
        let series = series("response_time,errors\n5,0\n+Inf,1\n").unwrap();
        assert_eq!(series.names, ["response_time", "errors"]);
        assert_eq!((&series.samples[1].values, &series.samples[1].time), (&vec![f64::INFINITY, 1.0], &None));
    }

    #[test]
    fn a_negative_number_is_no_date_and_a_lone_ramp_is_a_signal() {
        assert_eq!(series("drift,load\n-12.0512,1\n3,2\n").unwrap().names, ["drift", "load"]);
        assert_eq!(series("load\n1\n2\n3\n4\n").unwrap().names, ["load"]);
        assert_eq!(series("load,time\n1,1\n2,2\n4,3\n3,4\n").unwrap().names, ["load"]);
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        for (text, message) in [
            ("time,load\n", "it has a header but no rows"),
            ("2026-03-01 00:00,1\n2026-03-01 00:05,2\n", "its first row holds values"),
            ("time,host\n1,a\n2,b\n", "it has no column of numbers"),
            ("time,load\n1,5\n2,high\n3,6\n", "line 3: load \"high\" is not a number"),
            ("time,load\n1,900 ms\n2,1.2 s\n", "line 3: load \"1.2 s\" is not in the unit"),
            ("time,load\n2026-03-01 00:00,1\nsoon,2\n", "line 3: time \"soon\" is not a time"),
            ("time,pod,load\n1,a,5\n1,b,6\n2,a,5\n2,b,6\n", "its times repeat, for different values of \"pod\""),
            ("time,load,Load\n1,5,6\n", "line 1: two columns are called"),
        ] {
            let error = series(text).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
