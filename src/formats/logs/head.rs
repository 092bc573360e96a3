//! Tells from a file's first lines which format it has, and which of them stand above the log itself.

use std::fmt;

use bstr::ByteSlice;

use super::{
    Error,
    container::{Cri, Docker},
    journal,
    records::Record,
    sessions::{Likeness, Session},
};

/// At most this many lines are taken for a title.
const MAX_TITLES: usize = 5;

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

/// What a user should know about the top of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Note {
    /// The log itself starts on this line.
    StartsAt(usize),
    /// This line may be a title, and was read as a session.
    Doubtful(usize),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartsAt(line) => write!(f, "what stands above line {line} is taken for a title, and left out"),
            Self::Doubtful(line) => write!(
                f,
                "line {line} is read as a session, but has no event of those below; if it is a title, put `# ` before it"
            ),
        }
    }
}

/// How a file is to be read.
pub struct Layout {
    pub format: Format,
    /// How many of its records are left out.
    pub titles: usize,
    pub note: Option<Note>,
}

impl Layout {
    /// The layout of a file that starts with `head`, unless that contradicts the format `named`.
    pub fn of(head: &[Record], named: Option<Format>) -> Result<Self, Error> {
        let (format, titles, is_doubtful) = match (named, wrapping(head)) {
            (Some(Format::Sessions), _) => {
                let (titles, is_doubtful) = above_sessions(head);
                (Format::Sessions, titles, is_doubtful)
            }
            (Some(Format::Text), _) | (None, None) => (Format::Text, 0, false),
            (_, Some((found, titles))) if named.is_none_or(|named| named == found) => (found, titles, false),
            _ => return head.first().map_or(Self::of(head, None), |first| Err(Error::WrongFormat(first.number))),
        };
        let first = head.get(titles).map(|record| record.number);
        let note =
            if is_doubtful { first.map(Note::Doubtful) } else { first.filter(|_| titles > 0).map(Note::StartsAt) };
        Ok(Self { format, titles, note })
    }
}

/// The format that wraps each message, if one does, and how many records come before its first.
fn wrapping(head: &[Record]) -> Option<(Format, usize)> {
    let form = |record: &Record| match &record.bytes[..] {
        bytes if Cri::parse(bytes).is_some() => Some(Format::Cri),
        bytes if Docker::parse(bytes).is_some() => Some(Format::Docker),
        bytes => journal::line(bytes, &mut Vec::new()).map(|_| Format::Journal),
    };
    let (found, titles) = head.iter().zip(0..=MAX_TITLES).find_map(|(record, place)| Some((form(record)?, place)))?;
    // A text log may quote such a record.
    let is_usual = || 2 * head.iter().filter(|record| form(record) == Some(found)).count() >= head.len();
    (titles == 0 || is_usual()).then_some((found, titles))
}

/// How many records are titles, and whether the next may be one too.
fn above_sessions(head: &[Record]) -> (usize, bool) {
    let lines: Vec<_> = head.iter().map(|record| record.bytes.to_str_lossy()).collect();
    let sessions: Vec<_> = lines.iter().map(|line| Session::parse(line)).collect();
    let (top, below) = sessions.split_at(MAX_TITLES.min(sessions.len() / 2));
    let titles = top.iter().take_while(|line| line.likeness(below) == Likeness::Title).count();
    (titles, top.get(titles).is_some_and(|line| line.likeness(below) == Likeness::Doubtful))
}
