//! Windows event logs. As in Ma et al., only the id of each event is used.

use std::io::Read;

use evtx::{EvtxFileHeader, EvtxParser};

use super::Error;

/// The start of an `.evtx` file.
pub const MAGIC: &[u8] = b"ElfFile\0";
/// The parser needs the whole file at hand.
const MAX_FILE: u64 = 1 << 30;
/// A file is a header and whole chunks, of these sizes.
const HEADER: usize = 4 << 10;
const CHUNK: usize = 64 << 10;

/// `provider/id` for each event, the oldest first. An id means something only within its provider.
pub fn names(log: impl Read) -> Result<Vec<String>, Error> {
    let mut bytes = Vec::new();
    if log.take(MAX_FILE).read_to_end(&mut bytes)? as u64 == MAX_FILE {
        return Err(Error::Evtx("it is larger than 1 GiB".into()));
    }
    if is_cut_short(&bytes) {
        return Err(Error::Evtx(format!("it is cut short after {} bytes; copy or export it again", bytes.len())));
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

/// The parser takes a cut for the end. The header alone does not show one: that of a log in use counts too few chunks.
fn is_cut_short(file: &[u8]) -> bool {
    let (Ok(header), Some(body)) = (EvtxFileHeader::from_bytes(file), file.get(HEADER..)) else { return false };
    let (chunks, rest) = body.as_chunks::<CHUNK>();
    chunks.len() < usize::from(header.chunk_count) || rest.iter().any(|&byte| byte != 0)
}
