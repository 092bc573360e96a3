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
pub const SYNC: &str = "agent/sync";
/// Takes a [`ContainerId`] and gives the bytes of its model.
pub const MODEL: &str = "agent/model";

/// Where the leader is, and whom to trust there.
pub struct Leader {
    /// Its address.
    pub address: SocketAddr,
    /// The CA certificates, in PEM.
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

/// One container of one pod, or one log of one node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ContainerId {
    /// The pod's or node's uid.
    pub pod: String,
    /// The container's or log's name.
    pub name: String,
}

/// A log that nodes may have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeLog {
    /// The systemd journal.
    Journal,
    /// `auth.log` or `secure`.
    Auth,
    /// `syslog` or `messages`.
    Syslog,
}

impl NodeLog {
    /// Every one.
    pub const ALL: [Self; 3] = [Self::Journal, Self::Auth, Self::Syslog];

    /// Its name in a profile.
    pub fn name(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Auth => "auth",
            Self::Syslog => "syslog",
        }
    }
}

/// Where lines are found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Log {
    /// In this folder, below the kubelet's.
    Container(String),
    /// In one of the node's own logs.
    Node(NodeLog),
}

/// A place in a log. The operator keeps it for the agent, which alone knows what it means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position(pub u64, pub u64);

/// Where an agent that does not follow a log yet begins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Start {
    /// With its first line.
    Beginning,
    /// With the latest of the lines that are already there.
    Recent,
    /// With the next line.
    End,
    /// Where it was before it restarted.
    At(Position),
}

/// A log for an agent to follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// Which one.
    pub container: ContainerId,
    /// Where its lines are.
    pub log: Log,
    /// Where to begin.
    pub start: Start,
    /// Whether its program began to run so lately that it may still be starting up.
    #[serde(default)]
    pub is_young: bool,
    /// Whether no more lines will come.
    pub has_ended: bool,
    /// Whether its scores are ignored for now, as while a node boots.
    pub is_excused: bool,
    /// The version of the model to score with. Without one, the agent sends samples.
    pub model: Option<String>,
    /// When the leader that gives it began to lead.
    #[serde(default)]
    pub term: Timestamp,
}

/// What an agent saw of one container since its last report. Even an empty one says that the container is watched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Which one.
    pub container: ContainerId,
    /// How far it has read.
    pub position: Position,
    /// Whether it passed over lines.
    pub gap: bool,
    /// The version of the model that it scores with.
    pub model: Option<String>,
    /// Masked lines to learn from: all of them while there is no model, and afterwards trusted ones that are news to it.
    pub sample: Option<Sample>,
    /// The worst assessment.
    pub assessment: Option<Assessment>,
}
