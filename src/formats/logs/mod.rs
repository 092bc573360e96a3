//! Log files into lines, named events or sessions.

mod container;
mod head;
mod journal;
mod records;
mod sessions;
mod windows;

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;

pub use self::{
    container::Cri,
    head::{Format, Note},
    journal::journal_entry,
    sessions::Session,
};
use self::{
    container::Docker,
    head::Layout,
    records::{MAX_RECORD, Records, is_blank},
};

/// This many bytes tell a binary file from text.
const SNIFFED: u64 = 512;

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
    /// The file has more columns than an id and the events.
    #[error("line {0} has commas between events; use spaces")]
    Commas(usize),
    /// A session has an id alone.
    #[error("line {0} has no events after its comma")]
    NoEvents(usize),
}

/// What a log holds.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// A message that is not blank.
    Text(&'a [u8]),
    /// The name of an event that has no text.
    Name(&'a str),
    /// A whole session.
    Session(Session<'a>),
}

/// Hands each entry of `log` to `each`, with the number of the line that ends it, counted from 1.
///
/// Without a `format`, the first lines decide. Later lines of another form, such as a torn last one, are plain text.
pub fn read<E: From<Error>>(
    mut log: impl BufRead,
    format: Option<Format>,
    mut each: impl FnMut(usize, Entry<'_>) -> Result<(), E>,
) -> Result<Option<Note>, E> {
    let mut start = Vec::new();
    log.by_ref().take(SNIFFED).read_to_end(&mut start).map_err(Error::from)?;
    let log = start.chain(log);
    if format.map_or(start.starts_with(windows::MAGIC), |format| format == Format::Evtx) {
        windows::names(log)?.iter().zip(1..).try_for_each(|(name, number)| each(number, Entry::Name(name)))?;
        Ok(None)
    } else if start.starts_with(journal::MAGIC) && format.is_none_or(|format| format == Format::Journal) {
        journal::read_file(log, |number, line| message(&mut each, number, line))?;
        Ok(None)
    } else if start.split(|&byte| byte == 0).filter(|it| !it.is_empty()).count() > 4 {
        // One run of zeros is what a crash or a truncation leaves in a text file; several are not.
        Err(Error::Binary.into())
    } else {
        read_lines(Records::new(log), format, each)
    }
}

fn read_lines<E: From<Error>>(
    mut records: Records<impl BufRead>,
    named: Option<Format>,
    mut each: impl FnMut(usize, Entry<'_>) -> Result<(), E>,
) -> Result<Option<Note>, E> {
    let head = records.head()?;
    let Layout { format, titles, note } = Layout::of(&head, named)?;
    let (mut cri, mut docker, mut buffer) = (Cri::default(), Docker::default(), Vec::new());
    let mut unwrap = |number, record: &[u8]| {
        let mut outcome = Ok(());
        let mut emit = |line: &[u8]| outcome = message(&mut each, number, line);
        match format {
            Format::Text | Format::Evtx => emit(record),
            Format::Cri => cri.feed(record, emit),
            Format::Docker => docker.feed(record, emit),
            Format::Journal => emit(journal::line(record, &mut buffer).unwrap_or(record)),
            Format::Sessions if record.len() == MAX_RECORD => return Err(Error::TooLong(number).into()),
            Format::Sessions => return each(number, Entry::Session(session(number, &record.to_str_lossy())?)),
        }
        outcome
    };
    head[titles..].iter().try_for_each(|record| unwrap(record.number, &record.bytes))?;
    let last = records.for_each(unwrap)?;
    cri.unfinished().iter().chain(&docker.unfinished()).try_for_each(|line| message(&mut each, last, line))?;
    Ok(note)
}

fn session(number: usize, line: &str) -> Result<Session<'_>, Error> {
    match Session::parse(line) {
        Session { events, .. } if events.contains(',') => Err(Error::Commas(number)),
        Session { events, .. } if events.trim().is_empty() => Err(Error::NoEvents(number)),
        session => Ok(session),
    }
}

fn message<E>(each: &mut impl FnMut(usize, Entry<'_>) -> Result<(), E>, number: usize, line: &[u8]) -> Result<(), E> {
    if is_blank(line) { Ok(()) } else { each(number, Entry::Text(line)) }
}
