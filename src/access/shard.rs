//! One piece of the history: bounded, fair to namespaces when it is full, and stored as one object.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DAY, Seconds, conduct::Conduct, habits::Habits, key::Key};

/// Full records of this many agents stay under the 1 MiB of a ConfigMap.
const AGENTS: usize = 320;
/// A namespace with more records than this in a full shard pays for newcomers, if no other has more.
const FAIR_SHARE: usize = AGENTS / 16;

/// The agents, and the objects, whose keys fall to one shard.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shard {
    pub agents: BTreeMap<Key, Conduct>,
    /// Objects that some person habitually uses.
    pub shared: Habits<1024>,
    /// Objects lately mounted out of habit, and allowed.
    pub on_probation: Habits<1024>,
    /// Objects that the gate refused to mount. In Audit their pods run all the same.
    pub contested: Habits<1024>,
    #[serde(skip)]
    pub revision: u64,
}

impl Shard {
    /// Applies `change`, which tells whether it is worth storing, to the record of `subject`, who belongs to `home`.
    pub fn update(&mut self, subject: Key, home: Option<Key>, now: Seconds, change: impl FnOnce(&mut Conduct) -> bool) {
        if self.agents.len() >= AGENTS && !self.agents.contains_key(&subject) {
            self.agents.remove(&self.weakest(now));
        }
        let conduct = self.agents.entry(subject).or_default();
        conduct.home = home.or(conduct.home);
        if change(conduct) {
            conduct.changed_at = conduct.changed_at.max(now);
            self.revision += 1;
        }
    }

    /// The record to give up. A tenant's flood of accounts displaces its own, whatever habits it gives them. Agents
    /// without habits count as one more namespace, so a flood of those displaces its own kind too.
    fn weakest(&self, now: Seconds) -> Key {
        let mut homes: Vec<_> = self.agents.values().filter_map(|it| it.home).collect();
        homes.sort_unstable();
        let largest = homes.chunk_by(Key::eq).max_by_key(|records| records.len());
        let habitless = |home| self.agents.values().filter(|it| it.breadth == 0 && it.home != Some(home)).count();
        let crowded = largest.filter(|own| own.len() > FAIR_SHARE.max(habitless(own[0]))).map(|own| own[0]);
        let worth = |it: &Conduct| {
            let recency = it.changed_at.saturating_add(u32::from(it.breadth > 0) * 100 * DAY);
            (!it.has_lapsed(now), crowded.is_none() || it.home != crowded, recency)
        };
        *self.agents.iter().min_by_key(|(_, conduct)| worth(conduct)).expect("the shard is full").0
    }

    /// Appends its stored form to `bytes`. The agents' homes come last, where a reader that has no use for them stops.
    pub fn write(&self, bytes: Vec<u8>) -> Vec<u8> {
        let homes: Vec<_> = self.agents.values().map(|it| it.home).collect();
        let written = match homes.iter().any(Option::is_some) {
            true => postcard::to_extend(&(self, homes), bytes),
            false => postcard::to_extend(self, bytes),
        };
        written.expect("a shard is plain data")
    }

    /// The shard in `bytes`, if [`write`](Self::write) could have written them.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (mut shard, rest) = postcard::take_from_bytes::<Self>(bytes).ok()?;
        let homes: Vec<Option<Key>> = if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest).ok()? };
        shard.agents.values_mut().zip(homes).for_each(|(conduct, home)| conduct.home = home);
        let is_sound = shard.agents.len() <= AGENTS
            && shard.agents.values().all(Conduct::is_sound)
            && [&shard.shared, &shard.on_probation, &shard.contested].into_iter().all(Habits::is_sound);
        is_sound.then_some(shard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        access::{Appraisal, History, Outcome},
        domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Verb},
    };

    /// Gives `count` accounts of `namespace` a habit each, and returns their keys.
    fn settle(shard: &mut Shard, namespace: &str, count: usize, now: Seconds) -> Vec<Key> {
        let mut settle = |name: String| {
            let key = Key::subject(&name);
            shard.update(key, Key::home(&name), now, |conduct| conduct.adopt(key, now));
            key
        };
        (0..count).map(|index| settle(Agent::service_account_name(namespace, &format!("{now}-{index}")))).collect()
    }

    fn kept(shard: &Shard, keys: &[Key]) -> usize {
        keys.iter().filter(|key| shard.agents.contains_key(key)).count()
    }

    #[test]
    fn a_tenants_accounts_take_no_more_than_an_equal_share_also_after_a_restart() {
        let mut shard = Shard::default();
        let (small, large) = (settle(&mut shard, "small", 10, 1), settle(&mut shard, "large", 200, 1));
        settle(&mut shard, "flood", 200, 2);
        let mut shard = Shard::read(&shard.write(Vec::new())).unwrap();
        settle(&mut shard, "flood", 1000, 3);
        assert_eq!(kept(&shard, &small), 10);
        assert!(kept(&shard, &large) >= 154, "{}", kept(&shard, &large));
    }

    #[test]
    fn a_flood_without_habits_takes_none_from_a_large_namespace() {
        let mut shard = Shard::default();
        let large = settle(&mut shard, "large", 100, 1);
        (0..1000).for_each(|user| shard.update(Key::subject(&user.to_string()), None, 2, |conduct| conduct.meet(2)));
        assert_eq!(kept(&shard, &large), 100);
    }

    #[test]
    fn lapsed_records_go_before_those_of_a_large_namespace() {
        let mut shard = Shard::default();
        (0..AGENTS).for_each(|preview| _ = settle(&mut shard, &format!("preview-{preview}"), 1, 1));
        let large = settle(&mut shard, "large", 200, 120 * DAY);
        assert_eq!(kept(&shard, &large), 200);
    }

    #[test]
    fn a_shard_of_the_busiest_agents_fits_a_config_map() {
        let mut history = History::default();
        for index in 0..1000 {
            let object = DataObject::named(DataKind::Secrets, &format!("n{index}"), &format!("s{index}.x-20270102"));
            let request = AccessRequest {
                at: jiff::Timestamp::from_second(1_800_000_000 + index * 1800).unwrap(),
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
        let busy = history.conduct(Key::subject("busy")).unwrap();
        let size = postcard::to_stdvec(busy).unwrap().len();
        assert!((2500..2900).contains(&size), "{size}");

        let mut shard = Shard::default();
        for key in (0..2000).map(|index| Key::subject(&index.to_string())) {
            shard.update(key, None, 0, |conduct| {
                *conduct = busy.clone();
                conduct.home.replace(key).is_none()
            });
            for table in [&mut shard.shared, &mut shard.on_probation, &mut shard.contested] {
                table.add(key, Seconds::MAX);
            }
        }
        assert_eq!(shard.agents.len(), AGENTS);
        assert!(shard.write(Vec::new()).len() < 1_000_000);
    }
}
