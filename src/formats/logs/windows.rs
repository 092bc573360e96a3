//! Windows event logs. As in Ma et al., only the id of each event is used.

use std::io::Read;

use evtx::EvtxParser;

use super::Error;

/// The start of an `.evtx` file.
pub const MAGIC: &[u8] = b"ElfFile\0";
/// The parser needs the whole file at hand.
const MAX_FILE: u64 = 1 << 30;

/// `provider/id` for each event, the oldest first. An id means something only within its provider.
pub fn names(log: impl Read) -> Result<Vec<String>, Error> {
    let mut bytes = Vec::new();
    if log.take(MAX_FILE).read_to_end(&mut bytes)? as u64 == MAX_FILE {
        return Err(Error::Evtx("it is larger than 1 GiB".into()));
    }
    let unreadable = |error: evtx::err::EvtxError| Error::Evtx(error.to_string());
    let mut events = Vec::new();
    for record in EvtxParser::from_buffer(bytes).map_err(unreadable)?.records_json_value() {
        let record = record.map_err(unreadable)?;
        let system = &record.data["Event"]["System"];
        let provider = system["Provider"]["#attributes"]["Name"].as_str().unwrap_or_default();
        // An id with qualifiers is an element with attributes.
        let id = system["EventID"].get("#text").unwrap_or(&system["EventID"]);
        events.push((record.event_record_id, format!("{provider}/{}", id.to_string().trim_matches('"'))));
    }
    // A full log starts again at the top of the file.
    events.sort_by_key(|&(record, _)| record);
    Ok(events.into_iter().map(|(_, name)| name).collect())
}
