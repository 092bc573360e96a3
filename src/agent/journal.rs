//! Follows the systemd journal, from its own files.

use std::{
    io, iter,
    path::PathBuf,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use sdjournal::{EntryRef, JournalQuery, SdJournalError};

use crate::{
    cluster::protocol::{Position, Start},
    formats::logs::journal_entry,
};

/// Each read opens every file of the journal, so it is done less often than a poll.
const INTERVAL: Duration = Duration::from_secs(4);
/// A read takes no more than the latest this many entries.
const BACKLOG: usize = 10_000;
const MESSAGE_LIMIT: usize = 1 << 10;
/// While the clock is set back, an agent that has just started looks this far back for what it missed.
const ABSENCE: Duration = Duration::from_secs(600);

pub struct Journal {
    folders: Vec<PathBuf>,
    /// The latest time read and the last entry's number. Without them, reading starts at the end: old boots are not normal.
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
        let gap = self.read(SystemTime::now, emit).map_err(|error| match error {
            SdJournalError::NotFound => io::ErrorKind::NotFound.into(),
            SdJournalError::Io { source, .. } => source,
            other => io::Error::other(other),
        })?;
        self.read_at = Some(Instant::now());
        Ok(gap)
    }

    /// Neither an entry's time nor its number alone says that it is new: clocks are set back, and numbers start again
    /// when a journal that is kept in memory boots. So it is new if either is higher than what was read.
    ///
    /// Files are merged by time, and read backwards since a query from a cursor walks every entry before it.
    fn read(&mut self, clock: impl Fn() -> SystemTime, mut emit: impl FnMut(&[u8])) -> sdjournal::Result<bool> {
        let journal = sdjournal::Journal::open_dirs(&self.folders)?;
        let now = clock().duration_since(UNIX_EPOCH).unwrap_or_default();
        let since = now.saturating_sub(self.read_at.map_or(ABSENCE, |at| at.elapsed() + INTERVAL));
        let [now, since] = [now, since].map(|it| it.as_micros() as u64);
        // An entry that is being written, or a damaged file, is no reason to stop.
        let backwards =
            |query: &mut JournalQuery| query.seek_tail().iter().map(|it| it.take(BACKLOG + 1).flatten().peekable());
        let mut entries = backwards(&mut journal.query())?;
        let end = entries.peek().map(|it| Position(it.realtime_usec(), it.seqnum())).unwrap_or_default();
        let Position(time, number) = self.position.unwrap_or(end);
        let keep = |entry: EntryRef| (entry.seqnum(), line(&entry));
        let mut new: Vec<_> =
            iter::from_fn(|| entries.next_if(|entry| entry.realtime_usec() > time)).map(keep).collect();

        // What was written since the clock was set back lies among older entries, between the last read and now.
        if now < time {
            entries = backwards(journal.query().until_realtime(now))?;
        }
        new.extend(entries.take_while(|it| it.realtime_usec() >= since).filter(|it| it.seqnum() > number).map(keep));

        new.sort_by_key(|&(number, _)| number);
        if self.position.replace(Position(time.max(end.0), new.last().map_or(number, |it| it.0))).is_none() {
            return Ok(false);
        }
        new.iter().for_each(|(_, line)| emit(line));
        // The end seems to move back if a file cannot be read. Repeating would be worse.
        Ok(new.len() > BACKLOG || new.is_empty() && end.0 < time && end.1 < number)
    }
}

fn line(entry: &EntryRef) -> Vec<u8> {
    let [program, message] = journal_entry(entry);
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
        read_at(journal, SystemTime::now())
    }

    fn read_at(journal: &mut Journal, now: SystemTime) -> Vec<String> {
        let mut lines = Vec::new();
        assert!(!journal.read(|| now, |line| lines.push(String::from_utf8_lossy(line).into())).unwrap());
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

    /// `ahead` has a tick a second for a minute. Then the clock goes back by half of that, and a new file begins.
    #[test]
    fn nothing_is_lost_or_repeated_while_the_clock_is_set_back() {
        let (folder, second) =
            (tempfile::tempdir().unwrap(), |it: u64| UNIX_EPOCH + Duration::from_secs(1_800_000_000 + it));
        install("ahead", folder.path());
        let mut journal = Journal::new(vec![folder.path().into()], Start::End);
        assert_eq!(read_at(&mut journal, second(60)), [""; 0]);

        let mut restarted = Journal::new(vec![folder.path().into()], Start::At(journal.position()));
        journal.read_at = Some(Instant::now());
        install("set-back", folder.path());
        for journal in [&mut journal, &mut restarted] {
            assert_eq!(read_at(journal, second(33)), ["systemd Time has been changed", "sudo authentication failure"]);
            assert_eq!([37, 90].map(|at| read_at(journal, second(at))).concat(), [""; 0]);
        }
        assert_eq!(read_at(&mut Journal::new(vec![folder.path().into()], Start::End), second(33)), [""; 0]);
    }
}
