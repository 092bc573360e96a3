//! Weighted k-means: greedy k-means++ seeding, then Lloyd's iteration.
//!
//! Both skip most distances by the triangle inequality: a point cannot prefer a centre that is more than twice as far
//! from its own centre as it is itself. Distances are squared, so twice is written as four times.

use rand::{Rng, RngExt};

use super::points::{Point, Points, distance};

const MAX_ROUNDS: usize = 300;

/// At most `count` centres, and the centre of each point.
pub fn cluster(points: &Points, weights: &[f32], count: usize, random: &mut impl Rng) -> (Points, Vec<usize>) {
    let mut labels = vec![0; points.len()];
    let cells = seed(points, weights, count, random);
    let mut centres = Points::new(points.dimension());
    for (label, cell) in cells.iter().enumerate() {
        centres.push(points.coordinates(cell.seed).iter().copied());
        cell.members.iter().for_each(|&(point, _)| labels[point] = label);
    }
    for round in 0..MAX_ROUNDS {
        let means = means(points, weights, &labels, &centres);
        let moved: Vec<bool> = means.iter().zip(centres.iter()).map(|(new, old)| round == 0 || new != old).collect();
        centres = means;
        if !reassign(points, &centres, &moved, &mut labels) {
            break;
        }
    }
    (centres, labels)
}

/// The points nearest to one seed.
struct Cell {
    seed: usize,
    /// Each with its distance from the seed, the farthest first.
    members: Vec<(usize, f32)>,
    cost: f32,
}

impl Cell {
    fn new(seed: usize, mut members: Vec<(usize, f32)>, weights: &[f32]) -> Self {
        members.sort_by(|a, b| b.1.total_cmp(&a.1));
        let cost = members.iter().map(|&(point, far)| weights[point] * far).sum();
        Self { seed, members, cost }
    }

    /// The members that might be nearer to `rival` than to the seed.
    fn contested(&self, points: &Points, rival: &Point) -> impl Iterator<Item = (usize, f32)> {
        let apart = distance(points.get(self.seed), rival);
        self.members.iter().copied().take_while(move |&(_, far)| 4.0 * far > apart)
    }
}

fn seed(points: &Points, weights: &[f32], count: usize, random: &mut impl Rng) -> Vec<Cell> {
    let first = draw(weights.iter().copied(), random);
    let members = points.iter().map(|point| distance(point, points.get(first))).enumerate().collect();
    let mut cells = vec![Cell::new(first, members, weights)];
    // As Arthur and Vassilvitskii advise, and scikit-learn does.
    let trials = 2 + (count as f64).ln() as usize;
    while cells.len() < count && cells.iter().any(|cell| cell.cost > 0.0) {
        let candidates = (0..trials).map(|_| {
            let members = &cells[draw(cells.iter().map(|cell| cell.cost), random)].members;
            let candidate = members[draw(members.iter().map(|&(point, far)| weights[point] * far), random)].0;
            let rival = points.get(candidate);
            let saving =
                |(point, far): (usize, f32)| weights[point] * (far - distance(points.get(point), rival)).max(0.0);
            (candidate, cells.iter().flat_map(|cell| cell.contested(points, rival)).map(saving).sum::<f32>())
        });
        let (best, _) = candidates.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are at least two trials");
        let (rival, mut won) = (points.get(best), Vec::new());
        for cell in cells.iter_mut() {
            let (mut contested, before) = (cell.contested(points, rival).count(), won.len());
            if contested == 0 {
                continue;
            }
            cell.members.retain(|&(point, far)| {
                let near = if contested > 0 { distance(points.get(point), rival) } else { far };
                contested = contested.saturating_sub(1);
                won.extend((near < far).then_some((point, near)));
                near >= far
            });
            if won.len() > before {
                *cell = Cell::new(cell.seed, std::mem::take(&mut cell.members), weights);
            }
        }
        cells.push(Cell::new(best, won, weights));
    }
    cells
}

/// An index, in proportion to its mass. Some mass must be positive.
fn draw(masses: impl Iterator<Item = f32> + Clone, random: &mut impl Rng) -> usize {
    let mut left = random.random::<f64>() * masses.clone().map(f64::from).sum::<f64>();
    let mut drawn = 0;
    for (index, mass) in masses.enumerate().filter(|(_, mass)| *mass > 0.0) {
        (drawn, left) = (index, left - f64::from(mass));
        if left < 0.0 {
            break;
        }
    }
    drawn
}

/// The mean of each cluster. One that is empty keeps its centre.
fn means(points: &Points, weights: &[f32], labels: &[usize], centres: &Points) -> Points {
    let mut sums = vec![(0.0, vec![0.0; points.dimension()]); centres.len()];
    for (point, (&label, &weight)) in labels.iter().zip(weights).enumerate() {
        let (mass, sum) = &mut sums[label];
        *mass += f64::from(weight);
        sum.iter_mut().zip(points.coordinates(point)).for_each(|(sum, &it)| *sum += f64::from(weight * it));
    }
    let mut means = Points::new(points.dimension());
    for (label, (mass, sum)) in sums.into_iter().enumerate() {
        let old = centres.coordinates(label);
        means.push(sum.into_iter().zip(old).map(|(sum, &old)| if mass > 0.0 { (sum / mass) as f32 } else { old }));
    }
    means
}

/// Gives each point to its nearest centre, and says whether any changed hands.
fn reassign(points: &Points, centres: &Points, moved: &[bool], labels: &mut [usize]) -> bool {
    let mut clusters = vec![Vec::new(); centres.len()];
    for (point, &label) in labels.iter().enumerate() {
        clusters[label].push((point, distance(points.get(point), centres.get(label))));
    }
    let (mut changed, mut rivals) = (false, Vec::new());
    for (own, members) in clusters.into_iter().enumerate() {
        let reach = 4.0 * members.iter().map(|&(_, far)| far).fold(0.0, f32::max);
        // Between two centres that both stood still, last round's choice holds.
        let others = centres.iter().enumerate().filter(|&(other, _)| other != own && (moved[own] || moved[other]));
        let others = others.map(|(other, centre)| (distance(centre, centres.get(own)), other, centre));
        rivals.clear();
        rivals.extend(others.filter(|&(apart, ..)| apart < reach));
        rivals.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (point, far) in members {
            let (position, mut nearest) = (points.get(point), far);
            for &(_, other, centre) in rivals.iter().take_while(|&&(apart, ..)| apart < 4.0 * far) {
                let near = distance(position, centre);
                if near < nearest {
                    (nearest, labels[point], changed) = (near, other, true);
                }
            }
        }
    }
    changed
}
