//! Numbered records that are kept on disk, so that a log of any length can be put in another order.

use std::io::{self, Read, Write};

use crate::cli::scratch::{self, Scratch};

/// Up to this many bytes need no temporary file.
const IN_MEMORY: usize = 4 << 20;

/// Where each record begins and how long it is, by its number.
type Extents = Vec<Option<(u64, u32)>>;

/// Records being written.
pub struct Spool {
    file: Scratch,
    extents: Extents,
    end: u64,
}

/// Records being read, which is quickest in about the order of writing.
pub struct Records {
    file: scratch::Reader,
    extents: Extents,
    at: u64,
    record: Vec<u8>,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: Scratch::new(IN_MEMORY), extents: Vec::new(), end: 0 }
    }
}

impl Spool {
    /// Makes `record` the one with `number`, in place of any other.
    pub fn put(&mut self, number: usize, record: &[u8]) -> io::Result<()> {
        self.extents.resize(self.extents.len().max(number + 1), None);
        self.extents[number] = Some((self.end, record.len().try_into().map_err(io::Error::other)?));
        self.end += record.len() as u64;
        self.file.append(record)
    }

    pub fn finish(self) -> io::Result<Records> {
        Ok(Records { file: self.file.finish()?, extents: self.extents, at: 0, record: Vec::new() })
    }
}

impl Records {
    /// The record with `number`, which is empty if none was put.
    pub fn get(&mut self, number: usize) -> io::Result<&[u8]> {
        let Some(&Some((start, length))) = self.extents.get(number) else { return Ok(&[]) };
        self.file.seek_relative(start as i64 - self.at as i64)?;
        self.record.resize(length as usize, 0);
        self.file.read_exact(&mut self.record)?;
        self.at = start + u64::from(length);
        Ok(&self.record)
    }

    /// Writes all of them, by number.
    pub fn copy_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        (0..self.extents.len()).try_for_each(|number| out.write_all(self.get(number)?))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn the_last_record_of_each_number_comes_back_from_memory_and_from_disk() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for longest in [10, IN_MEMORY / 50] {
            let (mut spool, mut expected) = (Spool::default(), BTreeMap::new());
            for _ in 0..200 {
                let (number, record) = (rng.random_range(..150_usize), vec![rng.random(); rng.random_range(..longest)]);
                spool.put(number, &record).unwrap();
                expected.insert(number, record);
            }
            let (mut records, mut all) = (spool.finish().unwrap(), Vec::new());
            assert_eq!(records.file.get_ref().is_rolled(), longest > 10);
            records.copy_to(&mut all).unwrap();
            assert!(all == Vec::from_iter(expected.into_values()).concat());
        }
    }
}
