//! Kubernetes audit events, plain or as a cloud exports them, into the requests that the gate judges.

mod aks;
mod body;
mod digest;
mod envelope;
mod event;
mod gke;
mod reader;
mod request;
#[cfg(test)]
mod tests;

use std::{
    hash::BuildHasher,
    io::{self, BufRead},
};

use foldhash::HashMap;
use jiff::Timestamp;

pub use self::digest::{Digest, digest};
use self::{envelope::Found, event::Event, reader::Reader};
use crate::engine::Logged;

/// The input is not an audit log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It could not be read.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// A line is not what it should be.
    #[error("line {line}: {problem}")]
    Line {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
}

/// Where a [`Log`] keeps its requests.
pub trait Keep {
    /// Takes the request with the next `position`, or a later event of one that it has.
    fn keep(&mut self, position: usize, id: &str, logged: Logged) -> io::Result<()>;
}

impl Keep for Vec<(String, Logged)> {
    fn keep(&mut self, position: usize, id: &str, logged: Logged) -> io::Result<()> {
        match self.get_mut(position) {
            Some(earlier) => earlier.1 = logged,
            None => self.push((id.to_owned(), logged)),
        }
        Ok(())
    }
}

/// The requests of a gated kind in one or more logs, each once, in order of first appearance.
pub struct Log<K = Vec<(String, Logged)>> {
    /// Each request, after its `auditID`.
    pub requests: K,
    /// The time of the earliest event of any kind.
    pub start: Option<Timestamp>,
    /// When the latest event of any kind was written.
    pub latest: Option<Timestamp>,
    /// How many writes of pods and workloads were logged without their body, so that their mounts are not known.
    pub bodiless: usize,
    /// How many events a cloud's log service had cut short.
    pub damaged: usize,
    /// By 128 bits of each id's hash.
    seen: HashMap<[u64; 2], Seen>,
}

/// What tells another event of a request from another request with its id.
struct Seen {
    position: u32,
    is_answered: bool,
    /// Hashes of its time and of its objects.
    marks: [u32; 2],
}

impl Default for Log {
    fn default() -> Self {
        Self::keeping(Vec::new())
    }
}

impl<K: Keep> Log<K> {
    /// An empty log, whose requests will go to `requests`.
    pub fn keeping(requests: K) -> Self {
        Self { requests, start: None, latest: None, bodiless: 0, damaged: 0, seen: HashMap::default() }
    }

    /// Adds the events in JSON lines or indented JSON, in any of the envelopes that `docs/audit.md` lists.
    pub fn read(&mut self, input: impl BufRead) -> Result<(), Error> {
        let (mut reader, mut failure) = (Reader::new(input), None);
        while failure.is_none()
            && reader.next(&mut |found| match found {
                Found::Event { id, at, event } => failure = self.add(id, at, event).err().or(failure.take()),
                Found::Damaged => self.damaged += 1,
            })?
        {}
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn add(&mut self, id: &str, at: Timestamp, event: &Event<'_>) -> io::Result<()> {
        self.start = Some(self.start.map_or(at, |start| start.min(at)));
        self.latest = self.latest.max(event.stage_timestamp).max(Some(at));
        self.bodiless += usize::from(event.lacks_body());
        event.logged(at).map_or(Ok(()), |logged| self.keep(id, logged, event.response_status.is_some()))
    }

    fn keep(&mut self, id: &str, logged: Logged, is_answered: bool) -> io::Result<()> {
        let (hasher, request) = (self.seen.hasher(), &logged.request);
        let key = [0_u8, 1].map(|half| hasher.hash_one((half, id)));
        let marks = [hasher.hash_one(request.at) as u32, hasher.hash_one(&request.objects) as u32];
        let position = match self.seen.get(&key) {
            None => self.seen.len().try_into().map_err(io::Error::other)?,
            Some(_) if !is_answered => return Ok(()),
            // A client may choose its request's id, and must not hide a sweep under one.
            Some(earlier) if earlier.is_answered && earlier.marks[0] != marks[0] && earlier.marks[1] != marks[1] => {
                return self.keep(&format!("{id}@{}", request.at), logged, is_answered);
            }
            Some(earlier) => earlier.position,
        };
        self.seen.insert(key, Seen { position, is_answered, marks });
        self.requests.keep(position as usize, id, logged)
    }
}
