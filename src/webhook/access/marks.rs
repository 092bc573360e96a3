//! What happened in the last while, for telling whether a request is one that was seen already.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// At least this many marks are kept, and at most twice as many.
const GENERATION: usize = 28_000;

/// A fingerprint, which is the same on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark(u64);

impl Mark {
    pub(super) fn of(what: impl Serialize) -> Self {
        let digest = Sha256::digest(postcard::to_stdvec(&what).expect("what is marked is plain data"));
        Self(u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes")))
    }
}

/// The latest marks, each with the second in which it was last made.
#[derive(Default)]
pub struct Marks([HashMap<Mark, i64>; 2]);

impl Marks {
    pub fn insert(&mut self, mark: Mark, at: Timestamp) {
        if self.0[0].len() >= GENERATION {
            self.0[1] = std::mem::take(&mut self.0[0]);
        }
        let latest = self.0[0].entry(mark).or_default();
        *latest = at.as_second().max(*latest);
    }

    pub fn get(&self, mark: Mark) -> Option<Timestamp> {
        self.0.iter().find_map(|marks| Timestamp::from_second(*marks.get(&mark)?).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_the_oldest_marks_only() {
        let mut marks = Marks::default();
        (0..=2 * GENERATION).for_each(|index| marks.insert(Mark::of(index), Timestamp::UNIX_EPOCH));
        assert_eq!(marks.get(Mark::of(GENERATION - 1)), None);
        assert!((GENERATION..=2 * GENERATION).all(|index| marks.get(Mark::of(index)).is_some()));
    }
}
