//! How models and histories are stored: a name, a version, then gzip, whose checksum shows damage.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Serialize, de::DeserializeOwned};

use super::Error;

/// Version 1 holds a value, and version 2 an addition after it.
const VERSION: u8 = 2;

pub struct Format {
    pub magic: &'static [u8],
    /// What to call it in an error.
    pub what: &'static str,
    /// The most bytes that it may unpack to.
    pub limit: u32,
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
        // gzip ends with the unpacked length. One byte more is asked for, so that a lie shows and the checksum is read.
        let length = u32::from_le_bytes(*packed.last_chunk().ok_or(Error::Damaged)?);
        let mut plain = Vec::new();
        if length > self.limit
            || GzDecoder::new(packed).take(u64::from(length) + 1).read_to_end(&mut plain).ok() != Some(length as usize)
        {
            return Err(Error::Damaged);
        }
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

    const FORMAT: Format = Format { magic: b"test", what: "a test", limit: 1000 };

    #[test]
    fn the_first_version_opens_with_nothing_added() {
        let mut bytes = FORMAT.encode(&7_u8, &());
        bytes[4] = 1;
        assert_eq!(FORMAT.decode(&bytes), Ok((7_u8, None::<u8>)));
    }

    #[test]
    fn what_would_unpack_past_the_limit_is_refused_whatever_length_it_claims() {
        let open = |bytes: &[u8]| FORMAT.decode::<Vec<u8>, ()>(bytes).map(|(value, ())| value.len());
        assert_eq!(open(&FORMAT.encode(&vec![0_u8; 998], &())), Ok(998));
        let bomb = FORMAT.encode(&vec![0_u8; 999], &());
        assert_eq!(open(&bomb), Err(Error::Damaged));
        assert_eq!(open(&[&bomb[..], &10_u32.to_le_bytes()].concat()), Err(Error::Damaged));
    }
}
