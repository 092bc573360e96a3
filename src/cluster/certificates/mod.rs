//! Wardkeep's own certificate authority, as one replica knows it at the moment, and the tokens that come from it.

mod ca;
mod keyring;

use std::{collections::HashSet, sync::Arc};

use arc_swap::ArcSwap;
pub(super) use ca::Ca;
pub use ca::validity;
pub use keyring::Keyring;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use super::Link;

/// The CAs in force. Clones, and their tokens, follow a rollover.
#[derive(Clone)]
pub struct Authority(Arc<Shared>);

struct Shared {
    namespace: String,
    keyring: ArcSwap<Keyring>,
    link: ArcSwap<Link>,
    /// The purposes for which the outgoing CA's token was shown.
    outgoing: Mutex<HashSet<String>>,
}

impl Authority {
    /// That of the operator of `namespace`.
    pub fn new(namespace: &str, keyring: Keyring) -> anyhow::Result<Self> {
        let link = ArcSwap::from_pointee(Link::new(namespace, &keyring.bundle())?);
        let keyring = ArcSwap::from_pointee(keyring);
        Ok(Self(Arc::new(Shared { namespace: namespace.into(), keyring, link, outgoing: Mutex::default() })))
    }

    /// Takes up what the Secret holds now.
    pub fn follow(&self, keyring: Keyring) -> anyhow::Result<()> {
        if keyring.bundle() != self.bundle() {
            self.0.link.store(Link::new(&self.0.namespace, &keyring.bundle())?.into());
            tracing::info!(trusted = keyring.all().count(), "the certificate authorities changed");
        }
        self.0.keyring.store(keyring.into());
        Ok(())
    }

    /// The CAs at this moment.
    pub fn keyring(&self) -> Arc<Keyring> {
        self.0.keyring.load_full()
    }

    /// The certificates that clients must trust, in PEM.
    pub fn bundle(&self) -> String {
        self.keyring().bundle()
    }

    /// Connections to the other replicas. Ask again for each call.
    pub fn link(&self) -> Arc<Link> {
        self.0.link.load_full()
    }

    /// The secret for one purpose.
    pub fn token(&self, purpose: &str) -> Token {
        Token { authority: self.clone(), purpose: purpose.into() }
    }

    /// The purposes for which, since the last call, somebody showed a token that the rollover is about to end.
    pub fn take_outgoing(&self) -> HashSet<String> {
        std::mem::take(&mut self.0.outgoing.lock())
    }

    pub(super) fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub(super) fn signer(&self) -> Ca {
        self.keyring().current.clone()
    }
}

/// A secret that the replicas share. During a rollover it has a value under each CA.
#[derive(Clone)]
pub struct Token {
    authority: Authority,
    purpose: String,
}

impl Token {
    /// The value to show now.
    pub fn expose(&self) -> String {
        self.authority.keyring().current.token(&self.purpose)
    }

    /// Whether `offered` is one of its values, in a time that does not tell how near it came.
    pub fn admits(&self, offered: &str) -> bool {
        let keyring = self.authority.0.keyring.load();
        let issuer = keyring.all().find(|ca| ca.token(&self.purpose).as_bytes().ct_eq(offered.as_bytes()).into());
        if keyring.next.is_some() && issuer == Some(&keyring.current) {
            self.authority.0.outgoing.lock().insert(self.purpose.clone());
        }
        issuer.is_some()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn a_token_has_both_values_during_a_rollover_and_the_outgoing_one_is_noticed() {
        let mut keyring = Keyring::generate(Timestamp::now()).unwrap();
        let authority = Authority::new("home", keyring.clone()).unwrap();
        let token = authority.token("audit");
        let old = token.expose();
        assert!(token.admits(&old) && !authority.token("peer").admits(&old) && authority.take_outgoing().is_empty());

        keyring.begin_rollover(Timestamp::now()).unwrap();
        authority.follow(keyring.clone()).unwrap();
        assert!(token.admits(&keyring.lasting_token("audit")) && authority.take_outgoing().is_empty());
        assert!(token.admits(&old) && authority.take_outgoing().contains("audit"));

        authority.follow(Keyring::generate(Timestamp::now()).unwrap()).unwrap();
        assert!(!token.admits(&old));
    }
}
