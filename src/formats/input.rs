//! Opens what a user names on the command line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

const BUFFER: usize = 1 << 16;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Opens a file, or standard input for `-`, as UTF-8 without a byte-order mark. Gzip is unpacked.
///
/// Bytes that are not UTF-8 pass through, so that each reader decides what to do with them.
pub fn open(path: &Path) -> io::Result<impl BufRead + use<>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut source = BufReader::with_capacity(BUFFER, source);
    let bytes: Box<dyn Read> = if source.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(source))
    } else {
        Box::new(source)
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(BUFFER, text))
}

/// The first `limit` bytes of a file, so that a huge one that is named by mistake cannot fill the memory.
pub fn read_at_most(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_to_its_end_or_to_the_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "model").unwrap();
        assert_eq!(read_at_most(file.path(), 9).unwrap(), b"model");
        assert_eq!(read_at_most(file.path(), 3).unwrap(), b"mod");
    }
}
