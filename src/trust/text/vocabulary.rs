//! The events that a model knows. They are frozen with it, so that every node gives a line the same id.

use std::{cmp::Reverse, hash::BuildHasher};

use foldhash::{HashMap, fast::FixedState};
use serde::{Deserialize, Serialize};

use super::{
    mine::{Template, mine, outline},
    token::{self, is_wildcard},
};

/// The index of an event in its vocabulary.
pub type EventId = u16;

/// Learning keeps at most this many events, the most frequent, in at most this many bytes.
const LIMIT: (usize, usize) = (2048, 96 << 10);
/// A shape with this many lines is an event of its own, so that routes and steps of one template can be told apart.
const FREQUENT: u64 = 8;
/// A template with more frequent shapes than this is listing values rather than cases.
const MAX_CASES: usize = 32;

/// Known events, as shapes, the most frequent first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Vocabulary {
    events: Vec<String>,
    ids: HashMap<String, EventId>,
    /// Events with wildcards, by their number of tokens, each with its [`signature`].
    patterns: HashMap<usize, Vec<(u64, EventId)>>,
}

impl Vocabulary {
    /// The events in `shapes`, each given with its number of lines.
    pub fn learn(shapes: &[(&str, u64)]) -> Self {
        Self::default().adding(shapes, LIMIT)
    }

    /// This vocabulary, with its ids unchanged, and at most `room` events for those of `shapes` that it does not know.
    pub fn extended(&self, shapes: &[(&str, u64)], room: usize) -> Self {
        let unknown: Vec<_> = shapes.iter().copied().filter(|(shape, _)| self.find(shape).is_none()).collect();
        self.clone().adding(&unknown, (self.len().saturating_add(room).min(2 * LIMIT.0), 2 * LIMIT.1))
    }

    /// This vocabulary, followed by those of another's `events` that it does not know, as far as they fit.
    pub fn keeping<'a>(self, events: impl Iterator<Item = &'a str>) -> Self {
        let unknown: Vec<_> = events.filter(|shape| self.find(shape).is_none()).collect();
        self.appending(unknown, LIMIT)
    }

    fn adding(self, shapes: &[(&str, u64)], limit: (usize, usize)) -> Self {
        let templates = mine(shapes.iter().map(|(shape, _)| *shape));
        let mut events: Vec<_> = templates.iter().flat_map(|template| events_of(template, shapes)).collect();
        events.sort_by_key(|&(_, lines)| Reverse(lines));
        self.appending(events.into_iter().map(|(shape, _)| shape).collect(), limit)
    }

    fn appending(mut self, events: Vec<&str>, (max_events, max_bytes): (usize, usize)) -> Self {
        let mut bytes: usize = self.events.iter().map(String::len).sum();
        for shape in events {
            bytes += shape.len();
            if self.len() < max_events && bytes <= max_bytes && !self.ids.contains_key(shape) {
                self.push(shape.into());
            }
        }
        self
    }

    fn push(&mut self, shape: String) {
        let id = self.len() as EventId;
        if token::split(&shape).any(is_wildcard) {
            let (tokens, words) = signature(&shape);
            self.patterns.entry(tokens).or_default().push((words, id));
        }
        self.ids.insert(shape.clone(), id);
        self.events.push(shape);
    }

    /// The event of a line with this shape: the one that it matches most closely, if any.
    pub fn find(&self, shape: &str) -> Option<EventId> {
        self.ids.get(shape).copied().or_else(|| {
            let (tokens, words) = signature(shape);
            let candidates = self.patterns.get(&tokens)?.iter().filter(|(needed, _)| needed & !words == 0);
            candidates.filter_map(|&(_, id)| Some((stood_in(self.shape(id), shape)?, id))).min().map(|(_, id)| id)
        })
    }

    /// The shape of an event.
    pub fn shape(&self, event: EventId) -> &str {
        &self.events[usize::from(event)]
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.events.len()
    }
}

/// A template's frequent shapes, and the template itself if its other shapes show that more may come.
fn events_of<'a>(template: &'a Template, shapes: &[(&'a str, u64)]) -> Vec<(&'a str, u64)> {
    let members = template.members.iter().map(|&member| shapes[member]);
    let (mut events, mut others): (Vec<_>, Vec<_>) = members.partition(|&(_, lines)| lines >= FREQUENT);
    if events.len() > MAX_CASES {
        others.append(&mut events);
    }
    // A server has a fixed set of routes, but a long list of frequent names is seldom complete.
    if others.len() >= 3 || events.len() >= 8 && !token::reports_request(&template.shape) {
        events.push((&template.shape, others.iter().fold(0, |sum, (_, lines)| lines.saturating_add(sum))));
    } else {
        events.append(&mut others);
    }
    events
}

/// The number of a shape's tokens, and a bit for each that is no wildcard. A pattern can only match a shape that has
/// all of its bits.
fn signature(shape: &str) -> (usize, u64) {
    let bit = |token| if is_wildcard(token) { 0 } else { 1 << (FixedState::default().hash_one(token) % 64) };
    token::split(shape).fold((0, 0), |(tokens, words), token| (tokens + 1, words | bit(token)))
}

/// For how many tokens of `shape` the wildcards of `pattern` stand, if it matches.
fn stood_in(pattern: &str, shape: &str) -> Option<usize> {
    let (mut same, mut replaced) = (0, 0);
    for (expected, token) in token::split(pattern).zip(token::split(shape)) {
        if expected == token {
            same += usize::from(!is_wildcard(token));
        } else if is_wildcard(expected) && expected == outline(token) {
            replaced += 1;
            same += 2 * usize::from(token::is_segment(token));
        } else {
            return None;
        }
    }
    (same >= 2 * replaced).then_some(replaced)
}

impl From<Vec<String>> for Vocabulary {
    fn from(events: Vec<String>) -> Self {
        let mut vocabulary = Self::default();
        events.into_iter().take(2 * LIMIT.0).for_each(|shape| vocabulary.push(shape));
        vocabulary
    }
}

impl From<Vocabulary> for Vec<String> {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.events
    }
}
