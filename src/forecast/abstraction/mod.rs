//! State abstraction: many binned states become a few abstract ones, by one of the paper's three clusterings.

mod gaussian;
mod kmeans;
mod points;

use gaussian::Gaussian;
pub use points::Points;
use points::distance;
use rand::{SeedableRng, rngs::ChaCha8Rng};
use serde::{Deserialize, Serialize};

/// How states are clustered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Abstraction {
    /// k-means by Euclidean distance.
    #[default]
    Euclidean,
    /// k-means by Mahalanobis distance.
    Mahalanobis,
    /// A Gaussian mixture with full covariances.
    Mixture,
}

/// Clusters, which can place a point that they were not fitted to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition(Shape);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Shape {
    Centres(Points),
    WhitenedCentres(Gaussian, Points),
    Components(Vec<Gaussian>),
}

impl Abstraction {
    /// At most `count` clusters of `points`, and each point's cluster. There must be a point, and a weight for each.
    pub fn cluster(self, points: &Points, weights: &[f32], count: usize, seed: u64) -> (Partition, Vec<usize>) {
        let means = |points| kmeans::cluster(points, weights, count, &mut ChaCha8Rng::seed_from_u64(seed));
        match self {
            Self::Euclidean => {
                let (centres, labels) = means(points);
                (Partition(Shape::Centres(centres)), labels)
            }
            Self::Mahalanobis => {
                let shares: Vec<_> = weights.iter().copied().map(f64::from).enumerate().collect();
                let (whole, mut white) = (Gaussian::fit(points, &shares), Points::new(points.dimension()));
                (0..points.len()).for_each(|point| white.push(whitened(&whole, points.coordinates(point))));
                let (centres, labels) = means(&white);
                (Partition(Shape::WhitenedCentres(whole, centres)), labels)
            }
            Self::Mixture => {
                let (centres, mut labels) = means(points);
                let components = gaussian::mixture(points, weights, &centres, &mut labels);
                (Partition(Shape::Components(components)), labels)
            }
        }
    }
}

impl Partition {
    /// The number of clusters.
    pub fn count(&self) -> usize {
        match &self.0 {
            Shape::Centres(centres) | Shape::WhitenedCentres(_, centres) => centres.len(),
            Shape::Components(components) => components.len(),
        }
    }

    /// Whether it has a cluster for any point of `dimension`, which is at least one.
    pub(super) fn is_coherent(&self, dimension: usize) -> bool {
        let is_shaped = match &self.0 {
            Shape::Centres(centres) => centres.is_coherent(dimension),
            Shape::WhitenedCentres(whole, centres) => whole.is_coherent(dimension) && centres.is_coherent(dimension),
            Shape::Components(components) => components.iter().all(|it| it.is_coherent(dimension)),
        };
        is_shaped && self.count() > 0
    }

    /// The cluster that `point` belongs to.
    pub fn place(&self, point: &[f32]) -> usize {
        let nearest = |centres: &Points, point: &[f32]| {
            let mut padded = Points::new(point.len());
            padded.push(point.iter().copied());
            least(centres.iter().map(|centre| distance(centre, padded.get(0)).into()))
        };
        match &self.0 {
            Shape::Centres(centres) => nearest(centres, point),
            Shape::WhitenedCentres(whole, centres) => nearest(centres, &whitened(whole, point)),
            Shape::Components(components) => {
                let mut scratch = Vec::new();
                least(components.iter().map(|component| -component.affinity(point, &mut scratch)))
            }
        }
    }
}

fn whitened(by: &Gaussian, point: &[f32]) -> Vec<f32> {
    let mut white = Vec::new();
    by.whiten(point, &mut white);
    white.into_iter().map(|it| it as f32).collect()
}

fn least(costs: impl Iterator<Item = f64>) -> usize {
    costs.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cluster(by: Abstraction, rows: &[[f32; 2]], count: usize) -> (Partition, Vec<usize>) {
        let mut points = Points::new(2);
        rows.iter().for_each(|row| points.push(*row));
        by.cluster(&points, &vec![1.0; rows.len()], count, 1)
    }

    #[test]
    fn every_method_parts_distant_groups_and_places_a_new_point() {
        let group = |x: f32, y: f32| [[x, y], [x + 1.0, y], [x, y + 1.0]];
        let rows = [group(0.0, 0.0), group(20.0, 0.0), group(0.0, 20.0)].concat();
        for by in [Abstraction::Euclidean, Abstraction::Mahalanobis, Abstraction::Mixture] {
            let (partition, labels) = cluster(by, &rows, 3);
            assert!(labels.chunks(3).all(|group| group.iter().all(|label| *label == group[0])), "{by:?}");
            assert!(labels[0] != labels[3] && labels[3] != labels[6] && labels[0] != labels[6], "{by:?}");
            assert_eq!(partition.place(&[19.0, 2.0]), labels[3], "{by:?}");
        }
    }

    #[test]
    fn mahalanobis_distance_does_not_depend_on_an_axis_s_unit() {
        let rows =
            |unit: f32| -> Vec<_> { (0..60).map(|i| [(i * i % 97) as f32 * unit, (i * 37 % 89) as f32]).collect() };
        let labels = |by, unit| cluster(by, &rows(unit), 4).1;
        assert_eq!(labels(Abstraction::Mahalanobis, 1.0), labels(Abstraction::Mahalanobis, 64.0));
        assert_ne!(labels(Abstraction::Euclidean, 1.0), labels(Abstraction::Euclidean, 64.0));
    }

    #[test]
    fn a_mixture_gives_a_broad_group_the_points_that_k_means_gives_a_tight_one() {
        let broad = (0..41).map(|i| [i as f32, 0.0]);
        let rows: Vec<_> = broad.chain([[46.0, 0.0]; 40]).collect();
        let joins_tight = |by| matches!(cluster(by, &rows, 2).1[..], [.., last] if cluster(by, &rows, 2).1[38] == last);
        assert!(joins_tight(Abstraction::Euclidean) && !joins_tight(Abstraction::Mixture));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn skipping_distances_leaves_each_point_with_its_nearest_centre(
            cells in prop::collection::vec([0..12u8, 0..12u8], 1..150),
            count in 1..30usize,
        ) {
            let mut points = Points::new(2);
            cells.iter().for_each(|cell| points.push(cell.map(f32::from)));
            let mut random = ChaCha8Rng::seed_from_u64(1);
            let (centres, labels) = kmeans::cluster(&points, &vec![1.0; cells.len()], count, &mut random);
            prop_assert!(centres.len() <= count);
            for (point, label) in points.iter().zip(labels) {
                prop_assert!(centres.iter().all(|it| distance(point, centres.get(label)) <= distance(point, it) + 1e-4));
            }
        }
    }
}
