//! The things that an agent asked for lately and that are not its habits. Every penalty is read off this list, so a
//! request that is retried, or recorded twice, counts once.

use serde::{Deserialize, Serialize};

use super::{DAY, HOUR, Seconds, decayed, key::Key};

const LIMIT: usize = 40;
const KEPT_FOR: Seconds = 30 * DAY;

/// The weight of one wholly new object.
pub const WHOLE: u8 = 10;

/// What came of asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// It became a habit at once, while the policy was learning. It counts towards the agent's pace only.
    Learned,
    /// It was allowed, and becomes a habit if it is still in use later.
    Allowed,
    /// It has become a habit since, and counts half: or a patient sweep could wipe its trail by reading twice.
    Ripened,
    /// The gate refused it.
    Refused,
    /// RBAC or a grant ruled it out: an unauthorised attempt, as in (4).
    Unauthorised,
}

/// One object that is not a habit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Novelty {
    pub key: Key,
    /// The namespace, if the agent has no habit there.
    pub foreign: Option<u16>,
    pub lineage: Option<u16>,
    pub at: Seconds,
    /// How new it is, up to [`WHOLE`], plus what it carries for those that it displaced.
    pub weight: u8,
    /// Whether some person habitually uses it, or the agent habitually lists it.
    pub shared: bool,
    /// Whether it stands for many objects.
    pub wide: bool,
    pub fate: Fate,
}

impl Novelty {
    /// Whether it counts as a departure from habit.
    pub fn is_departure(&self) -> bool {
        matches!(self.fate, Fate::Allowed | Fate::Ripened | Fate::Refused)
    }

    /// How many objects it counts as.
    pub fn objects(&self) -> f32 {
        f32::from(self.weight) / f32::from(WHOLE) * if self.fate == Fate::Ripened { 0.5 } else { 1.0 }
    }
}

/// The latest novelties, one for each object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Novelties(Vec<Novelty>);

impl Novelties {
    pub fn iter(&self) -> impl Iterator<Item = &Novelty> {
        self.0.iter()
    }

    pub fn get(&self, key: Key) -> Option<&Novelty> {
        self.0.iter().find(|it| it.key == key)
    }

    pub fn ripen(&mut self, key: Key) {
        self.0.iter_mut().filter(|it| it.key == key).for_each(|it| it.fate = Fate::Ripened);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Novelty) -> bool) {
        self.0.retain(keep);
    }

    /// Notes `new`, and returns what was known of its object before.
    pub fn note(&mut self, new: Novelty) -> Option<Novelty> {
        self.0.retain(|it| new.at.saturating_sub(it.at) < KEPT_FOR);
        let Some(known) = self.0.iter_mut().find(|it| it.key == new.key) else {
            if self.0.len() >= LIMIT {
                let oldest = (0..self.0.len()).min_by_key(|&index| self.0[index].at);
                let oldest = self.0.remove(oldest.expect("the list is full"));
                self.carry(oldest);
            }
            self.0.push(new);
            return None;
        };
        let before = *known;
        match (before.fate, new.fate) {
            // The first time stands: habits ripen from it, and a penalty decays although its client retries.
            (Fate::Allowed, Fate::Allowed) => known.weight = before.weight.max(new.weight),
            (Fate::Unauthorised | Fate::Refused, Fate::Unauthorised)
            | (Fate::Ripened, Fate::Allowed)
            | (Fate::Refused, Fate::Refused) => {}
            _ if new.at >= before.at => *known = new,
            _ => {}
        }
        Some(before)
    }

    /// Hands on what a displaced novelty of a burst still weighs, or no burst could count as more than the list holds.
    /// Refusals do not pile up so.
    fn carry(&mut self, displaced: Novelty) {
        let own = if matches!(displaced.fate, Fate::Allowed | Fate::Learned) { 0 } else { WHOLE };
        let mut left = displaced.weight.saturating_sub(own);
        let is_heir = |it: &&mut Novelty| {
            (it.is_departure() && displaced.is_departure() || it.fate == displaced.fate)
                && it.at.abs_diff(displaced.at) < HOUR
        };
        for heir in self.0.iter_mut().filter(is_heir) {
            let taken = left.min(u8::MAX - heir.weight);
            heir.weight += (f32::from(taken) * decayed(displaced.at, heir.at, HOUR)).round() as u8;
            left -= taken;
        }
    }

    /// Whether stored bytes decoded to a list that this code could have written.
    pub fn is_sound(&self) -> bool {
        self.0.len() <= LIMIT
    }
}
