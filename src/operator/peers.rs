//! Keeps the replicas' histories alike: each tells the others what it decided, and a new one copies from an old one.

mod outbox;

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use outbox::Outbox;
use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{sleep, timeout},
};
use warp::{Filter, Reply};

use super::{Operator, Options};
use crate::{
    cluster::{Authority, Phase, Token, names, serve},
    domain::Agent,
    engine::History,
    webhook::access::Note,
};

const BATCH: usize = 8192;
/// Lets a burst gather into one call.
const GATHER: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);

pub struct Peers {
    operator: Arc<Operator>,
    authority: Authority,
    token: Token,
    own_name: String,
    port: u16,
    outbox: Arc<Mutex<Outbox>>,
}

impl Peers {
    pub fn new(operator: Arc<Operator>, authority: &Authority, options: &Options) -> Arc<Self> {
        let (authority, token) = (authority.clone(), authority.token("peer"));
        let (own_name, port) = (options.pod_name.clone(), options.listen.port());
        Arc::new(Self { operator, authority, token, own_name, port, outbox: Arc::default() })
    }

    /// Copies the history of a running replica, which is newer than the checkpoint.
    pub async fn catch_up(&self) {
        for address in self.others().into_values().flatten() {
            match self.copy(address).await {
                Ok(()) => return tracing::info!(%address, "copied the access history from another replica"),
                Err(error) => tracing::info!(error = format!("{error:#}"), "another replica has no history to give"),
            }
        }
    }

    async fn copy(&self, address: SocketAddr) -> anyhow::Result<()> {
        let body = self.authority.link().post(address, "peer/history", &self.token.expose(), &self.own_name).await?;
        let mut history = self.operator.context.desk.history.write();
        Ok(postcard::from_bytes::<Vec<&[u8]>>(&body)?.into_iter().try_for_each(|shard| history.import(shard))?)
    }

    /// Passes on what this replica's webhook decides. Each replica has its own task, so a dead one delays no other.
    pub async fn share(self: &Arc<Self>, mut noted: mpsc::Receiver<Note>) {
        let mut calls = HashMap::<String, JoinHandle<()>>::new();
        loop {
            let mut notes = Vec::new();
            _ = timeout(RETRY, noted.recv_many(&mut notes, BATCH)).await;
            let others = self.others();
            let notes = notes.iter().filter(|_| !others.is_empty()).filter_map(|note| to_raw_value(note).ok());
            self.outbox.lock().add(others.keys(), notes.map(Arc::from));

            calls.retain(|_, call| !call.is_finished());
            for (name, address) in others.into_iter().filter_map(|(name, address)| Some((name, address?))) {
                calls.entry(name.clone()).or_insert_with(|| tokio::spawn(self.clone().tell(name, address)));
            }
            sleep(GATHER).await;
        }
    }

    async fn tell(self: Arc<Self>, name: String, address: SocketAddr) {
        let owed = || self.outbox.lock().owed(&name);
        while let Some((notes, until)) = owed() {
            if let Err(error) = self.authority.link().post(address, "peer/notes", &self.token.expose(), &notes).await {
                tracing::debug!(error = format!("{error:#}"), "another replica does not answer");
                return sleep(RETRY).await;
            }
            self.outbox.lock().heard(&name, until);
        }
    }

    pub fn routes(&self) -> serve::Routes {
        let peer = warp::path("peer").and(serve::holder_of(self.token.clone()));

        let (operator, outbox) = (self.operator.clone(), self.outbox.clone());
        let history = warp::path!("history").and(serve::body()).map(move |asker: Bytes| {
            outbox.lock().copied(serde_json::from_slice(&asker).unwrap_or_default());
            let shards: Vec<_> =
                (0..History::SHARDS).map(|shard| operator.context.desk.history.read().export(shard)).collect();
            postcard::to_stdvec(&shards).expect("bytes serialise").into_response()
        });
        let operator = self.operator.clone();
        let notes = warp::path!("notes").and(serve::body()).map(move |body: Bytes| {
            let notes: Vec<&RawValue> = match serde_json::from_slice(&body) {
                Ok(notes) => notes,
                Err(error) => return serve::failure(StatusCode::BAD_REQUEST, error),
            };
            // During an upgrade, a kind of note that this version does not know must not hold up the rest.
            let known = notes.iter().filter_map(|note| serde_json::from_str(note.get()).ok());
            known.for_each(|note| operator.context.desk.hear(&note));
            StatusCode::NO_CONTENT.into_response()
        });
        peer.and(history.or(notes).unify()).boxed()
    }

    /// By pod name. One that is starting may have copied the history before its address is known.
    fn others(&self) -> HashMap<String, Option<SocketAddr>> {
        let account = Agent::service_account_name(&self.operator.process.namespace, names::OPERATOR);
        let pods = self.operator.context.pods.in_namespace(&self.operator.process.namespace);
        let replicas = pods.iter().filter(|pod| pod.service_account == account && pod.phase != Phase::Finished);
        let address = |ip: &String| Some(SocketAddr::new(ip.parse().ok()?, self.port));
        let others = replicas.filter(|pod| pod.name != self.own_name);
        others.map(|pod| (pod.name.clone(), pod.ip.as_ref().and_then(address))).collect()
    }
}
