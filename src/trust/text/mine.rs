//! Groups shapes into templates.
//!
//! As in Drain (He, Zhu, Zheng and Lyu, 2017), shapes of one length descend a tree of their tokens, and the positions
//! that still differ in a leaf become wildcards. Drain branches on the first tokens and decides line by line, which
//! fails when lines start with a header. Here all distinct shapes are at hand, so the tree branches on the position
//! with the fewest different tokens, and the order of the lines does not matter.

use foldhash::HashMap;

use super::token::{self, ANY, ANY_SEGMENT, is_pinned, is_segment, is_wildcard};

/// A position with this many different words holds a value; fewer are taken for different messages.
const VALUES: usize = 5;

/// Shapes that one print statement made.
#[derive(Debug)]
pub struct Template {
    /// Their common shape.
    pub shape: String,
    /// Their indices.
    pub members: Vec<usize>,
}

/// The templates of `shapes`, which are distinct, in the order of their first members.
pub fn mine<'a>(shapes: impl IntoIterator<Item = &'a str>) -> Vec<Template> {
    let (mut tokens, mut rows) = (Tokens::default(), Vec::new());
    let mut outlined = HashMap::<Vec<Token>, Vec<usize>>::default();
    for shape in shapes {
        let row: Vec<_> = token::split(shape).map(|text| tokens.number(text)).collect();
        outlined
            .entry(row.iter().map(|&token| tokens.outlines[token as usize]).collect())
            .or_default()
            .push(rows.len());
        rows.push(row);
    }
    let (mut branches, mut templates) = (Vec::from_iter(outlined.into_values()), Vec::new());
    let mut met = vec![false; tokens.texts.len()];
    while let Some(mut members) = branches.pop() {
        let at = |place: usize| members.iter().map(|&member| &rows[member]).map(move |row| row[place]);
        let columns: Vec<_> = (0..rows[members[0]].len()).map(|place| tokens.column(at(place), &mut met)).collect();
        match fork(&columns) {
            Some(place) => {
                members.sort_unstable_by_key(|&member| (rows[member][place], member));
                branches.extend(members.chunk_by(|&a, &b| rows[a][place] == rows[b][place]).map(Vec::from));
            }
            None => templates.push(Template { shape: generalise(&columns), members }),
        }
    }
    templates.sort_unstable_by_key(|template| template.members[0]);
    templates
}

/// What shapes must have in common at a position to be compared at all.
pub fn outline(token: &str) -> &str {
    match token {
        _ if is_pinned(token) => token,
        _ if is_segment(token) => ANY_SEGMENT,
        _ => ANY,
    }
}

/// The number of a token, which is quicker to compare than its text.
type Token = u32;

#[derive(Default)]
struct Tokens<'a> {
    numbers: HashMap<&'a str, Token>,
    texts: Vec<&'a str>,
    outlines: Vec<Token>,
}

/// What the shapes of a branch have at one position.
struct Column<'a> {
    first: &'a str,
    different: usize,
    has_any: bool,
}

impl<'a> Tokens<'a> {
    fn number(&mut self, text: &'a str) -> Token {
        if let Some(&token) = self.numbers.get(text) {
            return token;
        }
        let outline = Some(outline(text)).filter(|outline| *outline != text).map(|outline| self.number(outline));
        let token = self.texts.len() as Token;
        self.numbers.insert(text, token);
        self.texts.push(text);
        self.outlines.push(outline.unwrap_or(token));
        token
    }

    /// `met` has a flag for each token, and all are down before and after.
    fn column(&self, tokens: impl Iterator<Item = Token> + Clone, met: &mut [bool]) -> Column<'a> {
        let different = tokens.clone().filter(|&token| !std::mem::replace(&mut met[token as usize], true));
        let mut texts = different.map(|token| self.texts[token as usize]);
        let first = texts.next().unwrap_or_default();
        let (different, has_any) = texts.fold((1, first == ANY), |(count, any), text| (count + 1, any || text == ANY));
        tokens.for_each(|token| met[token as usize] = false);
        Column { first, different, has_any }
    }
}

/// The position to branch on, unless the shapes are of one template.
fn fork(columns: &[Column<'_>]) -> Option<usize> {
    let varying = || columns.iter().enumerate().filter(|(_, column)| column.different > 1);
    let (place, narrowest) = varying().min_by_key(|(_, column)| column.different)?;
    let constants = columns.iter().filter(|column| column.different == 1 && !is_wildcard(column.first)).count();
    let words = varying().filter(|(_, column)| !is_segment(column.first)).count();
    // Several different messages of one length look like one with several values, so each asks for more proof.
    let many = narrowest.different >= VALUES * words.max(1);
    let masked_elsewhere = varying().count() == 1 && narrowest.has_any && constants >= 3;
    (!(constants >= 2 * words && (many || masked_elsewhere))).then_some(place)
}

fn generalise(columns: &[Column<'_>]) -> String {
    let tokens = columns.iter().map(|column| if column.different == 1 { column.first } else { outline(column.first) });
    tokens.collect::<Vec<_>>().join(" ")
}
