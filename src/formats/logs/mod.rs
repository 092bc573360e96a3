//! Log files into lines, named events or sessions.

mod container;
mod journal;
mod windows;

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
pub use container::Cri;
use container::Docker;
pub use journal::journal_entry;

/// Only this many bytes of a line of the file are read.
const MAX_RECORD: usize = 16 << 20;
/// This many bytes tell a binary file from text.
const SNIFFED: u64 = 512;

/// The form of a log.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One message a line: syslog, klog, JSON, logfmt, access logs and any other text
    Text,
    /// Files under /var/log/pods
    Cri,
    /// Docker's json-file driver
    Docker,
    /// A journal file, or the output of `journalctl -o json`
    Journal,
    /// Windows event logs
    Evtx,
    /// One sequence a line: an optional `id,` and then event names between spaces
    Sessions,
}

/// A log cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The first line is not of the format that was named.
    #[error("line {0} is not in the format that --format names")]
    WrongFormat(usize),
    /// One of the journal's own files is damaged, too large or packed in another way than with LZ4 or Zstandard.
    #[error("cannot read this as a journal file: {0}; try `journalctl --file FILE -o json`")]
    Journal(String),
    /// A Windows event log is damaged or too large.
    #[error("cannot read this as a Windows event log: {0}")]
    Evtx(String),
    /// The file is not text.
    #[error("this is a binary file, not a log")]
    Binary,
    /// The whole file would be one line.
    #[error("its lines end in carriage returns alone; convert it with `tr '\\r' '\\n'`")]
    CarriageReturns,
    /// A session cannot be cut short like a message.
    #[error("line {0} is longer than 16 MiB, the limit for a session")]
    TooLong(usize),
}

/// What a log holds.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// A message that is not blank.
    Text(&'a [u8]),
    /// The name of an event that has no text.
    Name(&'a str),
    /// A whole session.
    Session {
        /// Its id, if it has one.
        id: Option<&'a str>,
        /// The names of its events, between spaces.
        events: &'a str,
    },
}

/// Hands each entry of `log` to `each`, with the number of the line that ends it, counted from 1.
///
/// Without a `format`, the first line decides. Later lines of another form, such as a torn last one, are plain text.
pub fn read<E: From<Error>>(
    mut log: impl BufRead,
    mut format: Option<Format>,
    mut each: impl FnMut(usize, Entry<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut start = Vec::new();
    log.by_ref().take(SNIFFED).read_to_end(&mut start).map_err(Error::from)?;
    let log = &mut start.chain(log);
    if format.map_or(start.starts_with(windows::MAGIC), |format| format == Format::Evtx) {
        return windows::names(log)?.iter().zip(1..).try_for_each(|(name, number)| each(number, Entry::Name(name)));
    }
    if start.starts_with(journal::MAGIC) && format.is_none_or(|format| format == Format::Journal) {
        return journal::read_file(
            log,
            |number, line| if is_blank(line) { Ok(()) } else { each(number, Entry::Text(line)) },
        );
    }
    // One run of zeros is what a crash or a truncation leaves in a text file; several are not.
    if start.split(|&byte| byte == 0).filter(|it| !it.is_empty()).count() > 4 {
        return Err(Error::Binary.into());
    }
    let (mut cri, mut docker, mut buffer) = (Cri::default(), Docker::default(), Vec::new());
    let (mut number, mut checked) = (0, false);
    loop {
        let ended = !next_line(log, &mut buffer).map_err(Error::from)?;
        number += usize::from(!ended);
        let record = buffer.strip_suffix(b"\n").map_or(&buffer[..], |it| it.strip_suffix(b"\r").unwrap_or(it));
        if number == 1 && !buffer.ends_with(b"\n") && record.trim_ascii().contains(&b'\r') {
            return Err(Error::CarriageReturns.into());
        }
        if !checked && !is_blank(record) {
            (format, checked) = (Some(settle(format, record).ok_or(Error::WrongFormat(number))?), true);
        }
        let mut outcome = Ok(());
        let mut emit = |line: &[u8]| {
            if outcome.is_ok() && !is_blank(line) {
                outcome = each(number, Entry::Text(line));
            }
        };
        match format {
            _ if ended => {
                cri.flush(&mut emit);
                docker.flush(&mut emit);
                return outcome;
            }
            _ if is_blank(record) => {}
            None | Some(Format::Text | Format::Evtx) => emit(record),
            Some(Format::Cri) => cri.feed(record, emit),
            Some(Format::Docker) => docker.feed(record, emit),
            Some(Format::Journal) => emit(journal::line(record).as_deref().unwrap_or(record)),
            Some(Format::Sessions) if buffer.len() == MAX_RECORD => return Err(Error::TooLong(number).into()),
            Some(Format::Sessions) => each(number, session(&record.to_str_lossy()))?,
        }
        outcome?;
    }
}

fn next_line(log: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    if log.take(MAX_RECORD as u64).read_until(b'\n', line)? == MAX_RECORD && !line.ends_with(b"\n") {
        log.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

/// The format of a log that starts with `record`, unless that contradicts the one `named`.
fn settle(named: Option<Format>, record: &[u8]) -> Option<Format> {
    let found = match record {
        _ if Cri::parse(record).is_some() => Format::Cri,
        _ if Docker::parse(record).is_some() => Format::Docker,
        _ if journal::line(record).is_some() => Format::Journal,
        _ => Format::Text,
    };
    match named {
        Some(Format::Text | Format::Sessions) => named,
        _ => Some(found).filter(|found| named.is_none_or(|named| named == *found)),
    }
}

/// A spreadsheet may save the two columns in quotes, and with a semicolon or a tab between them.
fn session(line: &str) -> Entry<'_> {
    let is_two_columns = |(id, events): &(&str, &str)| !id.contains(' ') && !events.contains([';', '\t']);
    let columns = line
        .split_once(',')
        .or_else(|| line.split_once(';').filter(is_two_columns))
        // A tab may also stand between events, so only spaces after it show that it ends an id.
        .or_else(|| line.split_once('\t').filter(is_two_columns).filter(|(_, events)| events.trim().contains(' ')));
    let (id, events) = columns.unwrap_or(("", line));
    Entry::Session { id: Some(unquoted(id)).filter(|id| !id.is_empty()), events: unquoted(events) }
}

fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_the_same_however_a_spreadsheet_saved_it() {
        for line in ["s1,a b", "s1;a b", "s1\ta b", r#""s1","a b""#, r#""s1";"a b""#] {
            assert!(matches!(session(line), Entry::Session { id: Some("s1"), events: "a b" }), "{line}");
        }
        for line in ["a b", "a\tb", "a\tb\tc d", "a b;c"] {
            assert!(matches!(session(line), Entry::Session { id: None, events } if events == line), "{line}");
        }
    }
}
