//! Judges sessions: sequences with a beginning and an end, such as the lines of one request or one job.
//!
//! A session is measured three ways, each against held-out training sessions, and the worst counts: by its unseen
//! lines, by how far its counts of events are from any known, and by the LSTM's greatest surprise, its end included.

mod counts;
mod order;

use std::collections::BTreeMap;

use rand::{SeedableRng, rngs::ChaCha8Rng};
use serde::{Deserialize, Serialize};

use self::{counts::Counts, order::Surprise};
use super::{
    Assessment, Error, Evidence, Model,
    lstm::{Class, Network, Trainer, Weights},
    model::{self, Profile},
    text::{EventId, ShapeId, Vocabulary},
    verdict::{Deviation, MAX_EVIDENCE, Scale},
};
use crate::domain::TrustState;

const MIN_SESSIONS: usize = 10;
/// Each alarm lies beyond this share of normal sessions.
const QUANTILE: f32 = 0.999;
/// The most held-out sessions.
const MAX_HELD_OUT: usize = 5000;
/// The least surprise, in nats, that is an alarm: a probability of 0.25%.
const MIN_SURPRISE: f32 = 6.0;
/// How evidence names the boundary.
const END: &str = "(end of session)";

/// What is normal in a session.
#[derive(Serialize, Deserialize)]
pub struct Norms {
    counts: Counts,
    unseen: Scale,
    distance: Scale,
    surprise: Scale,
}

impl Norms {
    /// Whether these can be the norms of a vocabulary of `events`.
    pub fn fit(&self, events: usize) -> bool {
        self.counts.fit(events)
    }
}

/// Learns from normal `sessions`.
pub fn learn(shapes: &[(&str, u64)], sessions: &[Vec<ShapeId>], seed: u64) -> Result<Model, Error> {
    if sessions.len() < MIN_SESSIONS {
        return Err(Error::TooLittle { found: sessions.len(), needed: MIN_SESSIONS, unit: "sessions" });
    }
    let vocabulary = Vocabulary::learn(shapes);
    let known = known_events(&vocabulary, shapes, sessions);

    // Counting needs no held-out part: each session is measured against all the others.
    let (counts, distances) = Counts::learn(&known, vocabulary.len());
    let spread = spread(&known, vocabulary.len());
    let shared = |events: &Vec<EventId>| events.iter().filter(|&&event| spread[usize::from(event)] > 1).count();
    let unseen = sessions.iter().zip(&known).map(|(lines, events)| (lines.len() - shared(events)) as f32);

    let every = known.len().div_ceil(MAX_HELD_OUT).max(5);
    let part = |held_out: bool| known.iter().enumerate().filter(move |(index, _)| (index % every == 4) == held_out);
    let [training, held_out] = [false, true].map(|it| part(it).map(|(_, events)| &events[..]).collect::<Vec<_>>());
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let weights = Weights::new(vocabulary.len(), &mut random);
    let network = Network::new(&Trainer::new(weights, &tape(&training), &mut random).fit(&tape(&held_out)));
    let surprises = order::surprises(&network, &held_out)?.into_iter().map(|it| it.nats);

    let norms = model::Norms::Sessions(Norms {
        counts,
        unseen: Scale::calibrate(unseen.collect(), QUANTILE, |lines| lines + 0.8),
        distance: Scale::calibrate(distances, QUANTILE, |distance| (1.1 * distance).max(counts::MIN_ALARM)),
        surprise: Scale::calibrate(surprises.collect(), QUANTILE, |nats| (1.25 * nats + 1.0).max(MIN_SURPRISE)),
    });
    let lines = shapes.iter().map(|(_, lines)| lines).sum();
    Ok(Model { network, profile: Profile { lines, vocabulary, norms } })
}

/// Judges each of `sessions`.
pub fn assess(model: &Model, shapes: &[(&str, u64)], sessions: &[Vec<ShapeId>]) -> Result<Vec<Assessment>, Error> {
    let Profile { vocabulary, norms: model::Norms::Sessions(norms), .. } = &model.profile else {
        return Err(Error::NeedsStream);
    };
    let is_unseen: Vec<bool> = shapes.iter().map(|(shape, _)| vocabulary.find(shape).is_none()).collect();
    let known = known_events(vocabulary, shapes, sessions);
    let surprises = order::surprises(&model.network, &known.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let mut nearest = norms.counts.finder();

    let assess = |((lines, events), surprise): ((&Vec<ShapeId>, &Vec<EventId>), Surprise)| {
        let neighbour = nearest(events);
        let deviations = [
            norms.unseen.deviation((lines.len() - events.len()) as f32),
            norms.distance.deviation(neighbour.distance),
            norms.surprise.deviation(surprise.nats),
        ];
        let worst = Deviation(deviations.iter().map(|it| it.0).fold(0.0, f32::max));
        let state = worst.state(TrustState::Trusted);
        // Each measure that alone would have led to this state gives evidence.
        let [of_unseen, of_counts, of_order] =
            deviations.map(|it| state != TrustState::Trusted && it.state(TrustState::Trusted) == state);
        let mut evidence = Vec::new();
        if of_unseen {
            let mut unseen = BTreeMap::<_, usize>::new();
            lines.iter().filter(|&&it| is_unseen[it as usize]).for_each(|&it| *unseen.entry(it).or_default() += 1);
            let finding = |(it, count)| Evidence::new(shapes[it as usize].0, None, "never seen before", count);
            evidence.extend(unseen.into_iter().map(finding).take(MAX_EVIDENCE - 2));
        }
        if of_order {
            let name = |class: Class| class.event().map_or(END, |event| vocabulary.shape(event));
            let why = if surprise.came == Class::BOUNDARY { "ended early" } else { "out of order" };
            evidence.push(Evidence::new(name(surprise.came), Some(name(surprise.expected)), why, 1));
        }
        if of_counts {
            evidence.extend(norms.counts.differences(events, neighbour).map(|(event, count, usual)| {
                Evidence::new(vocabulary.shape(event), None, format!("similar sessions have {usual}"), count as usize)
            }));
        }
        evidence.truncate(MAX_EVIDENCE);
        Assessment { score: worst.score(state), state, evidence, window: None }
    };
    Ok(sessions.iter().zip(&known).zip(surprises).map(assess).collect())
}

/// Each session without its unseen lines.
fn known_events(vocabulary: &Vocabulary, shapes: &[(&str, u64)], sessions: &[Vec<ShapeId>]) -> Vec<Vec<EventId>> {
    let events: Vec<_> = shapes.iter().map(|(shape, _)| vocabulary.find(shape)).collect();
    sessions.iter().map(|lines| lines.iter().filter_map(|&shape| events[shape as usize]).collect()).collect()
}

/// For each of a vocabulary's `size` events, the number of sessions that have it.
fn spread(sessions: &[Vec<EventId>], size: usize) -> Vec<usize> {
    let mut spread = vec![0; size];
    sessions.iter().flat_map(|events| counts::tally(events)).for_each(|(event, _)| spread[usize::from(event)] += 1);
    spread
}

fn tape(sessions: &[&[EventId]]) -> Vec<Class> {
    sessions.iter().flat_map(|events| order::inputs(events)).collect()
}
