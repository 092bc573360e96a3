//! Serves warp routes, in plain or over TLS.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use bytes::Bytes;
use http::StatusCode;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto::Builder, graceful::GracefulShutdown},
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use warp::{
    Filter, Rejection, Reply,
    filters::BoxedFilter,
    reply::{Response, with_status},
};

use super::Token;

/// The largest request body. A review holds an object twice, and the API server takes 3 MiB for one.
const BODY_LIMIT: u64 = 16 << 20;
const HANDSHAKE: Duration = Duration::from_secs(10);
const DRAIN: Duration = Duration::from_secs(5);

/// A set of routes.
pub type Routes = BoxedFilter<(Response,)>;

/// Binds `address`. In a pod whose address is IPv6, 0.0.0.0 stands for every IPv6 address.
pub async fn listen(mut address: SocketAddr, pod_ip: IpAddr) -> anyhow::Result<TcpListener> {
    if address.ip().is_unspecified() && pod_ip.is_ipv6() {
        address.set_ip(Ipv6Addr::UNSPECIFIED.into());
    }
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// The body of a POST. A longer one than the limit is refused unread.
pub fn body() -> impl Filter<Extract = (Bytes,), Error = Rejection> + Copy {
    warp::post().and(warp::body::content_length_limit(BODY_LIMIT)).and(warp::body::bytes())
}

/// The bearer token of a request.
pub fn bearer() -> impl Filter<Extract = (String,), Error = Rejection> + Copy {
    warp::header("authorization").map(|value: String| value.trim_start_matches("Bearer ").to_owned())
}

/// Passes a request whose bearer token is `token`. To any other, the route is not there.
pub fn holder_of(token: Token) -> impl Filter<Extract = (), Error = Rejection> + Clone {
    let check =
        move |offered: String| std::future::ready(token.admits(&offered).then_some(()).ok_or_else(warp::reject));
    bearer().and_then(check).untuple_one()
}

/// A rejection that the caller is told of, by [`explain`].
#[derive(Clone, Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl warp::reject::Reject for Refusal {}

/// Recovers from a [`Refusal`].
pub async fn explain(rejection: Rejection) -> Result<Response, Rejection> {
    rejection.find().cloned().map(|Refusal(status, why)| failure(status, why)).ok_or(rejection)
}

/// An answer that says why a request failed.
pub fn failure(status: StatusCode, why: impl ToString) -> Response {
    with_status(why.to_string(), status).into_response()
}

/// Serves over TLS until `stop`, then lets running requests finish.
pub async fn tls(listener: TcpListener, config: Arc<ServerConfig>, routes: Routes, stop: CancellationToken) {
    let (acceptor, connections) = (TlsAcceptor::from(config), GracefulShutdown::new());
    let service = TowerToHyperService::new(warp::service(routes));
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        _ = socket.set_nodelay(true);
        let (handshake, service, watcher) = (acceptor.accept(socket), service.clone(), connections.watcher());
        tokio::spawn(async move {
            let Ok(Ok(stream)) = timeout(HANDSHAKE, handshake).await else { return };
            let mut http = Builder::new(TokioExecutor::new());
            http.http1().timer(TokioTimer::new());
            if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
                tracing::debug!(%error, "a connection broke");
            }
        });
    }
    drop(listener);
    _ = timeout(DRAIN, connections.shutdown()).await;
}
