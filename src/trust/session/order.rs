//! Runs the LSTM over sessions, many side by side.

use std::{cmp::Reverse, iter};

use foldhash::HashMap;

use crate::trust::{
    Error,
    lstm::{Class, Network, State},
    text::EventId,
};

/// Sessions in a batch.
const LANES: usize = 64;
/// Steps in one run of the network, which bounds memory however long a session is.
const STEPS: usize = 128;

/// How much a session surprised the LSTM.
#[derive(Clone, Copy)]
pub struct Surprise {
    /// The surprises of its steps over the root of their number: a long session has more chances of a harmless race.
    pub total: f32,
    /// What came at the least likely step, what was expected there, and the log-probability of the former.
    pub came: Class,
    pub expected: Class,
    lowest: f32,
}

impl Surprise {
    const NONE: Self = Self { total: 0.0, came: Class::BOUNDARY, expected: Class::BOUNDARY, lowest: 0.0 };

    fn add(&mut self, came: Class, forecast: &[f32], steps: usize) {
        self.total += came.surprise(forecast) / (steps as f32).sqrt();
        if forecast[came.index()] < self.lowest {
            (self.came, self.expected, self.lowest) = (came, Class::likeliest(forecast), forecast[came.index()]);
        }
    }
}

/// What the network reads of a session.
pub fn inputs(events: &[EventId]) -> impl Iterator<Item = Class> {
    iter::once(Class::BOUNDARY).chain(events.iter().copied().map(Class::of))
}

/// The surprise of each of `sessions`. Equal sessions, which are common, are run once.
pub fn surprises(network: &Network, sessions: &[&[EventId]]) -> Result<Vec<Surprise>, Error> {
    let mut distinct = sessions.to_vec();
    distinct.sort_unstable_by_key(|&events| (Reverse(events.len()), events));
    distinct.dedup();
    let mut found = HashMap::default();
    let mut rest = &distinct[..];
    while let Some(longest) = rest.first() {
        // Lanes are padded to the longest, so one very long session goes alone.
        let alike = rest.iter().take(LANES).take_while(|events| 2 * events.len() >= longest.len()).count();
        let batch;
        (batch, rest) = rest.split_at(alike);
        found.extend(batch.iter().copied().zip(side_by_side(network, batch)?));
    }
    Ok(sessions.iter().map(|events| found[events]).collect())
}

/// The surprise of each of `batch`, whose first session is its longest.
fn side_by_side(network: &Network, batch: &[&[EventId]]) -> Result<Vec<Surprise>, Error> {
    let at = |lane: usize, step: usize| batch[lane].get(step).map_or(Class::BOUNDARY, |&event| Class::of(event));
    let mut surprises = vec![Surprise::NONE; batch.len()];
    let (mut state, steps) = (State::new(batch.len()), batch[0].len() + 1);
    for first in (0..steps).step_by(STEPS) {
        let rows = (first..steps.min(first + STEPS)).flat_map(|step| (0..batch.len()).map(move |lane| (lane, step)));
        let read = |(lane, step): (usize, usize)| step.checked_sub(1).map_or(Class::BOUNDARY, |last| at(lane, last));
        let forecasts = network.predict(&rows.clone().map(read).collect::<Vec<_>>(), &mut state)?;
        for ((lane, step), forecast) in rows.zip(forecasts.chunks(network.classes())) {
            if step <= batch[lane].len() {
                surprises[lane].add(at(lane, step), forecast, batch[lane].len() + 1);
            }
        }
    }
    Ok(surprises)
}
