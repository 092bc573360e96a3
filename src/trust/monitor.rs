//! Follows one stream: masks its lines, has them judged in batches, and keeps its state.

use std::sync::Arc;

use super::{
    Assessment, Error, Line, Model, Sample,
    stream::{Drift, Judge, Judged, Ledger, Norms, Seen, WINDOW, evidence},
    text::{Masker, Vocabulary},
    verdict::Deviation,
};
use crate::domain::TrustState;

/// No more lines than this wait to be judged, which bounds memory in a flood.
pub const BATCH: usize = 5 * WINDOW;
/// Start-up is over after this many known lines in a row.
const SETTLED: usize = 10;
/// Or after this many calls of `assess`, about half a minute, for a service that then falls silent.
const PATIENCE: usize = 30;
/// A run that ends within this many calls, and never settled, was no service that fell silent. And what a stream prints
/// after this many silent calls is not its start-up.
const SHORT_RUN: usize = 20 * PATIENCE;

/// Scores the lines of one running container, or of one file.
///
/// What a program prints as it starts is seldom among what was learned. So charges at the start of a stream are held
/// back, and dropped once it settles down. They stand if it does not within a window, or before it ends.
pub struct Monitor {
    model: Arc<Model>,
    masker: Masker,
    waiting: Vec<Seen>,
    judge: Judge,
    start_up: Option<StartUp>,
    state: TrustState,
    /// The worst moment since the last assessment.
    worst: Option<Moment>,
    /// No line has come since `finish`.
    finished: bool,
    drift: Drift,
    /// Why a batch that `push` started has failed.
    failure: Option<Error>,
}

#[derive(Default)]
struct StartUp {
    lines: usize,
    known_in_a_row: usize,
    /// The calls before the first line, and since.
    silence: usize,
    calls: usize,
    /// The stream as it was when patience ran out, and its charges were dropped.
    excused: Option<Moment>,
}

/// The stream as of one line.
#[derive(Clone)]
struct Moment {
    state: TrustState,
    deviation: Deviation,
    /// The ledger's lines, unless Trusted.
    lines: Vec<Judged>,
}

impl Monitor {
    /// Starts to follow a stream at its start.
    pub fn new(model: Arc<Model>) -> Result<Self, Error> {
        let judge = Judge::new(&model.predictor.network, model.stream_norms()?);
        model.predictor.network.load()?;
        Ok(Self {
            model,
            masker: Masker::default(),
            waiting: Vec::new(),
            judge,
            start_up: Some(StartUp::default()),
            state: TrustState::Trusted,
            worst: None,
            finished: false,
            drift: Drift::new(),
            failure: None,
        })
    }

    /// Starts to follow a stream that is past its start-up, so that every charge stands.
    pub fn midway(model: Arc<Model>) -> Result<Self, Error> {
        Ok(Self { start_up: None, ..Self::new(model)? })
    }

    /// Takes in one raw line.
    pub fn push(&mut self, line: &[u8]) {
        self.push_line(Line::Text(line));
    }

    /// Takes in one raw line or named event.
    pub fn push_line(&mut self, line: Line<'_>) {
        if self.waiting.len() == BATCH
            && let Err(error) = self.judge_waiting(|_, _| ())
        {
            self.failure = Some(error);
        }
        self.waiting.extend(self.masker.shape(line).map(|shape| Seen::new(shape, &self.model.predictor.vocabulary)));
    }

    /// The worst window since the last call, or nothing if no line has come. Call it about once a second.
    pub fn assess(&mut self) -> Result<Option<Assessment>, Error> {
        self.catch_up()?;
        if let Some(start_up) = &mut self.start_up {
            *if start_up.lines == 0 { &mut start_up.silence } else { &mut start_up.calls } += 1;
            if start_up.calls == PATIENCE {
                start_up.excused = Some(Moment::latest(&self.judge.ledger, self.model.stream_norms()?, self.state));
                self.judge.ledger.forgive();
            }
        }
        self.start_up.take_if(|start_up| start_up.calls.max(start_up.silence) == SHORT_RUN);
        Ok(self.worst.take().map(|worst| worst.assessment(&self.model.predictor.vocabulary)))
    }

    /// For a file: the stream as of every [`WINDOW`]th line since the last call, and as of the last. Call it at least
    /// once in [`BATCH`] lines. A start-up that has not settled by then is held against the stream.
    pub fn assess_windows(&mut self) -> Result<Vec<Assessment>, Error> {
        let (model, last) = (self.model.clone(), self.waiting.len());
        let (norms, mut line, mut moments) = (model.stream_norms()?, 0, Vec::new());
        self.failure.take().map_or(Ok(()), Err)?;
        self.judge_waiting(|ledger, state| {
            line += 1;
            moments.extend((line % WINDOW == 0 || line == last).then(|| Moment::latest(ledger, norms, state)));
        })?;
        Ok(moments.into_iter().map(|moment| moment.assessment(&model.predictor.vocabulary)).collect())
    }

    /// Like [`assess`](Self::assess), for a stream that has ended: a start-up that never settled is held against it.
    ///
    /// Called again, it gives nothing unless more lines have come.
    pub fn finish(&mut self) -> Result<Option<Assessment>, Error> {
        self.catch_up()?;
        let (ledger, norms) = (&self.judge.ledger, self.model.stream_norms()?);
        let mut moments = Vec::from_iter(self.worst.take());
        if !std::mem::replace(&mut self.finished, true) {
            self.drift.end(ledger, norms);
            if let Some(start_up) = &self.start_up {
                let unsettled = [Moment::latest(ledger, norms, self.state)].into_iter().chain(start_up.excused.clone());
                moments.extend(unsettled.filter(|moment| moment.state != TrustState::Trusted));
            }
        }
        let worst = moments.into_iter().reduce(|a, b| if a.is_milder_than(b.state, b.deviation) { b } else { a });
        Ok(worst.map(|worst| worst.assessment(&self.model.predictor.vocabulary)))
    }

    /// A window that showed something unexpected, for [`Model::follow`]; nothing while the log is as it was learned.
    /// To a [provisional](Model::is_provisional) model every window is news.
    ///
    /// The stream was Trusted from two windows before it until two windows after it, or until it finished.
    pub fn take_drift(&mut self) -> Option<Sample> {
        Sample::window(self.drift.take()?.iter().map(|seen| seen.shape(&self.model.predictor.vocabulary)))
    }

    fn catch_up(&mut self) -> Result<(), Error> {
        self.failure.take().map_or_else(|| self.judge_waiting(|_, _| ()), Err)
    }

    fn judge_waiting(&mut self, mut after_each: impl FnMut(&Ledger, TrustState)) -> Result<(), Error> {
        let norms = self.model.stream_norms()?;
        self.finished &= self.waiting.is_empty();
        let judged = self.judge.judge((&self.model.predictor.network, norms), &self.waiting, |ledger| {
            self.start_up.take_if(|start_up| start_up.is_over(ledger));
            let (state, deviation) = norms.rate(ledger.level(), self.state);
            // Lines that only start-up excuses are not to be learned from.
            self.drift.note(state, ledger, norms);
            let is_held_back = self.start_up.as_ref().is_some_and(|start_up| start_up.excused.is_none());
            let (state, deviation) =
                if is_held_back { (TrustState::Trusted, Deviation(0.0)) } else { (state, deviation) };
            if self.worst.as_ref().is_none_or(|worst| worst.is_milder_than(state, deviation)) {
                self.worst = Some(Moment::new(state, deviation, ledger));
            }
            self.state = state;
            after_each(ledger, state);
        });
        self.waiting.clear();
        judged
    }
}

impl StartUp {
    /// Counts the ledger's last line, and drops the charges held back if the stream has settled with it.
    fn is_over(&mut self, ledger: &mut Ledger) -> bool {
        let known = ledger.lines().back().is_some_and(|line| line.seen.event().is_some());
        (self.lines, self.known_in_a_row) = (self.lines + 1, if known { self.known_in_a_row + 1 } else { 0 });
        if self.known_in_a_row == SETTLED && self.excused.is_none() {
            ledger.forgive();
        }
        self.known_in_a_row == SETTLED || self.lines == WINDOW
    }
}

impl Moment {
    fn new(state: TrustState, deviation: Deviation, ledger: &Ledger) -> Self {
        let lines = if state == TrustState::Trusted { Vec::new() } else { ledger.lines().iter().cloned().collect() };
        Self { state, deviation, lines }
    }

    /// A stream that was in state `before`, with all of the ledger's charges standing.
    fn latest(ledger: &Ledger, norms: &Norms, before: TrustState) -> Self {
        let (state, deviation) = norms.rate(ledger.level(), before);
        Self::new(state, deviation, ledger)
    }

    fn is_milder_than(&self, state: TrustState, deviation: Deviation) -> bool {
        (self.state, self.deviation) < (state, deviation)
    }

    fn assessment(self, vocabulary: &Vocabulary) -> Assessment {
        let Self { state, deviation, lines } = self;
        let window = Sample::window(lines.iter().map(|line| line.seen.shape(vocabulary)));
        Assessment { score: deviation.score(state), state, evidence: evidence(&lines, vocabulary), window }
    }
}
