//! What an agent and the leading operator say to each other. The agent always asks.

use std::net::SocketAddr;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::names;
use crate::trust::{Assessment, Sample};

/// Takes a list of [`Report`] and gives the node's list of [`Assignment`].
pub const SYNC: &str = "sync";
/// Takes a [`ContainerId`] and gives the bytes of its model.
pub const MODEL: &str = "model";

/// Where the leader is, and whom to trust there.
pub struct Leader {
    /// Its address.
    pub address: SocketAddr,
    /// The CA certificate, in PEM.
    pub authority: String,
}

impl From<Leader> for ConfigMap {
    fn from(Leader { address, authority }: Leader) -> Self {
        Self {
            metadata: ObjectMeta { name: Some(names::LEADER.into()), ..ObjectMeta::default() },
            data: Some([("address".into(), address.to_string()), ("ca.crt".into(), authority)].into()),
            ..Self::default()
        }
    }
}

impl TryFrom<ConfigMap> for Leader {
    type Error = anyhow::Error;

    fn try_from(map: ConfigMap) -> anyhow::Result<Self> {
        let mut data = map.data.unwrap_or_default();
        let mut take = |key| data.remove(key).context("no operator leads yet");
        Ok(Self { address: take("address")?.parse()?, authority: take("ca.crt")? })
    }
}

/// One container of one pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContainerId {
    /// The pod's uid.
    pub pod: String,
    /// The container's name.
    pub name: String,
}

/// A container for an agent to follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// Which one.
    pub container: ContainerId,
    /// Its log folder, below the kubelet's.
    pub folder: String,
    /// Lines up to this time are dealt with, so that an agent that restarts neither repeats nor skips any.
    pub after: Timestamp,
    /// The version of the model to score with. Without one, the agent sends samples.
    pub model: Option<String>,
}

/// What an agent saw of one container since its last report. Even an empty one says that the container is watched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Which one.
    pub container: ContainerId,
    /// The time on the last line read.
    pub read_until: Timestamp,
    /// The version of the model that it scores with.
    pub model: Option<String>,
    /// Masked lines to learn from.
    pub sample: Option<Sample>,
    /// The worst assessment.
    pub assessment: Option<Assessment>,
}
