//! Feeds a false alarm back into a model, as section 5.2 of Ma et al. proposes.
//!
//! A model keeps none of its training data. So that it does not forget that data, the new windows are mixed with
//! sequences that the old network makes up (pseudo-rehearsal; Robins, 1995).

use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::{
    Norms, Order, WINDOW,
    judge::Seen,
    learn::{allowance, classes, levels, peaks},
};
use crate::domain::TrustState;
use crate::trust::{
    Error, Model, Sample,
    lstm::{Class, Network, State, Trainer},
    model::{self, Profile},
    text::{EventId, Shapes},
    verdict::Deviation,
};

/// Only this many windows are used, the last ones, and this much room for their shapes.
const MAX_WINDOWS: usize = 32;
const BUDGET: usize = 256 << 10;
/// How many sequences are made up, and how long each is.
const REHEARSED: (usize, usize) = (32, 2 * WINDOW);
const MAX_ROUNDS: usize = 16;
/// Training stops once the windows stay below this.
const LEARNED: Deviation = Deviation(0.2);

/// `model`, trained further on `windows`.
pub fn accept(model: &Model, windows: &[Sample], seed: u64) -> Result<Model, Error> {
    let old = model.stream_norms()?;
    let mut table = Shapes::<BUDGET>::default();
    let runs: Vec<_> = windows.iter().rev().take(MAX_WINDOWS).map(|window| window.unpack(&mut table)).collect();
    let shapes = table.counted();
    let vocabulary = model.profile.vocabulary.extended(&shapes);
    let known = |run: &Vec<_>| run.iter().filter_map(|&it| vocabulary.find(shapes[it as usize].0)).collect();
    let runs: Vec<Vec<EventId>> = runs.iter().map(known).filter(|run: &Vec<_>| !run.is_empty()).collect();
    if runs.is_empty() {
        return Err(Error::TooLittle { found: 0, needed: 1, unit: "windows" });
    }

    // A window may show only the onset of what was accepted. Events that it overdid, or brought, lose their limit.
    let mut allowances = old.allowances.clone();
    allowances.resize(vocabulary.len(), 0);
    for run in &runs {
        for (allowed, peak) in allowances.iter_mut().zip(peaks(run, vocabulary.len())) {
            *allowed = if peak > *allowed { u8::MAX } else { allowance(peak).max(*allowed) };
        }
    }

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut tape = Vec::new();
    for (index, made_up) in rehearse(&model.network, &mut random)?.into_iter().enumerate() {
        tape.extend(made_up);
        // Few windows are repeated, until they are a third of the tape.
        if index < runs.len().max(REHEARSED.0 / 2) {
            tape.extend(classes(&runs[index % runs.len()]));
        }
    }
    let weights = model.network.weights().clone().grown(vocabulary.len(), &mut random);
    let mut trainer = Trainer::new(weights, &tape, &mut random);
    let mut rounds = 1..MAX_ROUNDS;
    let (network, norms) = loop {
        let network = Network::new(trainer.round(0.5));
        // What has only been seen in a few windows has no known place yet.
        let order = Order::learn(&network, &tape)?.and(&old.order);
        let norms = Norms { allowances: allowances.clone(), order, ..*old };
        if rounds.next().is_none() || are_normal(&runs, &network, &norms)? {
            break (network, norms);
        }
    };
    let lines = model.profile.lines.saturating_add(runs.iter().map(|run| run.len() as u64).sum());
    Ok(Model { network, profile: Profile { lines, vocabulary, norms: model::Norms::Stream(norms) } })
}

fn are_normal(runs: &[Vec<EventId>], network: &Network, norms: &Norms) -> Result<bool, Error> {
    for run in runs {
        let levels = levels(network, norms, &run.iter().copied().map(Seen::Known).collect::<Vec<_>>())?;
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
