//! Real people's habits: the shell commands of "Computer Intrusion: Detecting Masquerades" by Schonlau et al.
//!
//! Each command is replayed as the read of a Secret of that name, one every 120 s.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Context;
use wardkeep::{
    domain::{Policies, Policy, Verb, Verdict},
    engine::{Gate, Replay},
};

use crate::world::{START, logged, secret};

const BLOCK: usize = 100;
const COMMANDS: usize = 15_000;

pub fn report(gate: &Gate, folder: &Path) -> anyhow::Result<()> {
    let labels: Vec<(String, usize, u8)> =
        csv::Reader::from_path(folder.join("labels.csv"))?.deserialize().collect::<Result<_, _>>()?;
    let mut users = BTreeMap::new();
    for (user, ..) in &labels {
        if !users.contains_key(user) {
            users.insert(user, fs::read_to_string(folder.join(user))?);
        }
    }
    let mut commands: Vec<_> = users.iter().map(|(user, text)| (user.as_str(), text.lines())).collect();
    let mut replay = Replay::new(gate, Policies::from_iter([Policy { since: START, ..Policy::default() }]), &[]);
    // For each block, the sum of its risks and its denials.
    let mut blocks = BTreeMap::<(&str, usize), (u32, u32)>::new();
    for index in 0..COMMANDS {
        for (user, lines) in &mut commands {
            let command = lines.next().with_context(|| format!("{user} has too few commands"))?;
            let mut request = logged(index as i64 * 120, user, Verb::Get, vec![secret("shell", command)]);
            let decision = replay.step(&mut request)?.decision;
            let block = blocks.entry((user, index / BLOCK)).or_default();
            *block = (block.0 + u32::from(decision.risk), block.1 + u32::from(decision.verdict == Verdict::Deny));
        }
    }
    let of =
        |label| labels.iter().filter(|it| it.2 == label).map(|it| blocks[&(it.0.as_str(), it.1)]).collect::<Vec<_>>();
    let (own, foreign) = (of(0), of(1));
    let wins = |risk: u32| own.iter().map(|it| f64::from(risk.cmp(&it.0) as i8 + 1) / 2.0).sum::<f64>();
    let auc = foreign.iter().map(|it| wins(it.0)).sum::<f64>() / (own.len() * foreign.len()) as f64;
    println!("AUC of mean risk: {auc:.3}");
    for (whose, blocks) in [("The user's own", own), ("Another person's", foreign)] {
        let denied = f64::from(blocks.iter().map(|it| it.1).sum::<u32>()) / (blocks.len() * BLOCK) as f64;
        println!("{whose}: {} blocks, {:.2}% of requests denied", blocks.len(), 100.0 * denied);
    }
    Ok(())
}
