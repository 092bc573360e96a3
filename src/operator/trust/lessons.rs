//! What is gathered for training, and when there is enough of it.

use std::{
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    streams::{Card, Stream},
    target::Target,
};
use crate::{
    domain::Period,
    trust::{Corpus, FEWEST_EVENTS, FEWEST_WITHOUT_SLACK, MIN_EVENTS, Sample},
};

/// Training that left no model is tried again after this.
const RETRY: Period = Period::minutes(2);
/// A log that is short of lines is learned from fewer after this many learning periods: a day, by default.
const QUIET_PERIODS: u32 = 24;

/// A namespace that has had nothing trained for this long is as good as new in the queue.
const TURN_KEPT_FOR: Period = Period::hours(24);
/// The bytes in which all streams are gathered, at up to half a MiB each. The operator's memory is also the webhooks'.
const ROOM: usize = 96 << 20;

/// What to train on.
pub enum Lesson {
    /// A stream's first model, or one to replace a provisional one.
    Whole(Corpus),
    /// What trusted windows showed that its present model did not expect.
    Drift(Corpus),
    /// False alarms, for its present model.
    Accepted(Vec<Sample>),
}

/// How far a stream with no model has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// It is gathered until then, at least.
    Until(Timestamp),
    /// It has had its time, and is short of lines. From then on, fewer will do.
    Quiet(Timestamp),
    /// It is ready to be trained.
    Ripe,
}

struct Gathering {
    corpus: Corpus,
    /// The model under which it was gathered.
    model: Option<Arc<Card>>,
    since: Timestamp,
    period: Period,
    not_before: Timestamp,
}

/// Accepted alarms on their way into a model.
struct Correction {
    windows: Vec<Sample>,
    outdated: Option<String>,
    gives_up: Timestamp,
}

pub struct Lessons {
    gatherings: HashMap<Arc<Stream>, Gathering>,
    corrections: HashMap<Arc<Stream>, Correction>,
    /// What the gatherings take, or more; and what they may.
    bytes: usize,
    room: usize,
    /// When each namespace last had something trained.
    served: HashMap<String, Timestamp>,
}

impl Default for Lessons {
    fn default() -> Self {
        let (gatherings, corrections, served) = Default::default();
        Self { gatherings, corrections, bytes: 0, room: ROOM, served }
    }
}

impl Lessons {
    /// Drops what a new model has taken up, and what is no longer `wanted`.
    pub fn update(&mut self, targets: &[Target], wanted: impl Fn(&Stream) -> bool, now: Timestamp) {
        for target in targets {
            match self.gatherings.get_mut(&target.stream) {
                Some(gathering) if gathering.model.as_ref().map(|it| &*it.version) == target.version() => {
                    gathering.period = target.policy.learn_for
                }
                _ => drop(self.gatherings.remove(&target.stream)),
            }
            if self.corrections.get(&target.stream).is_some_and(|it| it.outdated.as_deref() != target.version()) {
                self.corrections.remove(&target.stream);
            }
        }
        self.gatherings.retain(|stream, _| wanted(stream));
        self.served.retain(|_, at| now < TURN_KEPT_FOR.after(*at));
        self.corrections.retain(|_, correction| now < correction.gives_up);
    }

    /// Adds to what is gathered of `target`'s stream. The first call that may teach starts its time.
    pub fn gather(&mut self, target: &Target, sample: Option<Sample>, now: Timestamp) {
        if !target.teaches {
            return;
        }
        let gathering = self.gatherings.entry(target.stream.clone()).or_insert_with(|| {
            let (model, period) = (target.model.clone(), target.policy.learn_for);
            Gathering { corpus: Corpus::default(), model, since: now, period, not_before: now }
        });
        let Some(sample) = sample else { return };
        let before = gathering.corpus.bytes();
        gathering.corpus.add(target.member.uid(), sample);
        self.bytes += gathering.corpus.bytes().saturating_sub(before);
        if self.bytes > self.room {
            self.make_room();
        }
    }

    /// The namespace that takes the most starts its youngest gatherings over, so that its older ones still finish and
    /// no other namespace pays. A sixteenth is freed, lest every sample sort them all.
    fn make_room(&mut self) {
        let mut namespaces = HashMap::<&str, (usize, Vec<_>)>::new();
        for (stream, Gathering { corpus, since, .. }) in &self.gatherings {
            let (bytes, own) = namespaces.entry(&stream.workload.namespace).or_default();
            *bytes += corpus.bytes();
            own.push((*since, stream, corpus.bytes()));
        }
        self.bytes = namespaces.values().map(|(bytes, _)| bytes).sum();
        let mut largest: BinaryHeap<_> =
            namespaces.into_values().map(|(bytes, own)| (bytes, BinaryHeap::from(own).into_sorted_vec())).collect();
        let mut dropped = Vec::new();
        while self.bytes > self.room - self.room / 16
            && let Some((bytes, mut own)) = largest.pop()
            && let Some((_, youngest, size)) = own.pop()
        {
            dropped.push(youngest.clone());
            self.bytes -= size;
            largest.push((bytes - size, own));
        }
        dropped.iter().for_each(|stream| _ = self.gatherings.remove(stream));
    }

    /// Forgets what was gathered of a stream that has misbehaved: it may have been the attack's first steps.
    pub fn distrust(&mut self, stream: &Stream) {
        self.gatherings.remove(stream);
    }

    /// Queues accepted `windows` for the model of version `outdated`.
    pub fn correct(&mut self, stream: Arc<Stream>, outdated: Option<String>, windows: Vec<Sample>, now: Timestamp) {
        let fresh = Correction { windows: Vec::new(), outdated, gives_up: RETRY.after(now) };
        self.corrections.entry(stream).or_insert(fresh).windows.extend(windows);
    }

    /// Whether the stream's model is known to be wrong, and is being corrected.
    pub fn is_correcting(&self, stream: &Stream) -> bool {
        self.corrections.contains_key(stream)
    }

    pub fn progress(&self, stream: &Stream, now: Timestamp) -> Option<Progress> {
        self.gatherings.get(stream).map(|gathering| gathering.progress(now))
    }

    /// The next thing to train. Corrections go first, since a person is waiting. Otherwise namespaces take turns.
    pub fn next(&mut self, now: Timestamp) -> Option<(Arc<Stream>, Lesson)> {
        if let Some((stream, correction)) = self.corrections.iter_mut().find(|(_, it)| !it.windows.is_empty()) {
            return Some((stream.clone(), Lesson::Accepted(std::mem::take(&mut correction.windows))));
        }
        let ripe =
            self.gatherings.iter_mut().filter(|(_, it)| it.not_before <= now && it.progress(now) == Progress::Ripe);
        let served = |stream: &Stream| self.served.get(&stream.workload.namespace).copied();
        let (stream, gathering) =
            ripe.min_by_key(|(stream, it)| (served(stream), it.model.is_some(), it.not_before))?;
        let stream = stream.clone();
        self.served.insert(stream.workload.namespace.clone(), now);
        if gathering.model.as_ref().is_some_and(|card| !card.is_provisional) {
            return self.gatherings.remove(&stream).map(|gathering| (stream, Lesson::Drift(gathering.corpus)));
        }
        gathering.not_before = RETRY.after(now);
        Some((stream, Lesson::Whole(gathering.corpus.clone())))
    }
}

impl Gathering {
    fn progress(&self, now: Timestamp) -> Progress {
        let (due, overdue) = (self.period.after(self.since), self.period.times(QUIET_PERIODS).after(self.since));
        let needed = match &self.model {
            None if now < overdue => MIN_EVENTS,
            None => FEWEST_EVENTS,
            Some(card) if card.is_provisional => card.events.saturating_mul(2).min(FEWEST_WITHOUT_SLACK),
            Some(_) => 0,
        };
        if now < due {
            Progress::Until(due)
        } else if self.corpus.events() < needed {
            Progress::Quiet(overdue)
        } else {
            Progress::Ripe
        }
    }
}

#[cfg(test)]
mod tests;
