//! A learned model, and its stored form: an ONNX file with everything but the network in its metadata.

use std::{borrow::Cow, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Corpus, Error, Sample,
    lstm::Network,
    predictor::Predictor,
    session,
    stream::{self, Heritage},
    text::Vocabulary,
    verdict::THRESHOLD,
};
use crate::{domain::TrustScore, ml::onnx};

/// Raise this when the stored form changes, and also when masking does: a vocabulary only fits the masker that made it.
pub const VERSION: u32 = 1;
const VERSION_KEY: &str = "wardkeep.trust.version";
const PROFILE_KEY: &str = "wardkeep.trust.profile";
const DIGEST_KEY: &str = "wardkeep.trust.sha256";

/// How one subject normally behaves.
pub struct Model {
    pub(super) predictor: Predictor,
    norms: Norms,
}

/// All of a model but its network, as it is stored.
#[derive(Serialize, Deserialize)]
struct Profile<'a> {
    lines: u64,
    batches: usize,
    vocabulary: Cow<'a, Vocabulary>,
    norms: Cow<'a, Norms>,
}

/// What is normal, beyond the order of events.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Norms {
    Stream(stream::Norms),
    Sessions(session::Norms),
}

/// What a model has learned, in figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// The kinds of line that it knows.
    pub templates: usize,
    /// The lines that it was learned from.
    pub events: usize,
    /// The batches that its first training took.
    pub batches: usize,
    /// Scores below this are the alarm.
    pub threshold: TrustScore,
}

/// Learns a model of the stream that `corpus` was sampled from.
///
/// After a rollout, `previous` is the old image's model. Training starts from its weights and its events are kept, so
/// that a rare line which only it saw is still no alarm.
pub fn learn(corpus: &Corpus, previous: Option<&Model>, seed: u64) -> Result<Model, Error> {
    let heritage =
        previous.map(|old| old.stream_norms().map(|norms| Heritage::of(&old.predictor, norms))).transpose()?;
    stream::learn(&corpus.shapes(), &corpus.runs(), heritage, seed).map(Model::of_stream)
}

impl Model {
    pub(super) fn of_stream((predictor, norms): (Predictor, stream::Norms)) -> Self {
        Self { predictor, norms: Norms::Stream(norms) }
    }

    pub(super) fn of_sessions((predictor, norms): (Predictor, session::Norms)) -> Self {
        Self { predictor, norms: Norms::Sessions(norms) }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// Only weights and metadata are taken from the file. The graph that runs is rebuilt from them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let graph = onnx::Model::from_bytes(bytes).map_err(|_| Error::NotAModel)?;
        let version = graph.metadata(VERSION_KEY).and_then(|it| it.parse().ok()).ok_or(Error::NotAModel)?;
        if version != VERSION {
            return Err(Error::Version(version));
        }
        let stored = graph.metadata(PROFILE_KEY).ok_or(Error::Damaged)?;
        let Profile { lines, batches, vocabulary, norms } = serde_json::from_str(stored).map_err(|_| Error::Damaged)?;
        let events = vocabulary.len();
        let network = Network::from_graph(&graph, events).ok_or(Error::Damaged)?;
        let fits = match &*norms {
            Norms::Stream(norms) => norms.fit(events),
            Norms::Sessions(norms) => norms.fit(events),
        };
        let intact = graph.metadata(DIGEST_KEY) == Some(&digest(&network.graph(), stored));
        let predictor = Predictor { vocabulary: vocabulary.into_owned(), network, lines, batches };
        if fits && intact { Ok(Self { predictor, norms: norms.into_owned() }) } else { Err(Error::Damaged) }
    }

    /// The contents of its `.onnx` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Predictor { ref vocabulary, ref network, lines, batches } = self.predictor;
        let mut graph = network.graph();
        let profile =
            Profile { lines, batches, vocabulary: Cow::Borrowed(vocabulary), norms: Cow::Borrowed(&self.norms) };
        let profile = serde_json::to_string(&profile).expect("a profile has only strings for keys");
        let digest = digest(&graph, &profile);
        graph.set_metadata(VERSION_KEY, VERSION.to_string()).set_metadata(PROFILE_KEY, profile);
        graph.set_metadata(DIGEST_KEY, digest).to_bytes()
    }

    /// What it has learned, in figures.
    pub fn summary(&self) -> Summary {
        let events = self.predictor.lines.try_into().unwrap_or(usize::MAX);
        let (templates, batches) = (self.predictor.vocabulary.len(), self.predictor.batches);
        Summary { templates, events, batches, threshold: THRESHOLD.into() }
    }

    /// Whether it was learned from named events rather than from text.
    pub fn knows_names(&self) -> bool {
        self.predictor.vocabulary.len() > 0 && self.predictor.vocabulary.shape(0).starts_with('#')
    }

    /// Whether it is of a stream that had shown too little of itself, and is lenient for that.
    pub fn is_provisional(&self) -> bool {
        self.stream_norms().is_ok_and(stream::Norms::is_provisional)
    }

    /// This model, trained further so that what `windows` show is normal too.
    pub fn accept(&self, windows: &[Sample], seed: u64) -> Result<Self, Error> {
        stream::accept(&self.predictor, self.stream_norms()?, windows, seed).map(Self::of_stream)
    }

    /// This model with what recurs in `drift`, or nothing if that would change nothing.
    ///
    /// `drift` holds what [`Monitor::take_drift`](super::Monitor::take_drift) gave over an hour or more.
    pub fn follow(&self, drift: &Corpus, seed: u64) -> Result<Option<Self>, Error> {
        let followed = stream::follow(&self.predictor, self.stream_norms()?, &drift.shapes(), &drift.runs(), seed)?;
        Ok(followed.map(Self::of_stream))
    }

    pub(super) fn stream_norms(&self) -> Result<&stream::Norms, Error> {
        match &self.norms {
            Norms::Stream(norms) => Ok(norms),
            Norms::Sessions(_) => Err(Error::NeedsSessions),
        }
    }

    pub(super) fn session_norms(&self) -> Result<&session::Norms, Error> {
        match &self.norms {
            Norms::Sessions(norms) => Ok(norms),
            Norms::Stream(_) => Err(Error::NeedsStream),
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.summary()).finish()
    }
}

fn digest(graph: &onnx::Model, profile: &str) -> String {
    BASE64_STANDARD.encode(Sha256::new().chain_update(graph.to_bytes()).chain_update(profile).finalize())
}
