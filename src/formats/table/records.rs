//! The rows of a CSV file with their lines, and which of them is the header.

use std::cmp::Reverse;

use csv::ByteRecord;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many rows.
const HEAD: usize = 30;

/// Where a row stands in its file.
#[derive(Clone, Copy)]
pub struct Place {
    /// Counted from 1.
    pub line: u64,
    /// How many rows of empty cells were passed over just above it.
    pub empty_above: usize,
}

/// The rows that hold anything.
pub struct Records<'a> {
    bytes: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    record: ByteRecord,
    /// The byte at which the last row starts, and its line.
    last: (usize, u64),
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8) -> Self {
        let reader =
            csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(bytes);
        Self { bytes, reader, record: ByteRecord::new(), last: (0, 1) }
    }

    /// The next row.
    pub fn advance(&mut self) -> Option<(Place, &ByteRecord)> {
        let mut empty_above = 0;
        // Flexible rows of bytes from memory cannot fail.
        while self.reader.read_byte_record(&mut self.record).ok()? {
            if self.record.iter().any(is_filled) {
                return Some((Place { line: self.line(), empty_above }, &self.record));
            }
            empty_above += 1;
        }
        None
    }

    /// The reader counts only line feeds, and gives a row the position of the blank lines before it.
    fn line(&mut self) -> u64 {
        let (bytes, (offset, line)) = (self.bytes, self.last);
        let start = self.record.position().map_or(offset, |position| position.byte() as usize);
        let start = start + bytes[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends = memchr::memchr2_iter(b'\r', b'\n', &bytes[offset..start]);
        self.last = (start, line + ends.filter(|at| !bytes[offset + at..].starts_with(b"\r\n")).count() as u64);
        self.last.1
    }
}

/// The delimiter, and how many rows stand above the header: the first that is about as wide as the table.
pub fn find_header(bytes: &[u8], expected: &[&str]) -> Option<(u8, usize)> {
    let best = |delimiter| {
        let mut records = Records::new(bytes, delimiter);
        let head: Vec<_> = (0..HEAD).map_while(|_| Some(records.advance()?.1.clone())).collect();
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

pub fn same_name(title: &[u8], name: &str) -> bool {
    let plain = |byte: &u8| if b" -".contains(byte) { b'_' } else { byte.to_ascii_lowercase() };
    title.trim_ascii().iter().map(plain).eq(name.as_bytes().iter().map(plain))
}

fn filled(record: &ByteRecord) -> usize {
    record.iter().filter(|cell| is_filled(cell)).count()
}

fn is_filled(cell: &[u8]) -> bool {
    !cell.trim_ascii().is_empty()
}
