//! The forms in which container runtimes store output. Both cut long lines into parts, per stream.

use std::borrow::Cow;

use serde::Deserialize;

/// Only this many bytes of a line that comes in parts are kept.
const MAX_JOINED: usize = 16 << 10;

/// Unfinished lines of standard output and standard error.
#[derive(Default)]
struct Parts([Vec<u8>; 2]);

impl Parts {
    fn add(&mut self, stream: &[u8], part: &[u8], last: bool, mut emit: impl FnMut(&[u8])) {
        let joined = &mut self.0[usize::from(stream == b"stderr")];
        if last && joined.is_empty() {
            return emit(part);
        }
        joined.extend(&part[..part.len().min(MAX_JOINED - joined.len())]);
        if last {
            emit(&std::mem::take(joined));
        }
    }
}

/// Reads the files under `/var/log/pods`: `TIME STREAM TAG CONTENT`.
#[derive(Default)]
pub struct Cri(Parts);

impl Cri {
    /// Takes one line of the file, without its newline, and emits the container's line if that completes one.
    /// A record of another form is emitted as it is.
    pub fn feed(&mut self, record: &[u8], mut emit: impl FnMut(&[u8])) {
        match Self::parse(record) {
            Some((stream, last, part)) => self.0.add(stream, part, last, emit),
            None => emit(record),
        }
    }

    /// What each stream has left unfinished.
    pub(super) fn unfinished(self) -> [Vec<u8>; 2] {
        self.0.0
    }

    /// A record's stream, whether it ends a line, and its content.
    pub(super) fn parse(record: &[u8]) -> Option<(&[u8], bool, &[u8])> {
        let mut fields = record.splitn(4, |&byte| byte == b' ');
        match (fields.next()?, fields.next()?, fields.next()?) {
            (
                [b'0'..=b'9', ..],
                stream @ (b"stdout" | b"stderr"),
                [tag @ (b'F' | b'P')] | [tag @ (b'F' | b'P'), b':', ..],
            ) => Some((stream, *tag == b'F', fields.next().unwrap_or_default())),
            _ => None,
        }
    }
}

/// Reads the files of Docker's `json-file` driver.
#[derive(Default)]
pub struct Docker(Parts);

/// One line of such a file.
#[derive(Deserialize)]
pub struct DockerRecord<'a> {
    #[serde(borrow)]
    log: Cow<'a, str>,
    stream: &'a str,
}

impl Docker {
    /// As [`Cri::feed`].
    pub fn feed(&mut self, record: &[u8], mut emit: impl FnMut(&[u8])) {
        match Self::parse(record) {
            Some(DockerRecord { log, stream }) => {
                self.0.add(stream.as_bytes(), log.as_bytes(), log.ends_with('\n'), emit)
            }
            None => emit(record),
        }
    }

    pub fn unfinished(self) -> [Vec<u8>; 2] {
        self.0.0
    }

    pub fn parse(record: &[u8]) -> Option<DockerRecord<'_>> {
        json(record)
    }
}

/// `record` as a `T`, if it is one. One check that all of it is UTF-8 is quicker than one for each name and value.
pub fn json<'a, T: Deserialize<'a>>(record: &'a [u8]) -> Option<T> {
    serde_json::from_str(str::from_utf8(record).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(records: &[&str]) -> Vec<String> {
        let (mut cri, mut lines) = (Cri::default(), Vec::new());
        for record in records {
            cri.feed(record.as_bytes(), |line| lines.push(String::from_utf8_lossy(line).into()));
        }
        lines
    }

    #[test]
    fn parts_are_joined_per_stream() {
        let records = ["2027-01-02T10:00:00Z stdout P one ", "2027-01-02T10:00:00Z stderr F oops", "2027 stdout F two"];
        assert_eq!(lines(&records), ["oops", "one two"]);
    }

    #[test]
    fn an_endless_line_is_cut_and_the_next_is_whole() {
        let part = format!("2027 stdout P {}", "x".repeat(10_000));
        let lines = lines(&[&part, &part, &part, "2027 stdout F", "2027 stdout F next"]);
        assert_eq!((lines[0].len(), &*lines[1]), (MAX_JOINED, "next"));
    }
}
