//! Five ways to solve a Markov decision process, after Puterman, *Markov Decision Processes*, chapters 6 and 8.

use serde::Serialize;

use super::mdp::{Action, Choice, Mdp};

/// The iterative solvers stop when their policy is within this of the best.
const EPSILON: f64 = 0.01;
/// Relative value iteration need not converge where some states cannot reach others.
const MAX_ROUNDS: usize = 1000;
/// How many sweeps modified policy iteration gives to each policy, at most.
const PARTIAL_SWEEPS: usize = 10;
/// Policy iteration takes a policy's values as exact when a sweep moves none by more than this share of the greatest.
const EXACT: f64 = 1e-13;

/// A dynamic-programming method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Solver {
    /// Value iteration.
    Value,
    /// Policy iteration.
    Policy,
    /// Modified policy iteration.
    #[default]
    ModifiedPolicy,
    /// Relative value iteration. It maximises the mean reward, and does not discount.
    RelativeValue,
    /// Gauss-Seidel value iteration.
    GaussSeidel,
}

/// A solved process.
#[derive(Clone, Debug, Serialize)]
pub struct Solution {
    /// The best action in each state.
    pub policy: Vec<Action>,
    /// Each state's value; from relative value iteration, its value above the last state's.
    pub values: Vec<f64>,
    /// How many rounds it took.
    pub rounds: usize,
}

impl Solver {
    /// Solves `mdp`, for a `discount` above 0 and below 1.
    pub fn solve(self, mdp: &Mdp, discount: f64) -> Solution {
        let discount = if self == Self::RelativeValue { 1.0 } else { discount };
        let states = mdp.0.len();
        let mut work =
            Work { mdp, discount, policy: vec![Action::Jump; states], values: vec![0.0; states], spare: Vec::new() };
        let tolerance = EPSILON * (1.0 - discount) / (2.0 * discount);
        let mut round = || match self {
            Self::Value => work.improve().largest() < tolerance,
            Self::GaussSeidel => work.improve_in_place() < tolerance,
            Self::ModifiedPolicy => {
                let settled = work.improve().largest() < tolerance;
                if !settled {
                    work.evaluate(PARTIAL_SWEEPS, tolerance);
                }
                settled
            }
            Self::Policy => {
                let before = work.policy.clone();
                let greatest = mdp.0.iter().flatten().map(|choice| choice.reward.abs()).fold(0.0, f64::max);
                work.evaluate(usize::MAX, EXACT * greatest / (1.0 - discount));
                work.improve();
                work.policy == before
            }
            Self::RelativeValue => {
                let Change { least, most } = work.improve();
                let gain = work.values.last().copied().unwrap_or_default();
                work.values.iter_mut().for_each(|value| *value -= gain);
                most - least < EPSILON
            }
        };
        let rounds = (1..=MAX_ROUNDS).find(|_| round()).unwrap_or(MAX_ROUNDS);
        Solution { policy: work.policy, values: work.values, rounds }
    }
}

struct Work<'a> {
    mdp: &'a Mdp,
    discount: f64,
    policy: Vec<Action>,
    values: Vec<f64>,
    spare: Vec<f64>,
}

/// The range of what one sweep added to the values.
struct Change {
    least: f64,
    most: f64,
}

impl Change {
    fn largest(&self) -> f64 {
        self.most.max(-self.least)
    }
}

impl Work<'_> {
    fn worth(&self, choice: &Choice) -> f64 {
        choice.reward + self.discount * choice.next.iter().map(|&(to, chance)| chance * self.values[to]).sum::<f64>()
    }

    /// Takes the best action in `state`, and returns its worth.
    fn choose(&mut self, state: usize) -> f64 {
        let [remain, jump] = self.mdp.0[state].each_ref().map(|choice| self.worth(choice));
        self.policy[state] = if remain >= jump { Action::Remain } else { Action::Jump };
        remain.max(jump)
    }

    /// One Bellman backup of every state, from the old values.
    fn improve(&mut self) -> Change {
        let mut change = Change { least: f64::INFINITY, most: f64::NEG_INFINITY };
        self.spare.clear();
        for state in 0..self.values.len() {
            let value = self.choose(state);
            let added = value - self.values[state];
            change = Change { least: change.least.min(added), most: change.most.max(added) };
            self.spare.push(value);
        }
        std::mem::swap(&mut self.values, &mut self.spare);
        change
    }

    fn improve_in_place(&mut self) -> f64 {
        self.sweep(Self::choose)
    }

    fn evaluate(&mut self, sweeps: usize, tolerance: f64) {
        let follow = |work: &mut Self, state: usize| work.worth(&work.mdp.0[state][work.policy[state] as usize]);
        (0..sweeps).find(|_| self.sweep(follow) <= tolerance);
    }

    /// Replaces each value in turn, so that later states see the new ones, and returns the largest change.
    fn sweep(&mut self, value_of: impl Fn(&mut Self, usize) -> f64) -> f64 {
        (0..self.values.len()).fold(0.0, |largest, state| {
            let value = value_of(self, state);
            largest.max((value - std::mem::replace(&mut self.values[state], value)).abs())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DISCOUNTED: [Solver; 4] = [Solver::Value, Solver::Policy, Solver::ModifiedPolicy, Solver::GaussSeidel];

    /// Staying in the first state pays 1 a step. Leaving pays nothing at once, and 3 a step ever after.
    fn patience() -> Mdp {
        let choice = |reward, to| Choice { reward, next: vec![(to, 1.0)] };
        Mdp(vec![[choice(1.0, 0), choice(0.0, 1)], [choice(3.0, 1), choice(0.0, 0)]])
    }

    #[test]
    fn the_discount_decides_whether_waiting_pays() {
        for solver in DISCOUNTED {
            for (discount, first, value) in [(0.1, Action::Remain, 1.0 / 0.9), (0.9, Action::Jump, 27.0)] {
                let Solution { policy, values, .. } = solver.solve(&patience(), discount);
                assert_eq!(policy, [first, Action::Remain], "{solver:?}");
                assert!((values[0] - value).abs() < EPSILON, "{solver:?}: {values:?}");
            }
        }
    }

    #[test]
    fn relative_value_iteration_always_waits() {
        let Solution { policy, values, .. } = Solver::RelativeValue.solve(&patience(), 0.1);
        assert_eq!((policy, values), (vec![Action::Jump, Action::Remain], vec![-3.0, 0.0]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn the_discounted_solvers_satisfy_bellman_s_equation(
            rows in prop::collection::vec([(-9.0..9.0, 0..8usize, 0..8usize, 0.0..1.0), (-9.0..9.0, 0..8, 0..8, 0.0..1.0)], 8),
            discount in 0.05..0.95,
        ) {
            let choice = |(reward, a, b, chance): (_, _, _, f64)| Choice { reward, next: vec![(a, chance), (b, 1.0 - chance)] };
            let mdp = Mdp(rows.into_iter().map(|row| row.map(choice)).collect());
            for solver in DISCOUNTED {
                let Solution { policy, values, .. } = solver.solve(&mdp, discount);
                for (state, choices) in mdp.0.iter().enumerate() {
                    let worth = choices.each_ref().map(|it| {
                        it.reward + discount * it.next.iter().map(|&(to, chance)| chance * values[to]).sum::<f64>()
                    });
                    prop_assert!((worth[policy[state] as usize] - values[state]).abs() < EPSILON);
                    prop_assert!(worth[0].max(worth[1]) - values[state] < EPSILON);
                }
            }
        }
    }
}
