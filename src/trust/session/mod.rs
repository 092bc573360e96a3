//! Judges sessions: sequences with a beginning and an end, such as the lines of one request or one job.
//!
//! A session is measured three ways, each against held-out training sessions, and the worst counts: by its unseen
//! lines, by how far its counts of events are from any known, and by how much it surprises the LSTM, its end included.

mod counts;
mod order;

use std::collections::BTreeMap;

use rand::{SeedableRng, rngs::ChaCha8Rng};
use serde::{Deserialize, Serialize};

use self::{counts::Counts, order::Surprise};
use super::{
    Assessment, Error, Evidence,
    lstm::{Class, Network, Trainer, Weights},
    predictor::Predictor,
    text::{EventId, ShapeId, Vocabulary, token},
    verdict::{Deviation, MAX_EVIDENCE, Scale},
};
use crate::domain::TrustState;

const MIN_SESSIONS: usize = 10;
/// Each alarm lies beyond this share of normal sessions.
const QUANTILE: f32 = 0.999;
/// Training data is seldom clean. The rarest errors and warnings, in up to this share of it, are not taken for normal.
const CONTAMINATION: f32 = 0.005;
/// The most held-out sessions.
const MAX_HELD_OUT: usize = 5000;
/// The least and most by which the alarm exceeds normal surprise. Where the order never varied, one misplaced event in
/// 16 is an alarm. Where there are races at all, later ones may go otherwise than any in training.
const SURPRISE_MARGIN: (f32, f32) = (0.25, 0.75);
/// How evidence names the boundary.
const END: &str = "(end of session)";

/// What is normal in a session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Norms {
    /// Errors and warnings too rare to be normal. They count as unseen.
    doubted: Vec<EventId>,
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
pub fn learn(shapes: &[(&str, u64)], sessions: &[Vec<ShapeId>], seed: u64) -> Result<(Predictor, Norms), Error> {
    if sessions.len() < MIN_SESSIONS {
        return Err(Error::TooLittle { found: sessions.len(), needed: MIN_SESSIONS, unit: "sessions" });
    }
    let vocabulary = Vocabulary::learn(shapes);
    let event_of: Vec<_> = shapes.iter().map(|(shape, _)| vocabulary.find(shape)).collect();
    let known = known_events(&event_of, sessions);
    let spread = spread(&known, vocabulary.len());
    let doubted = doubted(&vocabulary, &spread, sessions.len());
    let is_clean = |(_, events): &(_, Vec<EventId>)| !events.iter().any(|event| doubted.contains(event));
    let (sessions, known): (Vec<_>, Vec<_>) = sessions.iter().zip(known).filter(is_clean).unzip();

    // Counting needs no held-out part: each session is measured against all the others.
    let (counts, distances) = Counts::learn(&known, vocabulary.len());
    let shared = |events: &Vec<EventId>| events.iter().filter(|&&event| spread[usize::from(event)] > 1).count();
    let unseen = sessions.iter().zip(&known).map(|(lines, events)| (lines.len() - shared(events)) as f32);

    let every = known.len().div_ceil(MAX_HELD_OUT).max(5);
    let part = |held_out: bool| known.iter().enumerate().filter(move |(index, _)| (index % every == 4) == held_out);
    let [training, held_out] = [false, true].map(|it| part(it).map(|(_, events)| &events[..]).collect::<Vec<_>>());
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let weights = Weights::new(vocabulary.len(), &mut random);
    let (weights, batches) = Trainer::new(weights, &tape(&training), &mut random).fit(&tape(&held_out));
    let network = Network::new(&weights);
    let surprises = order::surprises(&network, &held_out)?.into_iter().map(|it| it.total);

    let norms = Norms {
        doubted,
        counts,
        unseen: Scale::calibrate(unseen.collect(), QUANTILE, |lines| lines + 0.8),
        distance: Scale::calibrate(distances, QUANTILE, |distance| (1.1 * distance).max(counts::MIN_ALARM)),
        surprise: Scale::calibrate(surprises.collect(), QUANTILE, |surprise| {
            surprise + (2.0 * surprise).clamp(SURPRISE_MARGIN.0, SURPRISE_MARGIN.1)
        }),
    };
    let lines = shapes.iter().map(|(_, lines)| lines).sum();
    Ok((Predictor { vocabulary, network, lines, batches }, norms))
}

/// Judges each of `sessions`.
pub fn assess(
    Predictor { vocabulary, network, .. }: &Predictor,
    norms: &Norms,
    shapes: &[(&str, u64)],
    sessions: &[Vec<ShapeId>],
) -> Result<Vec<Assessment>, Error> {
    let trusted = |shape| vocabulary.find(shape).filter(|event| !norms.doubted.contains(event));
    let event_of: Vec<_> = shapes.iter().map(|(shape, _)| trusted(shape)).collect();
    let known = known_events(&event_of, sessions);
    let surprises = order::surprises(network, &known.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    let mut nearest = norms.counts.finder();

    let assess = |((lines, events), surprise): ((&Vec<ShapeId>, &Vec<EventId>), Surprise)| {
        let neighbour = nearest(events);
        let deviations = [
            norms.unseen.deviation((lines.len() - events.len()) as f32),
            norms.distance.deviation(neighbour.distance),
            norms.surprise.deviation(surprise.total),
        ];
        let worst = Deviation(deviations.iter().map(|it| it.0).fold(0.0, f32::max));
        let state = worst.state(TrustState::Trusted);
        // Each measure that alone would have led to this state gives evidence.
        let [of_unseen, of_counts, of_order] =
            deviations.map(|it| state != TrustState::Trusted && it.state(TrustState::Trusted) == state);
        let mut evidence = Vec::new();
        if of_unseen {
            let mut unseen = BTreeMap::<_, usize>::new();
            lines
                .iter()
                .filter(|&&it| event_of[it as usize].is_none())
                .for_each(|&it| *unseen.entry(it).or_default() += 1);
            let finding = |(shape, count): (ShapeId, usize)| {
                let (shape, _) = shapes[shape as usize];
                let why =
                    if vocabulary.find(shape).is_some() { "a very rare error or warning" } else { "never seen before" };
                Evidence::new(shape, None, why, count)
            };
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
fn known_events(event_of: &[Option<EventId>], sessions: &[Vec<ShapeId>]) -> Vec<Vec<EventId>> {
    sessions.iter().map(|lines| lines.iter().filter_map(|&shape| event_of[shape as usize]).collect()).collect()
}

/// For each of a vocabulary's `size` events, the number of sessions that have it.
fn spread(sessions: &[Vec<EventId>], size: usize) -> Vec<usize> {
    let mut spread = vec![0; size];
    sessions.iter().flat_map(|events| counts::tally(events)).for_each(|(event, _)| spread[usize::from(event)] += 1);
    spread
}

/// The rarest events that report trouble, as far as together they touch no more than `CONTAMINATION` of the sessions.
fn doubted(vocabulary: &Vocabulary, spread: &[usize], sessions: usize) -> Vec<EventId> {
    let mut events: Vec<_> = spread.iter().copied().zip(0..).collect();
    events.retain(|&(spread, event)| spread > 0 && token::reports_trouble(vocabulary.shape(event)));
    events.sort_unstable();
    let fitting = events.into_iter().scan((CONTAMINATION * sessions as f32) as usize, |room, (spread, event)| {
        *room = room.checked_sub(spread)?;
        Some(event)
    });
    fitting.collect()
}

fn tape(sessions: &[&[EventId]]) -> Vec<Class> {
    sessions.iter().flat_map(|events| order::inputs(events)).collect()
}
