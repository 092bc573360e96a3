//! Masked lines on their way from a node to the operator.

use serde::{Deserialize, Serialize};

use super::text::{Line, MAX_SHAPE, Masker, ShapeId, Shapes};

/// The most lines whose order a sample gives.
const MAX_RUN: usize = 2048;
/// The most shapes that a sample is believed to hold.
const MAX_SHAPES: usize = 512;
/// The room for a sampler's shapes, which keeps a sample under 64 KiB as JSON.
const BUDGET: usize = 48 << 10;

/// Some masked lines of one container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// Each shape and its number of lines, those beyond the run included.
    shapes: Vec<(String, u32)>,
    /// Consecutive lines, as indices of shapes.
    run: Vec<ShapeId>,
    /// Lines after the run were left out, so the next sample does not continue it.
    cut: bool,
}

impl Sample {
    /// Consecutive lines with these `shapes`, which no other sample continues.
    pub(super) fn window<'a>(shapes: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut sampler = Sampler::default();
        shapes.for_each(|shape| sampler.push_shape(shape));
        Some(Self { cut: true, ..sampler.take()? })
    }

    /// Adds the shapes to `table` and returns the run in its ids. Whatever no sampler would send is left out.
    pub(super) fn unpack<const N: usize>(&self, table: &mut Shapes<N>) -> Vec<ShapeId> {
        let valid = |shape: &str| {
            shape.len() <= MAX_SHAPE && !shape.contains(char::is_control) && !shape.split(' ').any(str::is_empty)
        };
        let shapes = self.shapes.iter().take(MAX_SHAPES);
        let ids: Vec<_> =
            shapes.map(|(shape, lines)| valid(shape).then(|| table.add(shape, u64::from(*lines)))?).collect();
        self.run.iter().take(MAX_RUN).filter_map(|&index| *ids.get(index as usize)?).collect()
    }

    pub(super) fn is_cut(&self) -> bool {
        self.cut
    }
}

/// Collects a container's lines while its workload is being learned.
///
/// In a flood only the first lines keep their order, but every kind of line is still counted.
#[derive(Default)]
pub struct Sampler {
    masker: Masker,
    shapes: Shapes<BUDGET>,
    run: Vec<ShapeId>,
    cut: bool,
}

impl Sampler {
    /// Takes in one raw line.
    pub fn push(&mut self, line: &[u8]) {
        let mut masker = std::mem::take(&mut self.masker);
        if let Some(shape) = masker.shape(Line::Text(line)) {
            self.push_shape(shape);
        }
        self.masker = masker;
    }

    fn push_shape(&mut self, shape: &str) {
        match self.shapes.add(shape, 1) {
            Some(id) if !self.cut && self.run.len() < MAX_RUN => self.run.push(id),
            _ => self.cut = true,
        }
    }

    /// The lines since the last call, if there were any.
    pub fn take(&mut self) -> Option<Sample> {
        let Self { shapes, run, cut, .. } = std::mem::take(self);
        let counted = shapes.counted().into_iter();
        let shapes = counted.map(|(shape, lines)| (shape.into(), lines.try_into().unwrap_or(u32::MAX))).collect();
        (!run.is_empty()).then_some(Sample { shapes, run, cut })
    }
}
