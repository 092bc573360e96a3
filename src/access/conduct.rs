//! All that is remembered of one agent, and how an observation changes it.

use serde::{Deserialize, Serialize};

use super::{
    DAY, HOUR, Seconds, decayed,
    habits::{Habits, KEPT_FOR},
    key::Key,
    novelty::{Fate, Novelties, Novelty},
    observation::{Familiarity, Observation, Outcome, Sighting},
    pace::Pace,
};
use crate::domain::Verb;

/// An allowed object that is used again after this long is a habit. A daily job gets there on its second run.
const RIPE_AFTER: Seconds = 20 * HOUR;

/// Uses this many hours apart are separate occasions.
pub const OCCASION_HOURS: u32 = 2;

/// A family rotates once new members have come on this many more occasions than old ones were returned to.
const ROTATING: u8 = 3;

/// After learning, a family gains that evidence so slowly that a sweep of numbered names is denied first.
const ROTATION_STEP_HOURS: u32 = 96;

/// Use that changes nothing else is worth storing this often.
const REFRESH_AFTER: Seconds = 7 * DAY;

/// The half-life of lingering risk, and the number of requests that it is a mean of.
const LINGERS_FOR: Seconds = 6 * HOUR;
const LINGERS_OVER: f32 = 50.0;

/// One agent's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conduct {
    /// The namespace that the agent belongs to. Its shard stores it apart.
    #[serde(skip)]
    pub home: Option<Key>,
    /// When it was first allowed anything: the paper's "known", (6).
    pub known_since: Option<Seconds>,
    /// When it last touched a decoy: the paper's leak, (1). [`blame`](Self::blame) puts reported leaks here too.
    pub baited_at: Option<Seconds>,
    /// When the record last changed enough to be stored.
    pub changed_at: Seconds,
    pardoned_at: Seconds,
    /// The running mean of its requests' risks, as of a time.
    lingering: (f32, Seconds),
    /// How many objects it has made habits of.
    pub breadth: u8,
    pub habits: Habits<176>,
    pub novelties: Novelties,
    pub pace: Pace,
}

impl Conduct {
    /// Whether the agent habitually sees the names of `family` come and go.
    pub fn rotates(&self, family: Key, now: Seconds) -> bool {
        self.habits.get(family, now).is_some_and(|habit| habit.count >= ROTATING)
    }

    /// Whether the agent has been idle for so long that all its habits are forgotten.
    pub fn has_lapsed(&self, now: Seconds) -> bool {
        now.saturating_sub(self.changed_at) > KEPT_FOR + REFRESH_AFTER
    }

    /// What is left of the risk of its recent requests. It is shown with habitual ones, and decides nothing.
    pub fn lingering_risk(&self, now: Seconds) -> f32 {
        self.lingering.0 * decayed(self.lingering.1, now, LINGERS_FOR)
    }

    /// Learns from `observation`, and tells whether the change is worth storing.
    pub fn record(&mut self, observation: &Observation) -> bool {
        let Observation { at, outcome, verb, .. } = *observation;
        let allowed = matches!(outcome, Outcome::Learned | Outcome::Allowed);
        if !allowed && outcome != Outcome::Presumed && at < self.pardoned_at {
            return false;
        }
        let mut changed = at.saturating_sub(self.changed_at) >= REFRESH_AFTER;
        if let Some(risk) = observation.risk {
            let left = self.lingering_risk(at);
            self.lingering = (left + (f32::from(risk) - left) / LINGERS_OVER, at.max(self.lingering.1));
        }
        if allowed && verb != Verb::Create {
            changed |= self.meet(at);
        }
        if outcome == Outcome::Baited && self.baited_at.is_none_or(|before| at.saturating_sub(before) >= HOUR) {
            self.baited_at = Some(at);
            changed = true;
        }
        for sighting in &observation.sightings {
            changed |= match sighting.familiarity {
                Familiarity::New(novelty) if verb == Verb::Create => self.adopt(novelty.key, at),
                Familiarity::New(it) if outcome == Outcome::Presumed && self.novelties.get(it.key).is_some() => false,
                Familiarity::New(novelty) => self.note(novelty, sighting, outcome),
                _ if !allowed || verb == Verb::Create => false,
                Familiarity::Habit(key) => {
                    self.revisit(key, sighting, at);
                    false
                }
                Familiarity::Rotated(key) => {
                    // Kept only to notice a return to it, which is not worth a write.
                    self.habits.add(key, at);
                    self.count_member(sighting, at, 1);
                    false
                }
            };
        }
        changed
    }

    /// Makes the agent known, and tells whether it was not.
    pub fn meet(&mut self, now: Seconds) -> bool {
        let unknown = self.known_since.is_none();
        self.known_since.get_or_insert(now);
        unknown
    }

    /// Makes `key` a habit, and tells whether it was not.
    pub fn adopt(&mut self, key: Key, now: Seconds) -> bool {
        self.novelties.retain(|it| it.key != key);
        self.add_habit(key, now)
    }

    fn add_habit(&mut self, key: Key, now: Seconds) -> bool {
        let new = self.habits.add(key, now);
        self.breadth = self.breadth.saturating_add(new.into());
        new
    }

    /// Makes a habit of what a running pod mounts, and tells whether the change is worth storing.
    pub fn seed(&mut self, object: Key, namespace: Key, now: Seconds) -> bool {
        // In a full table, seeds would displace one another on every round.
        if !self.habits.has(object, now) && self.habits.is_crowded(now) {
            return false;
        }
        let changed = self.meet(now) | self.adopt(object, now) | self.habits.add(namespace, now);
        changed || now.saturating_sub(self.changed_at) >= REFRESH_AFTER
    }

    /// Whether it used `key` at `since` or later, as far as the record tells.
    pub fn used(&self, key: Key, since: Seconds, now: Seconds) -> bool {
        // A habit's time is renewed once an occasion, and a novelty keeps its first until it ripens.
        let window = now.saturating_sub(since) / HOUR + OCCASION_HOURS;
        let allowed = self.novelties.get(key).filter(|it| it.fate == Fate::Allowed);
        self.habits.get(key, now).is_some_and(|habit| habit.idle_hours(now) <= window)
            || allowed.is_some_and(|it| it.at <= now && it.at.saturating_add(RIPE_AFTER) >= since)
    }

    /// The share of the objects that it uses which `leaked` are: (2) and (3).
    pub fn share_of(&self, leaked: usize) -> f32 {
        let used = usize::from(self.breadth) + self.novelties.iter().filter(|it| it.fate == Fate::Allowed).count();
        leaked as f32 / used.max(leaked) as f32
    }

    /// Charges it with a leak of `share` of its objects, and tells whether that is news. A decoy is a share of 1 that
    /// halves each day, so a smaller share is kept as an earlier time. The root lets one object in ten still count.
    pub fn blame(&mut self, share: f32, now: Seconds) -> bool {
        let at = Some(now.saturating_sub((-share.sqrt().log2() * DAY as f32) as Seconds));
        let news = now > self.pardoned_at && at > self.baited_at;
        if news {
            self.baited_at = at;
        }
        news
    }

    /// The record without its leaks.
    pub fn blameless(&self) -> Self {
        Self { baited_at: None, ..self.clone() }
    }

    /// Lifts the penalties from before `now`.
    pub fn pardon(&mut self, now: Seconds) {
        if now > self.pardoned_at {
            (self.pardoned_at, self.lingering) = (now, (0.0, now));
        }
        self.baited_at = self.baited_at.filter(|&at| at > now);
        self.novelties.retain(|it| it.at > now);
    }

    fn revisit(&mut self, key: Key, sighting: &Sighting, now: Seconds) {
        if self.habits.get(key, now).is_none_or(|habit| habit.idle_hours(now) < OCCASION_HOURS) {
            return;
        }
        self.habits.prove(key, now);
        if let Some(family) = sighting.family.and_then(|family| self.habits.get_mut(family)) {
            family.touch(now);
            family.count = family.count.saturating_sub(2);
        }
        self.keep_surroundings(sighting, now);
    }

    fn note(&mut self, novelty: Novelty, sighting: &Sighting, outcome: Outcome) -> bool {
        let fate = match outcome {
            Outcome::Learned => Fate::Learned,
            Outcome::Allowed | Outcome::Presumed => Fate::Allowed,
            Outcome::Refused => Fate::Refused,
            Outcome::Unauthorised | Outcome::Baited => Fate::Unauthorised,
        };
        let now = novelty.at;
        let before = self.novelties.note(Novelty { fate, ..novelty });
        let learning = fate == Fate::Learned;
        if before.is_none() && (learning || fate == Fate::Allowed) {
            let lately = self.novelties.iter().filter(|it| it.fate == fate && now.saturating_sub(it.at) < HOUR);
            self.pace.count(now, novelty.weight, lately.map(|it| u16::from(it.weight)).sum(), learning);
            self.count_member(sighting, now, if learning { 1 } else { ROTATION_STEP_HOURS });
        }
        let waited =
            before.filter(|it| matches!(it.fate, Fate::Allowed | Fate::Ripened)).map(|it| now.saturating_sub(it.at));
        if learning {
            self.add_habit(novelty.key, now);
        } else if fate == Fate::Allowed && waited >= Some(RIPE_AFTER) {
            self.novelties.ripen(novelty.key);
            self.add_habit(novelty.key, now);
            self.habits.prove(novelty.key, now);
        } else {
            return before.is_none_or(|it| it.fate != fate);
        }
        self.keep_surroundings(sighting, now);
        true
    }

    fn keep_surroundings(&mut self, sighting: &Sighting, now: Seconds) {
        sighting.lineage.into_iter().chain([sighting.namespace]).for_each(|key| self.habits.prove(key, now));
    }

    /// Counts a new member towards its family's rotating, at most once in `step_hours`.
    fn count_member(&mut self, sighting: &Sighting, now: Seconds, step_hours: u32) {
        let Some(key) = sighting.family else { return };
        let due = self.habits.get(key, now).is_none_or(|family| family.idle_hours(now) >= step_hours);
        if due {
            self.habits.add(key, now);
            let family = self.habits.get_mut(key).expect("it was just added");
            family.count = family.count.saturating_add(1).min(4 * ROTATING);
        }
    }

    /// Whether stored bytes decoded to a record that this code could have written.
    pub fn is_sound(&self) -> bool {
        self.habits.is_sound() && self.novelties.is_sound() && self.pace.is_sound()
    }
}
