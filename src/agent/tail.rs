//! Follows one container's log folder across rotation and restarts.
//!
//! The runtime writes `<restart count>.log`. The kubelet rotates it by renaming, after which the runtime makes it anew.
//! Either way the open file gets no more lines once the current name leads to another, so it is read out first.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use jiff::Timestamp;

/// A poll reads no more than this of one file, and passes over what came before, so that a flood from one container
/// neither delays the others nor leaves its own score behind.
const BACKLOG: u64 = 4 << 20;
/// Runtimes split lines at 16 KiB. Where that is switched off, a longer record is cut to this.
const RECORD_LIMIT: usize = 1 << 20;

/// Fails if the kubelet's log folder cannot be listed.
pub fn check(log_dir: &Path) -> anyhow::Result<()> {
    fs::read_dir(log_dir).map(drop).with_context(|| format!("cannot list {}", log_dir.display()))
}

pub struct Tail {
    folder: PathBuf,
    file: Option<File>,
    /// The start of a record whose end is not written yet.
    partial: Vec<u8>,
    /// The next record's start was passed over.
    torn: bool,
    /// The time on the last record given out; at first, the time up to which records are old.
    read_until: Timestamp,
    past_old_records: bool,
}

impl Tail {
    /// Follows `folder`, from the first record later than `after`.
    pub fn new(folder: PathBuf, after: Timestamp) -> Self {
        Self { folder, file: None, partial: Vec::new(), torn: false, read_until: after, past_old_records: false }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn read_until(&self) -> Timestamp {
        self.read_until
    }

    /// Gives `emit` each new record, and returns how many bytes of new records were passed over.
    pub fn poll(&mut self, mut emit: impl FnMut(&[u8])) -> io::Result<u64> {
        let current = self.current()?;
        let mut skipped = self.drain(&mut emit)?;
        if let Some(path) = current
            && self.file.as_ref().map(File::metadata).transpose()?.map(|it| it.ino())
                != Some(fs::metadata(&path)?.ino())
        {
            // The old file may have grown between the read above and the look at the new one.
            skipped += self.drain(&mut emit)?;
            (self.file, self.torn) = (Some(File::open(path)?), false);
            self.partial.clear();
            skipped += self.drain(&mut emit)?;
        }
        self.file.as_ref().map(|_| skipped).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it has no log file"))
    }

    /// The file of the latest restart. In mid-rotation there may be none, or only that of an earlier restart.
    fn current(&self) -> io::Result<Option<PathBuf>> {
        let restart = |entry: fs::DirEntry| entry.file_name().to_str()?.split_once(".log")?.0.parse::<u32>().ok();
        let latest = fs::read_dir(&self.folder)?.flatten().filter_map(restart).max();
        Ok(latest.map(|restart| self.folder.join(format!("{restart}.log"))).filter(|path| path.exists()))
    }

    fn drain(&mut self, emit: &mut impl FnMut(&[u8])) -> io::Result<u64> {
        let Some(file) = &mut self.file else { return Ok(0) };
        let (length, position) = (file.metadata()?.len(), file.stream_position()?);
        // A file that shrank was truncated in place, and starts again.
        let unread_from = if length < position { 0 } else { position };
        let start = unread_from.max(length.saturating_sub(BACKLOG));
        if start != position {
            file.seek(SeekFrom::Start(start))?;
            self.partial.clear();
            self.torn = start > 0;
        }
        let skipped = if self.past_old_records { start - unread_from } else { 0 };

        let mut bytes = std::mem::take(&mut self.partial);
        file.take(length - start).read_to_end(&mut bytes)?;
        let (mut from, mut last) = (0, None);
        for end in memchr::memchr_iter(b'\n', &bytes) {
            let record = &bytes[from..end.min(from + RECORD_LIMIT)];
            from = end + 1;
            if std::mem::take(&mut self.torn) {
                continue;
            }
            self.past_old_records = self.past_old_records || time(record).is_some_and(|time| time > self.read_until);
            if self.past_old_records {
                emit(record);
                last = Some(record);
            }
        }
        self.read_until = last.and_then(time).unwrap_or(self.read_until);
        self.partial = bytes[from..bytes.len().min(from + RECORD_LIMIT)].to_vec();
        Ok(skipped)
    }
}

fn time(record: &[u8]) -> Option<Timestamp> {
    str::from_utf8(&record[..memchr::memchr(b' ', record)?]).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    fn record(number: i64) -> String {
        format!("{} stdout F line {number}", Timestamp::from_second(number).unwrap())
    }

    fn append(path: &Path) -> File {
        File::options().create(true).append(true).open(path).unwrap()
    }

    fn poll(tail: &mut Tail, into: &mut Vec<String>) -> u64 {
        tail.poll(|record| into.push(String::from_utf8_lossy(record).into())).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn no_record_is_lost_or_repeated_by_rotation_or_restarts(steps in prop::collection::vec(0..5, 1..40)) {
            let folder = tempfile::tempdir().unwrap();
            let (mut restart, mut written, mut read) = (0, Vec::new(), Vec::new());
            let path = |restart: u32| folder.path().join(format!("{restart}.log"));
            let mut file = append(&path(0));
            let mut tail = Tail::new(folder.path().into(), Timestamp::UNIX_EPOCH);
            poll(&mut tail, &mut read);
            for (number, step) in (1..).zip(steps) {
                written.push(record(number));
                let line = record(number) + "\n";
                let (head, rest) = line.as_bytes().split_at(9);
                file.write_all(head).unwrap();
                poll(&mut tail, &mut read);
                if step == 0 {
                    fs::rename(path(restart), folder.path().join(format!("{restart}.log.{number}"))).unwrap();
                    poll(&mut tail, &mut read);
                }
                file.write_all(rest).unwrap();
                restart += u32::from(step == 1);
                file = append(&path(restart));
                if step == 2 {
                    tail = Tail::new(folder.path().into(), tail.read_until());
                }
            }
            poll(&mut tail, &mut read);
            prop_assert_eq!(read, written);
        }
    }

    #[test]
    fn a_flood_is_passed_over_and_counted_and_leaves_no_torn_record() {
        let folder = tempfile::tempdir().unwrap();
        let (mut file, mut read) = (append(&folder.path().join("0.log")), Vec::new());
        let mut tail = Tail::new(folder.path().into(), Timestamp::UNIX_EPOCH);
        writeln!(file, "{}", record(1)).unwrap();
        poll(&mut tail, &mut read);
        writeln!(file, "{}{}\n{}", record(2), "x".repeat(10 << 20), record(3)).unwrap();
        assert!(poll(&mut tail, &mut read) > 6 << 20);
        assert_eq!(read, [record(1), record(3)]);
    }
}
