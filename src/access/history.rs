//! Every agent's record, in shards that are stored one by one.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{
    Seconds,
    conduct::Conduct,
    key::Key,
    novelty::Fate,
    observation::{Familiarity, Observation, Outcome},
    seconds,
    shard::Shard,
    subject::workload_subject,
};
use crate::domain::{DataObject, Verb, Workload};

const FORMAT: u8 = 1;
const CHECKSUM: usize = 4;

/// A newly allowed mount seeds nothing for this long: it may be the start of a sweep.
const PROBATION_HOURS: u32 = 24;

/// A stored shard could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// A later version wrote it.
    #[error("the access history has format {0}, and this version reads only format {FORMAT}")]
    Format(u8),
    /// It is damaged.
    #[error("the access history is corrupt")]
    Corrupt,
}

/// What every agent habitually uses, and has lately asked for beyond that.
#[derive(Clone)]
pub struct History(Vec<Shard>);

impl Default for History {
    fn default() -> Self {
        Self(vec![Shard::default(); Self::SHARDS])
    }
}

impl History {
    /// The number of pieces in which the history is stored.
    pub const SHARDS: usize = 64;

    fn shard(&self, key: Key) -> &Shard {
        &self.0[usize::from(key.short()) % Self::SHARDS]
    }

    fn shard_mut(&mut self, key: Key) -> &mut Shard {
        &mut self.0[usize::from(key.short()) % Self::SHARDS]
    }

    pub(super) fn conduct(&self, subject: Key) -> Option<&Conduct> {
        self.shard(subject).agents.get(&subject)
    }

    pub(super) fn is_shared(&self, object: Key, now: Seconds) -> bool {
        self.shard(object).shared.has(object, now)
    }

    /// Whether a mount of `object` stands refused, or was only just allowed.
    pub(super) fn doubts(&self, object: Key, now: Seconds) -> bool {
        let Shard { contested, on_probation, .. } = self.shard(object);
        contested.has(object, now)
            || on_probation.get(object, now).is_some_and(|it| it.idle_hours(now) < PROBATION_HOURS)
    }

    /// Whether `subject` was ever allowed anything.
    pub fn knows(&self, subject: &str) -> bool {
        self.conduct(Key::subject(subject)).is_some_and(|conduct| conduct.known_since.is_some())
    }

    /// Learns from one request.
    pub fn record(&mut self, observation: &Observation) {
        let Observation { subject, home, at, verb, outcome, person, .. } = *observation;
        self.shard_mut(subject).update(subject, home, at, |conduct| conduct.record(observation));
        for sighting in &observation.sightings {
            let (key, new) = match sighting.familiarity {
                Familiarity::Habit(key) => (key, false),
                Familiarity::New(novelty) => (novelty.key, true),
                Familiarity::Rotated(_) => continue,
            };
            // A debug container brings references of its own into a running pod.
            let mounts = new && !sighting.held && matches!(verb, Verb::Mount | Verb::Inject | Verb::Enter);
            let habit = self.conduct(subject).is_some_and(|conduct| conduct.habits.has(key, at));
            let shard = self.shard_mut(key);
            let changed = match (verb, outcome) {
                (Verb::Create, _) => false,
                _ if habit => person && shard.shared.add(key, at),
                (_, Outcome::Allowed) if mounts => shard.on_probation.add(key, at),
                _ if mounts => shard.contested.add(key, at),
                _ => false,
            };
            shard.revision += u64::from(changed);
        }
    }

    /// Makes what a running workload mounts a habit of the workload and of its ServiceAccount, given by user name. Running
    /// as that account becomes a habit of the workload.
    ///
    /// An object is passed over while a mount of it stands refused or was only just allowed, so that running a pod
    /// launders nothing. Bare pods and Jobs, whose names do not last, get no record of their own.
    pub fn seed(&mut self, workload: &Workload, service_account: &str, objects: &[DataObject], now: Timestamp) {
        let now = seconds(now);
        let lasting = !matches!(workload.kind.as_str(), "Pod" | "Job");
        let (account, home) = (Key::subject(service_account), Key::home(service_account));
        let subjects = [Some(account), lasting.then(|| Key::subject(&workload_subject(workload)))];
        let runs_as = Some(DataObject::identity(service_account));
        for object in objects.iter().filter(|it| !it.kind.is_identity()).chain(&runs_as) {
            let key = Key::object(object, Verb::Mount);
            // The doubt is renewed only by a workload that has no habit of the object, and so lapses with its pod.
            let is_stranger = !self.conduct(subjects[1].unwrap_or(account)).is_some_and(|it| it.habits.has(key, now));
            let shard = self.shard_mut(key);
            if is_stranger && shard.contested.has(key, now) {
                shard.contested.add(key, now);
            }
            let doubted = self.doubts(key, now);
            for subject in subjects.into_iter().flatten().filter(|&it| it != account || !object.kind.is_identity()) {
                let conduct = self.conduct(subject);
                let habit = conduct.is_some_and(|it| it.habits.has(key, now));
                let refused = conduct.and_then(|it| it.novelties.get(key)).is_some_and(|it| it.fate == Fate::Refused);
                if habit || !(doubted || refused) {
                    self.shard_mut(subject)
                        .update(subject, home, now, |conduct| conduct.seed(key, Key::namespace(object), now));
                }
            }
        }
    }

    /// Applies a person's ruling: `objects`, or with none those that `subject` was refused, become its habits, and its
    /// penalties from before `now` are lifted. Applying one ruling again changes nothing.
    pub fn accept(&mut self, subject: &str, objects: &[DataObject], now: Timestamp) {
        let (subject, home, now) = (Key::subject(subject), Key::home(subject), seconds(now));
        let mut keys: Vec<_> = objects.iter().map(|object| Key::object(object, Verb::Get)).collect();
        if let ([], Some(conduct)) = (objects, self.conduct(subject)) {
            keys.extend(
                conduct.novelties.iter().filter(|it| it.fate == Fate::Refused && it.at <= now).map(|it| it.key),
            );
        }
        self.shard_mut(subject).update(subject, home, now, |conduct| {
            let before = conduct.clone();
            conduct.meet(now);
            conduct.pardon(now);
            keys.iter().for_each(|&key| _ = conduct.adopt(key, now));
            *conduct != before
        });
        for key in keys {
            let shard = self.shard_mut(key);
            shard.revision += u64::from(shard.contested.remove(key));
        }
    }

    /// Applies a person's ruling that `subject` did misuse its access.
    pub fn confirm(&mut self, subject: &str, now: Timestamp) {
        let (subject, home, now) = (Key::subject(subject), Key::home(subject), seconds(now));
        self.shard_mut(subject).update(subject, home, now, |conduct| conduct.blame(1.0, now));
    }

    /// Charges those who used any of `objects` from `since` on with their leak, and returns how many did.
    pub fn leak(&mut self, objects: &[DataObject], since: Timestamp, now: Timestamp) -> usize {
        let (since, now) = (seconds(since), seconds(now));
        let ways = |it| [Key::object(it, Verb::Get), Key::listing(it)].into_iter().chain(Key::covering(it)).collect();
        let objects: Vec<Vec<Key>> = objects.iter().map(ways).collect();
        let mut charged = 0;
        for shard in &mut self.0 {
            for conduct in shard.agents.values_mut() {
                let leaked =
                    objects.iter().filter(|ways| ways.iter().any(|&key| conduct.used(key, since, now))).count();
                if leaked > 0 {
                    charged += 1;
                    shard.revision += u64::from(conduct.blame(conduct.share_of(leaked), now));
                }
            }
        }
        charged
    }

    /// A number that moves when `shard` has changed enough to be stored again.
    pub fn revision(&self, shard: usize) -> u64 {
        self.0[shard].revision
    }

    /// The bytes of one shard, fewer than 1 MiB.
    pub fn export(&self, shard: usize) -> Vec<u8> {
        let mut bytes = self.0[shard].write(vec![FORMAT, shard as u8]);
        let checksum = Sha256::digest(&bytes);
        bytes.extend(&checksum[..CHECKSUM]);
        bytes
    }

    /// Replaces the shard that `bytes` were exported from. Its revision stays, as there is nothing new to store.
    pub fn import(&mut self, bytes: &[u8]) -> Result<(), ImportError> {
        if let Some(&format) = bytes.first().filter(|&&format| format > FORMAT) {
            return Err(ImportError::Format(format));
        }
        let intact = |(body, checksum): &(&[u8], &[u8; CHECKSUM])| Sha256::digest(body).starts_with(*checksum);
        let Some(([FORMAT, index, body @ ..], _)) = bytes.split_last_chunk().filter(intact) else {
            return Err(ImportError::Corrupt);
        };
        let stored = Shard::read(body).ok_or(ImportError::Corrupt)?;
        let shard = self.0.get_mut(usize::from(*index)).ok_or(ImportError::Corrupt)?;
        *shard = Shard { revision: shard.revision, ..stored };
        Ok(())
    }
}
