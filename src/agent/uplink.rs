//! The agent's line to the leading operator.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde::Serialize;

use crate::cluster::{
    Link, Process, names,
    protocol::{self, Assignment, ContainerId, Leader, Report},
};

pub struct Uplink {
    maps: Api<ConfigMap>,
    namespace: String,
    token_file: PathBuf,
    /// Dropped on any failure, so that the next call looks the leader up again.
    leader: Option<(SocketAddr, Link)>,
}

impl Uplink {
    pub fn new(Process { client, namespace, .. }: &Process, token_file: PathBuf) -> Self {
        Self {
            maps: Api::namespaced(client.clone(), namespace),
            namespace: namespace.clone(),
            token_file,
            leader: None,
        }
    }

    pub async fn sync(&mut self, reports: &[Report]) -> anyhow::Result<Vec<Assignment>> {
        Ok(serde_json::from_slice(&self.post(protocol::SYNC, &reports).await?)?)
    }

    pub async fn model(&mut self, container: &ContainerId) -> anyhow::Result<Bytes> {
        self.post(protocol::MODEL, container).await
    }

    async fn post(&mut self, path: &str, body: &impl Serialize) -> anyhow::Result<Bytes> {
        let (address, link) = match self.leader.take() {
            Some(leader) => leader,
            None => {
                let found = tokio::time::timeout(Link::TIMEOUT, self.maps.get(names::LEADER)).await;
                let leader = Leader::try_from(found.context("the API server does not answer")??)?;
                (leader.address, Link::new(&self.namespace, &leader.authority)?)
            }
        };
        // The kubelet renews the token in place.
        let token = tokio::fs::read_to_string(&self.token_file).await;
        let token = token.with_context(|| format!("cannot read {}", self.token_file.display()))?;
        let answer = link.post(address, &format!("agent/{path}"), token.trim(), body).await?;
        self.leader = Some((address, link));
        Ok(answer)
    }
}
