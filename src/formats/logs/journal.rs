//! The systemd journal, as `journalctl -o json` prints it.

use serde::Deserialize;

/// The start of the journal's own binary files.
pub const MAGIC: &[u8] = b"LPKSHHRH";

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Entry {
    /// Every entry has it, and no application's own JSON does.
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    _time: serde::de::IgnoredAny,
    message: Option<Field>,
    syslog_identifier: Option<Field>,
    #[serde(rename = "_COMM")]
    command: Option<Field>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Field {
    Text(String),
    /// A value with control characters or invalid UTF-8.
    Bytes(Vec<u8>),
    /// A field that the entry has several times.
    Several(Vec<Field>),
}

impl Field {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Several(fields) => fields.first().map_or(b"", Self::bytes),
        }
    }
}

/// `program message`, if `record` is an entry of the journal.
pub fn line(record: &[u8]) -> Option<Vec<u8>> {
    let entry: Entry = serde_json::from_slice(record).ok()?;
    let fields = [entry.syslog_identifier.or(entry.command), entry.message];
    Some(fields.iter().flatten().map(Field::bytes).collect::<Vec<_>>().join(&b' '))
}
