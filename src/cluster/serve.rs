//! Serves warp routes, in plain or over TLS, within bounds on what callers can make it hold.

mod body;
mod refusal;
mod room;
mod visitors;

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
pub use body::body;
use futures::FutureExt;
use http::{HeaderValue, header::CONNECTION};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
    service::TowerToHyperService,
};
pub use refusal::{Refusal, explain, failure};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use visitors::{IDLE, Visitor, Visitors};
use warp::{Filter, Rejection, filters::BoxedFilter, reply::Response};

use super::Token;

/// The longest head of a request. Each agent's connection keeps a buffer that may grow to this size.
const HEAD_LIMIT: usize = 16 << 10;
/// What an HTTP/2 caller may send before any of it is read, and on how many streams.
const WINDOW: u32 = 256 << 10;
const STREAMS: u32 = 32;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// On stopping, busy callers have this long to be told to leave. The API server never retries a review, so closing a
/// connection just as it sends one would fail that request.
const FAREWELL: Duration = Duration::from_secs(1);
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

/// Serves plain HTTP/1 for as long as the process lives.
pub async fn plain(listener: TcpListener, routes: Routes) {
    accept(listener, routes, CancellationToken::new(), |socket| std::future::ready(Some((socket, false)))).await;
}

/// Serves over TLS until `stop`, then lets running requests finish.
pub async fn tls(listener: TcpListener, config: Arc<ServerConfig>, routes: Routes, stop: CancellationToken) {
    let acceptor = TlsAcceptor::from(config);
    let open = |socket| {
        // Boxed, or a connection's task would hold room for several copies of the TLS state.
        Box::pin(acceptor.accept(socket)).map(|stream| {
            let stream = Box::new(stream.ok()?);
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            Some((stream, is_http2))
        })
    };
    accept(listener, routes, stop, open).await;
}

/// `open` makes a stream of a socket, and tells whether it speaks HTTP/2.
async fn accept<F, S>(listener: TcpListener, routes: Routes, stop: CancellationToken, open: impl Fn(TcpStream) -> F)
where
    F: Future<Output = Option<(S, bool)>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (mut visitors, connections) = (Visitors::default(), GracefulShutdown::new());
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let (socket, from) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                // The likely cause is a lack of descriptors.
                sleep(Duration::from_millis(if visitors.dismiss_a_stranger() { 1 } else { 100 })).await;
                continue;
            }
        };
        _ = socket.set_nodelay(true);
        let (opening, routes, stop, watcher) = (open(socket), routes.clone(), stop.clone(), connections.watcher());
        visitors.receive(from.ip(), |visitor| async move {
            if let Ok(Some((stream, is_http2))) = timeout(HANDSHAKE, opening).await {
                converse(stream, is_http2, routes.map(move |it| depart(it, &visitor, &stop)).boxed(), watcher).await;
            }
        });
    }
    drop(listener);
    sleep(FAREWELL).await;
    _ = timeout(DRAIN, connections.shutdown()).await;
}

/// The last that is done with each response.
fn depart(mut response: Response, visitor: &Visitor, stop: &CancellationToken) -> Response {
    if response.status().is_success() {
        visitor.served();
    }
    if stop.is_cancelled() {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn converse<S>(stream: S, is_http2: bool, routes: Routes, watcher: Watcher)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let service = TowerToHyperService::new(warp::service(routes.recover(explain)));
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(HEAD_LIMIT).writev(false);
    http.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    http.http2().initial_connection_window_size(WINDOW).max_concurrent_streams(STREAMS);
    let http = if is_http2 { http.http2_only() } else { http.http1_only() };
    if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
        tracing::debug!(%error, "a connection broke");
    }
}
