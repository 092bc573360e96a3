//! Serves a trained network from its ONNX file.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use jiff::Timestamp;

use super::{
    Cluster, Pod,
    features::{CONTEXT, Features, NODE},
    index::{Index, Member},
    network::{self, FORMAT, SCORES},
};
use crate::ml::{
    onnx::Model,
    runtime::{self, Input, Session},
};

/// The contents of the model that is built into the binary.
pub(super) const SHIPPED: &[u8] = include_bytes!("../../models/placement.onnx");
/// A model is a few KiB, so that anything past this is some other file.
const MAX_BYTES: u64 = 1 << 20;

/// A placement model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What is wrong with the file of this name.
    #[error("cannot load {0}")]
    File(String, #[source] Box<Self>),
    /// The file could not be read.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// Some other file.
    #[error("not a placement model; `wardkeep placement train` makes one")]
    NotAModel,
    /// Its features are not this version's.
    #[error("the model has format {0:?}, but this version of Wardkeep reads format {ours}; train it again", ours = FORMAT.1)]
    Format(String),
    /// It ran, but its weights or shapes are damaged.
    #[error("the model is damaged: it does not give each node a finite score")]
    Damaged,
    /// The back end failed.
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}

/// The learned policy.
pub struct Scorer(Session);

impl Scorer {
    /// The model that is built into the binary.
    pub fn shipped() -> Result<Self, Error> {
        Self::load(SHIPPED)
    }

    /// The model in a file, or without one the built-in model.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else { return Self::shipped() };
        let mut onnx = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut onnx));
        let loaded = read.map_err(Error::from).and_then(|_| Self::load(&onnx));
        loaded.map_err(|error| Error::File(path.display().to_string(), error.into()))
    }

    /// Loads what [`Course::train`](super::Course::train) made.
    pub fn load(onnx: &[u8]) -> Result<Self, Error> {
        match Model::from_bytes(onnx).map_err(|_| Error::NotAModel)?.metadata(FORMAT.0) {
            None => Err(Error::NotAModel),
            Some(format) if format != FORMAT.1 => Err(Error::Format(format.into())),
            Some(_) => Ok(Self(Session::load(onnx)?)),
        }
    }

    /// The place in `candidates` of the best node for `pod` under the replica rule; `None` if there are none.
    ///
    /// All candidates are taken to be feasible. One that `cluster` does not know counts as an empty node of mean size.
    pub fn choose(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        candidates: &[&str],
        now: Timestamp,
    ) -> Result<Option<usize>, Error> {
        if candidates.is_empty() {
            return Ok(None);
        }
        let (index, pod, nodes) = cluster.resolve(pod, candidates);
        let mut allowed = nodes.clone();
        index.keep_replicas_apart(&pod, &mut allowed);
        let best = self.best(index, &pod, &allowed, now.as_second())?;
        Ok(nodes.iter().position(|&node| node == best))
    }

    /// The best of `nodes`, of which there is at least one.
    pub(super) fn best(&self, index: &Index, pod: &Member, nodes: &[usize], now: i64) -> Result<usize, Error> {
        let mut features = Features::default();
        features.describe(index, pod, nodes, now);
        Ok(nodes[network::best(self.scores(&features)?.into_iter())])
    }

    pub(super) fn scores(&self, features: &Features) -> Result<Vec<f32>, Error> {
        let nodes = Input::Floats(&[features.nodes.len(), NODE], features.nodes.as_flattened());
        let [scores] = self
            .0
            .run(&[nodes, Input::Floats(&[1, CONTEXT], &features.context)], [(SCORES, &[features.nodes.len(), 1])])?;
        let sound = scores.len() == features.nodes.len() && scores.iter().all(|score| score.is_finite());
        if sound { Ok(scores) } else { Err(Error::Damaged) }
    }
}

#[cfg(test)]
mod tests {
    use rand::{
        RngExt, SeedableRng,
        rngs::ChaCha8Rng,
        seq::{IndexedRandom, SliceRandom},
    };

    use super::*;
    use crate::placement::{Fleet, PROBE_SECONDS, Resources, Strategy, generator, network::Network, replay::Replay};

    const NODES: [&str; 3] = ["x", "y", "z"];
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn pod(tenant: &str, workload: &str, cpu_milli: u64) -> Pod {
        let (workload, requests) =
            (format!("{tenant}/{workload}").into(), Resources { cpu_milli, memory_mib: cpu_milli });
        Pod { tenant: Some(tenant.into()), workload, requests, threat: 1.0 }
    }

    fn cluster_of(nodes: &[&str]) -> Cluster {
        let mut cluster = Cluster::default();
        nodes.iter().for_each(|node| cluster.set_node(node, Resources { cpu_milli: 2000, memory_mib: 24 << 10 }));
        cluster
    }

    /// Three nodes with a few pods anywhere, then six replicas each of two tenants. Gives the pairs that these add.
    fn burst(seed: u64, mut choose: impl FnMut(&Cluster, &Pod) -> usize) -> u64 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut cluster = cluster_of(&NODES);
        for id in 0..rng.random_range(0..=6) {
            let standing = pod(["a", "a", "b", "b", "c"].choose(&mut rng).unwrap(), &id.to_string(), 0);
            let since = NOW - jiff::SignedDuration::from_secs(rng.random_range(0..900));
            cluster.place(&format!("standing-{id}"), &standing, NODES.choose(&mut rng).unwrap(), since);
        }
        let (before, size) = (cluster.shared_pairs(), *[0, 10, 50].choose(&mut rng).unwrap());
        let mut replicas: Vec<_> = (0..12).map(|id| pod(["a", "b"][id / 6], "web", size)).collect();
        if rng.random() {
            replicas.shuffle(&mut rng);
        }
        for (id, replica) in replicas.iter().enumerate() {
            let node = NODES[choose(&cluster, replica)];
            cluster.place(&id.to_string(), replica, node, NOW);
        }
        cluster.shared_pairs() - before
    }

    #[test]
    fn a_burst_on_three_nodes_shares_clearly_less_than_an_even_spread() {
        let scorer = Scorer::shipped().unwrap();
        let mut ratios: Vec<_> = (0..1000)
            .map(|seed| {
                let steered = burst(seed, |cluster, pod| scorer.choose(cluster, pod, &NODES, NOW).unwrap().unwrap());
                let mut replicas = std::collections::HashMap::new();
                let even = burst(seed, |_, pod| {
                    *replicas.entry(pod.workload.clone()).and_modify(|it| *it += 1).or_insert(0) % 3
                });
                steered as f64 / even as f64
            })
            .collect();
        ratios.sort_by(f64::total_cmp);
        let (median, tail, worst) = (ratios[499], ratios[989], ratios[999]);
        println!("median {median:.2}, 99th percentile {tail:.2}, worst {worst:.2}");
        assert!(median <= 0.3 && tail <= 0.7);
    }

    #[test]
    fn tenants_with_nodes_to_spare_share_none() {
        let scorer = Scorer::shipped().unwrap();
        for seed in 0..60 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let (tenants, size) = (rng.random_range(2..=8), rng.random_range(0..=200));
            let names: Vec<_> = (0..4 * tenants).map(|node| node.to_string()).collect();
            let nodes: Vec<_> = names.iter().map(String::as_str).collect();
            let mut cluster = cluster_of(&nodes);
            for id in 0..5 * tenants {
                let pod = pod(&rng.random_range(0..tenants).to_string(), "web", size);
                let node = scorer.choose(&cluster, &pod, &nodes, NOW).unwrap().unwrap();
                cluster.place(&id.to_string(), &pod, nodes[node], NOW);
            }
            assert_eq!(cluster.shared_pairs(), 0, "seed {seed}");
        }
    }

    #[test]
    fn a_higher_threat_lowers_the_score_of_shared_nodes_only() {
        let scorer = Scorer::shipped().unwrap();
        let scores = |mine, theirs| {
            let mut cluster = cluster_of(&NODES);
            cluster.place("1", &Pod { threat: theirs, ..pod("b", "web", 10) }, "x", NOW);
            cluster.place("2", &pod("a", "db", 10), "y", NOW);
            let (index, pod, nodes) = cluster.resolve(&Pod { threat: mine, ..pod("a", "web", 10) }, &NODES);
            let mut features = Features::default();
            features.describe(index, &pod, &nodes, NOW.as_second());
            scorer.scores(&features).unwrap()
        };
        let plain = scores(1.0, 1.0);
        for raised in [scores(1.5, 1.0), scores(1.0, 1.5)] {
            assert!(raised[0] < plain[0] && raised[1..] == plain[1..], "{plain:?} {raised:?}");
        }
    }

    #[test]
    fn two_ordinary_neighbours_are_preferred_to_one_untrusted() {
        let scorer = Scorer::shipped().unwrap();
        let chosen = |threat| {
            let mut cluster = cluster_of(&NODES[..2]);
            cluster.place("1", &Pod { threat, ..pod("b", "web", 10) }, "x", NOW);
            ["2", "3"].iter().for_each(|id| cluster.place(id, &pod("c", "web", 10), "y", NOW));
            scorer.choose(&cluster, &pod("a", "web", 10), &NODES[..2], NOW).unwrap()
        };
        assert_eq!([chosen(1.0), chosen(4.0)], [Some(0), Some(1)]);
    }

    #[test]
    fn a_second_replica_goes_elsewhere_unless_nothing_else_fits() {
        let (scorer, mut cluster, web) = (Scorer::shipped().unwrap(), cluster_of(&NODES), pod("a", "web", 0));
        cluster.place("1", &web, "x", NOW);
        cluster.place("2", &pod("b", "web", 0), "y", NOW);
        let choose = |nodes: &[&str]| scorer.choose(&cluster, &web, nodes, NOW).unwrap();
        assert_eq!(
            [choose(&["x", "y"]), choose(&["x", "new"]), choose(&["x"]), choose(&[])],
            [Some(1), Some(1), Some(0), None]
        );
    }

    #[test]
    fn absurd_or_missing_figures_still_get_a_node() {
        let (scorer, mut cluster) = (Scorer::shipped().unwrap(), Cluster::default());
        for (id, (size, threat)) in [(0, f32::NAN), (u64::MAX, f32::INFINITY), (1, -1.0)].into_iter().enumerate() {
            for pod in [Pod { threat, ..pod(NODES[id], "web", size) }, Pod { tenant: None, ..pod("", "", size) }] {
                assert!(scorer.choose(&cluster, &pod, &NODES, NOW).unwrap().is_some());
                cluster.place(&pod.workload, &pod, NODES[id], [Timestamp::MAX, Timestamp::MIN][id % 2]);
            }
            cluster.set_node(NODES[id], Resources { cpu_milli: size, memory_mib: size });
        }
    }

    #[test]
    fn the_back_end_gives_exactly_the_scores_that_training_saw() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let network = Network::start(&mut rng).moved(&std::array::from_fn(|_| rng.random_range(-1.0..1.0)));
        let scorer = Scorer::load(&network.to_onnx().to_bytes()).unwrap();
        let (trace, mut features) = (generator::busy(&mut rng, 20), Features::default());
        let policy = |index: &Index, pod: &Member, nodes: &[usize], now| {
            features.describe(index, pod, nodes, now);
            assert_eq!(scorer.scores(&features)?, network.scores(&features).collect::<Vec<_>>());
            scorer.best(index, pod, nodes, now)
        };
        assert!(Replay::new(&trace, policy, Fleet::Fixed).run().unwrap().placements.len() > 100);
    }

    #[test]
    fn the_shipped_model_beats_greedy_on_workloads_that_it_never_saw() {
        let (scorer, mut rng) = (Scorer::shipped().unwrap(), ChaCha8Rng::seed_from_u64(99));
        let mut totals = [0.0; 2];
        for _ in 0..24 {
            let trace = generator::busy(&mut rng, 48);
            let exposure = |it: Strategy| trace.summary(&it.place(&trace).unwrap(), PROBE_SECONDS).exposure;
            let [learned, greedy] = [Strategy::Learned(&scorer), Strategy::Greedy].map(exposure);
            totals[0] += learned / (learned + greedy + 1.0);
            totals[1] += greedy / (learned + greedy + 1.0);
        }
        assert!(totals[0] < totals[1], "{totals:?}");
    }

    #[test]
    fn a_model_of_another_kind_or_version_is_refused() {
        let load = |model: &Model| Scorer::load(&model.to_bytes()).err();
        assert!(matches!(load(&Model::new("other")), Some(Error::NotAModel)));
        assert!(matches!(load(Model::new("placement").set_metadata(FORMAT.0, "99")), Some(Error::Format(_))));
    }
}
