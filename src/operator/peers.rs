//! Keeps the replicas' histories alike: each tells the others what it decided, and a new one copies from an old one.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::join_all;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::timeout};
use warp::{Filter, Reply};

use super::{Operator, Options};
use crate::{
    cluster::{Authority, Link, Phase, Token, names, serve},
    domain::Agent,
    engine::History,
    webhook::access::Note,
};

const BATCH: usize = 8192;
/// A replica that does not answer is owed at most this many notes, the latest.
const BACKLOG: usize = 8192;
const RETRY: Duration = Duration::from_secs(1);

pub struct Peers {
    operator: Arc<Operator>,
    link: Link,
    token: Token,
    own_name: String,
    port: u16,
    /// What each other replica has yet to hear, by pod name.
    owed: Arc<Mutex<HashMap<String, Vec<Note>>>>,
}

impl Peers {
    pub fn new(operator: Arc<Operator>, authority: &Authority, options: &Options) -> anyhow::Result<Self> {
        let link = Link::new(&operator.process.namespace, authority.certificate())?;
        let (own_name, port) = (options.pod_name.clone(), options.listen.port());
        Ok(Self { operator, link, token: authority.token("peer"), own_name, port, owed: Arc::default() })
    }

    /// Copies the history of a running replica, which is newer than the checkpoint.
    pub async fn catch_up(&self) {
        for address in self.others().into_values() {
            match self.copy(address).await {
                Ok(()) => return tracing::info!(%address, "copied the access history from another replica"),
                Err(error) => tracing::info!(error = format!("{error:#}"), "another replica has no history to give"),
            }
        }
    }

    async fn copy(&self, address: SocketAddr) -> anyhow::Result<()> {
        let body = self.link.post(address, "peer/history", self.token.expose(), &self.own_name).await?;
        let mut history = self.operator.context.desk.history.write();
        Ok(postcard::from_bytes::<Vec<&[u8]>>(&body)?.into_iter().try_for_each(|shard| history.import(shard))?)
    }

    /// Passes on what this replica's webhook decides.
    pub async fn share(&self, mut noted: mpsc::Receiver<Note>) {
        loop {
            let mut notes = Vec::new();
            _ = timeout(RETRY, noted.recv_many(&mut notes, BATCH)).await;

            let mut owed = std::mem::take(&mut *self.owed.lock());
            let tell = |(name, address)| {
                self.tell(address, [owed.remove(&name).unwrap_or_default(), notes.clone()].concat(), name)
            };
            join_all(self.others().into_iter().map(tell)).await;
            // Lets a burst gather into one call.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn tell(&self, address: SocketAddr, mut notes: Vec<Note>, name: String) {
        if !notes.is_empty()
            && let Err(error) = self.link.post(address, "peer/notes", self.token.expose(), &notes).await
        {
            tracing::debug!(error = format!("{error:#}"), owed = notes.len(), "another replica does not answer");
            self.owed.lock().insert(name, notes.split_off(notes.len().saturating_sub(BACKLOG)));
        }
    }

    pub fn routes(&self) -> serve::Routes {
        let peer = warp::path("peer").and(serve::holder_of(self.token.clone()));

        let (operator, owed) = (self.operator.clone(), self.owed.clone());
        let history = warp::path!("history").and(serve::body()).map(move |asker: Bytes| {
            // What it was owed is in the copy.
            owed.lock().remove(&serde_json::from_slice::<String>(&asker).unwrap_or_default());
            let shards: Vec<_> =
                (0..History::SHARDS).map(|shard| operator.context.desk.history.read().export(shard)).collect();
            postcard::to_stdvec(&shards).expect("bytes serialise").into_response()
        });
        let operator = self.operator.clone();
        let notes = warp::path!("notes").and(serve::body()).map(move |body: Bytes| {
            let notes: Vec<Note> = match serde_json::from_slice(&body) {
                Ok(notes) => notes,
                Err(error) => return serve::failure(StatusCode::BAD_REQUEST, error),
            };
            notes.iter().for_each(|note| operator.context.desk.hear(note));
            StatusCode::NO_CONTENT.into_response()
        });
        peer.and(history.or(notes).unify()).boxed()
    }

    fn others(&self) -> HashMap<String, SocketAddr> {
        let account = Agent::service_account_name(&self.operator.process.namespace, names::OPERATOR);
        let pods = self.operator.context.pods.in_namespace(&self.operator.process.namespace);
        let replicas = pods.iter().filter(|pod| pod.service_account == account && pod.phase == Phase::Running);
        let others = replicas.filter(|pod| pod.name != self.own_name);
        others
            .filter_map(|pod| Some((pod.name.clone(), SocketAddr::new(pod.ip.as_ref()?.parse().ok()?, self.port))))
            .collect()
    }
}
