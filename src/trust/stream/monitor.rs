//! Follows one stream: masks its lines, has them judged in batches, and keeps its state.

use std::sync::Arc;

use super::{
    WINDOW,
    evidence::evidence,
    judge::{Judge, Judged, Ledger, Seen},
};
use crate::{
    domain::TrustState,
    trust::{
        Assessment, Error, Line, Model, Sampler,
        text::{Masker, Vocabulary},
        verdict::Deviation,
    },
};

/// Lines are judged once this many are waiting, which bounds memory in a flood.
const BATCH: usize = 500;
/// Start-up is over after this many known lines in a row.
const SETTLED: usize = 10;
/// Or after this many calls of `assess`, about half a minute, for a service that then falls silent.
const PATIENCE: usize = 30;

/// Scores the lines of one running container, or of one file.
///
/// What a program prints as it starts is seldom among what was learned. So charges at the start of a stream are held
/// back, and dropped once it settles down. They stand if it does not within a window.
pub struct Monitor {
    model: Arc<Model>,
    masker: Masker,
    waiting: Vec<Seen>,
    judge: Judge,
    start_up: Option<StartUp>,
    state: TrustState,
    /// The worst moment since the last assessment.
    worst: Option<Moment>,
    /// Why a batch that `push` started has failed.
    failure: Option<Error>,
}

#[derive(Default)]
struct StartUp {
    lines: usize,
    known_in_a_row: usize,
    calls: usize,
}

/// The stream as of one line.
struct Moment {
    state: TrustState,
    deviation: Deviation,
    /// The ledger's lines, unless Trusted.
    lines: Vec<Judged>,
}

impl Monitor {
    /// Starts to follow a stream, at its start or anywhere else.
    pub fn new(model: Arc<Model>) -> Result<Self, Error> {
        let judge = Judge::new(&model.network, model.stream_norms()?);
        model.network.load()?;
        let (masker, waiting, start_up) = (Masker::default(), Vec::new(), Some(StartUp::default()));
        Ok(Self { model, masker, waiting, judge, start_up, state: TrustState::Trusted, worst: None, failure: None })
    }

    /// Takes in one raw line.
    pub fn push(&mut self, line: &[u8]) {
        self.push_line(Line::Text(line));
    }

    /// Takes in one raw line or named event.
    pub fn push_line(&mut self, line: Line<'_>) {
        self.waiting.extend(self.masker.shape(line).map(|shape| Seen::new(shape, &self.model.profile.vocabulary)));
        if self.waiting.len() == BATCH
            && let Err(error) = self.judge_waiting()
        {
            self.failure = Some(error);
        }
    }

    /// The worst window since the last call, or nothing if no line has come. Call it about once a second.
    pub fn assess(&mut self) -> Result<Option<Assessment>, Error> {
        self.failure.take().map_or_else(|| self.judge_waiting(), Err)?;
        if let Some(start_up) = self.start_up.as_mut().filter(|it| it.lines > 0) {
            start_up.calls += 1;
            if start_up.calls == PATIENCE {
                self.start_up = None;
                self.judge.ledger.forgive();
            }
        }
        Ok(self.worst.take().map(|worst| worst.assessment(&self.model.profile.vocabulary)))
    }

    /// Like [`assess`](Self::assess), but of the window that ends with the latest line, so that the windows of a file
    /// can be told apart. A start-up that has not settled by then is held against the stream.
    pub fn assess_latest(&mut self) -> Result<Option<Assessment>, Error> {
        self.failure.take().map_or_else(|| self.judge_waiting(), Err)?;
        let (state, deviation) = self.model.stream_norms()?.rate(self.judge.ledger.level(), self.state);
        let latest = || Moment::new(state, deviation, &self.judge.ledger);
        Ok(self.worst.take().map(|_| latest().assessment(&self.model.profile.vocabulary)))
    }

    fn judge_waiting(&mut self) -> Result<(), Error> {
        let norms = self.model.stream_norms()?;
        let judged = self.judge.judge((&self.model.network, norms), &self.waiting, |ledger| {
            self.start_up.take_if(|start_up| start_up.is_over(ledger));
            let deviation;
            (self.state, deviation) = match self.start_up {
                Some(_) => (TrustState::Trusted, Deviation(0.0)),
                None => norms.rate(ledger.level(), self.state),
            };
            if self.worst.as_ref().is_none_or(|worst| (self.state, deviation) > (worst.state, worst.deviation)) {
                self.worst = Some(Moment::new(self.state, deviation, ledger));
            }
        });
        self.waiting.clear();
        judged
    }
}

impl StartUp {
    /// Counts the ledger's last line, and drops the charges if the stream has settled with it.
    fn is_over(&mut self, ledger: &mut Ledger) -> bool {
        let known = ledger.lines().back().is_some_and(|line| line.seen.event().is_some());
        (self.lines, self.known_in_a_row) = (self.lines + 1, if known { self.known_in_a_row + 1 } else { 0 });
        if self.known_in_a_row == SETTLED {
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

    fn assessment(self, vocabulary: &Vocabulary) -> Assessment {
        let Self { state, deviation, lines } = self;
        let mut window = Sampler::default();
        lines.iter().for_each(|line| window.push_shape(line.seen.shape(vocabulary)));
        Assessment {
            score: deviation.score(state),
            state,
            evidence: evidence(&lines, vocabulary),
            window: window.take(),
        }
    }
}
