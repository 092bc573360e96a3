//! The form in which the ledger is stored.

use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::Ledger;

const FORMAT: u32 = 1;

/// A stored ledger could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A later version wrote it.
    #[error("the ledger of rotations has format {0}, and this version reads only format {FORMAT}")]
    Format(u32),
    /// It is damaged.
    #[error("the ledger of rotations is corrupt")]
    Corrupt(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    format: u32,
    ledger: L,
}

impl Ledger {
    /// The bytes to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&Stored { format: FORMAT, ledger: self }).expect("a ledger is plain data")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        match serde_json::from_slice::<Stored<IgnoredAny>>(bytes)?.format {
            FORMAT => Ok(serde_json::from_slice::<Stored<Self>>(bytes)?.ledger),
            other => Err(ReadError::Format(other)),
        }
    }
}
