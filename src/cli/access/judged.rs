//! What a replay came to: what `access replay` sums up and `report` draws.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::page::reasons_of,
    domain::{Cause, Decision, Verdict},
};

/// One judged request.
#[derive(Serialize)]
pub struct Line<'a> {
    #[serde(rename = "auditID")]
    pub audit_id: &'a str,
    pub time: Timestamp,
    pub subject: &'a str,
    #[serde(flatten)]
    pub decision: &'a Decision,
}

/// As much of a [`Line`] as a plot needs.
pub struct Moment {
    pub second: i64,
    pub verdict: Verdict,
    pub risk: u8,
}

/// The requests of a gated kind.
#[derive(Default)]
pub struct Judged {
    /// In order of time.
    pub moments: Vec<Moment>,
    /// The times of the first and the last.
    pub period: Option<(Timestamp, Timestamp)>,
    learns_until: Timestamp,
    /// How many writes of pods and workloads were logged without their body.
    bodiless: usize,
    records: BTreeMap<String, Record>,
}

/// What came of one subject's requests.
#[derive(Default, Serialize)]
pub struct Record {
    pub subject: String,
    pub requests: usize,
    pub warned: usize,
    pub denied: usize,
    pub top_risk: u8,
    /// Its first denial or, with none, its first warning.
    pub finding: Option<String>,
}

impl Judged {
    pub fn new(learns_until: Timestamp, bodiless: usize) -> Self {
        Self { learns_until, bodiless, ..Self::default() }
    }

    /// Takes the lines in order of time.
    pub fn add(&mut self, &Line { time, subject, decision, .. }: &Line<'_>) {
        let &Decision { verdict, risk, cause, .. } = decision;
        self.moments.push(Moment { second: time.as_second(), verdict, risk });
        self.period.get_or_insert((time, time)).1 = time;
        if cause == Cause::Exempt {
            return;
        }
        let record = match self.records.get_mut(subject) {
            Some(record) => record,
            None => {
                self.records.entry(subject.into()).or_insert(Record { subject: subject.into(), ..Record::default() })
            }
        };
        let is_finding =
            record.denied == 0 && (verdict == Verdict::Deny || verdict == Verdict::Warn && record.warned == 0);
        if is_finding {
            let reasons = reasons_of(subject, decision.reasons.iter().map(String::as_str));
            record.finding = Some(format!("{time:.0}: {reasons}"));
        }
        record.requests += 1;
        record.warned += usize::from(verdict == Verdict::Warn);
        record.denied += usize::from(verdict == Verdict::Deny);
        record.top_risk = record.top_risk.max(risk);
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.moments.iter().filter(|it| it.verdict == verdict).count()
    }

    /// Whether any request got `verdict` or a harder one.
    pub fn reaches(&self, verdict: Verdict) -> bool {
        self.moments.iter().any(|it| it.verdict >= verdict)
    }

    /// The riskiest first.
    pub fn subjects(&self) -> Vec<&Record> {
        let mut records = Vec::from_iter(self.records.values());
        records.sort_by_key(|record| Reverse((record.denied, record.top_risk)));
        records
    }

    /// What was not judged, in sentences.
    pub fn caveats(&self) -> Vec<String> {
        let Self { period, learns_until, bodiless, .. } = self;
        let mut caveats = Vec::new();
        if period.is_some_and(|(_, last)| last < *learns_until) {
            caveats.push(format!(
                "The log ends before learning does, at {learns_until:.0}. A shorter --learn-for judges habits too."
            ));
        }
        if *bodiless > 0 {
            caveats.push(format!(
                "Not judged: the mounts of {bodiless} new pods and workloads, which need audit level Request."
            ));
        }
        caveats
    }
}
