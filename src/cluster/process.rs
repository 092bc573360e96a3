//! What the operator, the agent and the extender all do: log, reach the API server, show their health, and stop.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use http::StatusCode;
use kube::Client;
use prometheus::{TextEncoder, core::Collector};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Interval, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;
use warp::{Filter, Reply};

use super::{cache::WATCH_SECONDS, serve};
use crate::ml;

/// A call that gets no byte for this long has lost its API server. A quiet watch ends sooner.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);

/// One running Wardkeep process.
pub struct Process {
    /// The API server.
    pub client: Client,
    /// Wardkeep's own namespace.
    pub namespace: String,
    /// The pod's address.
    pub ip: IpAddr,
    /// Cancelled by SIGTERM or SIGINT.
    pub stop: CancellationToken,
    ready: Arc<AtomicBool>,
}

impl Process {
    /// Starts JSON logs on standard error, and `/metrics`, `/healthz` and `/readyz` on `metrics`.
    pub async fn start(namespace: String, ip: IpAddr, metrics: SocketAddr) -> anyhow::Result<Self> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
        // kube would warn with the whole of a response that it cannot read, and a pod's variables may be passwords.
        let filter = filter.add_directive("kube_client::client=error".parse()?);
        tracing_subscriber::fmt()
            .json()
            .flatten_event(true)
            .with_env_filter(filter)
            .with_writer(std::io::stderr)
            .init();
        tracing::info!(version = env!("CARGO_PKG_VERSION"), backend = ml::runtime::backend()?, "starting");

        let stop = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                stop.cancel();
            });
        }

        let ready = Arc::new(AtomicBool::new(false));
        let readiness = warp::path!("readyz").map({
            let ready = ready.clone();
            move || if ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        });
        let scrape = warp::path!("metrics").map(|| match TextEncoder::new().encode_to_string(&prometheus::gather()) {
            Ok(text) => warp::reply::with_header(text, "content-type", prometheus::TEXT_FORMAT).into_response(),
            Err(error) => serve::failure(StatusCode::INTERNAL_SERVER_ERROR, error),
        });
        let routes = scrape.or(readiness).or(warp::path!("healthz").map(warp::reply));
        tokio::spawn(serve::plain(serve::listen(metrics, ip).await?, routes.map(Reply::into_response).boxed()));

        let mut config = kube::Config::infer().await.context("cannot configure a Kubernetes client")?;
        (config.read_timeout, config.reset_reader_on_write) = (Some(SILENCE), true);
        Ok(Self { client: config.try_into()?, namespace, ip, stop, ready })
    }

    /// From now on `/readyz` succeeds.
    pub fn ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
        tracing::info!("ready");
    }
}

/// Adds a metric to `/metrics`.
///
/// # Panics
/// If its name is malformed or taken, which is a bug.
pub fn metric<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a metric is well formed");
    prometheus::register(Box::new(metric.clone())).expect("a metric is registered once");
    metric
}

/// Ticks at once and then every `period`, with no burst after a delay.
pub fn every(period: Duration) -> Interval {
    let mut interval = tokio::time::interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}
