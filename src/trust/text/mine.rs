//! Groups shapes into templates.
//!
//! As in Drain (He, Zhu, Zheng and Lyu, 2017), shapes of one length descend a tree of their tokens, and the positions
//! that still differ in a leaf become wildcards. Drain branches on the first tokens and decides line by line, which
//! fails when lines start with a header. Here all distinct shapes are at hand, so the tree branches on the position
//! with the fewest different tokens, and the order of the lines does not matter.

use std::collections::BTreeMap;

use super::token::{ANY, ANY_SEGMENT, is_pinned, is_segment, is_wildcard};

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
    let shapes: Vec<Vec<&str>> = shapes.into_iter().map(|shape| shape.split(' ').collect()).collect();
    let mut branches = group(0..shapes.len(), |shape| shapes[shape].iter().map(|it| outline(it)).collect::<Vec<_>>());
    let mut templates = Vec::new();
    while let Some(members) = branches.pop() {
        let columns: Vec<Vec<&str>> = (0..shapes[members[0]].len()).map(|at| column(&shapes, &members, at)).collect();
        match fork(&columns) {
            Some(at) => branches.extend(group(members, |shape| shapes[shape][at])),
            None => templates.push(Template { shape: generalise(&columns), members }),
        }
    }
    templates.sort_by_key(|template| template.members[0]);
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

fn group<K: Ord>(members: impl IntoIterator<Item = usize>, key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<K, Vec<usize>>::new();
    members.into_iter().for_each(|member| groups.entry(key(member)).or_default().push(member));
    groups.into_values().collect()
}

/// The different tokens that `members` have at one position.
fn column<'a>(shapes: &[Vec<&'a str>], members: &[usize], at: usize) -> Vec<&'a str> {
    let mut tokens: Vec<&str> = members.iter().map(|&member| shapes[member][at]).collect();
    tokens.sort_unstable();
    tokens.dedup();
    tokens
}

/// The position to branch on, unless the shapes are of one template.
fn fork(columns: &[Vec<&str>]) -> Option<usize> {
    let varying = || columns.iter().enumerate().filter(|(_, tokens)| tokens.len() > 1);
    let (narrowest, tokens) = varying().min_by_key(|(_, tokens)| tokens.len())?;
    let constants = columns.iter().filter(|tokens| matches!(tokens[..], [only] if !is_wildcard(only))).count();
    let words = varying().filter(|(_, tokens)| !is_segment(tokens[0])).count();
    // Several different messages of one length look like one with several values, so each asks for more proof.
    let many = tokens.len() >= VALUES * words.max(1);
    let masked_elsewhere = varying().count() == 1 && tokens.contains(&ANY) && constants >= 3;
    (!(constants >= 2 * words && (many || masked_elsewhere))).then_some(narrowest)
}

fn generalise(columns: &[Vec<&str>]) -> String {
    let tokens = columns.iter().map(|tokens| if tokens.len() == 1 { tokens[0] } else { outline(tokens[0]) });
    tokens.collect::<Vec<_>>().join(" ")
}
