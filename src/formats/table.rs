//! Reads a CSV file with a header, as people and spreadsheets save it.
//!
//! Cells may be parted by commas, semicolons, tabs or bars. Titles above the header, empty rows, a repeated header and
//! spaces around cells are passed over. Column names match whatever their case, and `_`, `-` and a space are alike.

use std::{
    cmp::Reverse,
    io::{self, Read},
    sync::{LazyLock, OnceLock},
};

use csv::{ByteRecord, StringRecord};
use regex::Regex;

const MAX_MIB: u64 = 256;
const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many rows.
const HEAD: usize = 30;
/// What spreadsheets call a last row of sums. Names in Kubernetes have no capitals.
const TOTALS: [&str; 5] = ["Total", "Totals", "TOTAL", "Grand Total", "Sum"];

/// A table could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The source failed.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// The whole table is held in memory.
    #[error("it is larger than {MAX_MIB} MiB")]
    TooLarge,
    /// There is not even a header.
    #[error("it is empty")]
    Empty,
    /// The header lacks a column.
    #[error("the header on line {line} has no column {name:?}")]
    NoColumn {
        /// The header's line.
        line: u64,
        /// The column asked for.
        name: String,
    },
    /// One line is at fault.
    #[error("line {line}: {problem}")]
    Line {
        /// Counted from 1.
        line: u64,
        /// What is wrong there.
        problem: String,
    },
}

/// A header and the rows below it.
pub struct Table {
    header: StringRecord,
    rows: Vec<StringRecord>,
    /// By row, how many rows of empty cells were passed over just above it.
    empty_above: Vec<usize>,
    delimiter: u8,
    /// By column, whether a comma is its decimal mark.
    decimal_comma: Vec<OnceLock<bool>>,
}

/// One row of a [`Table`]. Columns are numbered as in its header.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    cells: &'a StringRecord,
}

impl Table {
    /// Reads all of `source`. The names in `expected`, if any, help to tell the header from a title.
    pub fn read(source: impl Read, expected: &[&str]) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        if source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)? as u64 > MAX_MIB << 20 {
            return Err(Error::TooLarge);
        }
        let (delimiter, titles) = find_header(&bytes, expected).ok_or(Error::Empty)?;
        let mut records = records(&bytes, delimiter).skip(titles).map(|record| {
            let line = record.position().map_or(0, csv::Position::line);
            let problem = "this is not UTF-8 text; save the file as CSV UTF-8";
            let mut record =
                StringRecord::from_byte_record(record).map_err(|_| Error::Line { line, problem: problem.into() })?;
            record.trim();
            Ok::<_, Error>(record)
        });
        let mut header = records.next().ok_or(Error::Empty)??;
        header.truncate(width(&header));
        let place = |row: &StringRecord| row.position().map_or(0, csv::Position::record) as usize;
        let (mut rows, mut empty_above, mut above) = (Vec::new(), Vec::new(), place(&header));
        for row in records {
            let row = row?;
            let empty = place(&row) - std::mem::replace(&mut above, place(&row)) - 1;
            if width(&row) > header.len() {
                let problem = format!("{} cells, but the header has {}", width(&row), header.len());
                return Err(Error::Line { line: line(&row), problem });
            }
            if !row.iter().take(header.len()).eq(&header) {
                rows.push(row);
                empty_above.push(empty);
            }
        }
        if let Some(last) = rows.last().filter(|row| TOTALS.contains(&&row[0])) {
            return Err(Error::Line { line: line(last), problem: "this looks like a row of totals; delete it".into() });
        }
        let decimal_comma = vec![OnceLock::new(); header.len()];
        Ok(Self { header, rows, empty_above, delimiter, decimal_comma })
    }

    /// The columns' names.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.header.iter()
    }

    /// The number of the one column called `name`.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let line = line(&self.header);
        let mut found = self.header().enumerate().filter(|(_, title)| same_name(title.as_bytes(), name));
        match (found.next(), found.next()) {
            (Some((column, _)), None) => Ok(column),
            (None, _) => Err(Error::NoColumn { line, name: name.into() }),
            _ => Err(Error::Line { line, problem: format!("two columns are called {name:?}") }),
        }
    }

    /// The rows below the header.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.iter().map(|cells| Row { table: self, cells })
    }

    /// For each of [`Table::rows`], how many rows of empty cells stood just above it. A blank line is no row.
    pub fn empty_above(&self) -> &[usize] {
        &self.empty_above
    }

    /// What parts the cells.
    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// The column's first mark that cannot part thousands decides. With none, it is the comma between semicolons.
    fn has_decimal_comma(&self, column: usize) -> bool {
        static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(^[-+]?0?|\d{4})[.,]\d+[^.,]*$|[.,](\d\d?|\d{4,})([^\d.,][^.,]*)?$")
                .expect("the pattern is valid")
        });
        *self.decimal_comma[column].get_or_init(|| {
            let mut cells = self.rows().map(|row| row.text(column)).filter(|text| text.contains(['.', ',']));
            cells.find_map(|text| DECIMAL.find(text)).map_or(self.delimiter == b';', |it| it.as_str().contains(','))
        })
    }
}

impl<'a> Row<'a> {
    /// A cell, empty if the row ends before it.
    pub fn text(self, column: usize) -> &'a str {
        self.cells.get(column).unwrap_or_default()
    }

    /// A cell as a finite number. Thousands may be grouped, and a column may have the comma as its decimal mark.
    pub fn number(self, column: usize) -> Result<f64, Error> {
        self.number_in(column, self.text(column))
    }

    /// As [`Row::number`], for `text`, which is a part of the cell.
    pub fn number_in(self, column: usize, text: &str) -> Result<f64, Error> {
        static GROUPED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d+)?$").expect("the pattern is valid"));
        static POINT_OR_GROUP: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^[-+]?[1-9]\d{0,2}\.\d{3}$").expect("the pattern is valid"));

        let parse = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let ungrouped = |text: &str| GROUPED.is_match(text).then(|| parse(&text.replace(is_group_mark, "")))?;
        let swap_marks = |it| match it {
            ',' => '.',
            '.' => ',',
            other => other,
        };
        let number = if !self.table.has_decimal_comma(column) {
            parse(text).or_else(|| ungrouped(text))
        } else if POINT_OR_GROUP.is_match(text) {
            return Err(
                self.invalid(column, "is ambiguous where a comma may be the decimal mark; write it with no point")
            );
        } else {
            parse(text).or_else(|| {
                let swapped: String = text.chars().map(swap_marks).collect();
                parse(&swapped).or_else(|| ungrouped(&swapped))
            })
        };
        number.ok_or_else(|| self.invalid(column, "is not a number"))
    }

    /// An error that names this line, the column and its value, followed by `problem`.
    pub fn invalid(self, column: usize, problem: &str) -> Error {
        let name = self.table.header.get(column).unwrap_or_default();
        let problem = match self.text(column) {
            "" => format!("{name} is empty"),
            value => format!("{name} {:?} {problem}", value.chars().take(60).collect::<String>()),
        };
        Error::Line { line: line(self.cells), problem }
    }
}

fn is_group_mark(mark: char) -> bool {
    matches!(mark, ',' | '\'' | '’') || mark.is_whitespace()
}

/// The rows that hold anything.
fn records(bytes: &[u8], delimiter: u8) -> impl Iterator<Item = ByteRecord> {
    let reader = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(bytes);
    // The reader counts only line feeds, and gives a row the position of the blank lines before it.
    let (mut offset, mut line) = (0, 1);
    // Flexible rows of bytes from memory cannot fail.
    reader.into_byte_records().flatten().filter(|record| filled(record) > 0).map(move |mut record| {
        let mut position = record.position().cloned().unwrap_or_else(csv::Position::new);
        let start = position.byte() as usize;
        let start = start + bytes[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
        line += (offset..start).filter(ends_line).count() as u64;
        offset = start;
        position.set_line(line);
        record.set_position(Some(position));
        record
    })
}

/// The delimiter, and how many rows stand above the header: the first that is about as wide as the table.
fn find_header(bytes: &[u8], expected: &[&str]) -> Option<(u8, usize)> {
    let best = |delimiter| {
        let head: Vec<_> = records(bytes, delimiter).take(HEAD).collect();
        let widest = head.iter().map(filled).max()?;
        let named = |row: &ByteRecord| expected.iter().filter(|it| row.iter().any(|cell| same_name(cell, it))).count();
        let (titles, header) =
            head.iter().enumerate().min_by_key(|(_, row)| Reverse((named(row), 2 * filled(row) > widest)))?;
        // Decimal commas part the rows of a file with semicolons too, but not its first.
        let parted = head.iter().filter(|row| row.len() > 1).count();
        Some(((named(header), parted, filled(header)), (delimiter, titles)))
    };
    DELIMITERS.into_iter().filter_map(best).min_by_key(|(merit, _)| Reverse(*merit)).map(|(_, found)| found)
}

fn same_name(title: &[u8], name: &str) -> bool {
    let plain = |byte: &u8| if b" -".contains(byte) { b'_' } else { byte.to_ascii_lowercase() };
    title.trim_ascii().iter().map(plain).eq(name.as_bytes().iter().map(plain))
}

fn filled(record: &ByteRecord) -> usize {
    record.iter().filter(|cell| !cell.trim_ascii().is_empty()).count()
}

/// The number of cells, without the empty ones at the end.
fn width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.is_empty()).count()
}

fn line(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(text: &str, expected: &[&str]) -> Result<Vec<f64>, String> {
        let read = || -> Result<_, Error> {
            let table = Table::read(text.as_bytes(), expected)?;
            let column = table.column("size_mib")?;
            table.rows().map(|row| row.number(column)).collect()
        };
        read().map_err(|error| error.to_string())
    }

    #[test]
    fn saved_forms_read_like_the_clean_one() {
        for text in [
            "name,size_mib\na,1500\nb,2.5\n",
            "Sizes,\r\n\r\n Name , Size MiB ,\r\na,\"1,500\",\r\n,,\r\nb, 2.5",
            "sep=;\nname;size_mib\na;1.500,0\nb;2,5\n",
            "name;size_mib\na;1 500,0\nb;2,5\n",
            "size-mib\tname\n1.5e3\ta\nsize-mib\tname\n2.5\tb\n",
            "size_mib\n1500\n2.5\n",
            "name;size_mib\na;1,500\nb;2.5\n",
            "name,size_mib\na,\"1500,000\"\nb,\"2,500\"\n",
        ] {
            assert_eq!(sizes(text, &["size_mib"]), Ok(vec![1500.0, 2.5]), "{text}");
            assert_eq!(sizes(text, &[]), Ok(vec![1500.0, 2.5]), "{text}");
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, message) in [
            ("\n\n", "it is empty"),
            ("name,size\na,1\n", "the header on line 1 has no column \"size_mib\""),
            ("size_mib,Size_MiB\n1,2\n", "line 1: two columns are called \"size_mib\""),
            ("name,size_mib\r\n\r\na,1\r\nb,NaN\r\n", "line 4: size_mib \"NaN\" is not a number"),
            ("name,size_mib\na\n", "line 2: size_mib is empty"),
            ("name,size_mib\na,1,500\n", "line 2: 3 cells, but the header has 2"),
            ("name,size_mib\na,1\nTotal,1\n", "line 3: this looks like a row of totals"),
            ("name;size_mib\na;1.500\n", "line 2: size_mib \"1.500\" is ambiguous"),
        ] {
            let error = sizes(text, &["size_mib"]).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
