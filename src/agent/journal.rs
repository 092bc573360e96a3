//! Follows the systemd journal, from its own files.

use std::{
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use sdjournal::{EntryRef, SdJournalError};

use crate::cluster::protocol::{Position, Start};

/// Each read opens every file of the journal, so it is done less often than a poll.
const INTERVAL: Duration = Duration::from_secs(4);
/// A read takes no more than the latest this many entries.
const BACKLOG: usize = 10_000;
const MESSAGE_LIMIT: usize = 1 << 10;

pub struct Journal {
    folders: Vec<PathBuf>,
    /// The time and number of the last entry read. Without one, reading starts at the end: old boots are not normal.
    position: Option<Position>,
    read_at: Option<Instant>,
}

impl Journal {
    pub fn new(folders: Vec<PathBuf>, start: Start) -> Self {
        Self { folders, position: if let Start::At(position) = start { Some(position) } else { None }, read_at: None }
    }

    pub fn position(&self) -> Position {
        self.position.unwrap_or_default()
    }

    /// Gives `emit` each new entry as `program message`, and returns whether any were passed over.
    pub fn poll(&mut self, emit: impl FnMut(&[u8])) -> io::Result<bool> {
        if self.read_at.is_some_and(|at| at.elapsed() < INTERVAL) {
            return Ok(false);
        }
        let gap = self.read(emit).map_err(|error| match error {
            SdJournalError::NotFound => io::ErrorKind::NotFound.into(),
            SdJournalError::Io { source, .. } => source,
            other => io::Error::other(other),
        })?;
        self.read_at = Some(Instant::now());
        Ok(gap)
    }

    /// Reads backwards from the end, since a query from a cursor walks every entry before it.
    fn read(&mut self, mut emit: impl FnMut(&[u8])) -> sdjournal::Result<bool> {
        let journal = sdjournal::Journal::open_dirs(&self.folders)?;
        // An entry that is being written, or a damaged file, is no reason to stop.
        let mut entries = journal.query().seek_tail().iter()?.take(BACKLOG + 1).flatten().peekable();
        let latest = entries.peek().map(position).unwrap_or_default();
        let known = self.position.unwrap_or(latest);
        // The end seems to move back if a file cannot be read or the clock was set back. Repeating would be worse.
        let is_behind = latest < known;
        self.position = Some(if is_behind { known } else { latest });
        let lines: Vec<_> = entries.take_while(|entry| position(entry) > known).map(|entry| line(&entry)).collect();
        lines.iter().rev().for_each(|line| emit(line));
        Ok(is_behind || lines.len() > BACKLOG)
    }
}

fn position(entry: &EntryRef) -> Position {
    Position(entry.realtime_usec(), entry.seqnum())
}

fn line(entry: &EntryRef) -> Vec<u8> {
    let message = entry.get("MESSAGE").unwrap_or_default();
    let program = entry.get("SYSLOG_IDENTIFIER").or_else(|| entry.get("_COMM")).unwrap_or_default();
    // Cut between words: half of a value might not be masked.
    let words = |text: &[u8]| text[..MESSAGE_LIMIT].iter().rposition(u8::is_ascii_whitespace).unwrap_or(0);
    [program, &message[..if message.len() > MESSAGE_LIMIT { words(message) } else { message.len() }]].join(&b' ')
}

#[cfg(test)]
mod tests {
    use std::{fs::File, path::Path};

    use super::*;

    /// The fixtures were written by systemd-journal-remote 252 from made-up entries.
    fn install(fixture: &str, folder: &Path) {
        let packed = File::open(format!("tests/fixtures/{fixture}.journal.gz")).unwrap();
        let mut file = File::create(folder.join(format!("{fixture}.journal"))).unwrap();
        io::copy(&mut flate2::read::GzDecoder::new(packed), &mut file).unwrap();
    }

    fn read(journal: &mut Journal) -> Vec<String> {
        let mut lines = Vec::new();
        assert!(!journal.read(|line| lines.push(String::from_utf8_lossy(line).into())).unwrap());
        lines
    }

    #[test]
    fn it_starts_at_the_end_and_goes_on_across_rotation_and_its_own_restart() {
        let folder = tempfile::tempdir().unwrap();
        let folders = vec![folder.path().join("absent"), folder.path().into()];
        install("earlier", folder.path());
        let mut journal = Journal::new(folders.clone(), Start::End);
        assert_eq!(read(&mut journal), [""; 0]);

        let mut restarted = Journal::new(folders, Start::At(journal.position()));
        install("later", folder.path());
        for journal in [&mut journal, &mut restarted] {
            assert_eq!(read(journal), ["sshd Invalid user admin from 192.0.2.7", "sudo authentication failure"]);
            assert_eq!(read(journal), [""; 0]);
        }
    }
}
