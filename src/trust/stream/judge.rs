//! Charges lines and adds the charges up. Live scoring, offline scoring and calibration all go through here.

use std::{collections::VecDeque, sync::Arc};

use super::{Norms, WINDOW};
use crate::trust::{
    Error,
    lstm::{Class, Network, State},
    text::{EventId, Vocabulary, token},
};

/// The charge of a wholly unexpected line. Charges are integers so that sliding sums stay exact.
pub const FULL: u32 = 100;

/// A line, as a vocabulary sees it.
#[derive(Clone)]
pub enum Seen {
    Known(EventId),
    /// Its shape.
    Unseen(Arc<str>),
}

impl Seen {
    pub fn new(shape: &str, vocabulary: &Vocabulary) -> Self {
        vocabulary.find(shape).map_or_else(|| Self::Unseen(shape.into()), Self::Known)
    }

    pub fn event(&self) -> Option<EventId> {
        match self {
            Self::Known(event) => Some(*event),
            Self::Unseen(_) => None,
        }
    }

    pub fn shape<'a>(&'a self, vocabulary: &'a Vocabulary) -> &'a str {
        match self {
            Self::Known(event) => vocabulary.shape(*event),
            Self::Unseen(shape) => shape,
        }
    }
}

/// What a line is charged for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Unseen,
    TooOften,
    OutOfOrder,
}

/// A line and its charge.
#[derive(Clone)]
pub struct Judged {
    pub seen: Seen,
    pub charge: u32,
    /// Why it was charged, and what the LSTM expected instead.
    pub fault: Option<(Fault, Class)>,
}

/// What `lines` were charged for one fault, in wholly unexpected lines.
pub fn charged<'a>(lines: impl Iterator<Item = &'a Judged>, fault: Fault) -> f32 {
    let charges = lines.filter(|line| line.fault.is_some_and(|(it, _)| it == fault)).map(|line| line.charge);
    charges.sum::<u32>() as f32 / FULL as f32
}

/// The last two windows of a stream.
#[derive(Default)]
pub struct Ledger {
    lines: VecDeque<Judged>,
    /// How often each event is in the last window.
    counts: Vec<u8>,
    /// The charges for each fault in the last window, and in the one before.
    recent: [u32; 3],
    earlier: [u32; 3],
    /// The charge that is waived for each line.
    slack: u32,
}

/// The charges that count at some line, in wholly unexpected lines.
#[derive(Clone, Copy)]
pub struct Level {
    pub all: f32,
    pub without_order: f32,
}

impl Ledger {
    /// Charges in the earlier window count only as far as they go on, which finds a trickle and yet lets a clean
    /// window be clean.
    pub fn level(&self) -> Level {
        let up_to = |last: Fault| {
            let due = |charges: [u32; 3], lines: usize| {
                charges[..=last as usize].iter().sum::<u32>().saturating_sub(self.slack.saturating_mul(lines as u32))
            };
            let recent = due(self.recent, self.lines.len().min(WINDOW));
            let earlier = due(self.earlier, self.lines.len().saturating_sub(WINDOW));
            (recent + recent.min(earlier)) as f32 / FULL as f32
        };
        Level { all: up_to(Fault::OutOfOrder), without_order: up_to(Fault::TooOften) }
    }

    pub fn lines(&self) -> &VecDeque<Judged> {
        &self.lines
    }

    /// Drops all charges so far.
    pub fn forgive(&mut self) {
        self.lines.iter_mut().for_each(|line| (line.charge, line.fault) = (0, None));
        (self.recent, self.earlier) = Default::default();
    }

    fn push(&mut self, line: Judged) {
        let account = |line: &Judged| line.fault.map_or(0, |(fault, _)| fault as usize);
        if self.lines.len() == 2 * WINDOW
            && let Some(oldest) = self.lines.pop_front()
        {
            self.earlier[account(&oldest)] -= oldest.charge;
        }
        if let Some(aged) = self.lines.len().checked_sub(WINDOW).map(|at| &self.lines[at]) {
            self.recent[account(aged)] -= aged.charge;
            self.earlier[account(aged)] += aged.charge;
            aged.seen.event().inspect(|&event| self.counts[usize::from(event)] -= 1);
        }
        line.seen.event().inspect(|&event| self.counts[usize::from(event)] += 1);
        self.recent[account(&line)] += line.charge;
        self.lines.push_back(line);
    }
}

/// One stream's place in the LSTM, and its ledger.
pub struct Judge {
    state: State,
    /// The forecast after the last known line.
    forecast: Vec<f32>,
    pub ledger: Ledger,
}

impl Judge {
    pub fn new(network: &Network, norms: &Norms) -> Self {
        let ledger = Ledger { counts: vec![0; norms.allowances.len()], slack: norms.slack, ..Ledger::default() };
        Self { state: State::new(1), forecast: vec![0.0; network.classes()], ledger }
    }

    /// Judges `lines` in one run of the network, and shows the ledger to `after_each` line.
    ///
    /// The LSTM reads known lines only, so that foreign output does not make the lines around it look wrong too.
    pub fn judge(
        &mut self,
        (network, norms): (&Network, &Norms),
        lines: &[Seen],
        mut after_each: impl FnMut(&mut Ledger),
    ) -> Result<(), Error> {
        let forecasts = network.predict(&norms.read(lines.iter().filter_map(Seen::event)), &mut self.state)?;
        let mut later = forecasts.chunks(network.classes());
        let mut forecast = &self.forecast[..];
        for seen in lines {
            let (fault, charge) = charge(seen, forecast, norms, &self.ledger);
            let fault = (charge > 0).then(|| (fault, Class::likeliest(forecast)));
            self.ledger.push(Judged { seen: seen.clone(), charge, fault });
            after_each(&mut self.ledger);
            forecast = seen.event().filter(|&event| norms.reads(event)).and_then(|_| later.next()).unwrap_or(forecast);
        }
        self.forecast = forecast.to_vec();
        Ok(())
    }
}

fn charge(seen: &Seen, forecast: &[f32], norms: &Norms, ledger: &Ledger) -> (Fault, u32) {
    let event = match seen {
        // Healthy programs print these rarely, but then by the dozen.
        Seen::Unseen(shape) if **shape == *token::FRAME => return (Fault::Unseen, FULL / 20),
        Seen::Unseen(shape) if token::reports_start_or_stop(shape) => return (Fault::Unseen, FULL / 8),
        Seen::Unseen(_) => return (Fault::Unseen, FULL),
        Seen::Known(event) => *event,
    };
    // A count never exceeds the window, so the highest allowance is no limit.
    if ledger.counts[usize::from(event)] >= norms.allowances[usize::from(event)] {
        return (Fault::TooOften, FULL);
    }
    let class = Class::of(event);
    let surprise = if norms.order.has_place(class) && norms.reads(event) { class.surprise(forecast) } else { 0.0 };
    (Fault::OutOfOrder, (surprise * FULL as f32) as u32)
}
