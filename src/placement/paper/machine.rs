//! The paper's one machine, which is DeepRM's: jobs queue for two resources, and a scheduler books them a start.

use std::ops::Range;

use rand::{RngExt, rngs::ChaCha8Rng};

use super::Mitigation;
use crate::placement::exposure::together;

/// The steps together after which an attack has probed, and after which it is ready.
pub const T1: i64 = 5;
pub const T2: i64 = 10;
/// Of each resource.
pub const SLOTS: i64 = 10;
/// A scheduler chooses among this many jobs at the head of the queue.
pub const VISIBLE: usize = 5;
/// A booking must end within this many steps.
const HORIZON: i64 = 20;
const ARRIVAL_STEPS: i64 = 50;
const ARRIVAL_RATE: f64 = 0.7;

#[derive(Clone, Copy)]
pub struct Job {
    pub arrival: i64,
    pub length: i64,
    pub demand: [i64; 2],
}

/// One episode's jobs: four in five are short, and each leans on one resource.
pub fn jobs(rng: &mut ChaCha8Rng) -> Vec<Job> {
    let job = |arrival| {
        rng.random_bool(ARRIVAL_RATE).then(|| {
            let length = if rng.random_bool(0.8) { rng.random_range(1..=3) } else { rng.random_range(10..=15) };
            let (major, minor) = (rng.random_range(5..=10), rng.random_range(1..=2));
            Job { arrival, length, demand: if rng.random() { [major, minor] } else { [minor, major] } }
        })
    };
    (0..ARRIVAL_STEPS).filter_map(job).collect()
}

/// What a scheduler sees.
#[derive(Default)]
pub struct Machine {
    pub now: i64,
    pub queue: Vec<Job>,
    /// The jobs that have been given a start, and when they run.
    pub booked: Vec<(Job, Range<i64>)>,
    /// The slots that are taken at each step.
    taken: Vec<[i64; 2]>,
}

impl Machine {
    /// Runs `jobs` to their end. `scheduler` names a place in the queue; none, or one that cannot be booked, lets a
    /// step pass.
    pub fn run(jobs: &[Job], mut scheduler: impl FnMut(&Self) -> Option<usize>) -> Self {
        let mut machine = Self::default();
        while machine.booked.len() < jobs.len() {
            machine.queue.extend(jobs.iter().filter(|job| job.arrival == machine.now));
            while !machine.queue.is_empty()
                && let Some(place) = scheduler(&machine)
                && let Some(stay) = machine.visible().get(place).and_then(|job| machine.earliest(job))
            {
                machine.book(place, stay);
            }
            machine.now += 1;
        }
        machine
    }

    pub fn visible(&self) -> &[Job] {
        &self.queue[..self.queue.len().min(VISIBLE)]
    }

    pub fn free(&self, step: i64) -> [i64; 2] {
        self.taken.get(step as usize).copied().unwrap_or_default().map(|taken| SLOTS - taken)
    }

    /// The first time within the horizon in which `job` fits.
    pub fn earliest(&self, job: &Job) -> Option<Range<i64>> {
        let mut start = self.now;
        for step in self.now..self.now + HORIZON {
            if self.free(step).iter().zip(job.demand).any(|(&free, demand)| demand > free) {
                start = step + 1;
            } else if step + 1 - start == job.length {
                return Some(start..step + 1);
            }
        }
        None
    }

    /// How well `job` matches the free resources, which is what Tetris goes by.
    pub fn alignment(&self, job: &Job) -> i64 {
        self.free(self.now).iter().zip(job.demand).map(|(free, demand)| free * demand).sum()
    }

    fn book(&mut self, place: usize, stay: Range<i64>) {
        let job = self.queue.remove(place);
        self.taken.resize(self.taken.len().max(stay.end as usize), [0; 2]);
        for taken in &mut self.taken[stay.start as usize..stay.end as usize] {
            *taken = [taken[0] + job.demand[0], taken[1] + job.demand[1]];
        }
        self.booked.push((job, stay));
    }

    /// Each pair's first step together, and how many steps they share.
    fn pairs(&self) -> impl Iterator<Item = (i64, i64)> {
        self.booked.iter().enumerate().flat_map(|(place, (_, one))| {
            self.booked[..place].iter().map(|(_, other)| (one.start.max(other.start), together(one, other)))
        })
    }

    /// The reward of each step (equations 6 to 8), with every threat 1 and both weights 1.
    pub fn rewards(&self, mitigation: Mitigation) -> Vec<f64> {
        let mut rewards = vec![0.0; self.taken.len()];
        for (job, stay) in &self.booked {
            rewards[job.arrival as usize..stay.end as usize].iter_mut().for_each(|it| *it -= 1.0 / job.length as f64);
        }
        for (first, steps) in self.pairs() {
            for so_far in T1..=steps {
                rewards[(first + so_far - 1) as usize] -= mitigation.factor(so_far) * so_far as f64;
            }
        }
        rewards
    }

    /// The mean over jobs of the time from arrival to end, in lengths of the job.
    pub fn slowdown(&self) -> f64 {
        let each = self.booked.iter().map(|(job, stay)| (stay.end - job.arrival) as f64 / job.length as f64);
        each.sum::<f64>() / self.booked.len() as f64
    }

    /// The pairs that were together for t2 or longer.
    pub fn attacks(&self) -> usize {
        self.pairs().filter(|&(_, steps)| steps >= T2).count()
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn in_order(lives: &[Range<i64>]) -> Machine {
        let job = |life: &Range<i64>| Job { arrival: life.start, length: life.end - life.start, demand: [1, 1] };
        Machine::run(&lives.iter().map(job).collect::<Vec<_>>(), |_| Some(0))
    }

    #[test]
    fn the_papers_five_jobs_share_the_steps_of_its_matrix() {
        let machine = in_order(&[0..2, 0..4, 0..10, 2..4, 4..11]);
        assert_eq!(machine.pairs().map(|(_, steps)| steps).collect::<Vec<_>>(), [2, 2, 4, 0, 2, 2, 0, 0, 6, 0]);
        // No job is delayed, so each costs 1. One pair has a sixth step together, at a factor of 2.
        let reward: f64 = machine.rewards(Mitigation { k: 2.0, k2: 1.0 }).iter().sum();
        assert!((reward + 5.0 + 2.0 * 6.0).abs() < 1e-9);
        assert_eq!((machine.slowdown(), machine.attacks()), (1.0, 0));
    }

    #[test]
    fn a_pair_that_reaches_t2_is_an_attack_and_pays_k2() {
        let machine = in_order(&[0..10, 0..11]);
        let reward: f64 = machine.rewards(Mitigation { k: 0.0, k2: 3.0 }).iter().sum();
        assert!(machine.attacks() == 1 && (reward + 2.0 + 3.0 * 10.0).abs() < 1e-9);
    }

    #[test]
    fn no_choice_overfills_the_machine_or_starts_a_job_early() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..20 {
            let machine = Machine::run(&jobs(&mut rng), |_| Some(rng.random_range(..=VISIBLE)));
            assert!(machine.taken.as_flattened().iter().all(|&taken| taken <= SLOTS));
            assert!(machine.booked.iter().all(|(job, stay)| stay.start >= job.arrival));
        }
    }
}
