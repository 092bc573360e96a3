//! Learns a stream: its events, their order, how often each may come, and how much strangeness is normal.

use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::{
    Norms, Order, WINDOW,
    judge::{Judge, Level, Seen},
};
use crate::trust::{
    Error, Model,
    lstm::{Class, Network, Trainer, Weights},
    model::{self, Profile},
    text::{EventId, ShapeId, Vocabulary, token},
    verdict::Scale,
};

const MIN_LINES: usize = 50;
/// The most lines in a piece, and in one run of the network.
pub const STRETCH: usize = 10 * WINDOW;
/// The stream is cut into about this many pieces, of which every fifth is held out.
const PIECES: usize = 20;
/// The most lines that the network reads to calibrate, or to see what it has learned.
const MAX_CHECKED: usize = 20_000;
/// The alarm is this many unexpected lines above one and a half times what held-out data reaches 1% of the time.
const MARGIN: f32 = 12.0;
/// A stream that is strange from end to end must raise the alarm, however noisy its normal behaviour.
const MAX_ALARM: f32 = 1.5 * WINDOW as f32;
/// An event with fewer lines than this is not routine.
const ROUTINE: u64 = 10;

/// Learns from `runs` of consecutive lines. `shapes` may count more lines than the runs hold.
pub fn learn(shapes: &[(&str, u64)], runs: &[Vec<ShapeId>], seed: u64) -> Result<Model, Error> {
    let vocabulary = Vocabulary::learn(shapes);
    let seen: Vec<Seen> = shapes.iter().map(|(shape, _)| Seen::new(shape, &vocabulary)).collect();
    let mut totals = vec![0u64; vocabulary.len()];
    for (event, (_, lines)) in seen.iter().zip(shapes).filter_map(|(seen, shape)| Some((seen.event()?, shape))) {
        totals[usize::from(event)] = lines.saturating_add(totals[usize::from(event)]);
    }

    let all = runs.concat();
    let known = |lines: &[ShapeId]| lines.iter().filter_map(|&it| seen[it as usize].event()).collect::<Vec<_>>();
    let (mut training, mut held_out) = (Vec::new(), Vec::new());
    for (index, piece) in all.chunks((all.len() / PIECES).clamp(1, STRETCH)).enumerate() {
        if index % 5 == 4 { &mut held_out } else { &mut training }.extend(piece);
    }
    let (events, checked) = (known(&training), known(&held_out));
    if all.len() < MIN_LINES || events.is_empty() || checked.is_empty() {
        return Err(Error::TooLittle { found: all.len(), needed: MIN_LINES, unit: "lines" });
    }

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (tape, weights) = (classes(&events), Weights::new(vocabulary.len(), &mut random));
    let network = Network::new(&Trainer::new(weights, &tape, &mut random).fit(&classes(&checked)));

    // Held-out lines are judged as later ones will be: by what was learned without them.
    let peaks_in_training = peaks(&events, vocabulary.len());
    let mut norms = Norms {
        allowances: allowances(&peaks_in_training, &totals, &vocabulary),
        order: Order::learn(&network, &tape)?,
        all: Scale::default(),
        without_order: Scale::default(),
    };
    let as_if_new = |shape: ShapeId| match seen[shape as usize] {
        Seen::Known(event) if peaks_in_training[usize::from(event)] == 0 => {
            Seen::Unseen(shapes[shape as usize].0.into())
        }
        ref seen => seen.clone(),
    };
    let levels = levels(&network, &norms, &thinned(&held_out).map(as_if_new).collect::<Vec<_>>())?;
    let alarm = |level: f32| (1.5 * level + MARGIN).min(MAX_ALARM.max(level + 1.0));
    norms.all = Scale::calibrate(levels.iter().map(|level| level.all).collect(), 0.99, alarm);
    norms.without_order = Scale::calibrate(levels.iter().map(|level| level.without_order).collect(), 0.99, alarm);
    norms.allowances = allowances(&peaks(&known(&all), vocabulary.len()), &totals, &vocabulary);

    let lines = totals.iter().fold(0, |sum, total| total.saturating_add(sum));
    Ok(Model { network, profile: Profile { lines, vocabulary, norms: model::Norms::Stream(norms) } })
}

pub fn classes(events: &[EventId]) -> Vec<Class> {
    events.iter().copied().map(Class::of).collect()
}

/// Evenly spaced stretches of `lines`, about `MAX_CHECKED` in all.
pub fn thinned<T: Copy>(lines: &[T]) -> impl Iterator<Item = T> {
    lines.chunks(STRETCH).step_by(lines.len().div_ceil(MAX_CHECKED).max(1)).flatten().copied()
}

/// The ledger's level after each of `lines`.
pub fn levels(network: &Network, norms: &Norms, lines: &[Seen]) -> Result<Vec<Level>, Error> {
    let (mut judge, mut levels) = (Judge::new(network, norms), Vec::new());
    for batch in lines.chunks(STRETCH) {
        judge.judge((network, norms), batch, |ledger| levels.push(ledger.level()))?;
    }
    Ok(levels)
}

/// For each of a vocabulary's `size` events, its highest count in any window of `events`.
pub fn peaks(events: &[EventId], size: usize) -> Vec<u8> {
    let (mut counts, mut peaks) = (vec![0; size], vec![0; size]);
    for (at, &event) in events.iter().enumerate() {
        at.checked_sub(WINDOW).inspect(|&aged| counts[usize::from(events[aged])] -= 1);
        let event = usize::from(event);
        counts[event] += 1;
        peaks[event] = counts[event].max(peaks[event]);
    }
    peaks
}

/// The allowance of an event that has been seen to reach `peak`.
pub fn allowance(peak: u8) -> u8 {
    2 * peak + 5
}

/// More of a routine event, or of any request that succeeds, is a change of load: at night, probes are all there is.
fn allowances(peaks: &[u8], totals: &[u64], vocabulary: &Vocabulary) -> Vec<u8> {
    let allowance = |event: usize| {
        let shape = vocabulary.shape(event as EventId);
        // A template without lines of its own stands behind frequent shapes.
        let rare = (1..ROUTINE).contains(&totals[event]) && !token::reports_request(shape);
        if token::reports_trouble(shape) || rare && shape != token::FRAME { allowance(peaks[event]) } else { u8::MAX }
    };
    (0..peaks.len()).map(allowance).collect()
}
