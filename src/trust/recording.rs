//! Whole logs, masked and in memory: what the offline commands mine, learn from and cut into sessions.

use foldhash::HashMap;

use super::{
    Assessment, Error, Line, Model, session, stream,
    text::{Masker, ShapeId, Shapes, mine, token},
};

/// The room for shapes. Beyond half of it, new shapes may count as others of their kind.
const BUDGET: usize = 128 << 20;

/// Sequences of masked lines: files, or sessions. A line takes four bytes.
#[derive(Default)]
pub struct Recording {
    masker: Masker,
    shapes: Shapes<BUDGET>,
    sequences: Vec<Vec<ShapeId>>,
}

/// The lines that one print statement made.
#[derive(Clone, Debug)]
pub struct Template {
    /// What they have in common, with `*` for each value.
    pub text: String,
    /// How many there are.
    pub lines: u64,
}

impl Recording {
    /// Appends `line` to the sequence with this number, unless it is blank.
    pub fn push(&mut self, sequence: usize, line: Line<'_>) {
        if sequence >= self.sequences.len() {
            self.sequences.resize_with(sequence + 1, Vec::new);
        }
        if let Some(shape) = self.masker.shape(line) {
            // With no room left even for a new kind of shape, the line still keeps its place.
            self.sequences[sequence].push(self.shapes.add(shape, 1).unwrap_or_default());
        }
    }

    /// The templates in the order of their first lines, and for each line the index of its template.
    pub fn templates(&self) -> (Vec<Template>, impl Iterator<Item = usize>) {
        let shapes = self.shapes.counted();
        let (statements, statement_of) = number(shapes.iter().map(|(shape, _)| token::statement(shape)));
        let mut generalised = vec![String::new(); statements.len()];
        for template in mine(statements.iter().map(String::as_str)) {
            template.members.iter().for_each(|&member| generalised[member] = token::statement(&template.shape));
        }
        let (texts, template_of) = number(statement_of.iter().map(|&statement| generalised[statement].clone()));
        let mut templates: Vec<_> = texts.iter().map(|it| Template { text: token::display(it), lines: 0 }).collect();
        shapes.iter().zip(&template_of).for_each(|((_, lines), &template)| templates[template].lines += lines);
        (templates, self.sequences.iter().flatten().map(move |&shape| template_of[shape as usize]))
    }

    /// Learns a model of a stream, of which each sequence is a part.
    pub fn learn_stream(&self, seed: u64) -> Result<Model, Error> {
        stream::learn(&self.shapes.counted(), &self.sequences, None, seed)
    }

    /// Learns a model of sessions, of which each sequence is one.
    pub fn learn_sessions(&self, seed: u64) -> Result<Model, Error> {
        session::learn(&self.shapes.counted(), &self.sequences, seed)
    }

    /// Judges each sequence as a session.
    pub fn assess_sessions(&self, model: &Model) -> Result<Vec<Assessment>, Error> {
        session::assess(model, &self.shapes.counted(), &self.sequences)
    }
}

/// The distinct `texts` in order, and the index of each text among them.
fn number(texts: impl Iterator<Item = String>) -> (Vec<String>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), HashMap::default());
    let index = |text| {
        *known.entry(text).or_insert_with_key(|text: &String| {
            distinct.push(text.clone());
            distinct.len() - 1
        })
    };
    let indices = texts.map(index).collect();
    (distinct, indices)
}
