//! The CAs in force, as their Secret holds them, and the steps of a rollover: trust both, switch, drop the old.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use sha2::{Digest, Sha256};

use super::ca::Ca;

/// How long each step lasts. Whoever still needs the old CA has half of it to show that, and doors call twice a minute.
const OVERLAP: SignedDuration = SignedDuration::from_mins(3);
/// A CA that ends this soon is given up, whoever still needs it.
const LAST_SECONDS: i64 = 60;

const CURRENT: &str = "ca";
const NEXT: &str = "next";
const PREVIOUS: &str = "previous";
const NEXT_STEP: &str = "next-step";
/// Tells a CA that Wardkeep put in place from one that somebody pasted over it.
const DIGEST: &str = "ca.sha256";

/// The CA that signs and, during a rollover, the one after or before it.
#[derive(Clone, PartialEq)]
pub struct Keyring {
    pub(super) current: Ca,
    pub(super) next: Option<Ca>,
    previous: Option<Ca>,
    /// The earliest time for the rollover's next step.
    next_step: Option<Timestamp>,
}

impl Keyring {
    /// One new CA.
    pub fn generate(now: Timestamp) -> anyhow::Result<Self> {
        Ok(Self { current: Ca::generate(now)?, next: None, previous: None, next_step: None })
    }

    /// What `secret` holds. An unusable CA beside the current one is left out.
    pub fn stored_in(secret: &Secret) -> anyhow::Result<Self> {
        let beside = |name| read(secret, name).inspect_err(|why| tracing::error!("{why:#}")).ok().flatten();
        Ok(Self {
            current: read(secret, CURRENT)?.context("it holds no CA")?,
            next: beside(NEXT),
            previous: beside(PREVIOUS),
            next_step: text(secret, NEXT_STEP).and_then(|it| it.parse().ok()),
        })
    }

    /// Puts it into `secret`, and tells whether that is a change. Other keys stay, and an unusable CA is kept aside.
    pub fn store_in(&self, secret: &mut Secret) -> bool {
        let mut data = secret.data.clone().unwrap_or_default();
        for (name, ca) in
            [(CURRENT, Some(&self.current)), (NEXT, self.next.as_ref()), (PREVIOUS, self.previous.as_ref())]
        {
            let is_unusable = read(secret, name).is_err();
            for (ending, text) in [("crt", ca.map(|it| &it.certificate)), ("key", ca.map(|it| &it.key))] {
                let key = format!("{name}.{ending}");
                if let Some(old) = data.remove(&key).filter(|_| is_unusable) {
                    data.insert(format!("unusable-{key}"), old);
                }
                data.extend(text.map(|text| (key, ByteString(text.clone().into()))));
            }
        }
        data.remove(NEXT_STEP);
        data.extend(self.next_step.map(|time| (NEXT_STEP.into(), ByteString(format!("{time:.0}").into()))));
        data.insert(DIGEST.into(), ByteString(self.digest().into()));
        secret.data.replace(data) != secret.data
    }

    fn digest(&self) -> String {
        format!("{:x}", Sha256::digest(&self.current.certificate))
    }

    /// What `secret` should hold, in the eyes of a replica that has served with `known`.
    ///
    /// `is_awaited` says that somebody has yet to take up `known`. One that has just started cannot tell, and waits.
    pub fn due(secret: &Secret, known: Option<&Self>, is_awaited: bool, now: Timestamp) -> anyhow::Result<Self> {
        let stored = match (Self::stored_in(secret), known) {
            (Ok(stored), Some(known))
                if stored.current != known.current && text(secret, DIGEST) != Some(stored.digest()) =>
            {
                // A tool that heals drift pastes it again and again.
                let next_step = stored.next_step.filter(|_| known.next.as_ref() == Some(&stored.current));
                Self { next: Some(stored.current), next_step, ..known.clone() }
            }
            (Ok(stored), _) => stored,
            (Err(why), known) => {
                tracing::info!(why = format!("{why:#}"), "filling the CA's Secret");
                known.cloned().map_or_else(|| Self::generate(now), Ok)?
            }
        };
        let is_news = known.is_none_or(|known| !known.all().eq(stored.all()));
        stored.step(is_awaited || is_news, now)
    }

    fn step(mut self, is_awaited: bool, now: Timestamp) -> anyhow::Result<Self> {
        let left = |ca: &Ca| ca.validity.end - now.as_second();
        self.next = self.next.filter(|ca| left(ca) > LAST_SECONDS);
        let is_awaited = is_awaited || self.next.as_ref().is_some_and(|ca| ca.validity.start > now.as_second());
        if left(&self.current) < (self.current.validity.end - self.current.validity.start) / 10 {
            self.begin_rollover(now)?;
        }
        let is_over = self.next_step.is_some_and(|time| time <= now) && !is_awaited;
        if left(&self.current) <= LAST_SECONDS {
            self.begin_rollover(now)?;
            self.switch();
        } else if is_over && self.previous.take().is_none() {
            self.switch();
        }
        // A time further off than any replica would set is a mistake.
        let earliest = if is_awaited { now + OVERLAP / 2 } else { now };
        let kept = self.next_step.filter(|&time| earliest < time && time < now + OVERLAP * 2);
        self.next_step = self.is_rolling_over().then(|| kept.unwrap_or(now + OVERLAP));
        Ok(self)
    }

    fn switch(&mut self) {
        if let Some(next) = self.next.take() {
            (self.previous, self.next_step) = (Some(std::mem::replace(&mut self.current, next)), None);
        }
    }

    /// Adds the CA that is to follow, unless there is one.
    pub fn begin_rollover(&mut self, now: Timestamp) -> anyhow::Result<()> {
        if self.next.is_none() {
            (self.next, self.next_step) = (Some(Ca::generate(now)?), None);
        }
        Ok(())
    }

    /// Whether more than one CA is trusted.
    pub fn is_rolling_over(&self) -> bool {
        self.all().count() > 1
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Ca> {
        [&self.current].into_iter().chain(&self.next).chain(&self.previous)
    }

    /// The certificates that clients must trust, in PEM, the signer's first.
    pub fn bundle(&self) -> String {
        self.all().map(|ca| ca.certificate.as_str()).collect()
    }

    /// A token that outlasts the rollover, for a file that cannot follow it.
    pub fn lasting_token(&self, purpose: &str) -> String {
        self.next.as_ref().unwrap_or(&self.current).token(purpose)
    }
}

fn read(secret: &Secret, name: &str) -> anyhow::Result<Option<Ca>> {
    let [certificate, key] = ["crt", "key"].map(|ending| text(secret, &format!("{name}.{ending}")));
    if certificate.is_none() && key.is_none() {
        return Ok(None);
    }
    let ca = Ca::read(certificate.unwrap_or_default(), key.unwrap_or_default());
    ca.map(Some).with_context(|| format!("{name}.crt and {name}.key are unusable"))
}

fn text(secret: &Secret, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&secret.data.as_ref()?.get(key)?.0).into_owned())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const YEAR: i64 = 365 * 86_400;

    fn secret(keyring: &Keyring) -> Secret {
        let mut secret = Secret::default();
        assert!(keyring.store_in(&mut secret) && !keyring.store_in(&mut secret));
        secret
    }

    fn pass(keyring: &Keyring, is_awaited: bool, second: i64) -> Keyring {
        Keyring::due(&secret(keyring), Some(keyring), is_awaited, START + SignedDuration::from_secs(second)).unwrap()
    }

    fn begun() -> Keyring {
        let mut keyring = Keyring::generate(START).unwrap();
        keyring.begin_rollover(START).unwrap();
        pass(&keyring, false, 0)
    }

    #[test]
    fn both_are_trusted_then_the_new_one_signs_then_the_old_one_goes() {
        let both = begun();
        assert!(pass(&both, false, 179) == both);
        let switched = pass(&both, false, 180);
        assert!(switched.all().eq([both.next.as_ref().unwrap(), &both.current]));
        assert!(pass(&switched, false, 359) == switched);
        let settled = pass(&switched, false, 360);
        assert!(settled.all().eq(&both.next) && pass(&settled, true, 8 * YEAR) == settled);
        assert_eq!(both.lasting_token("audit"), settled.current.token("audit"));
    }

    #[test]
    fn a_replica_that_has_just_started_takes_no_step() {
        let both = begun();
        let started = Keyring::due(&secret(&both), None, false, START + OVERLAP * 100).unwrap();
        assert!(started.all().eq(both.all()) && started.next_step == Some(START + OVERLAP * 101));
    }

    #[test]
    fn a_rollover_starts_in_the_last_year_and_waits_for_nobody_past_the_end() {
        let first = Keyring::generate(START).unwrap();
        let both = pass(&first, false, 9 * YEAR);
        assert!(both.current == first.current && both.is_rolling_over());
        assert!(pass(&both, true, 10 * YEAR - 61).current == first.current);
        assert!(Some(pass(&both, true, 10 * YEAR - 60).current) == both.next);
        for late in [&first, &both] {
            assert!(pass(late, true, 30 * YEAR).current.validity.contains(&(START.as_second() + 30 * YEAR)));
        }
    }

    #[test]
    fn a_pasted_ca_is_rolled_over_to_and_one_of_wardkeeps_own_is_followed() {
        let (known, other) = (Keyring::generate(START).unwrap(), Keyring::generate(START).unwrap());
        let due = |secret: &Secret| Keyring::due(secret, Some(&known), false, START).unwrap();
        let mut stored = secret(&other);
        assert!(due(&stored) == other);
        stored.data.as_mut().unwrap().remove(DIGEST);
        assert!(due(&stored).all().eq([&known.current, &other.current]));
        stored.data.as_mut().unwrap().insert("ca.key".into(), ByteString(known.current.key.clone().into()));
        assert!(due(&stored) == known && due(&Secret::default()) == known);
        known.store_in(&mut stored);
        assert_eq!(text(&stored, "unusable-ca.crt"), Some(other.current.certificate));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_step_comes_within_90_seconds_of_somebody_being_awaited(
            passes in prop::collection::vec((1..80_i64, prop::bool::weighted(0.2)), 30),
        ) {
            let (mut keyring, mut second, mut awaited) = (begun(), 0, 0);
            for (pause, is_awaited) in passes {
                second += pause;
                awaited = if is_awaited { second } else { awaited };
                let after = pass(&keyring, is_awaited, second);
                prop_assert!(after.all().eq(keyring.all()) || second - awaited >= 90);
                prop_assert!(after.all().any(|ca| *ca == keyring.current));
                keyring = after;
            }
        }
    }
}
