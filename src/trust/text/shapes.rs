//! A table of distinct shapes and how often each came, in bounded memory.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
};

use foldhash::{HashMap, fast::FixedState};

use super::mine::outline;

/// What an entry costs beyond its text, in bytes.
const OVERHEAD: usize = 96;
/// How many shapes of one kind a half-full table takes: enough for mining to see what varies in them.
const PER_KIND: u32 = 12;

/// The index of a shape in its table.
pub type ShapeId = u32;

/// Distinct shapes, in about `BUDGET` bytes.
///
/// A message with a value that masking misses makes endless shapes. So that they cannot crowd out a rare message, the
/// second half of the budget is kept for new kinds of shape, and a shape turned away counts as another of its kind.
#[derive(Clone, Default)]
pub struct Shapes<const BUDGET: usize> {
    entries: Vec<(Arc<str>, u64)>,
    ids: HashMap<Arc<str>, ShapeId>,
    kinds: HashMap<u64, (ShapeId, u32)>,
    bytes: usize,
}

impl<const BUDGET: usize> Shapes<BUDGET> {
    /// Counts `lines` more of `shape`. Returns its id, or that of a shape like it, unless there is no room at all.
    pub fn add(&mut self, shape: &str, lines: u64) -> Option<ShapeId> {
        let id = self.ids.get(shape).copied().or_else(|| self.admit(shape))?;
        let count = &mut self.entries[id as usize].1;
        *count = count.saturating_add(lines);
        Some(id)
    }

    fn admit(&mut self, shape: &str) -> Option<ShapeId> {
        let kind = kind(shape);
        let like = self.kinds.get(&kind).copied();
        let of_kind = like.map_or(0, |(_, shapes)| shapes);
        let room = if of_kind < PER_KIND { BUDGET } else { BUDGET / 2 };
        if self.bytes + shape.len() + OVERHEAD > room {
            return like.map(|(id, _)| id);
        }
        let (id, shape) = (self.entries.len() as ShapeId, Arc::<str>::from(shape));
        self.bytes += shape.len() + OVERHEAD;
        self.kinds.insert(kind, (id, of_kind + 1));
        self.ids.insert(shape.clone(), id);
        self.entries.push((shape, 0));
        Some(id)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Each shape and its number of lines, in the order of their ids.
    pub fn counted(&self) -> Vec<(&str, u64)> {
        self.entries.iter().map(|(shape, lines)| (&**shape, *lines)).collect()
    }
}

/// Shapes of one kind have the same outline and the same first word.
fn kind(shape: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    shape.split(' ').for_each(|token| outline(token).hash(&mut hasher));
    shape.split(' ').find(|token| token.starts_with(char::is_alphabetic) || token.starts_with('#')).hash(&mut hasher);
    hasher.finish()
}
