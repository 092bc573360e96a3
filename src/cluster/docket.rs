//! The denials that nobody has ruled on yet. A policy's status lists ten identities; this has all, by name, which the
//! history has not.

use std::{
    borrow::Borrow,
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use anyhow::ensure;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    access::home_of,
    api::{Denial, RiskPolicy, TrustOverride},
    domain::{Cause, Mode, Period},
};

const FORMAT: u8 = 1;
const KEPT: usize = 4096;
const KEPT_FOR: Period = Period::hours(7 * 24);
/// A longer message is cut, in memory too.
const MESSAGE_LIMIT: usize = 1024;
/// Older cases are stored without their message once this many bytes are used, and not at all past the second figure.
const WITH_MESSAGES: usize = 300_000;
const STORED: usize = 1_000_000;

/// An identity's latest denial of one sort, under one policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The policy's name.
    pub policy: String,
    /// What happened.
    #[serde(flatten)]
    pub denial: Denial,
    /// For a denial by a data class, a digest of the policy's classes at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    classes: Option<String>,
}

/// The open cases. A touched decoy or a real refusal has its own, so that a milder denial does not hide it.
#[derive(Clone, Debug, Default)]
pub struct Docket(BTreeMap<(String, String, bool, bool), Case>);

impl Docket {
    /// Its id in the store.
    pub const ID: &str = "open";

    /// Opens a case, or renews it. A quarantine's denial has been ruled on already.
    pub fn add(&mut self, policy: &str, denial: &Denial) {
        if denial.cause != Some(Cause::Quarantine) {
            let message = denial.message[..denial.message.floor_char_boundary(MESSAGE_LIMIT)].into();
            self.keep(Case { policy: policy.into(), denial: Denial { message, ..denial.clone() }, classes: None });
        }
    }

    fn keep(&mut self, case: Case) {
        let Case { policy, denial, .. } = &case;
        let key = (denial.identity.clone(), policy.clone(), denial.is_by_class(), denial.mode == Mode::Enforce);
        if self.0.get(&key).is_none_or(|kept| kept.denial.time < denial.time) {
            self.0.insert(key, case);
        }
        if self.0.len() > KEPT {
            self.make_room();
        }
    }

    /// Drops an eighth of the cases, so that this is seldom done: the oldest of the namespaces that have the most.
    fn make_room(&mut self) {
        let mut cases = Vec::from_iter(std::mem::take(&mut self.0));
        cases.sort_by_key(|(_, case)| Reverse(case.denial.time.0));
        let mut counts = HashMap::<_, usize>::new();
        let mut newer = |identity: &str| {
            *counts.entry(home_of(identity).map(str::to_owned)).and_modify(|count| *count += 1).or_default()
        };
        let mut ranked: Vec<_> = cases.into_iter().map(|(key, case)| (newer(&key.0), (key, case))).collect();
        ranked.sort_by_key(|(newer, _)| *newer);
        self.0 = ranked.into_iter().take(KEPT - KEPT / 8).map(|(_, entry)| entry).collect();
    }

    /// Closes the cases that were ruled on, are a week old, or whose policy is gone or has other data classes.
    pub fn settle(
        &mut self,
        rulings: &[impl Borrow<TrustOverride>],
        policies: &[impl Borrow<RiskPolicy>],
        now: Timestamp,
    ) {
        let mut by_identity = BTreeMap::<_, Vec<&TrustOverride>>::new();
        for ruling in rulings.iter().map(Borrow::borrow) {
            by_identity.entry(ruling.spec.identity.as_ref()).or_default().push(ruling);
        }
        let described = |policy: &RiskPolicy| {
            let digest = Sha256::digest(serde_json::json!(policy.spec.access.data_classes).to_string());
            (policy.name_any(), (policy.creation_timestamp(), format!("{digest:.8x}")))
        };
        let policies: BTreeMap<_, _> = policies.iter().map(|policy| described(policy.borrow())).collect();
        self.0.retain(|_, Case { policy, denial, classes }| {
            let Some((created, current)) = policies.get(policy) else { return false };
            let mut rulings = by_identity.get(&Some(&denial.identity)).into_iter().flatten();
            created.as_ref() <= Some(&denial.time)
                && now < KEPT_FOR.after(denial.time.0)
                && !rulings.any(|ruling| denial.is_settled_by(ruling))
                && (!denial.is_by_class() || classes.get_or_insert_with(|| current.clone()) == current)
        });
    }

    /// Every open case, by identity.
    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.0.values()
    }

    /// How many identities have an open case under `policy`.
    pub fn identities(&self, policy: &str) -> usize {
        let mut names: Vec<_> = self.cases().filter(|it| it.policy == policy).map(|it| &it.denial.identity).collect();
        names.dedup();
        names.len()
    }

    /// The bytes to store, fewer than 1 MiB: the format, and a line of JSON for each case, the latest first.
    pub fn export(&self) -> Vec<u8> {
        let mut cases: Vec<_> = self.cases().cloned().collect();
        cases.sort_by_key(|case| Reverse(case.denial.time.0));
        let mut bytes = vec![FORMAT];
        for mut case in cases {
            if bytes.len() > WITH_MESSAGES {
                case.denial.message.clear();
            }
            let line = serde_json::to_vec(&case).expect("a case is plain data");
            if bytes.len() + line.len() < STORED {
                bytes.extend(line.into_iter().chain(*b"\n"));
            }
        }
        bytes
    }

    /// Adds the cases that [`export`](Self::export) wrote.
    pub fn import(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        ensure!(bytes.first() == Some(&FORMAT), "they are not in format {FORMAT}, which this version reads");
        for case in serde_json::Deserializer::from_slice(&bytes[1..]).into_iter() {
            self.keep(case?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn denial(identity: &str, cause: &str, second: i64) -> Denial {
        let message = "why ".repeat(150);
        from_value(
            json!({"time": at(second), "identity": identity, "mode": "Audit", "cause": cause, "message": message}),
        )
        .unwrap()
    }

    fn left(docket: &mut Docket, rulings: &[(&str, &str)], classes: Value, second: i64) -> Vec<String> {
        let ruling = |(action, identity): &(&str, &str)| {
            let spec = json!({"action": action, "identity": identity});
            from_value::<TrustOverride>(json!({"metadata": {"creationTimestamp": at(10)}, "spec": spec})).unwrap()
        };
        let spec = json!({"namespaceSelector": {}, "access": {"dataClasses": classes}});
        let policy: RiskPolicy = from_value(json!({"metadata": {"name": "p"}, "spec": spec})).unwrap();
        docket.settle(&Vec::from_iter(rulings.iter().map(ruling)), &[policy], at(second));
        docket.cases().map(|it| format!("{} {}", it.denial.identity, it.denial.cause.unwrap())).collect()
    }

    #[test]
    fn a_case_closes_by_the_ruling_or_the_edit_that_answers_it() {
        let mut docket = Docket::default();
        for (identity, cause, second) in [
            ("a", "Decoy", 1),
            ("a", "Classifier", 2),
            ("b", "Grant", 1),
            ("later", "Classifier", 11),
            ("ruled", "Quarantine", 1),
        ] {
            docket.add("p", &denial(identity, cause, second));
        }
        docket.add("gone", &denial("c", "Classifier", 1));
        let rulings = [("Accept", "a"), ("Confirm", "b"), ("Accept", "later")];
        assert_eq!(left(&mut docket, &rulings, json!([]), 20), ["a Decoy", "later Classifier"]);
        let classes = json!([{"name": "c", "resource": "secrets", "names": ["s"], "sensitivity": "High"}]);
        assert_eq!(left(&mut docket, &[], classes, 20), ["later Classifier"]);
        assert!(left(&mut docket, &[], json!([]), 11 + 7 * 86_400).is_empty());
    }

    #[test]
    fn a_full_docket_fits_a_config_map_and_loses_the_oldest_of_the_namespace_that_filled_it() {
        let (mut docket, quiet) = (Docket::default(), "system:serviceaccount:quiet:a");
        docket.add("p", &denial(quiet, "Classifier", 0));
        (1..=4608).for_each(|it| docket.add("p", &denial(&format!("system:serviceaccount:n:{it}"), "Classifier", it)));
        let (bytes, mut read) = (docket.export(), Docket::default());
        read.import(&bytes).unwrap();
        assert!(bytes.len() < 1 << 20 && read.identities("p") == KEPT);
        let mut times: Vec<_> = read.cases().map(|it| it.denial.time.0).collect();
        times.sort();
        assert_eq!(times[..2], [at(0), at(514)]);
        assert!(read.import(&[FORMAT + 1]).is_err());
    }
}
