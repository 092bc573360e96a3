//! The logs to follow, and which of what was learned is still of use.

use std::{collections::HashMap, sync::Arc};

use super::{
    member::Member,
    streams::{Card, Stream},
};
use crate::{
    cluster::protocol::{ContainerId, Log},
    domain::{TrustPolicy, Workload},
};

/// One log: a container's, in a covered namespace, or a node's.
pub struct Target {
    pub member: Member,
    pub log: Log,
    pub stream: Arc<Stream>,
    pub policy: TrustPolicy,
    pub model: Option<Arc<Card>>,
    /// Whether its lines may be learned as normal.
    pub teaches: bool,
}

impl Target {
    pub fn id(&self) -> ContainerId {
        ContainerId { pod: self.member.uid().into(), name: self.stream.container.clone() }
    }

    /// The node whose agent reads it.
    pub fn host(&self) -> &str {
        self.member.host().unwrap_or_default()
    }

    pub fn version(&self) -> Option<&str> {
        self.model.as_ref().map(|card| card.version.as_str())
    }
}

/// For each container of each workload: the streams that run, and whether each has a model.
pub struct Running<'a>(HashMap<(&'a Workload, &'a str), HashMap<&'a Stream, bool>>);

impl<'a> Running<'a> {
    pub fn new(targets: &'a [Target]) -> Self {
        let mut running: HashMap<_, HashMap<_, _>> = HashMap::new();
        for Target { stream, model, .. } in targets {
            running
                .entry((&stream.workload, stream.container.as_str()))
                .or_default()
                .insert(&**stream, model.is_some());
        }
        Self(running)
    }

    fn beside<'b>(&'b self, stream: &'b Stream) -> Option<&'b HashMap<&'b Stream, bool>> {
        self.0.get(&(&stream.workload, stream.container.as_str()))
    }

    /// Whether some pod or node runs the stream's container now, in any way.
    pub fn has(&self, stream: &Stream) -> bool {
        self.beside(stream).is_some()
    }

    /// Whether only other streams of the container run now.
    pub fn has_replaced(&self, stream: &Stream) -> bool {
        self.beside(stream).is_some_and(|streams| !streams.contains_key(stream))
    }

    /// Whether they have also been learned, so that none needs the stream's model to start from.
    pub fn has_outgrown(&self, stream: &Stream) -> bool {
        self.has_replaced(stream) && self.beside(stream).is_some_and(|streams| streams.values().all(|&learned| learned))
    }
}
