//! Kubernetes audit events into the requests that the gate judges.

mod event;

use std::{
    collections::hash_map::Entry,
    io::{self, BufRead},
};

use foldhash::HashMap;
use jiff::Timestamp;

use self::event::Event;
use crate::engine::Logged;

/// The longest line, and the longest document that spans lines.
const LIMIT: u64 = 256 << 20;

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
    /// How many writes of pods and workloads were logged without their body, so that their mounts are not known.
    pub bodiless: usize,
    positions: HashMap<String, usize>,
}

impl Log {
    /// Adds JSON lines or indented JSON, of events, `EventList`s or arrays of events.
    pub fn read(&mut self, mut input: impl BufRead) -> Result<(), Error> {
        let mut text = Vec::new();
        for line in 1.. {
            text.clear();
            if io::Read::take(&mut input, LIMIT).read_until(b'\n', &mut text)? == 0 {
                break;
            }
            if let [.., b'{' | b'['] = text.trim_ascii_end() {
                io::Read::read_to_end(&mut io::Read::take(&mut input, LIMIT), &mut text)?;
            }
            if text.len() as u64 >= LIMIT {
                return Err(Error::Line { line, problem: format!("more than {} MiB in one piece", LIMIT >> 20) });
            }
            match text.trim_ascii() {
                array @ [b'[', ..] => self.parse(&[b"{\"items\":", array, b"}"].concat(), line)?,
                documents => self.parse(documents, line)?,
            }
        }
        Ok(())
    }

    fn parse(&mut self, text: &[u8], first_line: usize) -> Result<(), Error> {
        let mut documents = serde_json::Deserializer::from_slice(text).into_iter::<Event>();
        while let Some(document) = documents.next() {
            let mut document = document.map_err(|error| {
                // The position that serde_json adds counts from the start of `text`.
                let message = error.to_string();
                let cause = message.split(" at line ").next().unwrap_or_default();
                Error::Line {
                    line: first_line + error.line().max(1) - 1,
                    problem: format!("not an audit event: {cause}"),
                }
            })?;
            let added = match document.items.take() {
                Some(items) => items.iter().try_for_each(|event| self.add(event)),
                None => self.add(&document),
            };
            added.map_err(|field| Error::Line {
                line: first_line + memchr::memchr_iter(b'\n', &text[..documents.byte_offset()]).count(),
                problem: format!("not an audit event: it has no {field}"),
            })?;
        }
        Ok(())
    }

    /// Fails with the name of a field that every event has.
    fn add(&mut self, event: &Event<'_>) -> Result<(), &'static str> {
        let id = event.audit_id.as_ref().ok_or("auditID")?;
        let at = event.time().ok_or("requestReceivedTimestamp")?;
        self.start = Some(self.start.map_or(at, |start| start.min(at)));
        self.bodiless += usize::from(event.lacks_body());
        let Some(logged) = event.logged(at) else { return Ok(()) };
        match self.positions.entry(id.to_string()) {
            Entry::Vacant(entry) => {
                self.requests.push((entry.key().clone(), logged));
                entry.insert(self.requests.len() - 1);
            }
            // An earlier stage did not know the answer.
            Entry::Occupied(entry) if event.is_answered() => self.requests[*entry.get()].1 = logged,
            Entry::Occupied(_) => {}
        }
        Ok(())
    }
}
