//! A simulated cluster's audit log, written one agent at a time.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use wardkeep::{
    domain::{
        AccessRequest, Agent, Answer, DataClass, DataKind, DataObject, Policy, Principal, PrincipalKind, Sensitivity,
        Verb, Workload,
    },
    engine::Logged,
};

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const DAYS: i64 = 24;
pub const START: Timestamp = Timestamp::constant(1_767_571_200, 0);
pub const DECOY: &str = "aws-root-backup";
pub const CARD_KEYS: &str = "card-keys";

const WORDS: [&str; 16] = [
    "db", "redis", "kafka", "smtp", "oauth", "tls", "registry", "sentry", "ldap", "vault", "search", "queue", "backup",
    "metrics", "webhook", "session",
];

/// The default policy, with one decoy and one granted class. Only ConfigMaps are granted, as a grant on Secrets would
/// have to name everybody who lists them.
pub fn policy() -> Policy {
    let class = |name: &str, resource, sensitivity, granted_to| DataClass {
        name: name.into(),
        resource,
        names: vec![name.into()],
        sensitivity,
        granted_to,
    };
    let payments = Principal { kind: PrincipalKind::Group, namespace: None, name: "payments".into() };
    let mut policy = Policy { since: START, ..Policy::default() };
    policy.access.data_classes = vec![
        class(DECOY, DataKind::Secrets, Sensitivity::Decoy, vec![]),
        class(CARD_KEYS, DataKind::ConfigMaps, Sensitivity::High, vec![payments]),
    ];
    policy
}

pub struct Event {
    /// Empty for the ordinary life of an identity that is later misused.
    pub family: &'static str,
    /// Set for misuse.
    pub episode: Option<usize>,
    pub logged: Logged,
}

pub struct World {
    pub random: ChaCha8Rng,
    pub family: &'static str,
    pub episode: Option<usize>,
    serial: usize,
    events: Vec<Event>,
}

pub fn secret(namespace: &str, name: &str) -> DataObject {
    DataObject::named(DataKind::Secrets, namespace, name)
}

pub fn all_in(namespace: Option<&str>) -> DataObject {
    DataObject { kind: DataKind::Secrets, namespace: namespace.map(Into::into), name: None }
}

pub fn logged(at: i64, user: &str, verb: Verb, objects: Vec<DataObject>) -> Logged {
    let agent = Agent { name: user.into(), groups: Vec::new() };
    let request = AccessRequest { at: START + SignedDuration::from_secs(at), agent, verb, objects, workload: None };
    Logged {
        request,
        impersonator: None,
        runs_as: None,
        answer: Answer::Served,
        dry_run: false,
        calling_pod: None,
        judged: false,
        refused: false,
        pending: false,
        partial: false,
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed), family: "", episode: None, serial: 0, events: Vec::new() }
    }

    pub fn into_events(mut self) -> Vec<Event> {
        self.events.sort_by_key(|event| event.logged.request.at);
        self.events
    }

    /// Adds requests that count neither as benign nor as misuse.
    pub fn uncounted<T>(&mut self, add: impl FnOnce(&mut Self) -> T) -> T {
        let tags = (std::mem::take(&mut self.family), self.episode.take());
        let result = add(self);
        (self.family, self.episode) = tags;
        result
    }

    pub fn within(&mut self, range: Range<i64>) -> i64 {
        self.random.random_range(range)
    }

    pub fn any<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(&mut self.random).expect("there are some").clone()
    }

    /// One of `items`, the first ones far more often than the last.
    pub fn favourite<T: Clone>(&mut self, items: &[T]) -> T {
        items[(self.random.random::<f64>().powi(3) * items.len() as f64) as usize].clone()
    }

    pub fn unique(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}-{}", self.serial)
    }

    pub fn account(&mut self, namespace: &str) -> String {
        Agent::service_account_name(namespace, &self.unique("account"))
    }

    /// A suffix as Kustomize makes them.
    pub fn hash(&mut self) -> String {
        (0..10).map(|_| char::from(self.any(b"bcdfghkmt2456789"))).collect()
    }

    /// A new namespace's Secrets. Half of all teams number theirs.
    pub fn namespace(&mut self, secrets: usize) -> (String, Vec<DataObject>) {
        let (namespace, numbered) = (self.unique("team"), self.random.random_bool(0.5));
        let name = |index: usize| match numbered {
            true => format!("secret-{index}"),
            false => format!("{}-{}", WORDS[index % WORDS.len()], WORDS[index / WORDS.len()]),
        };
        let secrets = (0..secrets).map(|index| secret(&namespace, &name(index))).collect();
        (namespace, secrets)
    }

    pub fn ask(&mut self, at: i64, user: &str, verb: Verb, objects: &[DataObject]) -> &mut Logged {
        let logged = logged(at, user, verb, objects.to_vec());
        self.events.push(Event { family: self.family, episode: self.episode, logged });
        &mut self.events.last_mut().expect("it was just added").logged
    }

    /// A get, or a list if `object` has no name.
    pub fn read(&mut self, at: i64, user: &str, object: &DataObject) -> &mut Logged {
        self.ask(at, user, if object.name.is_some() { Verb::Get } else { Verb::List }, std::slice::from_ref(object))
    }

    /// Reads `objects` one after another, and returns the time at which that ends.
    pub fn read_all(&mut self, mut at: i64, user: &str, objects: &[DataObject], gap: Range<i64>) -> i64 {
        for object in objects {
            self.read(at, user, object);
            at += self.within(gap.clone());
        }
        at
    }

    /// Applies a Deployment that mounts `objects`.
    pub fn deploy(&mut self, at: i64, user: &str, name: &str, objects: &[DataObject]) {
        let namespace = objects[0].namespace.clone().expect("a mounted object has a namespace");
        let logged = self.ask(at, user, Verb::Mount, objects);
        logged.runs_as = Some(Agent::service_account_name(&namespace, "default"));
        logged.request.workload = Some(Workload { namespace, kind: "Deployment".into(), name: name.into() });
    }

    /// A service that reads its Secrets every few hours.
    pub fn service(&mut self, user: &str, secrets: &[DataObject], days: Range<i64>) {
        let period = self.within(2 * HOUR..8 * HOUR);
        for at in (days.start * DAY..days.end * DAY).step_by(period as usize) {
            self.read_all(at, user, secrets, 0..2);
        }
    }

    /// Somebody who, on working days, reads mostly the first of `secrets`.
    pub fn developer(&mut self, user: &str, secrets: &[DataObject], days: Range<i64>) {
        for day in days.filter(|day| day % 7 < 5) {
            for _ in 0..self.within(3..15) {
                let (at, secret) = (day * DAY + self.within(9 * HOUR..18 * HOUR), self.favourite(secrets));
                self.read(at, user, &secret);
            }
        }
    }
}
