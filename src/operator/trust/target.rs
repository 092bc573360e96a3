//! The logs to follow, and which of what was learned is still of use.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;

use super::models::{Card, Stream};
use crate::{
    cluster::{
        PodView,
        protocol::{ContainerId, Log},
    },
    domain::{TrustPolicy, Workload},
};

/// One log: a container's, in a covered namespace, or a node's.
pub struct Target {
    /// The pod, or the node in a pod's shape. Its workload gets the findings.
    pub pod: Arc<PodView>,
    pub log: Log,
    pub stream: Stream,
    pub policy: TrustPolicy,
    pub model: Option<Arc<Card>>,
    /// Until then it is starting or stopping, which is seldom in its training data, and is not scored.
    pub excused_until: Timestamp,
}

impl Target {
    pub fn id(&self) -> ContainerId {
        ContainerId { pod: self.pod.uid.clone(), name: self.stream.container.clone() }
    }

    pub fn version(&self) -> Option<&str> {
        self.model.as_ref().map(|card| card.version.as_str())
    }
}

/// For each container of each workload: the images that run, and whether each has a model.
pub struct Running(HashMap<(Workload, String), HashMap<String, bool>>);

impl Running {
    pub fn new(targets: &[Target]) -> Self {
        let mut running: HashMap<_, HashMap<_, _>> = HashMap::new();
        for Target { stream, model, .. } in targets {
            let images = running.entry((stream.workload.clone(), stream.container.clone())).or_default();
            images.insert(stream.image.clone(), model.is_some());
        }
        Self(running)
    }

    fn images(&self, stream: &Stream) -> Option<&HashMap<String, bool>> {
        self.0.get(&(stream.workload.clone(), stream.container.clone()))
    }

    /// Whether some pod or node runs the stream's container now, with any image.
    pub fn has(&self, stream: &Stream) -> bool {
        self.images(stream).is_some()
    }

    /// Whether only other images run now.
    pub fn has_replaced(&self, stream: &Stream) -> bool {
        self.images(stream).is_some_and(|images| !images.contains_key(&stream.image))
    }

    /// Whether they have also been learned, so that none needs the stream's model to start from.
    pub fn has_outgrown(&self, stream: &Stream) -> bool {
        self.has_replaced(stream) && self.images(stream).is_some_and(|images| images.values().all(|&learned| learned))
    }
}
