//! Compares how often each event comes in a session with the nearest normal session.
//!
//! Some events, such as reads, come any number of times. Others are tied together: three copies sent, three received.
//! An event is weighted by how seldom normal sessions differ in its count alone, so that a new number of reads is
//! nothing and a missing receipt is far.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::trust::text::EventId;

/// The least distance that is an alarm: a little under the least change in one event of full weight.
pub const MIN_ALARM: f32 = 0.4;
/// The most counts stored, over all tallies.
const MAX_STORED: usize = 8000;
/// The most distinct tallies that weights are learned from.
const MAX_COMPARED: usize = 2000;

/// The events of a session in order of id, each with its count.
type Tally = Vec<(EventId, u32)>;

/// The tallies of normal sessions.
#[derive(Clone, Serialize, Deserialize)]
pub struct Counts {
    /// The most frequent first.
    normal: Vec<Tally>,
    /// For each event, from 0 (any count is normal) to 1.
    weights: Vec<f32>,
    /// For each event, its highest count.
    highest: Vec<u32>,
}

/// The normal tally nearest to another.
#[derive(Clone, Copy)]
pub struct Neighbour {
    pub distance: f32,
    index: usize,
}

pub fn tally(events: &[EventId]) -> Tally {
    let mut sorted = events.to_vec();
    sorted.sort_unstable();
    sorted.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as u32)).collect()
}

impl Counts {
    /// Learns from `sessions` over a vocabulary of `size`. Also returns each one's distance from the others.
    pub fn learn(sessions: &[Vec<EventId>], size: usize) -> (Self, Vec<f32>) {
        let mut distinct = BTreeMap::<Tally, usize>::new();
        sessions.iter().for_each(|events| *distinct.entry(tally(events)).or_default() += 1);
        let mut distinct: Vec<_> = distinct.into_iter().collect();
        distinct.sort_by_key(|&(_, sessions)| Reverse(sessions));

        let (mut normal, mut stored, mut highest) = (Vec::new(), 0, vec![0; size]);
        for (tally, _) in &distinct {
            stored += tally.len();
            if stored <= MAX_STORED || normal.is_empty() {
                normal.push(tally.clone());
            }
            tally
                .iter()
                .for_each(|&(event, count)| highest[usize::from(event)] = count.max(highest[usize::from(event)]));
        }
        let compared: Vec<_> = distinct.iter().take(MAX_COMPARED).map(|(tally, _)| tally).collect();
        let counts = Self { normal, weights: weights(&compared, size), highest };

        let mut distances = Vec::with_capacity(sessions.len());
        for (index, (tally, sessions)) in distinct.iter().enumerate() {
            let distance = counts.nearest(tally, (*sessions == 1).then_some(index)).distance;
            distances.resize(distances.len() + sessions, distance);
        }
        (counts, distances)
    }

    /// Whether these can be the counts of a vocabulary of `events`.
    pub fn fit(&self, events: usize) -> bool {
        let known = self.normal.iter().flatten().all(|&(event, _)| usize::from(event) < events);
        known && !self.normal.is_empty() && self.weights.len() == events && self.highest.len() == events
    }

    /// A function from a session to its neighbour, which remembers its answers.
    pub fn finder(&self) -> impl FnMut(&[EventId]) -> Neighbour {
        let mut found = HashMap::default();
        move |events| *found.entry(tally(events)).or_insert_with_key(|tally| self.nearest(tally, None))
    }

    /// Each event whose count in `events` is not that in `neighbour`, with both counts; the weightiest first.
    pub fn differences(&self, events: &[EventId], neighbour: Neighbour) -> impl Iterator<Item = (EventId, u32, u32)> {
        let mut differences: Vec<_> = differences(&tally(events), &self.normal[neighbour.index]).collect();
        differences.sort_by(|a, b| self.cost(*b).total_cmp(&self.cost(*a)));
        differences.into_iter()
    }

    fn nearest(&self, tally: &Tally, except: Option<usize>) -> Neighbour {
        let mut nearest = Neighbour { distance: f32::MAX, index: 0 };
        for (index, normal) in self.normal.iter().enumerate().filter(|&(index, _)| Some(index) != except) {
            let nearer = |sum: f32, difference| Some(sum + self.cost(difference)).filter(|it| *it < nearest.distance);
            if let Some(distance) = differences(tally, normal).try_fold(0.0, nearer) {
                nearest = Neighbour { distance, index };
            }
        }
        nearest
    }

    fn cost(&self, (event, count, usual): (EventId, u32, u32)) -> f32 {
        // Even an event that may come any number of times is not expected a hundred times over.
        let flood = count / 4 > self.highest[usize::from(event)];
        let weight = if flood { 1.0 } else { self.weights[usize::from(event)] };
        weight * 0.5 * (1.0 + ((count as f32 + 1.0) / (usual as f32 + 1.0)).ln().abs())
    }
}

/// An event's weight falls with the share of the tallies that have it and have a twin that differs in it alone.
fn weights(tallies: &[&Tally], size: usize) -> Vec<f32> {
    let mut holders = vec![Vec::new(); size];
    tallies.iter().for_each(|tally| tally.iter().for_each(|&(event, _)| holders[usize::from(event)].push(*tally)));
    let weight = |(event, holders): (usize, &Vec<&Tally>)| {
        let without = |tally: &Tally| tally.iter().copied().filter(|it| usize::from(it.0) != event).collect::<Tally>();
        let mut rests = HashMap::<Tally, usize>::default();
        holders.iter().for_each(|tally| *rests.entry(without(tally)).or_default() += 1);
        let twins: usize =
            rests.iter().filter(|&(rest, same)| *same > 1 || tallies.contains(&rest)).map(|it| it.1).sum();
        (1.0 - twins as f32 / (holders.len() + 1) as f32).powi(2)
    };
    holders.iter().enumerate().map(weight).collect()
}

/// The events whose counts differ, with their count in each tally.
fn differences<'a>(
    mut a: &'a [(EventId, u32)],
    mut b: &'a [(EventId, u32)],
) -> impl Iterator<Item = (EventId, u32, u32)> {
    let merged = std::iter::from_fn(move || {
        let event = a.first().into_iter().chain(b.first()).map(|it| it.0).min()?;
        let take = |tally: &mut &[(EventId, u32)]| match tally {
            [(first, count), rest @ ..] if *first == event => {
                *tally = rest;
                *count
            }
            _ => 0,
        };
        Some((event, take(&mut a), take(&mut b)))
    });
    merged.filter(|(_, a, b)| a != b)
}
