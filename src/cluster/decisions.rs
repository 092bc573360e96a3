//! The decision log: one JSON line on standard error for each thing that Wardkeep decided, whatever the log level.
//!
//! People parse these lines, so [`Record`] is an interface, which `docs/monitoring.md` describes. A field may be added;
//! removing one, or changing its meaning, needs a new [`SCHEMA`].

use std::io::Write;

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    api::{Action, Door},
    domain::{Cause, Mode, RiskState, TrustScore, TrustState, Verb, Verdict},
};

const SCHEMA: u32 = 1;

/// One decision.
#[derive(Serialize)]
pub struct Record<'a> {
    /// The identity, workload, pod, namespace or policy that it is about.
    pub subject: &'a str,
    /// Where, if in one namespace.
    pub namespace: Option<&'a str>,
    /// The reasons, for people.
    pub message: &'a str,
    /// The rest.
    #[serde(flatten)]
    pub kind: Kind<'a>,
}

/// What was decided. Every field is always written, as null if it has no value.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(missing_docs, reason = "docs/monitoring.md describes the fields")]
pub enum Kind<'a> {
    /// The gate objected to a request, or glass was broken.
    Access {
        time: Timestamp,
        policy: &'a str,
        mode: Mode,
        door: Door,
        verdict: Verdict,
        refused: bool,
        counted: bool,
        cause: Cause,
        risk: u8,
        user: &'a str,
        impersonator: Option<&'a str>,
        verb: Verb,
        objects: Vec<String>,
        workload: Option<String>,
    },
    /// A TrustProfile changed its state.
    Trust { from: Option<TrustState>, state: TrustState, score: Option<TrustScore>, evidence: Vec<&'a str> },
    /// A person ruled.
    Ruling {
        ruling: &'a str,
        action: Action,
        author: Option<&'a str>,
        objects: Vec<String>,
        expires: Timestamp,
        charged: Option<usize>,
    },
    /// A workload tried to choose its neighbours.
    Aim { policy: &'a str, mode: Mode, refused: bool, counted: bool, aim: &'a str },
    /// A pod was taken off its node.
    Eviction { reason: &'a str, workload: String },
    /// A namespace's forecast changed its state.
    Forecast { policy: &'a str, from: RiskState, state: RiskState, probability: Option<i32>, drivers: &'a [String] },
}

/// A record, with the fields that every line of the process's log has.
#[derive(Serialize)]
struct Line<'a> {
    timestamp: Timestamp,
    level: &'static str,
    target: &'static str,
    schema: u32,
    #[serde(flatten)]
    record: &'a Record<'a>,
}

impl Record<'_> {
    /// Writes the line.
    pub fn log(&self) {
        // One write, so that no other line gets into it. There is nowhere to report that it failed.
        _ = std::io::stderr().write_all(self.line(Timestamp::now()).as_bytes());
    }

    fn line(&self, timestamp: Timestamp) -> String {
        let level = if self.kind.is_alarm() { "WARN" } else { "INFO" };
        let line = Line { timestamp, level, target: "decision", schema: SCHEMA, record: self };
        serde_json::to_string(&line).expect("a record serialises") + "\n"
    }
}

impl Kind<'_> {
    fn is_alarm(&self) -> bool {
        match self {
            Self::Access { .. } | Self::Aim { .. } | Self::Eviction { .. } => true,
            Self::Trust { state, .. } => *state == TrustState::Untrusted,
            Self::Forecast { state, .. } => state.is_alarm(),
            Self::Ruling { .. } => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Map, Value};

    use super::*;

    /// The fields that the manual's table lists in the rows of `kind`.
    fn documented(kind: &str) -> impl Iterator<Item = &'static str> + use<> {
        let start = format!("| {kind} | ");
        let rows = include_str!("../../docs/monitoring.md").lines().filter_map(move |row| row.strip_prefix(&start));
        rows.flat_map(|row| row.split(" | ").next().unwrap().split(", "))
            .filter_map(|field| field.strip_prefix('`')?.strip_suffix('`'))
    }

    #[test]
    fn each_kind_is_one_line_with_just_the_documented_fields() {
        let time = Timestamp::UNIX_EPOCH;
        let access = Kind::Access {
            time,
            policy: "p",
            mode: Mode::Audit,
            door: Door::Audit,
            verdict: Verdict::Deny,
            refused: false,
            counted: true,
            cause: Cause::Decoy,
            risk: 100,
            user: "u",
            impersonator: None,
            verb: Verb::Get,
            objects: vec![],
            workload: None,
        };
        let (action, state) = (Action::Pause, RiskState::Risky);
        for kind in [
            access,
            Kind::Trust { from: None, state: TrustState::Learning, score: None, evidence: vec![] },
            Kind::Ruling { ruling: "r", action, author: None, objects: vec![], expires: time, charged: None },
            Kind::Aim { policy: "p", mode: Mode::Warn, refused: false, counted: true, aim: "NodeName" },
            Kind::Eviction { reason: "r", workload: "w".into() },
            Kind::Forecast { policy: "p", from: state, state, probability: None, drivers: &[] },
        ] {
            let line = Record { subject: "eve\n{\"forged\": 1}\x1b[2J", namespace: None, message: "", kind }.line(time);
            assert_eq!(line.find(char::is_control), Some(line.len() - 1));
            let fields: Map<String, Value> = serde_json::from_str(&line).unwrap();
            let listed = documented("All").chain(documented(&format!("`{}`", fields["kind"].as_str().unwrap())));
            assert_eq!(BTreeSet::from_iter(fields.keys().map(String::as_str)), listed.collect());
        }
    }
}
