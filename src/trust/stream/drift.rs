//! Picks the windows of a stream from which its model may learn without anybody's say.

use std::{collections::VecDeque, hash::BuildHasher};

use foldhash::quality::FixedState;

use super::{
    Norms, WINDOW,
    judge::{Judged, Ledger, Seen},
};
use crate::domain::TrustState;

/// A line counts towards the level for this many lines. A window must be this far from any finding, on both sides.
const REACH: usize = 2 * WINDOW;
/// The most windows that wait to be taken.
const MAX_READY: usize = 8;
/// The size of the filter of blamed lines, in words of 64 bits.
const FILTER: usize = 64;

/// The trusted windows of one stream that have something to teach its model.
pub struct Drift {
    /// Lines since the last window ended.
    open: usize,
    /// Lines to go before a window may begin.
    wary: usize,
    /// Windows that a finding may still follow, each with the lines to go until none can.
    held: VecDeque<(usize, Vec<Seen>)>,
    ready: VecDeque<Vec<Seen>>,
    /// A bit for each unseen shape that had a part in a finding. It is no drift when it later comes more slowly.
    blamed: [u64; FILTER],
}

impl Drift {
    pub fn new() -> Self {
        Self { open: 0, wary: 0, held: VecDeque::new(), ready: VecDeque::new(), blamed: [0; FILTER] }
    }

    /// Takes note of the ledger's last line, which left the stream in `state`.
    pub fn note(&mut self, state: TrustState, ledger: &Ledger, norms: &Norms) {
        if state != TrustState::Trusted {
            let unblamed = if self.wary == REACH { 1 } else { REACH };
            for (word, bit) in ledger.lines().iter().rev().take(unblamed).filter_map(mark) {
                self.blamed[word] |= bit;
            }
            (self.open, self.wary) = (0, REACH);
            self.held.clear();
            self.ready.clear();
        } else if self.wary > 0 {
            self.wary -= 1;
        } else {
            self.held.iter_mut().for_each(|(left, _)| *left -= 1);
            if self.held.front().is_some_and(|(left, _)| *left == 0) {
                self.release();
            }
            self.open += 1;
            if self.open == WINDOW {
                self.close(ledger, norms);
            }
        }
    }

    /// The stream has ended, so no finding can follow.
    pub fn end(&mut self, ledger: &Ledger, norms: &Norms) {
        self.close(ledger, norms);
        (0..self.held.len()).for_each(|_| self.release());
    }

    /// The oldest window that is ready.
    pub fn take(&mut self) -> Option<Vec<Seen>> {
        self.ready.pop_front()
    }

    fn close(&mut self, ledger: &Ledger, norms: &Norms) {
        let window = ledger.lines().range(ledger.lines().len() - std::mem::take(&mut self.open)..);
        let teaches = norms.is_provisional() || norms.is_novel(window.clone()) || norms.is_disordered(window.clone());
        if teaches && window.clone().filter_map(mark).all(|(word, bit)| self.blamed[word] & bit == 0) {
            self.held.push_back((REACH, window.map(|line| line.seen.clone()).collect()));
        }
    }

    fn release(&mut self) {
        let window = self.held.pop_front().filter(|_| self.ready.len() < MAX_READY);
        self.ready.extend(window.map(|(_, window)| window));
    }
}

/// The place in the filter of an unseen line.
fn mark(line: &Judged) -> Option<(usize, u64)> {
    let Seen::Unseen(shape) = &line.seen else { return None };
    let hash = FixedState::default().hash_one(shape);
    Some(((hash / 64) as usize % FILTER, 1 << (hash % 64)))
}
