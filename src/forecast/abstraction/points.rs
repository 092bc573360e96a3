//! Points of any dimension, stored so that a distance takes a few vector instructions.

use serde::{Deserialize, Serialize};

const LANES: usize = 8;

/// One point: its coordinates, padded with zeros.
pub type Point = [[f32; LANES]];

/// Points of one dimension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Points {
    dimension: usize,
    lanes: Vec<[f32; LANES]>,
}

impl Points {
    /// No points yet, of a `dimension` of at least one.
    pub fn new(dimension: usize) -> Self {
        Self { dimension, lanes: Vec::new() }
    }

    /// Adds a point.
    pub fn push(&mut self, coordinates: impl IntoIterator<Item = f32>) {
        let start = self.lanes.len();
        self.lanes.resize(start + self.width(), [0.0; LANES]);
        let slots = &mut self.lanes[start..].as_flattened_mut()[..self.dimension];
        slots.iter_mut().zip(coordinates).for_each(|(slot, coordinate)| *slot = coordinate);
    }

    /// Whether they are whole points of `dimension`, which is at least one.
    pub(super) fn is_coherent(&self, dimension: usize) -> bool {
        self.dimension == dimension && self.lanes.len().is_multiple_of(self.width())
    }

    pub(super) fn dimension(&self) -> usize {
        self.dimension
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.len() / self.width()
    }

    pub(super) fn get(&self, index: usize) -> &Point {
        &self.lanes[index * self.width()..][..self.width()]
    }

    pub(super) fn coordinates(&self, index: usize) -> &[f32] {
        &self.get(index).as_flattened()[..self.dimension]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Point> {
        self.lanes.chunks_exact(self.width())
    }

    fn width(&self) -> usize {
        self.dimension.div_ceil(LANES)
    }
}

/// The squared Euclidean distance.
#[inline]
pub fn distance(a: &Point, b: &Point) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + (a[lane] - b[lane]) * (a[lane] - b[lane]));
    }
    let halves: [f32; LANES / 2] = std::array::from_fn(|lane| sums[lane] + sums[lane + LANES / 2]);
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}
