//! How models and histories are stored: a name, a version, then gzip, whose checksum shows damage.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;

const MAX_UNPACKED_BYTES: u64 = 1 << 30;

pub struct Format {
    pub magic: &'static [u8],
    pub version: u8,
    /// What to call it in an error.
    pub what: &'static str,
}

impl Format {
    pub fn encode(&self, value: &impl Serialize) -> Vec<u8> {
        let plain = postcard::to_stdvec(value).expect("every length is known");
        let mut packed = GzEncoder::new([self.magic, &[self.version]].concat(), Compression::fast());
        packed.write_all(&plain).and_then(|()| packed.finish()).expect("writing to memory cannot fail")
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        let rest = bytes.strip_prefix(self.magic).and_then(<[u8]>::split_first);
        let (&version, packed) = rest.ok_or(Error::Foreign(self.what))?;
        if version != self.version {
            return Err(Error::Version { found: version, known: self.version });
        }
        let mut plain = Vec::new();
        GzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut plain).map_err(|_| Error::Damaged)?;
        postcard::from_bytes(&plain).map_err(|_| Error::Damaged)
    }
}
