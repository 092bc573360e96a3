//! How models and histories are stored: a name, a version, then gzip, whose checksum shows damage.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;

const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// Version 1 holds a value, and version 2 an addition after it.
const VERSION: u8 = 2;

pub struct Format {
    pub magic: &'static [u8],
    /// What to call it in an error.
    pub what: &'static str,
}

impl Format {
    pub fn encode(&self, value: &impl Serialize, addition: &impl Serialize) -> Vec<u8> {
        let plain = postcard::to_stdvec(&(value, addition)).expect("every length is known");
        let mut packed = GzEncoder::new([self.magic, &[VERSION]].concat(), Compression::fast());
        packed.write_all(&plain).and_then(|()| packed.finish()).expect("writing to memory cannot fail")
    }

    pub fn decode<T: DeserializeOwned, A: DeserializeOwned + Default>(&self, bytes: &[u8]) -> Result<(T, A), Error> {
        let rest = bytes.strip_prefix(self.magic).and_then(<[u8]>::split_first);
        let (&version, packed) = rest.ok_or(Error::Foreign(self.what))?;
        if !(1..=VERSION).contains(&version) {
            return Err(Error::Version { found: version, known: VERSION });
        }
        let mut plain = Vec::new();
        GzDecoder::new(packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut plain).map_err(|_| Error::Damaged)?;
        let read = match version {
            1 => postcard::from_bytes(&plain).map(|value| (value, A::default())),
            _ => postcard::from_bytes(&plain),
        };
        read.map_err(|_| Error::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_version_opens_with_nothing_added() {
        let format = Format { magic: b"test", what: "a test" };
        let mut bytes = format.encode(&7_u8, &());
        bytes[4] = 1;
        assert_eq!(format.decode(&bytes), Ok((7_u8, None::<u8>)));
    }
}
