//! Serves a trained network from its ONNX file.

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

/// A placement model could not be loaded or run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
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
        Self::load(include_bytes!("../../models/placement.onnx"))
    }

    /// Loads what [`train`](super::train) made.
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
        let [scores] = self.0.run(&[nodes, Input::Floats(&[1, CONTEXT], &features.context)], [SCORES])?;
        let sound = scores.len() == features.nodes.len() && scores.iter().all(|score| score.is_finite());
        if sound { Ok(scores) } else { Err(Error::Damaged) }
    }
}
