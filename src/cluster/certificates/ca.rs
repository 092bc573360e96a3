//! One certificate authority: its key, what it signs, and the tokens that are derived from it.

use std::ops::Range;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use rustls::{pki_types::PrivateKeyDer, sign::CertifiedKey};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use x509_parser::{certificate::X509Certificate, pem::parse_x509_pem};

use crate::{
    cluster::{link::provider, names},
    domain::Period,
};

/// Long, since each new CA has to be carried by hand into the API server's files for the authorizer and the audit door.
const LIFE: Period = Period::hours(10 * 365 * 24);
/// Other machines' clocks may be behind.
const BACKDATED_SECONDS: i64 = 24 * 3600;

/// A CA certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Ca {
    pub certificate: String,
    pub key: String,
    /// In seconds since the epoch.
    pub validity: Range<i64>,
    seed: [u8; 32],
}

impl Ca {
    pub fn generate(now: Timestamp) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Wardkeep CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.not_before = OffsetDateTime::from_unix_timestamp(now.as_second() - BACKDATED_SECONDS)?;
        params.not_after = OffsetDateTime::from_unix_timestamp(LIFE.after(now).as_second())?;
        let key = KeyPair::generate()?;
        Self::read(params.self_signed(&key)?.pem(), key.serialize_pem())
    }

    /// Fails unless the two can sign a certificate.
    pub fn read(mut certificate: String, key: String) -> anyhow::Result<Self> {
        let pem = parse_x509_pem(certificate.as_bytes()).ok().context("the certificate is not in PEM")?.1;
        let parsed = pem.parse_x509().context("the certificate is damaged")?;
        let pair = KeyPair::from_pem(&key).context("the key is not in PKCS #8")?;
        ensure!(parsed.is_ca(), "the certificate is not a CA's");
        ensure!(parsed.public_key().subject_public_key.as_ref() == pair.der_bytes(), "the key is another's");
        Issuer::from_ca_cert_pem(&certificate, pair)?;
        // Another may follow it in a bundle.
        if !certificate.ends_with('\n') {
            certificate.push('\n');
        }
        Ok(Self { validity: validity(&parsed), seed: Sha256::digest(&key).into(), certificate, key })
    }

    /// A secret that every replica derives alike, and that tells nothing of the key or of other purposes' tokens.
    pub fn token(&self, purpose: &str) -> String {
        format!("{:x}", Sha256::new().chain_update(purpose).chain_update(self.seed).finalize())
    }

    /// A serving certificate, with a key of its own.
    pub fn sign(&self, hosts: &[String], until: Timestamp) -> anyhow::Result<CertifiedKey> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, names::OPERATOR);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Two CAs in a bundle have the same name.
        params.use_authority_key_identifier_extension = true;
        params.not_after = OffsetDateTime::from_unix_timestamp(until.as_second())?;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &issuer)?.der().clone()];
        Ok(CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()), &provider())?)
    }
}

/// When a certificate is valid, in seconds since the epoch.
pub fn validity(certificate: &X509Certificate) -> Range<i64> {
    certificate.validity().not_before.timestamp()..certificate.validity().not_after.timestamp()
}
