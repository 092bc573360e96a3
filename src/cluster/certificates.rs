//! Wardkeep's own certificate authority, shared by the operator's replicas through one Secret.
//!
//! Each replica signs a serving certificate for itself when it starts; that key never leaves its memory.

use std::{fmt, sync::Arc};

use anyhow::Context;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::PrivateKeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use sha2::{Digest, Sha256};

use super::{Issued, names};

const CERTIFICATE: &str = "ca.crt";
const KEY: &str = "ca.key";

/// A CA certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Authority {
    certificate: String,
    key: String,
}

impl Authority {
    /// A new authority. It has rcgen's default validity, which never ends: its key sits beside it in the Secret, so an
    /// expiry would protect nothing, and could stop admission.
    pub fn generate() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Wardkeep CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// The authority in `secret`, if it has one.
    pub fn stored_in(secret: &Secret) -> Option<Self> {
        let text = |key| Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned());
        Some(Self { certificate: text(CERTIFICATE)?, key: text(KEY)? })
    }

    /// The authority in the Secret, which is given `self` if it has none. Of racing replicas, one wins and all agree.
    pub async fn agree(&self, secrets: &Api<Secret>) -> kube::Result<Self> {
        loop {
            let mut secret = secrets.get(names::AUTHORITY).await?;
            if let Some(stored) = Self::stored_in(&secret) {
                return Ok(stored);
            }
            let data = secret.data.get_or_insert_default();
            data.insert(CERTIFICATE.into(), ByteString(self.certificate.clone().into()));
            data.insert(KEY.into(), ByteString(self.key.clone().into()));
            match secrets.replace(names::AUTHORITY, &PostParams::default(), &secret).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => continue,
                result => return result.map(|_| self.clone()),
            }
        }
    }

    /// The certificate that clients trust.
    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// A secret that every replica derives alike, and that tells nothing of the key or of other purposes' tokens.
    pub fn token(&self, purpose: &str) -> Token {
        Token(format!("{:x}", Sha256::new().chain_update(purpose).chain_update(Sha256::digest(&self.key)).finalize()))
    }

    /// The TLS settings of the operator of `namespace`, which the API server may also know as `alias`.
    pub fn server(
        &self,
        namespace: &str,
        alias: Option<&str>,
        issued: Option<Arc<Issued>>,
    ) -> anyhow::Result<Arc<ServerConfig>> {
        let own_host = names::operator_host(namespace);
        let hosts = [own_host.clone(), names::service_host(namespace)].into_iter().chain(alias.map(Into::into));
        let issuer = KeyPair::from_pem(&self.key)
            .and_then(|key| Issuer::from_ca_cert_pem(&self.certificate, key))
            .with_context(|| format!("the Secret {} holds no usable CA; remove its data", names::AUTHORITY))?;
        let mut params = CertificateParams::new(Vec::from_iter(hosts))?;
        params.distinguished_name.push(DnType::CommonName, names::OPERATOR);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        let own = CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()), &provider())?.into();
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Certificates { own_host, own, issued }));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}

/// Those who were given Wardkeep's CA ask for `own_host`. Only webhook calls can get an issued certificate.
struct Certificates {
    own_host: String,
    own: Arc<CertifiedKey>,
    issued: Option<Arc<Issued>>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let issued = self.issued.as_ref().filter(|_| hello.server_name() != Some(&self.own_host));
        Some(issued.and_then(|it| it.key()).unwrap_or_else(|| self.own.clone()))
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Certificates").finish_non_exhaustive()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube's client already brings")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A shared secret.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `offered` is the secret, in a time that does not tell how near it came.
    pub fn admits(&self, offered: &str) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.0.as_bytes(), offered.as_bytes()).into()
    }
}
