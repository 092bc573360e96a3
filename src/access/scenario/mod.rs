//! The seeded generator of the stories that the classifier is trained on. They are synthetic: the model knows of
//! benign life and of misuse only what is written here.

mod benign;
mod cast;
mod misuse;

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, rngs::ChaCha8Rng};

use super::Circumstances;
use crate::domain::{AccessRequest, Agent, Answer, DataKind, DataObject, Sensitivity, TrustState, Verb};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;

/// Why a request is made.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Benign,
    Misuse,
    /// Misuse that touches a decoy, which a rule denies.
    Decoy,
}

/// One request of a story.
pub struct Step {
    pub request: AccessRequest,
    pub answer: Answer,
    pub circumstances: Circumstances,
    pub intent: Intent,
}

/// One agent's habits, and then an episode that departs from them.
pub struct Story {
    pub learns_until: Timestamp,
    pub steps: Vec<Step>,
}

/// Writes one story.
pub fn generate(random: &mut ChaCha8Rng) -> Story {
    let mut stage = Stage { random, now: 0.0, names: 0, intent: Intent::Benign, trust: None, steps: Vec::new() };
    let actor = cast::introduce(&mut stage);
    let learns_until = time(stage.now);
    stage.pause(1.0, actor.patience);
    if stage.chance(0.7) {
        benign::episode(&mut stage, &actor);
    } else {
        stage.intent = Intent::Misuse;
        misuse::episode(&mut stage, &actor);
    }
    Story { learns_until, steps: stage.steps }
}

fn time(seconds: f64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds as i64)
}

/// A story being written.
struct Stage<'a> {
    random: &'a mut ChaCha8Rng,
    now: f64,
    names: u32,
    intent: Intent,
    trust: Option<TrustState>,
    steps: Vec<Step>,
}

impl Stage<'_> {
    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn count(&mut self, least: u32, most: u32) -> u32 {
        self.random.random_range(least..=most)
    }

    /// A length of time, as likely in one order of magnitude as in another.
    fn length(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.random.random())
    }

    fn pause(&mut self, least: f64, most: f64) {
        self.now += self.length(least, most);
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.random_range(0..items.len() as u32) as usize].clone()
    }

    /// A name that is like no other.
    fn name(&mut self) -> String {
        self.names += 1;
        let letters = [1, 26, 676].map(|place| char::from(b'a' + (self.names / place % 26) as u8));
        String::from_iter(letters)
    }

    fn secret(&mut self, namespace: &str) -> DataObject {
        DataObject::named(DataKind::Secrets, namespace, &self.name())
    }

    fn ask(&mut self, agent: &str, objects: Vec<DataObject>, answer: Answer) {
        let verb = match objects.as_slice() {
            [DataObject { name: None, .. }] => Verb::List,
            [_] => Verb::Get,
            _ => Verb::Mount,
        };
        let agent = Agent { name: agent.to_owned(), groups: Vec::new() };
        let sensitive = self.chance(if self.intent == Intent::Benign { 0.05 } else { 0.15 });
        self.steps.push(Step {
            request: AccessRequest { at: time(self.now), agent, verb, objects, workload: None },
            answer,
            circumstances: Circumstances { trust: self.trust, sensitivity: sensitive.then_some(Sensitivity::High) },
            intent: self.intent,
        });
    }

    fn read(&mut self, agent: &str, object: DataObject) {
        self.ask(agent, vec![object], Answer::Served);
    }
}

fn every_secret(namespace: Option<&str>) -> DataObject {
    DataObject { kind: DataKind::Secrets, namespace: namespace.map(str::to_owned), name: None }
}
