//! A bounded set of fingerprints that forgets what goes unused.

use serde::{Deserialize, Serialize};

use super::{DAY, HOUR, Seconds, key::Key};

/// Long enough for a quarterly job.
pub const KEPT_FOR: Seconds = 100 * DAY;

/// How much longer a habit that was used again holds its place in a full table.
const PROVEN_BONUS_HOURS: u32 = 30 * 24;

/// One thing that is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Habit {
    key: Key,
    /// The hour of the last use.
    hour: u32,
    /// For an object, 1 once it was used on a later occasion. For a family, the evidence that its names rotate.
    pub count: u8,
}

impl Habit {
    pub fn idle_hours(&self, now: Seconds) -> u32 {
        (now / HOUR).saturating_sub(self.hour)
    }

    pub fn touch(&mut self, now: Seconds) {
        self.hour = self.hour.max(now / HOUR);
    }

    fn is_live(&self, now: Seconds) -> bool {
        self.idle_hours(now) < KEPT_FOR / HOUR
    }
}

/// At most `LIMIT` habits, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Habits<const LIMIT: usize>(Vec<Habit>);

impl<const LIMIT: usize> Habits<LIMIT> {
    fn position(&self, key: Key) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |habit| habit.key)
    }

    /// Whether an object and its namespace could be added only at the cost of what was used in the last day.
    pub fn is_crowded(&self, now: Seconds) -> bool {
        self.0.iter().filter(|habit| habit.idle_hours(now) < 24).count() + 2 > LIMIT
    }

    pub fn get(&self, key: Key, now: Seconds) -> Option<&Habit> {
        self.position(key).ok().map(|index| &self.0[index]).filter(|habit| habit.is_live(now))
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Habit> {
        self.position(key).ok().map(|index| &mut self.0[index])
    }

    pub fn has(&self, key: Key, now: Seconds) -> bool {
        self.get(key, now).is_some()
    }

    /// Notes a use of `key`, and tells whether it is a new habit.
    pub fn add(&mut self, key: Key, now: Seconds) -> bool {
        if let Some(habit) = self.get_mut(key) {
            let lapsed = !habit.is_live(now);
            habit.touch(now);
            return lapsed;
        }
        if self.0.len() >= LIMIT {
            let worth = |habit: &Habit| habit.hour.saturating_add(u32::from(habit.count > 0) * PROVEN_BONUS_HOURS);
            let weakest = (0..self.0.len()).min_by_key(|&index| worth(&self.0[index]));
            self.0.remove(weakest.expect("the table is full"));
        }
        let index = self.0.partition_point(|habit| habit.key < key);
        self.0.insert(index, Habit { key, hour: now / HOUR, count: 0 });
        true
    }

    /// Notes a use of `key` that shows it to be more than a passing one.
    pub fn prove(&mut self, key: Key, now: Seconds) {
        self.add(key, now);
        self.get_mut(key).expect("it was just added").count = 1;
    }

    /// Forgets `key`, and tells whether it was there.
    pub fn remove(&mut self, key: Key) -> bool {
        self.position(key).map(|index| self.0.remove(index)).is_ok()
    }

    /// Whether stored bytes decoded to a table that this code could have written.
    pub fn is_sound(&self) -> bool {
        self.0.len() <= LIMIT && self.0.is_sorted_by(|a, b| a.key < b.key)
    }
}
