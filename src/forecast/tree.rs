//! The tree of future states. It branches where the policy jumps and ends where the policy remains, and a leaf's
//! probability is the product along its path.
//!
//! Paths that reach one state at one depth are merged, so the work grows with the depth and not exponentially.

use super::{chain::Chain, memory::Memory};

/// The futures of one state.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The probability of a risky state within the depth: the sum over all leaves.
    pub probability: f64,
    /// The risky states that may be reached first, each with its probability, the likeliest first.
    pub leaves: Vec<(usize, f64)>,
    /// The likeliest single way to one: the present state, then one state a step.
    pub path: Vec<usize>,
    /// The probability of exactly that path.
    pub path_probability: f64,
}

/// All paths to one state at one depth.
#[derive(Clone, Copy, Default)]
struct Node {
    total: f64,
    best: f64,
    /// The state before it on the best path.
    parent: usize,
}

impl Tree {
    /// The root always branches as the system was seen to move, since the question is about the rows after it.
    pub(super) fn grow(chain: &Chain, memory: &Memory, root: usize, depth: usize) -> Self {
        let states = chain.states();
        let mut nodes = vec![Node::default(); (depth + 1) * states];
        nodes[root] = Node { total: 1.0, best: 1.0, parent: root };
        let (mut reached, mut end) = (vec![0.0; states], (0, root, 0.0));
        for step in 1..=depth {
            let cues = memory.cues(step - 1);
            let (above, level) = nodes[(step - 1) * states..][..2 * states].split_at_mut(states);
            let open = |&(from, node): &(usize, &Node)| node.total > 0.0 && (step == 1 || !chain.is_leaf(from));
            for (from, node) in above.iter().enumerate().filter(open) {
                chain.branches(from, cues, |to, chance| {
                    level[to].total += node.total * chance;
                    if node.best * chance > level[to].best {
                        (level[to].best, level[to].parent) = (node.best * chance, from);
                    }
                });
            }
            for (leaf, node) in level.iter().enumerate().filter(|&(state, _)| chain.is_leaf(state)) {
                reached[leaf] += node.total;
                if node.best > end.2 {
                    end = (step, leaf, node.best);
                }
            }
        }

        let (steps, leaf, path_probability) = end;
        let mut path = vec![leaf; steps + 1];
        (0..steps).rev().for_each(|step| path[step] = nodes[(step + 1) * states + path[step + 1]].parent);
        let probability = reached.iter().sum::<f64>().min(1.0);
        let mut leaves: Vec<_> = reached.into_iter().enumerate().filter(|(_, chance)| *chance > 0.0).collect();
        leaves.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { probability, leaves, path, path_probability }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::chain::Origin, *};

    /// Walks every path apart, as the paper draws them: the sum over the leaves, and the likeliest leaf.
    fn walk(chain: &Chain, memory: &Memory, from: usize, left: usize) -> (f64, f64) {
        let (mut total, mut best, mut later) = (0.0, 0.0_f64, memory.clone());
        later.push(false);
        chain.branches(from, memory.cues(0), |to, chance| {
            let below = match (chain.is_leaf(to), left) {
                (true, _) => (1.0, 1.0),
                (false, 1) => (0.0, 0.0),
                (false, _) => walk(chain, &later, to, left - 1),
            };
            (total, best) = (total + chance * below.0, best.max(chance * below.1));
        });
        (total, best)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(48) })]

        #[test]
        fn merging_paths_changes_no_probability(visits in prop::collection::vec(0..5usize, 1..80), depth in 1..5usize) {
            let origin = |state: usize| Origin { leaf: state > 2, prior: 0.1, group: state / 3, opposite: 4 - state / 3 * 4 };
            let (mut chain, mut memory) = (Chain::new((0..5).map(origin).collect()), Memory::default());
            for step in visits.windows(2) {
                chain.learn(step[0], memory.cues(0), step[1]);
                memory.push(chain.is_leaf(step[1]));
            }
            let root = visits[visits.len() - 1];
            let mut sum = 0.0;
            chain.branches(root, memory.cues(0), |_, chance| sum += chance);
            prop_assert!((sum - 1.0).abs() < 1e-9);

            let (tree, (total, best)) = (Tree::grow(&chain, &memory, root, depth), walk(&chain, &memory, root, depth));
            prop_assert!((tree.probability - total).abs() < 1e-9 && (tree.path_probability - best).abs() < 1e-9);
            let mut along = 1.0;
            for (ahead, step) in tree.path.windows(2).enumerate() {
                chain.branches(step[0], memory.cues(ahead), |to, chance| along *= if to == step[1] { chance } else { 1.0 });
            }
            prop_assert!(tree.path[0] == root && (along - best).abs() < 1e-9);
        }
    }
}
