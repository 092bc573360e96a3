//! The systemd journal: one of its own files, or what `journalctl -o json` prints.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use sdjournal::{EntryRef, Journal, SdJournalError};
use serde::Deserialize;

use super::{Error, container::json};

/// The start of the journal's own binary files.
pub const MAGIC: &[u8] = b"LPKSHHRH";
/// journald starts another file at 128 MiB, unless it is told otherwise.
const MAX_FILE: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Entry<'a> {
    /// Every entry has it, and no application's own JSON does.
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    _time: serde::de::IgnoredAny,
    #[serde(borrow)]
    message: Option<Field<'a>>,
    syslog_identifier: Option<Field<'a>>,
    #[serde(rename = "_COMM")]
    command: Option<Field<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Field<'a> {
    Text(#[serde(borrow)] Cow<'a, str>),
    /// A value with control characters or invalid UTF-8.
    Bytes(Vec<u8>),
    /// A field that the entry has several times.
    Several(Vec<Field<'a>>),
}

impl Field<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Several(fields) => fields.first().map_or(b"", Self::bytes),
        }
    }
}

/// `program message` in `buffer`, if `record` is an entry of the journal.
pub fn line<'a>(record: &[u8], buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let entry: Entry<'_> = json(record)?;
    buffer.clear();
    for field in [entry.syslog_identifier.or(entry.command), entry.message].iter().flatten() {
        buffer.push(b' ');
        buffer.extend(field.bytes());
    }
    Some(buffer.get(1..).unwrap_or_default())
}

/// The program and the message of an entry.
pub fn journal_entry(entry: &EntryRef) -> [&[u8]; 2] {
    [entry.get("SYSLOG_IDENTIFIER").or_else(|| entry.get("_COMM")), entry.get("MESSAGE")].map(Option::unwrap_or_default)
}

/// Hands `program message` of each entry in one of the journal's own files to `each`, with its place from 1.
pub fn read_file<E: From<Error>>(
    file: impl Read,
    mut each: impl FnMut(usize, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    // The library opens folders only, and the file may be packed or a pipe. The copy is for its owner's eyes alone.
    let folder = tempfile::tempdir().map_err(Error::from)?;
    let mut copy = tempfile::NamedTempFile::with_suffix_in(".journal", &folder).map_err(Error::from)?;
    if io::copy(&mut file.take(MAX_FILE), &mut copy).map_err(Error::from)? == MAX_FILE {
        return Err(Error::Journal("it is larger than 1 GiB".into()).into());
    }
    let unreadable = |error| match error {
        // Its own words name the copy.
        SdJournalError::Unsupported { reason } | SdJournalError::Corrupt { reason, .. } => Error::Journal(reason),
        _ => Error::Journal("it is damaged or cut short".into()),
    };
    let entries = Journal::open_dir(&folder).and_then(|journal| journal.query().iter()).map_err(unreadable)?;
    entries
        .zip(1..)
        .try_for_each(|(entry, number)| each(number, &journal_entry(&entry.map_err(unreadable)?).join(&b' ')))
}
