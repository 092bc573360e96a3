//! Changes a learned model: after a false alarm, as section 5.2 of Ma et al. proposes, and to follow slow drift.
//!
//! A model keeps none of its training data. So that it does not forget that data, the new windows are mixed with
//! sequences that the old network makes up (pseudo-rehearsal; Robins, 1995).

use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::{
    Norms, Order, WINDOW,
    judge::{Judge, Seen},
    learn::{allowance, levels, peaks},
};
use crate::domain::TrustState;
use crate::trust::{
    Error, Sample,
    lstm::{Class, Network, State, Trainer},
    predictor::Predictor,
    text::{EventId, ShapeId, Shapes, Vocabulary, token},
    verdict::Deviation,
};

/// Only this many windows are trained on, and accepted ones have this much room for their shapes.
const MAX_WINDOWS: usize = 32;
const BUDGET: usize = 256 << 10;
/// How many sequences are made up, and how long each is.
const REHEARSED: (usize, usize) = (32, 2 * WINDOW);
const MAX_ROUNDS: usize = 16;
/// Training stops once the windows stay below this.
const LEARNED: Deviation = Deviation(0.2);
/// Drift is followed once it shows in this many windows.
const RECURRING: usize = 5;
/// The most events that drift adds to a model in its life.
const MAX_FOLLOWED: usize = 128;

/// The known events of some consecutive lines.
type Run = Vec<EventId>;

/// `model`, trained further on the last of `windows`.
pub fn accept(model: &Predictor, old: &Norms, windows: &[Sample], seed: u64) -> Result<(Predictor, Norms), Error> {
    let mut norms = old.clone();
    let mut table = Shapes::<BUDGET>::default();
    let windows: Vec<_> = windows.iter().rev().take(MAX_WINDOWS).map(|window| window.unpack(&mut table)).collect();
    let shapes = table.counted();
    let vocabulary = model.vocabulary.extended(&shapes, usize::MAX);
    let runs = runs(&vocabulary, &shapes, &windows);
    if runs.is_empty() {
        return Err(Error::TooLittle { found: 0, needed: 1, unit: "windows" });
    }

    // A window may show only the onset of what was accepted. Events that it overdid, or brought, lose their limit.
    norms.allowances.resize(vocabulary.len(), 0);
    for run in &runs {
        for (allowed, peak) in norms.allowances.iter_mut().zip(peaks(run, vocabulary.len())) {
            *allowed = if peak > *allowed { u8::MAX } else { allowance(peak).max(*allowed) };
        }
    }
    let (network, norms) = retrain(&model.network, &norms, &runs, seed)?;
    Ok((successor(model, &runs, network, vocabulary), norms))
}

/// `model` with what recurs in `windows` of trusted lines, if anything does.
///
/// Nobody has vouched for these lines, so it gives way less than [`accept`]: a new error or warning gets a limit, and
/// old limits, the scales and what the order is held to stay as they are.
pub fn follow(
    model: &Predictor,
    old: &Norms,
    shapes: &[(&str, u64)],
    windows: &[Vec<ShapeId>],
    seed: u64,
) -> Result<Option<(Predictor, Norms)>, Error> {
    let known = &model.vocabulary;
    let room = MAX_FOLLOWED.saturating_sub(old.followed.len());
    let vocabulary = known.extended(&recurring(known, shapes, windows), room);
    let runs = runs(&vocabulary, shapes, windows);

    let mut norms = old.clone();
    for (event, presence) in (0..).zip(presence(&runs, vocabulary.len())).skip(known.len()) {
        norms.followed.push(event);
        let is_limited = token::reports_trouble(vocabulary.shape(event));
        norms.allowances.push(if is_limited { allowance(presence.peak) } else { u8::MAX });
    }

    // The network does not read followed events, so only a new order needs training.
    let padded = Network::new(&model.network.weights().clone().padded(vocabulary.len()));
    let network = match reordered(&padded, &norms, &runs, seed)? {
        Some(network) => network,
        None if vocabulary.len() == known.len() => return Ok(None),
        None => padded,
    };
    Ok(Some((successor(model, &runs, network, vocabulary), norms)))
}

fn runs(vocabulary: &Vocabulary, shapes: &[(&str, u64)], windows: &[Vec<ShapeId>]) -> Vec<Run> {
    let event_of: Vec<_> = shapes.iter().map(|(shape, _)| vocabulary.find(shape)).collect();
    let known = |window: &Vec<_>| window.iter().filter_map(|&shape| event_of[shape as usize]).collect::<Run>();
    windows.iter().map(known).filter(|run| !run.is_empty()).collect()
}

/// What `model` has become by learning `runs`.
fn successor(model: &Predictor, runs: &[Run], network: Network, vocabulary: Vocabulary) -> Predictor {
    let lines = model.lines.saturating_add(runs.iter().map(|run| run.len() as u64).sum());
    Predictor { vocabulary, network, lines, batches: model.batches }
}

/// Those of `shapes` that, alone or with others of their template, are in enough of `windows`.
fn recurring<'a>(known: &Vocabulary, shapes: &[(&'a str, u64)], windows: &[Vec<ShapeId>]) -> Vec<(&'a str, u64)> {
    let all = known.extended(shapes, usize::MAX);
    let found = presence(&runs(&all, shapes, windows), all.len());
    let recurs = |shape| all.find(shape).is_some_and(|event| found[usize::from(event)].windows >= RECURRING);
    shapes.iter().copied().filter(|(shape, _)| recurs(shape)).collect()
}

/// In how many windows an event is, and its highest count in one.
#[derive(Clone, Default)]
struct Presence {
    windows: usize,
    peak: u8,
}

fn presence(runs: &[Run], events: usize) -> Vec<Presence> {
    let mut found = vec![Presence::default(); events];
    for run in runs {
        for (found, peak) in found.iter_mut().zip(peaks(run, events)) {
            *found = Presence { windows: found.windows + usize::from(peak > 0), peak: peak.max(found.peak) };
        }
    }
    found
}

/// `network` trained on a new order in `runs`, if there is one and it can be learned without blurring the old.
fn reordered(network: &Network, norms: &Norms, runs: &[Run], seed: u64) -> Result<Option<Network>, Error> {
    let mut odd = disordered(network, norms, runs)?;
    if odd.len() < RECURRING {
        return Ok(None);
    }
    odd.truncate(MAX_WINDOWS);
    let (network, after) = retrain(network, norms, &odd, seed)?;
    let has_helped = 2 * disordered(&network, norms, &odd)?.len() <= odd.len();
    Ok((has_helped && after.order.is_about_as_firm_as(&norms.order)).then_some(network))
}

fn disordered(network: &Network, norms: &Norms, runs: &[Run]) -> Result<Vec<Run>, Error> {
    let mut odd = Vec::new();
    for run in runs {
        let mut judge = Judge::new(network, norms);
        judge.judge((network, norms), &seen(run), |_| ())?;
        odd.extend(norms.is_disordered(judge.ledger.lines().iter()).then(|| run.clone()));
    }
    Ok(odd)
}

/// Trains `network` until `runs` are normal. Returns it, and `norms` with only as much order as still holds.
fn retrain(network: &Network, norms: &Norms, runs: &[Run], seed: u64) -> Result<(Network, Norms), Error> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut tape = Vec::new();
    for (index, made_up) in rehearse(network, &mut random)?.into_iter().enumerate() {
        tape.extend(made_up);
        // Few windows are repeated, until they are a third of the tape.
        if index < runs.len().max(REHEARSED.0 / 2) {
            tape.extend(norms.read(runs[index % runs.len()].iter().copied()));
        }
    }
    let weights = network.weights().clone().grown(norms.allowances.len(), &mut random);
    let mut trainer = Trainer::new(weights, &tape, &mut random);
    let mut rounds = 1..MAX_ROUNDS;
    loop {
        let network = Network::new(trainer.round(0.5));
        // What has only been seen in a few windows has no known place yet.
        let norms = Norms { order: Order::learn(&network, &tape)?.and(&norms.order), ..norms.clone() };
        if rounds.next().is_none() || are_normal(runs, &network, &norms)? {
            return Ok((network, norms));
        }
    }
}

fn seen(run: &Run) -> Vec<Seen> {
    run.iter().copied().map(Seen::Known).collect()
}

fn are_normal(runs: &[Run], network: &Network, norms: &Norms) -> Result<bool, Error> {
    for run in runs {
        let levels = levels(network, norms, &seen(run))?;
        if levels.into_iter().any(|level| norms.rate(level, TrustState::Trusted).1 > LEARNED) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Sequences drawn from the network's own forecasts.
fn rehearse(network: &Network, random: &mut impl Rng) -> Result<Vec<Vec<Class>>, Error> {
    let (lanes, steps) = REHEARSED;
    let (mut sequences, mut last, mut state) = (vec![Vec::new(); lanes], vec![Class::of(0); lanes], State::new(lanes));
    for _ in 0..steps {
        let forecasts = network.predict(&last, &mut state)?;
        for ((sequence, last), forecast) in sequences.iter_mut().zip(&mut last).zip(forecasts.chunks(network.classes()))
        {
            *last = Class::draw(forecast, random).max(Class::of(0));
            sequence.push(*last);
        }
    }
    Ok(sequences)
}
