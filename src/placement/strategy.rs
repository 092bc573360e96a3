//! The learned policy and the heuristics that it is compared with.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::{
    Error, Fleet, Outcome, Placement, Scorer, Trace,
    index::{Index, Member},
    replay::Replay,
};

/// A way to choose among the nodes that fit and that the replica rule allows. A tie goes to the first.
#[derive(Clone, Copy)]
pub enum Strategy<'a> {
    /// The node that the network scores highest.
    Learned(&'a Scorer),
    /// The node with the fewest pods of other tenants, and of those the fullest.
    Greedy,
    /// The emptiest node, as the default scheduler picks.
    Spread,
    /// The fullest node.
    Pack,
    /// Any node, from this seed.
    Random(u64),
}

impl Strategy<'_> {
    /// Replays `trace` on fixed nodes. Gives each pod's placement, or `None` if it is too large for every node.
    pub fn place(self, trace: &Trace) -> Result<Vec<Option<Placement>>, Error> {
        Ok(self.replay(trace, Fleet::Fixed)?.placements)
    }

    /// Replays `trace`.
    pub fn replay(self, trace: &Trace, fleet: Fleet) -> Result<Outcome, Error> {
        let mut rng = ChaCha8Rng::seed_from_u64(if let Self::Random(seed) = self { seed } else { 0 });
        let policy = |index: &Index, pod: &Member, nodes: &[usize], now| {
            Ok(match self {
                Self::Learned(scorer) => scorer.best(index, pod, nodes, now)?,
                Self::Greedy => greedy(index, pod, nodes),
                Self::Spread => least(nodes, |node| (fullness(index, node), index.node(node).used.pods)),
                Self::Pack => least(nodes, |node| -fullness(index, node)),
                Self::Random(_) => nodes[rng.random_range(..nodes.len())],
            })
        };
        Replay::new(trace, policy, fleet).run()
    }
}

pub(super) fn greedy(index: &Index, pod: &Member, nodes: &[usize]) -> usize {
    least(nodes, |node| (index.node(node).strangers(pod), -fullness(index, node)))
}

/// The sum of the requested shares of a node's CPU and memory.
fn fullness(index: &Index, node: usize) -> f64 {
    let node = index.node(node);
    let allocatable = node.allocatable.unwrap_or_default();
    node.used.cpu as f64 / allocatable.cpu.max(1) as f64 + node.used.memory as f64 / allocatable.memory.max(1) as f64
}

fn least<K: PartialOrd>(nodes: &[usize], key: impl Fn(usize) -> K) -> usize {
    let keyed = nodes.iter().map(|&node| (key(node), node));
    keyed.reduce(|least, next| if next.0 < least.0 { next } else { least }).expect("a replay offers a node").1
}
