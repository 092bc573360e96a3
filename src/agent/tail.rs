//! Follows one log across rotation, truncation and restarts of its writer or of the agent.
//!
//! A log is a series of files. The kubelet and logrotate both rotate by renaming, and the writer then moves on to a
//! new file. Once that has bytes in it, the old one gets no more, so it is read out and the next is opened.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Context;

use crate::cluster::protocol::{Position, Start};

/// The most that a poll reads of one file. It passes over what came before, so that a flood from one container neither
/// delays the others nor leaves its own score behind.
pub const BACKLOG: u64 = 4 << 20;
/// The most that is read of all logs in one round, so that many floods together silence no agent.
const ROUND: u64 = 16 << 20;
const CHUNK: u64 = 64 << 10;
/// Runtimes split lines at 16 KiB. Where that is switched off, a longer record is cut to this.
const RECORD_LIMIT: usize = 1 << 20;
const PACKED: [&str; 5] = [".gz", ".xz", ".zst", ".bz2", ".tmp"];

/// How the files of a log are named.
#[derive(Clone, Copy)]
pub enum Naming {
    /// `<restart count>.log`, and a suffix once rotated.
    Kubelet,
    /// One of these names, and a suffix once rotated.
    Syslog(&'static [&'static str]),
}

/// One file of a log. The fields are in the order that sorts files as they were written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    restart: u32,
    is_live: bool,
    modified: SystemTime,
    path: PathBuf,
    id: u64,
    length: u64,
}

pub struct Tail {
    folder: PathBuf,
    naming: Naming,
    start: Start,
    open: Option<(File, Part)>,
    /// The start of a record whose end is not read yet.
    partial: Vec<u8>,
    /// The next record's start was passed over.
    torn: bool,
    /// Where the first record that was not given out begins.
    offset: u64,
    restarts: u32,
}

impl Tail {
    pub fn new(folder: PathBuf, naming: Naming, start: Start) -> Self {
        Self { folder, naming, start, open: None, partial: Vec::new(), torn: false, offset: 0, restarts: 0 }
    }

    /// Where another `Tail` would go on.
    pub fn position(&self) -> Position {
        Position(self.open.as_ref().map_or(0, |(_, part)| part.id), self.offset)
    }

    /// How often it has gone on from one run of the container to a later one.
    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    /// The bytes that wait in the file that is open.
    pub fn unread(&self) -> u64 {
        let length = self.open.as_ref().and_then(|(file, _)| file.metadata().ok()).map_or(0, |it| it.len());
        length.saturating_sub(self.offset)
    }

    /// Gives `emit` the new records in the last `limit` bytes of each file, and returns whether any were passed over.
    /// It stops where a container restarted.
    pub fn poll(&mut self, limit: u64, mut emit: impl FnMut(&[u8])) -> io::Result<bool> {
        // Listed before the open file is read, since it may grow until a later one has bytes.
        let parts = self.parts()?;
        let mut gap = self.open.is_none() && self.begin(&parts, limit)?;
        gap |= self.drain(limit, &mut emit)?;
        let Some((file, open)) = &self.open else { return Ok(gap) };
        let modified = file.metadata()?.modified()?;
        let unlisted = || Part { is_live: false, modified, ..open.clone() };
        let current = parts.iter().find(|part| part.id == open.id).cloned().unwrap_or_else(unlisted);
        for next in parts.into_iter().filter(|part| *part > current && part.length > 0) {
            let file = File::open(&next.path)?;
            if id(&file.metadata()?) != next.id {
                // It was rotated since the listing; the next poll finds it under its new name.
                break;
            }
            let is_new_run = next.restart != current.restart;
            self.enter(file, next, 0)?;
            if is_new_run {
                self.restarts += 1;
                break;
            }
            gap |= self.drain(limit, &mut emit)?;
        }
        Ok(gap)
    }

    /// Opens the first file to read, and returns whether the place to go on from is gone.
    fn begin(&mut self, parts: &[Part], limit: u64) -> io::Result<bool> {
        let last = parts.last().ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it has no log file"))?;
        let (part, offset, gap) = match self.start {
            Start::Beginning => (&parts[0], 0, false),
            Start::Recent => (last, last.length.saturating_sub(limit), false),
            Start::End => (last, last.length, false),
            Start::At(Position(id, offset)) => {
                parts.iter().find(|part| part.id == id).map_or((last, 0, true), |part| (part, offset, false))
            }
        };
        self.enter(File::open(&part.path)?, part.clone(), offset)?;
        Ok(gap)
    }

    /// Goes on at `offset`, or at the next record if that is within one.
    fn enter(&mut self, mut file: File, part: Part, offset: u64) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset.saturating_sub(1)))?;
        (self.open, self.offset, self.torn) = (Some((file, part)), offset, offset > 0);
        self.partial.clear();
        Ok(())
    }

    fn parts(&self) -> io::Result<Vec<Part>> {
        let part = |entry: fs::DirEntry| {
            let (restart, is_live) = self.naming.place(entry.file_name().to_str()?)?;
            let metadata = fs::metadata(entry.path()).ok().filter(Metadata::is_file)?;
            let (modified, id, length) = (metadata.modified().ok()?, id(&metadata), metadata.len());
            Some(Part { restart, is_live, modified, path: entry.path(), id, length })
        };
        let mut parts: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(part).collect();
        parts.sort();
        Ok(parts)
    }

    fn drain(&mut self, limit: u64, emit: &mut impl FnMut(&[u8])) -> io::Result<bool> {
        let Some((file, part)) = &mut self.open else { return Ok(false) };
        let (length, mut position) = (file.metadata()?.len(), file.stream_position()?);
        // A file that shrank was truncated in place, and starts again.
        let unread_from = if length < position { 0 } else { position };
        let gap = length - unread_from > limit + 1;
        if gap || unread_from != position {
            let (file, part) = (file.try_clone()?, part.clone());
            self.enter(file, part, length.saturating_sub(limit))?;
            position = self.offset.saturating_sub(1);
        }

        let mut chunk = Vec::new();
        while let Some((file, _)) = &self.open
            && file.take(CHUNK.min(length - position)).read_to_end(&mut chunk)? > 0
        {
            let mut from = 0;
            for end in memchr::memchr_iter(b'\n', &chunk) {
                self.keep(&chunk[from..end]);
                if !std::mem::take(&mut self.torn) {
                    emit(&self.partial);
                }
                self.partial.clear();
                from = end + 1;
                self.offset = position + from as u64;
            }
            self.keep(&chunk[from..]);
            position += chunk.len() as u64;
            chunk.clear();
        }
        self.partial.shrink_to(1 << 10);
        Ok(gap)
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.partial.extend_from_slice(&bytes[..bytes.len().min(RECORD_LIMIT - self.partial.len())]);
    }
}

impl Naming {
    /// The restart that a file of this name belongs to, and whether it is yet to be rotated.
    fn place(self, name: &str) -> Option<(u32, bool)> {
        let (restart, suffix) = match self {
            _ if PACKED.iter().any(|ending| name.ends_with(ending)) => return None,
            Self::Kubelet => {
                name.split_once(".log").and_then(|(restart, suffix)| Some((restart.parse().ok()?, suffix)))?
            }
            Self::Syslog(names) => (0, names.iter().find_map(|base| name.strip_prefix(base))?),
        };
        let is_rotated = suffix.trim_start_matches(['.', '-']).starts_with(|it: char| it.is_ascii_digit());
        (suffix.is_empty() || is_rotated).then_some((restart, !is_rotated))
    }
}

/// Tells a file through renames. Inodes are reused, so its birth counts too where the file system records it.
fn id(metadata: &Metadata) -> u64 {
    let born = metadata.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    metadata.ino().rotate_left(32) ^ born.as_nanos() as u64
}

/// The limit for a round of polls: logs with little `unread` are read whole, and the rest share what is left.
pub fn fair_limit(mut unread: Vec<u64>) -> u64 {
    unread.sort_unstable();
    let (mut left, count) = (ROUND, unread.len() as u64);
    for (sharing, bytes) in (1..=count).rev().zip(unread) {
        if bytes > left / sharing {
            return BACKLOG.min(left / sharing);
        }
        left -= bytes;
    }
    BACKLOG
}

/// Fails if the kubelet's log folder cannot be listed.
pub fn check(log_dir: &Path) -> anyhow::Result<()> {
    fs::read_dir(log_dir).map(drop).with_context(|| format!("cannot list {}", log_dir.display()))
}

#[cfg(test)]
mod tests;
