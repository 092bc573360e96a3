//! A line to the leading operator, for those who show it a ServiceAccount token.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use serde::Serialize;

use super::{Link, names, protocol::Leader};

/// Follows the leader from replica to replica.
pub struct Uplink {
    maps: Api<ConfigMap>,
    namespace: String,
    token_file: PathBuf,
    address: Option<SocketAddr>,
    /// Dropped on any failure, so that the next call looks the leader up again.
    leader: Option<(SocketAddr, Link)>,
}

impl Uplink {
    /// For the operator in `namespace`. `token_file` holds a token for the audience `wardkeep`.
    pub fn new(client: &Client, namespace: &str, token_file: PathBuf) -> Self {
        let maps = Api::namespaced(client.clone(), namespace);
        Self { maps, namespace: namespace.into(), token_file, address: None, leader: None }
    }

    /// Calls `address`, if there is one, instead of the leader's pod.
    pub fn through(self, address: Option<SocketAddr>) -> Self {
        Self { address, ..self }
    }

    /// Posts `body` as JSON, and returns the body of a successful answer.
    pub async fn post(&mut self, path: &str, body: &impl Serialize) -> anyhow::Result<Bytes> {
        // The kubelet renews the token in place.
        let token = tokio::fs::read_to_string(&self.token_file).await;
        let token = token.with_context(|| format!("cannot read {}", self.token_file.display()))?;
        let (address, link) = match self.leader.take() {
            Some(leader) => leader,
            None => {
                let found = tokio::time::timeout(Link::TIMEOUT, self.maps.get(names::LEADER)).await;
                let leader = Leader::try_from(found.context("the API server does not answer")??)?;
                (self.address.unwrap_or(leader.address), Link::new(&self.namespace, &leader.authority)?)
            }
        };
        let answer = link.post(address, path, token.trim(), body).await?;
        self.leader = Some((address, link));
        Ok(answer)
    }
}
