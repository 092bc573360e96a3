//! The certificate that a replica shows. It signs its own, whose key never leaves its memory.
//!
//! Renewal happens in the handshake that finds it due, so no timer can be late after a pause or a jump of the clock.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::{Authority, Issued, certificates::Ca, link::provider, names};
use crate::domain::Period;

/// The certificates of one replica.
pub struct Serving {
    authority: Authority,
    /// The first is what those ask for who were given Wardkeep's CA. Only webhook calls can get an issued certificate.
    hosts: Vec<String>,
    life: Period,
    issued: Option<Arc<Issued>>,
    own: Mutex<Option<Own>>,
}

struct Own {
    key: Arc<CertifiedKey>,
    signer: Ca,
    signed: Timestamp,
}

impl Serving {
    /// For an operator that the API server may also know as `alias`, and whose own certificates last for `life`.
    pub fn new(authority: &Authority, alias: Option<&str>, life: Period, issued: Option<Arc<Issued>>) -> Self {
        let known_as = [names::operator_host, names::service_host].map(|host| host(authority.namespace()));
        let hosts = known_as.into_iter().chain(alias.map(Into::into)).collect();
        Self { authority: authority.clone(), hosts, life, issued, own: Mutex::default() }
    }

    /// The TLS settings.
    pub fn into_config(self) -> anyhow::Result<Arc<ServerConfig>> {
        self.own(Timestamp::now())?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(self));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config))
    }

    /// One is shown for the first third of its life. The rest is for clients whose clocks are ahead.
    fn own(&self, now: Timestamp) -> anyhow::Result<Arc<CertifiedKey>> {
        let (signer, mut own) = (self.authority.signer(), self.own.lock());
        let is_fresh = |it: &&Own| it.signer == signer && now < it.signed + self.life.duration() / 3;
        if let Some(own) = own.as_ref().filter(is_fresh) {
            return Ok(own.key.clone());
        }
        let key = Arc::new(signer.sign(&self.hosts, self.life.after(now))?);
        *own = Some(Own { key: key.clone(), signer, signed: now });
        Ok(key)
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let issued = self.issued.as_ref().filter(|_| hello.server_name() != Some(&self.hosts[0]));
        issued.and_then(|it| it.key()).or_else(|| {
            let own = self.own(Timestamp::now());
            own.inspect_err(|error| tracing::error!(%error, "cannot sign a serving certificate")).ok()
        })
    }
}

impl fmt::Debug for Serving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serving").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Keyring, validity};

    #[test]
    fn a_certificate_is_renewed_with_two_thirds_left_after_any_pause_and_under_a_new_ca() {
        let start = Timestamp::constant(1_800_000_000, 0);
        let authority = Authority::new("home", Keyring::generate(start).unwrap()).unwrap();
        let serving = Serving::new(&authority, None, Period::hours(24), None);
        let last_hour = |hour| {
            let key = serving.own(Period::hours(hour).after(start)).unwrap();
            (validity(&x509_parser::parse_x509_certificate(&key.cert[0]).unwrap().1).end - start.as_second()) / 3600
        };
        assert_eq!([0, 7, 8, 1000].map(last_hour), [24, 24, 32, 1024]);
        authority.follow(Keyring::generate(start).unwrap()).unwrap();
        assert_eq!(last_hour(1001), 1025);
    }
}
