//! Groups a log's lines by the statement that printed them. Its memory does not depend on how many there are.

use foldhash::HashMap;

use super::{
    Line,
    text::{Masker, ShapeId, Shapes, mine, token},
};

/// The room for shapes. Beyond half of it, new shapes may count as others of their kind.
const BUDGET: usize = 128 << 20;

/// The shapes of the lines so far, counted.
#[derive(Default)]
pub struct Census {
    masker: Masker,
    shapes: Shapes<BUDGET>,
}

/// The lines that one print statement made.
#[derive(Clone, Debug)]
pub struct Template {
    /// What they have in common, with `*` for each value.
    pub text: String,
    /// How many there are.
    pub lines: u64,
}

impl Census {
    /// Counts `line`, and returns the number of its shape unless it is blank.
    pub fn add(&mut self, line: Line<'_>) -> Option<ShapeId> {
        // With no room left even for a new kind of shape, the line still keeps its place.
        self.masker.shape(line).map(|shape| self.shapes.add(shape, 1).unwrap_or_default())
    }

    /// The templates in the order of their first lines, and for each shape the index of its template.
    pub fn templates(&self) -> (Vec<Template>, Vec<usize>) {
        let shapes = self.shapes();
        let stated: Vec<_> = shapes.iter().map(|(shape, _)| token::statement(shape)).collect();
        let (statements, statement_of) = number(&stated);
        let mined = mine(statements.iter().copied());
        let generalised: Vec<_> = mined.iter().map(|template| token::statement(&template.shape)).collect();
        let (texts, text_of) = number(&generalised);
        let mut of_statements = vec![0; statements.len()];
        for (template, text) in mined.iter().zip(text_of) {
            template.members.iter().for_each(|&member| of_statements[member] = text);
        }
        let of_shapes: Vec<_> = statement_of.into_iter().map(|statement| of_statements[statement]).collect();
        let mut templates: Vec<_> = texts.iter().map(|it| Template { text: token::display(it), lines: 0 }).collect();
        shapes.iter().zip(&of_shapes).for_each(|((_, lines), &template)| templates[template].lines += lines);
        (templates, of_shapes)
    }

    pub(super) fn shapes(&self) -> Vec<(&str, u64)> {
        self.shapes.counted()
    }
}

/// The distinct `texts` in order, and the index of each text among them.
fn number(texts: &[String]) -> (Vec<&str>, Vec<usize>) {
    let (mut distinct, mut known) = (Vec::new(), HashMap::default());
    let index = |text| {
        *known.entry(text).or_insert_with(|| {
            distinct.push(text);
            distinct.len() - 1
        })
    };
    let indices = texts.iter().map(String::as_str).map(index).collect();
    (distinct, indices)
}
