//! Learns a stream: its events, their order, how often each may come, and how much strangeness is normal.

use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::{
    Norms, Order, STRETCH, WINDOW,
    heritage::Heritage,
    judge::{FULL, Judge, Level, Seen},
    thinned,
};
use crate::trust::{
    Error,
    lstm::{Network, Trainer, Weights},
    predictor::Predictor,
    text::{EventId, ShapeId, Vocabulary, token},
    verdict::Scale,
};

/// The fewest lines from which a model can be learned.
pub const FEWEST_EVENTS: usize = 50;
/// The network learns fewer lines than this by heart, so their order says nothing about later ones.
pub const FEWEST_FOR_ORDER: usize = 5 * WINDOW;
/// With fewer lines than this, the held-out fifth does not fill a ledger, and so understates the normal level.
pub const FEWEST_WITHOUT_SLACK: usize = 10 * WINDOW;
/// The stream is cut into about this many pieces, of which every fifth is held out.
const PIECES: usize = 20;
/// The alarm is this many unexpected lines above one and a half times what held-out data reaches 1% of the time.
const MARGIN: f32 = 12.0;
/// A stream that is strange from end to end must raise the alarm, however noisy its normal behaviour.
const MAX_ALARM: f32 = 1.5 * WINDOW as f32;
/// An event is routine if it has this many lines, or one in this many.
const ROUTINE: (u64, u64) = (10, 50);

/// Learns from `runs` of consecutive lines. `shapes` may count more lines than the runs hold.
pub fn learn(
    shapes: &[(&str, u64)],
    runs: &[Vec<ShapeId>],
    heritage: Option<Heritage<'_>>,
    seed: u64,
) -> Result<(Predictor, Norms), Error> {
    let own = Vocabulary::learn(shapes);
    let first_inherited = own.len();
    let vocabulary = heritage.into_iter().fold(own, |own, old| old.events(own));
    let mut norms = Norms { inherited: first_inherited as EventId..vocabulary.len() as EventId, ..Norms::default() };
    let is_new = |shape| !heritage.is_some_and(|old| old.knows(shape));

    let seen: Vec<Seen> = shapes.iter().map(|(shape, _)| Seen::new(shape, &vocabulary)).collect();
    let mut totals = vec![0u64; vocabulary.len()];
    for (event, (_, lines)) in seen.iter().zip(shapes).filter_map(|(seen, shape)| Some((seen.event()?, shape))) {
        totals[usize::from(event)] = lines.saturating_add(totals[usize::from(event)]);
    }
    let lines = totals.iter().fold(0, |sum, total| total.saturating_add(sum));
    let allowances = |events: &[EventId]| {
        let mut allowances = allowances(events, &totals, lines, &vocabulary);
        allowances[first_inherited..].fill(0);
        heritage.inspect(|old| old.allow(&vocabulary, &mut allowances));
        allowances
    };

    let all = runs.concat();
    let known = |lines: &[ShapeId]| lines.iter().filter_map(|&it| seen[it as usize].event()).collect::<Vec<_>>();
    let (mut training, mut held_out) = (Vec::new(), Vec::new());
    for (index, piece) in all.chunks((all.len() / PIECES).clamp(1, STRETCH)).enumerate() {
        if index % 5 == 4 { &mut held_out } else { &mut training }.extend(piece);
    }
    let events = known(&training);
    let [tape, checked] = [&events, &known(&held_out)].map(|events| norms.read(events.iter().copied()));
    if all.len() < FEWEST_EVENTS || tape.is_empty() || checked.is_empty() {
        return Err(Error::TooLittle { found: all.len(), needed: FEWEST_EVENTS, unit: "lines" });
    }

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let weights = match heritage {
        Some(old) => old.weights(&vocabulary, &mut random),
        None => Weights::new(vocabulary.len(), &mut random),
    };
    let (weights, batches) = Trainer::new(weights, &tape, &mut random).fit(&checked);
    let network = Network::new(&weights);
    if all.len() >= FEWEST_FOR_ORDER {
        norms.order = Order::learn(&network, &tape)?;
    }
    // A program that overlapped work before a rollout still can, even if it was not busy enough since.
    norms.order.overlaps |= heritage.is_some_and(|old| old.norms.order.overlaps);
    norms.slack = slack((0..).zip(&totals).filter(|&(it, &n)| n == 1 && is_new(vocabulary.shape(it))).count(), lines);

    // Held-out lines are judged as later ones will be: by what was learned without them.
    norms.allowances = allowances(&events);
    let in_training = peaks(&events, vocabulary.len());
    let as_if_new = |shape: ShapeId| match (&seen[shape as usize], shapes[shape as usize].0) {
        (&Seen::Known(event), shape) if in_training[usize::from(event)] == 0 && is_new(shape) => {
            Seen::Unseen(shape.into())
        }
        (seen, _) => seen.clone(),
    };
    let levels = levels(&network, &norms, &thinned(&held_out).map(as_if_new).collect::<Vec<_>>())?;
    let alarm = |level: f32| (1.5 * level + MARGIN).min(MAX_ALARM.max(level + 1.0));
    norms.all = Scale::calibrate(levels.iter().map(|level| level.all).collect(), 0.99, alarm);
    norms.without_order = Scale::calibrate(levels.iter().map(|level| level.without_order).collect(), 0.99, alarm);
    norms.allowances = allowances(&known(&all));
    Ok((Predictor { vocabulary, network, lines, batches }, norms))
}

/// The charge to waive for each line, if `singles` of `lines` were the only ones of their kind.
///
/// Their share is the Good-Turing estimate of the chance that the next line is unseen. It is taken two standard
/// deviations higher and, like the alarm, by half again; but a wholly foreign stream must still be an alarm.
fn slack(singles: usize, lines: u64) -> u32 {
    let unseen = (singles as f32 + 2.0 * (singles as f32 + 1.0).sqrt()) / lines as f32;
    if lines < FEWEST_WITHOUT_SLACK as u64 { ((1.5 * unseen).min(0.5) * FULL as f32) as u32 } else { 0 }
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
fn allowances(events: &[EventId], totals: &[u64], lines: u64, vocabulary: &Vocabulary) -> Vec<u8> {
    let routine = ROUTINE.0.min(lines / ROUTINE.1);
    let allowance = |((event, peak), total): ((EventId, u8), &u64)| {
        let shape = vocabulary.shape(event);
        // A template without lines of its own stands behind frequent shapes.
        let rare = (1..routine).contains(total) && !token::reports_request(shape);
        let in_a_whole_window = (usize::from(peak) * WINDOW / events.len().min(WINDOW)) as u8;
        if token::reports_trouble(shape) || rare && shape != token::FRAME {
            allowance(in_a_whole_window)
        } else {
            u8::MAX
        }
    };
    (0..).zip(peaks(events, vocabulary.len())).zip(totals).map(allowance).collect()
}
