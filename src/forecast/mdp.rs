//! The paper's Markov decision process over abstract states, with sparse transitions. Numbers in brackets are its
//! equations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The paper's weight of the action, 1,500, as a share of its signals' weights, 11,000.
const ACTION_SHARE: f64 = 1500.0 / 11_000.0;

/// What a policy does in a state. The process rewards remaining in risky states, and jumping from the others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Stay, most likely. In the tree of futures such a state is a leaf.
    Remain,
    /// Move as the system was seen to.
    Jump,
}

/// The binned states that make up an abstract one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Members {
    count: f64,
    risk: f64,
    risky: f64,
}

impl Members {
    /// Adds `count` states of risk metric `risk` (3).
    pub fn add(&mut self, count: f64, risk: f64, risky: bool) {
        self.count += count;
        self.risk += count * risk;
        self.risky += if risky { count } else { 0.0 };
    }

    /// Their mean risk metric.
    pub fn risk(&self) -> f64 {
        self.risk / self.count.max(1.0)
    }
}

/// One action in one state.
#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    /// The immediate reward.
    pub reward: f64,
    /// The probability of the same state next.
    pub stay: f64,
    /// The other states that may be next, with the rest of the probability.
    pub leave: Vec<(usize, f64)>,
}

/// For each state, what `Remain` and `Jump` do.
#[derive(Clone, Debug, Serialize)]
pub struct Mdp(pub Vec<[Choice; 2]>);

impl Mdp {
    /// Builds the process from the steps seen between `states`. `total_weight` is that of all the signals.
    ///
    /// As printed, neither (6) nor the row of `Remain` sums to one, so both are normalised. A state that was never
    /// left stays where it is under either action.
    pub fn new(states: &[Members], total_weight: f64, steps: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut counts = vec![BTreeMap::<usize, f64>::new(); states.len()];
        steps.into_iter().for_each(|(from, to)| *counts[from].entry(to).or_default() += 1.0);
        let choices = states.iter().zip(counts).enumerate().map(|(state, (members, mut counts))| {
            let stayed = counts.remove(&state).unwrap_or(0.0);
            let left: f64 = counts.values().sum();
            let choice = |reward, stay: f64| {
                let stay = if counts.is_empty() { 1.0 } else { stay };
                let leave = counts.iter().map(|(&to, count)| (to, (1.0 - stay) * count / left)).collect();
                Choice { reward, stay, leave }
            };
            // (2), averaged over the members as in (5).
            let bonus = ACTION_SHARE * total_weight * (2.0 * members.risky - members.count) / members.count.max(1.0);
            let remain = choice(members.risk() + bonus, staying(members.risk() / total_weight));
            [remain, choice(members.risk() - bonus, stayed / (stayed + left))]
        });
        Self(choices.collect())
    }
}

/// The chance of staying under `Remain` (7), for a risk metric that is `share` of the greatest.
pub fn staying(share: f64) -> f64 {
    0.51 + 0.49 * share.min(1.0)
}

/// The paper's accuracy: the share of binned states in which `policy` remains if they are risky, and else jumps.
pub fn accuracy(states: &[Members], policy: &[Action]) -> f64 {
    let right = |(members, action): (&Members, &Action)| match action {
        Action::Remain => members.risky,
        Action::Jump => members.count - members.risky,
    };
    states.iter().zip(policy).map(right).sum::<f64>() / states.iter().map(|members| members.count).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewards_and_transitions_follow_the_paper_s_equations() {
        let mut states = [Members::default(); 3];
        states[0].add(3.0, 7000.0, true);
        states[0].add(1.0, 1000.0, false);
        let Mdp(choices) = Mdp::new(&states, 11_000.0, [(0, 0), (0, 0), (0, 1), (0, 2)]);
        let [remain, jump] = &choices[0];
        assert_eq!((remain.reward.round(), jump.reward.round()), (5500.0 + 750.0, 5500.0 - 750.0));
        assert_eq!((jump.stay, &jump.leave[..]), (0.5, &[(1, 0.25), (2, 0.25)][..]));
        let chances = [remain.stay, remain.leave[0].1, remain.leave[1].1];
        assert_eq!(chances.map(|chance| (1e4 * chance).round()), [7550.0, 1225.0, 1225.0]);
        assert!(choices[1].iter().all(|unvisited| unvisited.stay == 1.0 && unvisited.leave.is_empty()));
        assert_eq!(accuracy(&states, &[Action::Remain; 3]), 0.75);
    }
}
