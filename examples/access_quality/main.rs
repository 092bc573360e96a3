//! Measures the shipped gate.
//!
//! `cargo run --release --example access_quality [SEED]` replays a simulated cluster whose scenarios share no code
//! with those that the model was trained on. `... access_quality masquerade FOLDER` replays the data of Schonlau et al.

mod benign;
mod masquerade;
mod misuse;
mod rule;
mod world;

use std::collections::BTreeMap;

use wardkeep::{
    domain::{AccessPolicy, Cause, Policies, Policy, Verdict},
    engine::{Gate, Replay},
};
use world::{Event, World};

/// Independent clusters that are simulated.
const ROUNDS: u64 = 4;

/// What one family's requests came to, under one way of deciding.
#[derive(Default)]
struct Tally {
    requests: usize,
    denied: usize,
    /// For each episode, the objects asked for so far, and how many it took until the first denial.
    episodes: BTreeMap<(u64, usize), (usize, Option<usize>)>,
}

impl Tally {
    fn count(&mut self, round: u64, event: &Event, denied: bool) {
        self.requests += 1;
        self.denied += usize::from(denied);
        if let Some(episode) = event.episode {
            let (objects, caught) = self.episodes.entry((round, episode)).or_default();
            *objects += event.logged.request.objects.len();
            *caught = caught.or(denied.then_some(*objects));
        }
    }

    fn caught(&self) -> Vec<usize> {
        let mut caught: Vec<_> = self.episodes.values().filter_map(|&(_, caught)| caught).collect();
        caught.sort_unstable();
        caught
    }
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let gate = Gate::shipped()?;
    match arguments.as_slice() {
        [] => simulate(&gate, 1),
        [seed] => simulate(&gate, seed.parse()?),
        [set, folder] if set == "masquerade" => masquerade::report(&gate, folder.as_ref()),
        _ => anyhow::bail!("usage: access_quality [SEED | masquerade FOLDER]"),
    }
}

fn simulate(gate: &Gate, seed: u64) -> anyhow::Result<()> {
    let both = world::policy();
    let classless = Policy { access: AccessPolicy::default(), ..both.clone() };
    // For each family: the rule alone, the classifier alone, and both.
    let mut tallies = BTreeMap::<(bool, &str), [Tally; 3]>::new();
    let mut unfamiliar = BTreeMap::<&str, usize>::new();
    for round in 0..ROUNDS {
        let mut world = World::new(seed * ROUNDS + round);
        benign::populate(&mut world);
        misuse::populate(&mut world);
        let mut rule = rule::Rule::new(&both);
        let mut replays = [&classless, &both].map(|it| Replay::new(gate, Policies::from_iter([it.clone()]), &[]));
        for mut event in world.into_events() {
            let by_rule = rule.denies(&event.logged);
            let alone = replays[0].step(&mut event.logged)?.decision;
            let together = replays[1].step(&mut event.logged)?.decision;
            if event.logged.request.at >= both.learns_until() && !event.family.is_empty() {
                let denials = [by_rule, alone.verdict == Verdict::Deny, together.verdict == Verdict::Deny];
                let tallies = tallies.entry((event.episode.is_some(), event.family)).or_default();
                tallies.iter_mut().zip(denials).for_each(|(tally, denied)| tally.count(round, &event, denied));
                *unfamiliar.entry(event.family).or_default() +=
                    usize::from(!matches!(together.cause, Cause::Habit | Cause::Exempt));
            }
        }
    }

    println!("| Benign life | Requests | Not habitual | Denied: rule | Classifier | Both |\n|---|--:|--:|--:|--:|--:|");
    let mut total = [0; 5];
    for ((_, family), [rule, alone, both]) in tallies.iter().filter(|((misuse, _), _)| !misuse) {
        print_row(family, [both.requests, unfamiliar[family], rule.denied, alone.denied, both.denied], &mut total);
        println!();
    }
    print_row("All", total, &mut [0; 5]);

    println!("\n\n| Misuse | Episodes | Denied: rule | Classifier | Both | Objects until then: median | Most |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let mut total = [0; 4];
    for ((_, family), tallies) in tallies.iter().filter(|((misuse, _), _)| *misuse) {
        let [rule, alone, both] = tallies.each_ref().map(Tally::caught);
        print_row(family, [tallies[2].episodes.len(), rule.len(), alone.len(), both.len()], &mut total);
        println!(" {} | {} |", both.get(both.len() / 2).unwrap_or(&0), both.last().unwrap_or(&0));
    }
    print_row("All", total, &mut [0; 4]);
    println!(" | |");
    Ok(())
}

fn print_row<const N: usize>(title: &str, counts: [usize; N], total: &mut [usize; N]) {
    print!("| {title} |");
    for (count, total) in counts.into_iter().zip(total) {
        print!(" {count} |");
        *total += count;
    }
}
