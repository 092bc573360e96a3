//! Reads a CSV file with a header, as people and spreadsheets save it.
//!
//! Cells may be parted by commas, semicolons, tabs or bars. Titles above the header, empty rows, a repeated header and
//! spaces around cells are passed over. Column names match whatever their case, and `_`, `-` and a space are alike.

mod number;
mod records;

use std::{
    io::{self, Read},
    ops::Range,
    sync::OnceLock,
};

use csv::ByteRecord;

pub(super) use self::number::pattern;
use self::records::{Place, Records, find_header, same_name};

const MAX_MIB: u64 = 256;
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
    /// The text of all cells, end to end, and where each starts and the last ends.
    text: String,
    bounds: Vec<u32>,
    /// The header first.
    rows: Vec<Stored>,
    delimiter: u8,
    /// By column, whether a comma is its decimal mark.
    decimal_comma: Vec<OnceLock<bool>>,
}

struct Stored {
    place: Place,
    /// Its part of the table's cells, without the empty ones at its end.
    cells: Range<u32>,
}

/// One row of a [`Table`]. Columns are numbered as in its header.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
    stored: &'a Stored,
}

impl Table {
    /// Reads all of `source`. The names in `expected`, if any, help to tell the header from a title.
    pub fn read(source: impl Read, expected: &[&str]) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        if source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)? as u64 > MAX_MIB << 20 {
            return Err(Error::TooLarge);
        }
        let (delimiter, titles) = find_header(&bytes, expected).ok_or(Error::Empty)?;
        let mut records = Records::new(&bytes, delimiter);
        (0..titles).for_each(|_| _ = records.advance());
        let mut table =
            Self { text: String::new(), bounds: vec![0], rows: Vec::new(), delimiter, decimal_comma: Vec::new() };
        while let Some((place, record)) = records.advance() {
            table.push(place, record).map_err(|problem| Error::Line { line: place.line, problem })?;
        }
        if let Some(last) = table.rows().next_back().filter(|row| TOTALS.contains(&row.text(0))) {
            return Err(Error::Line {
                line: last.line(),
                problem: "this looks like a row of totals; delete it".into(),
            });
        }
        table.decimal_comma.resize(table.header().count(), OnceLock::new());
        Ok(table)
    }

    fn push(&mut self, place: Place, record: &ByteRecord) -> Result<(), String> {
        let (whole, first) = (str::from_utf8(record.as_slice()).ok(), self.bounds.len() - 1);
        let mut end = first;
        for column in 0..record.len() {
            let cell = whole.zip(record.range(column)).and_then(|(whole, range)| whole.get(range));
            let cell = cell.ok_or("this is not UTF-8 text; save the file as CSV UTF-8")?.trim();
            self.text.push_str(cell);
            end = if cell.is_empty() { end } else { self.bounds.len() };
            self.bounds.push(self.text.len() as u32);
        }
        self.bounds.truncate(end + 1);
        let stored = Stored { place, cells: first as u32..end as u32 };
        if let Some(header) = self.rows.first() {
            let (cells, columns) = (stored.cells.len(), header.cells.len());
            if cells > columns {
                return Err(format!("{cells} cells, but the header has {columns}"));
            }
            if self.row(&stored).cells().eq(self.header()) {
                return Ok(());
            }
        }
        self.rows.push(stored);
        Ok(())
    }

    fn row<'a>(&'a self, stored: &'a Stored) -> Row<'a> {
        Row { table: self, stored }
    }

    /// The columns' names.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        self.row(&self.rows[0]).cells()
    }

    /// The number of the one column called `name`.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        let line = self.rows[0].place.line;
        let mut found = self.header().enumerate().filter(|(_, title)| same_name(title.as_bytes(), name));
        match (found.next(), found.next()) {
            (Some((column, _)), None) => Ok(column),
            (None, _) => Err(Error::NoColumn { line, name: name.into() }),
            _ => Err(Error::Line { line, problem: format!("two columns are called {name:?}") }),
        }
    }

    /// The rows below the header.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator {
        self.rows[1..].iter().map(|stored| self.row(stored))
    }

    /// What parts the cells.
    pub fn delimiter(&self) -> u8 {
        self.delimiter
    }
}

impl<'a> Row<'a> {
    /// A cell, empty if the row ends before it.
    pub fn text(self, column: usize) -> &'a str {
        let Table { text, bounds, .. } = self.table;
        let cell = self.stored.cells.clone().nth(column).map(|cell| cell as usize);
        cell.map_or("", |cell| &text[bounds[cell] as usize..bounds[cell + 1] as usize])
    }

    /// How many rows of empty cells stood just above it. A blank line is no row.
    pub fn empty_above(self) -> usize {
        self.stored.place.empty_above
    }

    fn cells(self) -> impl Iterator<Item = &'a str> {
        (0..self.stored.cells.len()).map(move |column| self.text(column))
    }

    fn line(self) -> u64 {
        self.stored.place.line
    }

    /// A cell as a finite number. Thousands may be grouped, and a column may have the comma as its decimal mark.
    pub fn number(self, column: usize) -> Result<f64, Error> {
        self.number_in(column, self.text(column))
    }

    /// As [`Row::number`], for `text`, which is a part of the cell.
    pub fn number_in(self, column: usize, text: &str) -> Result<f64, Error> {
        let table = self.table;
        let decimal_comma = table.decimal_comma[column].get_or_init(|| {
            number::has_decimal_comma(table.rows().map(|row| row.text(column))).unwrap_or(table.delimiter == b';')
        });
        number::parse(text, *decimal_comma).map_err(|problem| self.invalid(column, problem))
    }

    /// An error that names this line, the column and its value, followed by `problem`.
    pub fn invalid(self, column: usize, problem: &str) -> Error {
        let name = self.table.header().nth(column).unwrap_or_default();
        let problem = match self.text(column) {
            "" => format!("{name} is empty"),
            value => format!("{name} {:?} {problem}", value.chars().take(60).collect::<String>()),
        };
        Error::Line { line: self.line(), problem }
    }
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
