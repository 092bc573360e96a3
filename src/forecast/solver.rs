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
        let mut work = Work::new(mdp, discount);
        let tolerance = EPSILON * (1.0 - discount) / (2.0 * discount);
        let mut round = || match self {
            Self::Value => work.improve(tolerance, false),
            Self::RelativeValue => work.improve(EPSILON, true),
            Self::GaussSeidel => work.sweep(Work::choose) < tolerance,
            Self::ModifiedPolicy => {
                let settled = work.improve(tolerance, false);
                if !settled {
                    work.evaluate(&work.policy(), PARTIAL_SWEEPS, tolerance);
                }
                settled
            }
            Self::Policy => {
                let (policy, greatest) =
                    (work.policy(), work.rewards.iter().flatten().fold(0.0, |a, b| b.abs().max(a)));
                work.evaluate(&policy, usize::MAX, EXACT * greatest / (1.0 - discount));
                work.improve(tolerance, false);
                work.policy() == policy
            }
        };
        let rounds = (1..=MAX_ROUNDS).find(|_| round()).unwrap_or(MAX_ROUNDS);
        Solution { policy: work.policy(), values: work.values, rounds }
    }
}

/// The process by action and then by state, so that a backup of all states is a few vectorised passes.
struct Work<'a> {
    mdp: &'a Mdp,
    discount: f64,
    rewards: [Vec<f64>; 2],
    /// The chance of staying, discounted.
    stays: [Vec<f64>; 2],
    /// Every other move: from, to, and its discounted chance.
    moves: [Vec<(usize, usize, f64)>; 2],
    /// What each action was worth at the last backup.
    worths: [Vec<f64>; 2],
    values: Vec<f64>,
}

impl<'a> Work<'a> {
    fn new(mdp: &'a Mdp, discount: f64) -> Self {
        let choices = |action: usize| mdp.0.iter().map(move |choices| &choices[action]);
        let rewards = [0, 1].map(|action| choices(action).map(|choice| choice.reward).collect());
        let stays = [0, 1].map(|action| choices(action).map(|choice| discount * choice.stay).collect());
        let moves = [0, 1].map(|action| {
            let mut moves = Vec::new();
            for (from, choice) in choices(action).enumerate() {
                choice.leave.iter().for_each(|&(to, chance)| moves.push((from, to, discount * chance)));
            }
            moves
        });
        Self { mdp, discount, worths: rewards.clone(), rewards, stays, moves, values: vec![0.0; mdp.0.len()] }
    }

    fn policy(&self) -> Vec<Action> {
        let best = |(remain, jump)| if remain >= jump { Action::Remain } else { Action::Jump };
        self.worths[0].iter().zip(&self.worths[1]).map(best).collect()
    }

    /// One Bellman backup of every state from the old values, and whether none moved by `tolerance`. Values that are
    /// `relative` are kept so to the last state's.
    fn improve(&mut self, tolerance: f64, relative: bool) -> bool {
        for (action, worths) in self.worths.iter_mut().enumerate() {
            let terms = self.rewards[action].iter().zip(&self.stays[action]).zip(&self.values);
            worths.iter_mut().zip(terms).for_each(|(worth, ((reward, stay), value))| *worth = reward + stay * value);
            self.moves[action].iter().for_each(|&(from, to, chance)| worths[from] += chance * self.values[to]);
        }
        // A comparison is one vector instruction, and `f64::max` is several.
        let best = self.worths[0].iter().zip(&self.worths[1]).map(|(&a, &b)| if a >= b { a } else { b });
        let gain = if relative { best.clone().next_back().unwrap_or(0.0) } else { 0.0 };
        let mut moved = false;
        for (value, best) in self.values.iter_mut().zip(best) {
            moved |= (best - gain - *value).abs() >= tolerance;
            *value = best - gain;
        }
        !moved
    }

    fn worth(&self, state: usize, action: Action) -> f64 {
        let Choice { reward, stay, leave } = &self.mdp.0[state][action as usize];
        let elsewhere: f64 = leave.iter().map(|&(to, chance)| chance * self.values[to]).sum();
        reward + self.discount * (stay * self.values[state] + elsewhere)
    }

    /// The backup of one state.
    fn choose(&mut self, state: usize) -> f64 {
        let [remain, jump] = [Action::Remain, Action::Jump].map(|action| self.worth(state, action));
        (self.worths[0][state], self.worths[1][state]) = (remain, jump);
        remain.max(jump)
    }

    fn evaluate(&mut self, policy: &[Action], sweeps: usize, tolerance: f64) {
        (0..sweeps).find(|_| self.sweep(|work, state| work.worth(state, policy[state])) <= tolerance);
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
        let choice = |reward, to| Choice { reward, stay: 0.0, leave: vec![(to, 1.0)] };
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
            let choice = |(reward, a, b, chance): (_, _, _, f64)| Choice { reward, stay: chance / 2.0, leave: vec![(a, chance / 2.0), (b, 1.0 - chance)] };
            let mdp = Mdp(rows.into_iter().map(|row| row.map(choice)).collect());
            for solver in DISCOUNTED {
                let Solution { policy, values, .. } = solver.solve(&mdp, discount);
                for (state, choices) in mdp.0.iter().enumerate() {
                    let worth = choices.each_ref().map(|it| {
                        let next = it.leave.iter().copied().chain([(state, it.stay)]);
                        it.reward + discount * next.map(|(to, chance)| chance * values[to]).sum::<f64>()
                    });
                    prop_assert!((worth[policy[state] as usize] - values[state]).abs() < EPSILON);
                    prop_assert!(worth[0].max(worth[1]) - values[state] < EPSILON);
                }
            }
        }
    }
}
