//! Which logs share a model, and when a rollout calls for a new one.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Launch,
    domain::{Period, TrustScore, Workload},
};

/// An image whose settings have changed too fast to be learned for this many learning periods gets one model for all.
const RESTLESS_PERIODS: u32 = 24;

/// What one model describes: a container of a workload, or a log of a node pool, under one image. Replicas share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stream {
    pub workload: Workload,
    pub container: String,
    pub image: String,
    /// That of the first pod that was seen. Without one, it is the stream of every launch of the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
}

/// What is known of a stream's stored model without fetching it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub stream: Arc<Stream>,
    pub templates: usize,
    pub events: usize,
    pub threshold: TrustScore,
    pub trained: Timestamp,
    /// Whether it was learned from too few lines to be strict, and is to be learned again from more.
    #[serde(default)]
    pub is_provisional: bool,
    /// Its ConfigMap's resource version.
    #[serde(skip)]
    pub version: String,
}

/// The card of every stream that has a model.
pub type Cards = BTreeMap<Arc<Stream>, Arc<Card>>;

/// Why a log belongs to a stream of its image, the best reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Revision,
    Settings,
    Image,
}

impl Stream {
    fn of_any_launch(&self) -> Self {
        Self { launch: None, ..self.clone() }
    }

    fn likeness(&self, launch: Option<&Launch>) -> Option<Likeness> {
        match self.launch.as_ref().zip(launch) {
            Some((ours, other)) if ours.revision == other.revision => Some(Likeness::Revision),
            Some((ours, other)) => (ours.settings == other.settings).then_some(Likeness::Settings),
            None => Some(Likeness::Image),
        }
    }

    /// The entries of `streams` for this one's container and image.
    fn kin<'a, T>(&'a self, streams: &'a BTreeMap<Arc<Self>, T>) -> impl Iterator<Item = (&'a Arc<Self>, &'a T)> {
        let image = |it: &'a Self| (&it.workload, &it.container, &it.image);
        streams.range(self.of_any_launch()..).take_while(move |(other, _)| image(other) == image(self))
    }
}

/// The streams that have no model yet, each with the time since which its image has been waiting for one.
#[derive(Default)]
pub struct Unlearned(BTreeMap<Arc<Stream>, Timestamp>);

impl Unlearned {
    /// The stream of a log that would begin `own`, which it does only if no known one is like it.
    ///
    /// A pod that `is_blamed` by a finding begins none for new settings. Otherwise a change to one variable would end
    /// the scoring that upholds the finding, and have its cause learned as normal.
    pub fn settle(
        &mut self,
        own: Stream,
        models: &Cards,
        is_blamed: bool,
        learn_for: Period,
        now: Timestamp,
    ) -> Arc<Stream> {
        let known = own.kin(models).map(|(stream, _)| stream).chain(own.kin(&self.0).map(|(stream, _)| stream));
        let alike = known.filter_map(|stream| Some((stream.likeness(own.launch.as_ref())?, stream)));
        let latest = || own.kin(models).max_by_key(|(_, card)| card.trained).filter(|_| is_blamed);
        if let Some(stream) = alike.min_by(|a, b| a.0.cmp(&b.0)).map(|it| it.1).or_else(|| Some(latest()?.0)) {
            return stream.clone();
        }
        let since = own.kin(&self.0).map(|(_, since)| *since).min().unwrap_or(now);
        let is_restless = learn_for.times(RESTLESS_PERIODS).after(since) < now;
        let stream = Arc::new(if is_restless { own.of_any_launch() } else { own });
        self.0.insert(stream.clone(), since);
        stream
    }

    pub fn retain(&mut self, is_waiting: impl Fn(&Stream) -> bool) {
        self.0.retain(|stream, _| is_waiting(stream));
    }
}
