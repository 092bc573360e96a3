//! Whole logs, masked and in memory: what the offline commands learn from and cut into sessions.

use super::{Assessment, Census, Error, Line, Model, session, stream, text::ShapeId};

/// Sequences of masked lines: files, or sessions. A line takes four bytes.
#[derive(Default)]
pub struct Recording {
    census: Census,
    sequences: Vec<Vec<ShapeId>>,
}

impl Recording {
    /// Appends `line` to the sequence with this number, unless it is blank.
    pub fn push(&mut self, sequence: usize, line: Line<'_>) {
        if sequence >= self.sequences.len() {
            self.sequences.resize_with(sequence + 1, Vec::new);
        }
        self.sequences[sequence].extend(self.census.add(line));
    }

    /// Learns a model of a stream, of which each sequence is a part.
    pub fn learn_stream(&self, seed: u64) -> Result<Model, Error> {
        stream::learn(&self.census.shapes(), &self.sequences, None, seed).map(Model::of_stream)
    }

    /// Learns a model of sessions, of which each sequence is one.
    pub fn learn_sessions(&self, seed: u64) -> Result<Model, Error> {
        session::learn(&self.census.shapes(), &self.sequences, seed).map(Model::of_sessions)
    }

    /// Judges each sequence as a session.
    pub fn assess_sessions(&self, model: &Model) -> Result<Vec<Assessment>, Error> {
        session::assess(&model.predictor, model.session_norms()?, &self.census.shapes(), &self.sequences)
    }
}
