//! The three experiments of Jain, Buduru and Chhabra, on their 51,200 states.
//!
//! Their 300 seconds of traffic were not published, so the transitions come from a synthetic walk of 300 steps.
//!
//!     cargo run --release --example forecast_paper            prints the experiments
//!     cargo run --release --example forecast_paper -- export  prints one fit as JSON, for benches/forecast.py

use std::time::Instant;

use clap::ValueEnum;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::json;
use wardkeep::forecast::{ALPHA, Abstraction, Action, DISCOUNT, Mdp, Members, Points, Solution, Solver, accuracy};

/// Requests, users, requests a user, bytes, latency, response time, and the combination of three floods.
const BINS: [usize; 7] = [5, 5, 4, 4, 4, 4, 8];
const WEIGHTS: [f64; 7] = [1000.0, 1000.0, 1000.0, 1000.0, 2000.0, 2000.0, 3000.0];
const STEPS: usize = 300;
const CLUSTERS: usize = 1000;
const SEEDS: u64 = 5;

/// The paper's process, for one clustering.
struct Process {
    members: Vec<Members>,
    mdp: Mdp,
}

fn bins(mut state: usize) -> [usize; 7] {
    BINS.map(|count| {
        let bin = state % count;
        state /= count;
        bin
    })
}

/// Of five bins, the middle one is safe.
fn risk(bins: [usize; 7]) -> f64 {
    (0..7).filter(|&signal| bins[signal] >= BINS[signal].div_ceil(2)).map(|signal| WEIGHTS[signal]).sum()
}

/// States in which each signal moves by one bin in about every third step.
fn walk(seed: u64) -> Vec<usize> {
    let (mut random, mut at) = (ChaCha8Rng::seed_from_u64(seed), [0_usize; 7]);
    let step = |_| {
        for (bin, count) in at.iter_mut().zip(BINS) {
            *bin = bin.saturating_add_signed([-1, 0, 0, 0, 0, 1][random.random_range(0..6)]).min(count - 1);
        }
        at.iter().zip(BINS).rfold(0, |state, (bin, count)| state * count + bin)
    };
    (0..STEPS).map(step).collect()
}

impl Process {
    fn new(abstraction: Abstraction, clusters: usize, seed: u64) -> Self {
        let (states, total) = (BINS.iter().product(), WEIGHTS.iter().sum());
        let mut points = Points::new(BINS.len());
        (0..states).for_each(|state| points.push(bins(state).map(|bin| bin as f32)));
        let (partition, labels) = abstraction.cluster(&points, &vec![1.0; states], clusters, seed);
        let mut members = vec![Members::default(); partition.count()];
        for (state, &label) in labels.iter().enumerate() {
            let risk = risk(bins(state));
            members[label].add(1.0, risk, risk > ALPHA * total);
        }
        let mdp = Mdp::new(&members, total, walk(seed).windows(2).map(|step| (labels[step[0]], labels[step[1]])));
        Self { members, mdp }
    }

    fn accuracy(&self, solver: Solver, discount: f64) -> f64 {
        100.0 * accuracy(&self.members, &solver.solve(&self.mdp, discount).policy)
    }

    /// The solution, and the least time of several runs.
    fn timed(&self, solver: Solver, discount: f64) -> (Solution, f64) {
        let runs = (0..5).map(|_| {
            let start = Instant::now();
            (solver.solve(&self.mdp, discount), start.elapsed().as_secs_f64())
        });
        runs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("it ran")
    }
}

/// The action that is right for most of `members`.
fn majority(members: Members) -> Action {
    if accuracy(&[members], &[Action::Remain]) > 0.5 { Action::Remain } else { Action::Jump }
}

fn mean(processes: &[Process], of: impl Fn(&Process) -> f64) -> f64 {
    processes.iter().map(of).sum::<f64>() / processes.len() as f64
}

fn experiments() {
    let fit = |abstraction, clusters| -> Vec<_> {
        (1..=SEEDS).map(|seed| Process::new(abstraction, clusters, seed)).collect()
    };
    println!("Accuracy in percent on the 51,200 states, as the mean of {SEEDS} seeds\n");
    println!(
        "1. Abstraction (policy iteration, discount {DISCOUNT})\n{:<14}     250     500     750    1000",
        "clusters"
    );
    for &abstraction in Abstraction::value_variants() {
        let of = |clusters| mean(&fit(abstraction, clusters), |it| it.accuracy(Solver::Policy, DISCOUNT));
        let cells = [250, 500, 750, CLUSTERS].map(|clusters| format!("{:>8.2}", of(clusters)));
        println!("{:<14}{}", format!("{abstraction:?}"), cells.concat());
    }

    let best = fit(Abstraction::Euclidean, CLUSTERS);
    println!(
        "\n2. Solver ({CLUSTERS} Euclidean clusters, discount {DISCOUNT})\n{:<14}accuracy  of clusters        ms",
        ""
    );
    for &solver in Solver::value_variants() {
        let of_clusters = |process: &Process| {
            let policy = solver.solve(&process.mdp, DISCOUNT).policy;
            let right = policy.iter().zip(&process.members).filter(|(action, members)| **action == majority(**members));
            100.0 * right.count() as f64 / policy.len() as f64
        };
        let (accuracy, seconds) =
            (mean(&best, |it| it.accuracy(solver, DISCOUNT)), mean(&best, |it| it.timed(solver, DISCOUNT).1));
        println!(
            "{:<14}{accuracy:>8.2}{:>13.2}{:>10.3}",
            format!("{solver:?}"),
            mean(&best, of_clusters),
            1e3 * seconds
        );
    }

    println!("\n3. Discount (modified policy iteration)");
    for discount in (1..=9).map(|tenths| f64::from(tenths) / 10.0) {
        println!("{discount:<14}{:>8.2}", mean(&best, |it| it.accuracy(Solver::ModifiedPolicy, discount)));
    }
}

fn export() {
    let process = Process::new(Abstraction::Euclidean, CLUSTERS, 1);
    let accuracy = process.accuracy(Solver::ModifiedPolicy, DISCOUNT);
    let cases = Solver::value_variants().iter().flat_map(|&solver| [(solver, DISCOUNT), (solver, 0.9)]);
    let cases = cases.filter(|&case| case != (Solver::RelativeValue, 0.9));
    let solved = cases.map(|(solver, discount)| {
        let (solution, seconds) = process.timed(solver, discount);
        json!({"solver": solver, "discount": discount, "solution": solution, "seconds": seconds})
    });
    let fit = json!({"accuracy": accuracy, "walk": walk(1)});
    println!("{}", json!({"fit": fit, "mdp": process.mdp, "solved": solved.collect::<Vec<_>>()}));
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        None => experiments(),
        Some("export") => export(),
        Some(other) => {
            eprintln!("{other:?} is not an argument; the only one is export");
            std::process::exit(2);
        }
    }
}
