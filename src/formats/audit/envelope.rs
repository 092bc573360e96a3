//! Finds the events in a JSON document, however deeply lists and the clouds' log services have wrapped them.

use std::{fmt, io::Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{
    aks,
    event::{Event, Members},
    gke::LogEntry,
};

/// A Lambda's batch of Kinesis records has six layers.
const DEEPEST: usize = 12;

/// CloudWatch packs at most a few MiB into one record.
const UNPACKED: u64 = 16 << 20;

/// The keys under which a log service keeps its records, or a record its message.
const CARRIERS: [&str; 12] = [
    // CloudWatch Logs: subscriptions, `filter-log-events`, Lambda and Kinesis.
    "logEvents",
    "events",
    "message",
    "awslogs",
    "Records",
    "kinesis",
    // Cloud Logging and Pub/Sub.
    "entries",
    "receivedMessages",
    // Azure Monitor, and its table AzureDiagnostics.
    "records",
    "properties",
    "log",
    "log_s",
];

/// The keys under which Kinesis, Firehose and Pub/Sub keep a message in Base64.
const ENCODED: [&str; 2] = ["data", "Data"];

/// What a log holds.
pub enum Found<'a> {
    Event {
        id: &'a str,
        at: Timestamp,
        event: &'a Event<'a>,
    },
    /// A message that begins as an event and is none. Log services cut long ones.
    Damaged,
}

/// Why a document is no audit event.
pub struct Fault {
    /// How many lines after its first.
    pub lines_on: usize,
    cause: String,
}

impl Fault {
    fn lacking(field: &str) -> Self {
        Self { lines_on: 0, cause: format!("it has no {field}") }
    }

    /// Counts the lines from the start of `whole`, of which the faulty `part` is a slice.
    fn within(self, whole: &str, part: &str) -> Self {
        let before = &whole.as_bytes()[..part.as_ptr().addr() - whole.as_ptr().addr()];
        Self { lines_on: self.lines_on + memchr::memchr_iter(b'\n', before).count(), ..self }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        // The position that serde_json adds counts from the start of the document.
        let cause = error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
        Self { lines_on: error.line().max(1) - 1, cause }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not an audit event: {}", self.cause)
    }
}

/// Hands over the events in `text`, which holds one document or several in a row.
pub fn open(text: &[u8], found: &mut dyn FnMut(Found<'_>)) -> Result<(), Fault> {
    Opener { found, depth: 0, is_unpacking: false }.documents(text)
}

/// The same for a message of a log service, which may as well be another component's line.
pub fn message(text: &[u8], found: &mut dyn FnMut(Found<'_>)) {
    Opener { found, depth: 0, is_unpacking: false }.message(text);
}

struct Opener<'f> {
    found: &'f mut dyn FnMut(Found<'_>),
    depth: usize,
    /// No service packs twice, and each layer would multiply the size.
    is_unpacking: bool,
}

impl Opener<'_> {
    fn documents(&mut self, text: &[u8]) -> Result<(), Fault> {
        // Checked once here, or the parser would check each string.
        let text = str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into);
        let mut rest = text.trim_ascii_start();
        while !rest.is_empty() {
            let length = self.document(rest).map_err(|fault| fault.within(&text, rest))?;
            rest = rest[length..].trim_ascii_start();
        }
        Ok(())
    }

    /// Opens the document that `text` begins with, and returns its length.
    fn document(&mut self, text: &str) -> Result<usize, Fault> {
        if self.depth == DEEPEST {
            return Err(Fault { lines_on: 0, cause: format!("it is wrapped more than {DEEPEST} times") });
        }
        self.depth += 1;
        let length = if text.starts_with('[') { self.array(text) } else { self.object(text) };
        self.depth -= 1;
        length
    }

    fn array(&mut self, text: &str) -> Result<usize, Fault> {
        let (items, length) = first::<Vec<&RawValue>>(text)?;
        for item in items {
            self.document(item.get()).map_err(|fault| fault.within(text, item.get()))?;
        }
        Ok(length)
    }

    fn object(&mut self, text: &str) -> Result<usize, Fault> {
        let fault = match first::<Event<'_>>(text) {
            Ok((event, length)) if event.audit_id.is_some() => return self.event(&event).map(|()| length),
            Ok(_) => Fault::lacking("auditID"),
            Err(error) => error.into(),
        };
        let Ok((members, length)) = first::<Members<'_>>(text) else { return Err(fault) };
        if let Some(items) = members.get("items").filter(|items| items.get().starts_with('[')) {
            self.array(items.get()).map_err(|fault| fault.within(text, items.get()))?;
        } else if members.contains_key("protoPayload") {
            if let Some(event) = first::<LogEntry<'_>>(text)?.0.event() {
                self.event(&event)?;
            }
        } else if let Some(event) = aks::event(&members) {
            self.event(&first(&event)?.0)?;
        } else if !self.carried(&members) {
            return Err(fault);
        }
        Ok(length)
    }

    /// Opens what a log service's record carries, and tells whether it is such a record.
    fn carried(&mut self, members: &Members<'_>) -> bool {
        let string = |value: &RawValue| serde_json::from_str::<String>(value.get()).ok();
        if let Some(value) = CARRIERS.iter().find_map(|&key| members.get(key)) {
            match serde_json::from_str::<Vec<&RawValue>>(value.get()) {
                Ok(records) => records.iter().for_each(|record| self.message(record.get().as_bytes())),
                Err(_) => self.message(string(value).as_deref().unwrap_or(value.get()).as_bytes()),
            }
        } else if let Some(bytes) =
            ENCODED.iter().find_map(|&key| BASE64_STANDARD.decode(string(members.get(key)?)?).ok())
        {
            let (mut unpacked, was_unpacking) = (Vec::new(), self.is_unpacking);
            // What is cut off or corrupt shows as a damaged message.
            _ = MultiGzDecoder::new(bytes.as_slice())
                .take(if was_unpacking { 0 } else { UNPACKED })
                .read_to_end(&mut unpacked);
            self.is_unpacking |= !unpacked.is_empty();
            self.message(if unpacked.is_empty() { &bytes } else { &unpacked });
            self.is_unpacking = was_unpacking;
        } else {
            // Cloud Logging's other entries.
            return members.contains_key("insertId");
        }
        true
    }

    fn message(&mut self, text: &[u8]) {
        if self.documents(text).is_err() && memchr::memmem::find(text, b"auditID").is_some() {
            (self.found)(Found::Damaged);
        }
    }

    fn event(&mut self, event: &Event<'_>) -> Result<(), Fault> {
        let id = event.audit_id.as_ref().ok_or_else(|| Fault::lacking("auditID"))?;
        let at = event.time().ok_or_else(|| Fault::lacking("requestReceivedTimestamp"))?;
        (self.found)(Found::Event { id, at, event });
        Ok(())
    }
}

/// The value that `text` begins with, and its length.
fn first<'a, T: serde::Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().unwrap_or_else(|| Err(serde::de::Error::custom("it is empty")))?;
    Ok((value, values.byte_offset()))
}
