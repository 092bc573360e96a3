//! A Gaussian with a full covariance, and a mixture of them fitted by expectation-maximisation.

use serde::{Deserialize, Serialize};

use super::points::{Points, distance};

/// The variance of a value spread evenly over its bin. Adding it keeps every covariance invertible.
const BIN_VARIANCE: f64 = 1.0 / 12.0;
/// A point is shared only among the components that began this near to its own, so a round is linear in the points.
const NEIGHBOURS: usize = 32;
const MAX_ROUNDS: usize = 100;
/// Fitting stops when a round gains less than this in mean log-likelihood.
const TOLERANCE: f64 = 1e-3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gaussian {
    mean: Vec<f64>,
    /// The covariance's Cholesky factor: the rows of a lower triangle.
    factor: Vec<Vec<f64>>,
    /// The log of the mass that it was fitted to, over the root of the covariance's determinant.
    height: f64,
}

impl Gaussian {
    /// Fits the points named in `shares`, each with its weight.
    pub fn fit(points: &Points, shares: &[(usize, f64)]) -> Self {
        let mass = shares.iter().map(|(_, share)| share).sum::<f64>().max(f64::MIN_POSITIVE);
        let average = |of: &dyn Fn(&[f32]) -> f64| {
            shares.iter().map(|&(point, share)| share * of(points.coordinates(point))).sum::<f64>() / mass
        };
        let mean: Vec<f64> = (0..points.dimension()).map(|axis| average(&|it| it[axis].into())).collect();
        let mut factor: Vec<Vec<f64>> = Vec::new();
        for i in 0..mean.len() {
            let covariance = |j: usize| average(&|it| (f64::from(it[i]) - mean[i]) * (f64::from(it[j]) - mean[j]));
            let mut row = Vec::with_capacity(i + 1);
            for (j, above) in factor.iter().enumerate() {
                row.push((covariance(j) - dot(&row, above)) / above[j]);
            }
            row.push((covariance(i) + BIN_VARIANCE - dot(&row, &row)).sqrt());
            factor.push(row);
        }
        let height = mass.ln() - factor.iter().enumerate().map(|(i, row)| row[i].ln()).sum::<f64>();
        Self { mean, factor, height }
    }

    /// Whether its mean and its triangle are of `dimension`.
    pub fn is_coherent(&self, dimension: usize) -> bool {
        self.mean.len() == dimension && self.factor.iter().map(Vec::len).eq(1..=dimension)
    }

    /// Puts into `white` the coordinates in which Euclidean distance is this Gaussian's Mahalanobis distance.
    pub fn whiten(&self, point: &[f32], white: &mut Vec<f64>) {
        white.clear();
        for (i, row) in self.factor.iter().enumerate() {
            white.push((f64::from(point[i]) - self.mean[i] - dot(white, row)) / row[i]);
        }
    }

    /// The log of mass times density, but for a constant.
    pub fn affinity(&self, point: &[f32], scratch: &mut Vec<f64>) -> f64 {
        self.whiten(point, scratch);
        self.height - dot(scratch, scratch) / 2.0
    }
}

/// Refines a k-means clustering into a mixture, and relabels each point with its likeliest component.
pub fn mixture(points: &Points, weights: &[f32], centres: &Points, labels: &mut [usize]) -> Vec<Gaussian> {
    let nearest = |own| {
        let mut others: Vec<_> = centres.iter().map(|other| distance(own, other)).zip(0..).collect();
        others.sort_by(|a, b| a.0.total_cmp(&b.0));
        others.into_iter().take(NEIGHBOURS).map(|(_, other)| other).collect()
    };
    let (neighbours, homes): (Vec<Vec<usize>>, _) = (centres.iter().map(nearest).collect(), labels.to_vec());
    let mut shares = vec![Vec::new(); centres.len()];
    homes.iter().enumerate().for_each(|(point, &home)| shares[home].push((point, f64::from(weights[point]))));

    let mass: f64 = weights.iter().copied().map(f64::from).sum();
    let (mut components, mut before) = (Vec::new(), f64::NEG_INFINITY);
    let (mut scratch, mut odds) = (Vec::new(), Vec::new());
    for _ in 0..MAX_ROUNDS {
        components = shares.iter_mut().map(|shares| Gaussian::fit(points, &std::mem::take(shares))).collect();
        let mut likelihood = 0.0;
        for (point, &home) in homes.iter().enumerate() {
            let (position, weight) = (points.coordinates(point), f64::from(weights[point]));
            odds.clear();
            odds.extend(neighbours[home].iter().map(|&it| (components[it].affinity(position, &mut scratch), it)));
            let (top, likeliest) = *odds.iter().max_by(|a, b| a.0.total_cmp(&b.0)).expect("it neighbours itself");
            labels[point] = likeliest;
            odds.iter_mut().for_each(|(odds, _)| *odds = (*odds - top).exp());
            let total: f64 = odds.iter().map(|(odds, _)| odds).sum();
            likelihood += weight * (top + total.ln()) / mass;
            for &(odds, component) in odds.iter().filter(|(odds, _)| *odds > 1e-6) {
                shares[component].push((point, weight * odds / total));
            }
        }
        if likelihood - std::mem::replace(&mut before, likelihood) < TOLERANCE {
            break;
        }
    }
    components
}

/// Over the length of the shorter.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
