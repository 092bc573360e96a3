//! What the classifier was lately shown of each identity, kept until somebody rules on it.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    access::{
        Classifier, DAY, Evidence, Observation, Seconds, eligibility, features::Row, key::Key,
        observation::Familiarity, seconds,
    },
    domain::{DataObject, Verb},
};

const MOST_SUBJECTS: usize = 2048;
const PER_SUBJECT: usize = 32;
const OBJECTS_PER_REQUEST: usize = 16;

/// A ruling reaches back this far.
const RULED_WITHIN: Seconds = 7 * DAY;
/// It is about the requests up to this long before the last one that it could be about.
const EPISODE: Seconds = DAY;

/// One request that the classifier scored. It holds fingerprints and counts only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scored {
    pub(super) subject: Key,
    pub(super) at: Seconds,
    pub(super) denied: bool,
    /// The objects that were no habit.
    pub(super) objects: Vec<Key>,
    pub(super) row: Row,
}

impl Scored {
    /// The request of which the gate observed the one and gathered the other.
    pub fn new(observation: &Observation, evidence: &Evidence) -> Self {
        let objects = observation.sightings.iter().filter_map(|sighting| match sighting.familiarity {
            Familiarity::New(novelty) => Some(novelty.key),
            _ => None,
        });
        Self {
            subject: observation.subject,
            at: observation.at,
            denied: observation.risk >= Some(Classifier::DENY_FROM),
            objects: objects.take(OBJECTS_PER_REQUEST).collect(),
            row: evidence.row,
        }
    }
}

/// What a person made of a finding.
#[derive(Clone, Debug)]
pub enum Finding<'a> {
    /// This identity's denials were false alarms.
    Dismissed(&'a str),
    /// This identity was misused.
    Confirmed(&'a str),
    /// These objects have leaked: whoever took one since then, against its habits, was misused.
    Leaked(Vec<DataObject>, Timestamp),
}

/// The latest scored requests of a bounded number of identities.
#[derive(Default)]
pub struct Recent(BTreeMap<Key, VecDeque<Scored>>);

impl Recent {
    /// Keeps `scored`. Room is made first at the cost of what was allowed, which is less often ruled on.
    pub fn note(&mut self, scored: Scored) {
        if self.0.len() >= MOST_SUBJECTS && !self.0.contains_key(&scored.subject) {
            self.make_room(scored.at);
        }
        let kept = self.0.entry(scored.subject).or_default();
        // A retry tells nothing new.
        kept.retain(|it| it.row != scored.row || it.objects != scored.objects);
        if kept.len() >= PER_SUBJECT {
            // Of a long run of denials the first stay, since they are the nearest to honest work.
            let stale = |it: &Scored| it.at + EPISODE < scored.at;
            kept.remove(kept.iter().position(|it| !it.denied || stale(it)).unwrap_or(PER_SUBJECT - 1));
        }
        kept.push_back(scored);
    }

    /// Drops a quarter at once, so that a stream of new identities does not sort them all at each request.
    fn make_room(&mut self, now: Seconds) {
        let worth = |kept: &VecDeque<Scored>| {
            (kept.iter().any(|it| it.denied && now < it.at + RULED_WITHIN), kept.back().map(|it| it.at))
        };
        let mut subjects = Vec::from_iter(self.0.iter().map(|(&subject, kept)| (worth(kept), subject)));
        let (weakest, ..) = subjects.select_nth_unstable(MOST_SUBJECTS / 4);
        weakest.iter().for_each(|(_, subject)| _ = self.0.remove(subject));
    }

    /// The subjects and rows that a ruling made at `ruled_at` is about.
    pub(super) fn about(&self, finding: &Finding<'_>, ruled_at: Timestamp) -> Vec<(Key, Row)> {
        let until = seconds(ruled_at);
        let of = |name| self.0.get(&Key::subject(eligibility::subject_of(name))).into_iter();
        let episode = |kept: &VecDeque<Scored>, ends: &dyn Fn(&Scored) -> bool, denials_only: bool| {
            let in_time = kept.iter().filter(|it| it.at < until && until <= it.at + RULED_WITHIN);
            let Some(end) = in_time.clone().filter(|it| ends(it)).map(|it| it.at).max() else { return Vec::new() };
            let about = in_time.filter(|it| it.at.abs_diff(end) <= EPISODE && (it.denied || !denials_only));
            about.map(|it| (it.subject, it.row)).collect()
        };
        match finding {
            Finding::Dismissed(name) => of(name).flat_map(|kept| episode(kept, &|it| it.denied, true)).collect(),
            Finding::Confirmed(name) => of(name).flat_map(|kept| episode(kept, &|_| true, false)).collect(),
            Finding::Leaked(objects, since) => {
                let leaked = Vec::from_iter(objects.iter().map(|object| Key::object(object, Verb::Get)));
                let took = |it: &Scored| it.at >= seconds(*since) && it.objects.iter().any(|key| leaked.contains(key));
                self.0.values().flat_map(|kept| episode(kept, &took, false)).collect()
            }
        }
    }
}
