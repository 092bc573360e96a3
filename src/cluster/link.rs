//! An HTTPS client for one operator replica, reached by address and verified by name.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{Request, header::AUTHORIZATION};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::Serialize;

use super::names;

/// Connections to operator replicas.
#[derive(Clone)]
pub struct Link(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Link {
    /// How long a call may take.
    pub const TIMEOUT: Duration = Duration::from_secs(5);

    /// Trusts only the operator of `namespace`, as vouched for by one of the PEM certificates in `bundle`.
    pub fn new(namespace: &str, bundle: &str) -> anyhow::Result<Self> {
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(
                ClientConfig::builder_with_provider(provider())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots(bundle.as_bytes())?)
                    .with_no_client_auth(),
            )
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(names::operator_host(namespace).try_into()?))
            .enable_http1()
            .build();
        Ok(Self(Client::builder(TokioExecutor::new()).build(connector)))
    }

    /// Posts `body` as JSON, and returns the body of a successful answer.
    pub async fn post(&self, to: SocketAddr, path: &str, token: &str, body: &impl Serialize) -> anyhow::Result<Bytes> {
        let request = Request::post(format!("https://{to}/{path}"))
            .header(AUTHORIZATION, format!("Bearer {token}"))
            .body(serde_json::to_vec(body)?.into())?;
        let exchange = async {
            let (head, body) = self.0.request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
            Ok(body)
        };
        let answer = tokio::time::timeout(Self::TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
        answer.with_context(|| format!("{path} at {to}"))
    }
}

/// The certificates in a PEM bundle.
pub(super) fn roots(bundle: &[u8]) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for root in CertificateDer::pem_slice_iter(bundle) {
        roots.add(root?)?;
    }
    ensure!(!roots.is_empty(), "there is no CA certificate");
    Ok(roots)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube's client already brings")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
