//! Where what was read from a long log waits for a second pass: in memory at first, then in a temporary file.

use std::io::{self, BufReader, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

/// Bytes being written.
pub struct Scratch(BufWriter<SpooledTempFile>);

/// Those bytes being read.
pub type Reader = BufReader<SpooledTempFile>;

impl Scratch {
    /// Up to `in_memory` bytes need no temporary file.
    pub fn new(in_memory: usize) -> Self {
        Self(BufWriter::with_capacity(64 << 10, SpooledTempFile::new(in_memory)))
    }

    /// Adds `bytes` at the end.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).map_err(explain)
    }

    /// Everything that was added, from the start.
    pub fn finish(mut self) -> io::Result<Reader> {
        self.0.rewind().map_err(explain)?;
        Ok(BufReader::new(self.0.into_inner()?))
    }
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(format!("a long log needs a temporary file, in the folder that TMPDIR names: {error}"))
}
