//! Keeps the replicas' histories alike: each tells the others what it decided, and a new one copies from an old one.

use std::{net::SocketAddr, sync::Arc};

use bytes::Bytes;
use futures::future::join_all;
use http::StatusCode;
use tokio::sync::mpsc;
use warp::{Filter, Reply};

use super::{Operator, Options};
use crate::{
    cluster::{Authority, Link, Phase, Token, names, serve},
    domain::Agent,
    engine::History,
    webhook::Note,
};

const BATCH: usize = 512;

pub struct Peers {
    operator: Arc<Operator>,
    link: Link,
    token: Token,
    own_name: String,
    port: u16,
}

impl Peers {
    pub fn new(operator: Arc<Operator>, authority: &Authority, options: &Options) -> anyhow::Result<Self> {
        let link = Link::new(&operator.process.namespace, authority.certificate())?;
        let (own_name, port) = (options.pod_name.clone(), options.listen.port());
        Ok(Self { operator, link, token: authority.token("peer"), own_name, port })
    }

    /// Copies the history of a running replica, which is newer than the checkpoint.
    pub async fn catch_up(&self) {
        for address in self.addresses() {
            match self.copy(address).await {
                Ok(()) => return tracing::info!(%address, "copied the access history from another replica"),
                Err(error) => tracing::info!(error = format!("{error:#}"), "another replica has no history to give"),
            }
        }
    }

    async fn copy(&self, address: SocketAddr) -> anyhow::Result<()> {
        let body = self.link.post(address, "peer/history", self.token.expose(), &()).await?;
        let mut history = self.operator.context.history.write();
        Ok(postcard::from_bytes::<Vec<&[u8]>>(&body)?.into_iter().try_for_each(|shard| history.import(shard))?)
    }

    /// Passes on what this replica's webhook decides.
    pub async fn share(&self, mut noted: mpsc::Receiver<Note>) {
        let mut notes = Vec::new();
        while noted.recv_many(&mut notes, BATCH).await > 0 {
            self.operator.denials.lock().extend(notes.iter().filter_map(|note| note.denial.clone()));
            let posts =
                self.addresses().into_iter().map(|to| self.link.post(to, "peer/notes", self.token.expose(), &notes));
            for error in join_all(posts).await.into_iter().filter_map(Result::err) {
                tracing::warn!(error = format!("{error:#}"), "another replica missed some history");
            }
            notes.clear();
            // Lets a burst gather into one call.
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    pub fn routes(&self) -> serve::Routes {
        let token = self.token.clone();
        let check =
            move |offered: String| std::future::ready(token.admits(&offered).then_some(()).ok_or_else(warp::reject));
        let peer = warp::path("peer").and(serve::bearer().and_then(check).untuple_one());

        let operator = self.operator.clone();
        let history = warp::path!("history").map(move || {
            let shards: Vec<_> =
                (0..History::SHARDS).map(|shard| operator.context.history.read().export(shard)).collect();
            postcard::to_stdvec(&shards).expect("bytes serialise").into_response()
        });
        let operator = self.operator.clone();
        let notes = warp::path!("notes").and(serve::body()).map(move |body: Bytes| {
            let notes: Vec<Note> = match serde_json::from_slice(&body) {
                Ok(notes) => notes,
                Err(error) => return serve::failure(StatusCode::BAD_REQUEST, error),
            };
            for Note { observation, denial } in notes {
                observation.inspect(|observation| operator.context.history.write().record(observation));
                operator.denials.lock().extend(denial);
            }
            StatusCode::NO_CONTENT.into_response()
        });
        peer.and(history.or(notes).unify()).boxed()
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        let account = Agent::service_account_name(&self.operator.process.namespace, names::OPERATOR);
        let pods = self.operator.context.pods.in_namespace(&self.operator.process.namespace);
        let replicas = pods.iter().filter(|pod| pod.service_account == account && pod.phase == Phase::Running);
        let others = replicas.filter(|pod| pod.name != self.own_name);
        others.filter_map(|pod| Some(SocketAddr::new(pod.ip.as_ref()?.parse().ok()?, self.port))).collect()
    }
}
