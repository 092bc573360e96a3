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
    collections::hash_map::Entry,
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

/// The requests of a gated kind in one or more logs, each once, in order of first appearance.
#[derive(Default)]
pub struct Log {
    /// Each request, after its `auditID`.
    pub requests: Vec<(String, Logged)>,
    /// The time of the earliest event of any kind.
    pub start: Option<Timestamp>,
    /// When the latest event of any kind was written.
    pub latest: Option<Timestamp>,
    /// How many writes of pods and workloads were logged without their body, so that their mounts are not known.
    pub bodiless: usize,
    /// How many events a cloud's log service had cut short.
    pub damaged: usize,
    /// By 128 bits of each id's hash: where it is in `requests`, and whether its answer is known.
    positions: HashMap<[u64; 2], (usize, bool)>,
}

impl Log {
    /// Adds the events in JSON lines or indented JSON, in any of the envelopes that `docs/audit.md` lists.
    pub fn read(&mut self, input: impl BufRead) -> Result<(), Error> {
        let mut reader = Reader::new(input);
        while reader.next(&mut |found| match found {
            Found::Event { id, at, event } => self.add(id, at, event),
            Found::Damaged => self.damaged += 1,
        })? {}
        Ok(())
    }

    fn add(&mut self, id: &str, at: Timestamp, event: &Event<'_>) {
        self.start = Some(self.start.map_or(at, |start| start.min(at)));
        self.latest = self.latest.max(event.stage_timestamp).max(Some(at));
        self.bodiless += usize::from(event.lacks_body());
        if let Some(logged) = event.logged(at) {
            self.keep(id.to_owned(), logged, event.response_status.is_some());
        }
    }

    fn keep(&mut self, id: String, logged: Logged, answered: bool) {
        let key = [0_u8, 1].map(|half| self.positions.hasher().hash_one((half, &id)));
        match self.positions.entry(key) {
            Entry::Vacant(entry) => {
                self.requests.push((id, logged));
                entry.insert((self.requests.len() - 1, answered));
            }
            Entry::Occupied(_) if !answered => {}
            Entry::Occupied(mut entry) => {
                let (position, was_answered) = *entry.get();
                let (earlier, later) = (&self.requests[position].1.request, &logged.request);
                // A client may choose its request's id, and must not hide a sweep under one.
                if was_answered && earlier.at != later.at && earlier.objects != later.objects {
                    let id = format!("{id}@{}", later.at);
                    return self.keep(id, logged, answered);
                }
                entry.insert((position, true));
                self.requests[position].1 = logged;
            }
        }
    }
}
