//! Every agent's record, in shards that are stored one by one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    DAY, Seconds,
    conduct::Conduct,
    habits::Habits,
    key::Key,
    novelty::Fate,
    observation::{Observation, Outcome, Standing},
    seconds,
};
use crate::domain::{DataObject, Verb, Workload};

const FORMAT: u8 = 1;
const CHECKSUM: usize = 4;

/// Full records of this many agents stay under the 1 MiB of a ConfigMap.
const AGENTS_PER_SHARD: usize = 320;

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

/// The name under which a workload's own history is kept.
pub fn workload_subject(workload: &Workload) -> String {
    format!("workload:{workload}")
}

/// The agents, and the objects, whose keys fall to one shard.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Shard {
    agents: BTreeMap<Key, Conduct>,
    /// Objects that some person habitually uses.
    shared: Habits<1024>,
    /// Objects lately mounted out of habit, and allowed.
    on_probation: Habits<1024>,
    /// Objects that the gate refused to mount. In Audit their pods run all the same.
    contested: Habits<1024>,
    #[serde(skip)]
    revision: u64,
}

impl Shard {
    /// Applies `change`, which tells whether it is worth storing, to the record of `subject`.
    fn update(&mut self, subject: Key, now: Seconds, change: impl FnOnce(&mut Conduct) -> bool) {
        if self.agents.len() >= AGENTS_PER_SHARD && !self.agents.contains_key(&subject) {
            // A flood of fresh identities displaces its own kind before any agent with habits.
            let worth = |it: &Conduct| it.changed_at.saturating_add(u32::from(it.breadth > 0) * 100 * DAY);
            let weakest = self.agents.iter().min_by_key(|(_, conduct)| worth(conduct)).map(|(&key, _)| key);
            self.agents.remove(&weakest.expect("the shard is full"));
        }
        let conduct = self.agents.entry(subject).or_default();
        if change(conduct) {
            conduct.changed_at = conduct.changed_at.max(now);
            self.revision += 1;
        }
    }

    fn is_sound(&self) -> bool {
        self.agents.len() <= AGENTS_PER_SHARD
            && self.agents.values().all(Conduct::is_sound)
            && [&self.shared, &self.on_probation, &self.contested].into_iter().all(Habits::is_sound)
    }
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
        let Observation { subject, at, verb, outcome, person, .. } = *observation;
        self.shard_mut(subject).update(subject, at, |conduct| conduct.record(observation));
        for sighting in &observation.sightings {
            let (key, new) = match sighting.standing {
                Standing::Habit(key) => (key, false),
                Standing::New(novelty) => (novelty.key, true),
                Standing::Rotated(_) => continue,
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
        let account = Key::subject(service_account);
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
                        .update(subject, now, |conduct| conduct.seed(key, Key::namespace(object), now));
                }
            }
        }
    }

    /// Applies a person's ruling: `objects`, or with none those that `subject` was refused, become its habits, and its
    /// penalties from before `now` are lifted. Applying one ruling again changes nothing.
    pub fn accept(&mut self, subject: &str, objects: &[DataObject], now: Timestamp) {
        let (subject, now) = (Key::subject(subject), seconds(now));
        let mut keys: Vec<_> = objects.iter().map(|object| Key::object(object, Verb::Get)).collect();
        if let ([], Some(conduct)) = (objects, self.conduct(subject)) {
            keys.extend(
                conduct.novelties.iter().filter(|it| it.fate == Fate::Refused && it.at <= now).map(|it| it.key),
            );
        }
        self.shard_mut(subject).update(subject, now, |conduct| {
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
        let (subject, now) = (Key::subject(subject), seconds(now));
        self.shard_mut(subject).update(subject, now, |conduct| conduct.blame(1.0, now));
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
        let mut bytes = postcard::to_extend(&self.0[shard], vec![FORMAT, shard as u8]).expect("a shard is plain data");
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
        let stored = postcard::from_bytes(body).ok().filter(Shard::is_sound).ok_or(ImportError::Corrupt)?;
        let shard = self.0.get_mut(usize::from(*index)).ok_or(ImportError::Corrupt)?;
        *shard = Shard { revision: shard.revision, ..stored };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        access::Appraisal,
        domain::{AccessRequest, Agent, Answer, DataKind},
    };

    #[test]
    fn a_shard_of_the_busiest_agents_fits_a_config_map() {
        let mut history = History::default();
        for index in 0..1000 {
            let object = DataObject::named(DataKind::Secrets, &format!("n{index}"), &format!("s{index}.x-20270102"));
            let request = AccessRequest {
                at: Timestamp::from_second(1_800_000_000 + index * 1800).unwrap(),
                agent: Agent { name: "busy".into(), groups: Vec::new() },
                verb: Verb::Get,
                objects: Vec::new(),
                workload: None,
            };
            let appraisal = Appraisal::new(&history, "busy", &request, &[&object], Answer::Served);
            let outcome = if index < 900 { Outcome::Learned } else { Outcome::Refused };
            let mut observation = appraisal.observation(outcome, Some(60)).unwrap();
            observation.sightings.iter_mut().for_each(|sighting| sighting.family = None);
            history.record(&observation);
        }
        let busy = history.conduct(Key::subject("busy")).unwrap().clone();
        let size = postcard::to_stdvec(&busy).unwrap().len();
        assert!((2500..2900).contains(&size), "{size}");

        let shard = &mut history.0[0];
        for key in (0..2000).map(|index| Key::subject(&index.to_string())) {
            shard.update(key, 0, |conduct| std::mem::replace(conduct, busy.clone()) != busy);
            for table in [&mut shard.shared, &mut shard.on_probation, &mut shard.contested] {
                table.add(key, Seconds::MAX);
            }
        }
        assert_eq!(shard.agents.len(), AGENTS_PER_SHARD);
        assert!(history.export(0).len() < 1_000_000);
    }
}
