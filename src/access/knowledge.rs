//! The paper's knowledge base: requests that people have ruled on, and the models that were trained on them.

mod recent;
#[cfg(test)]
mod tests;
mod trial;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::{
    recent::{Finding, Recent, Scored},
    trial::{Error, Errors, Syllabus, Trial},
};
use super::{
    features::{COLUMNS, Row},
    key::Key,
};
use crate::domain::Period;

const FORMAT: u8 = 1;

/// With their models, this many stay far under the 1 MiB of a ConfigMap.
const MOST_CASES: usize = 2048;
const MOST_MODELS: usize = 4;

/// Like a habit, a case lapses. Otherwise a wrong ruling could fail every model for good.
const KEPT_FOR: Period = Period::hours(100 * 24);

/// Stored knowledge could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A later version wrote it.
    #[error("the knowledge base has format {0}, and this version reads only format {FORMAT}")]
    Format(u8),
    /// Another version, whose classifier sees other things, wrote it.
    #[error("the knowledge base was made for other features than this version's")]
    Features,
    /// It is damaged.
    #[error("the knowledge base is corrupt")]
    Corrupt,
}

/// One labelled request. It holds a fingerprint and counts, and no name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Case {
    subject: Key,
    row: Row,
    misuse: bool,
    ruled_at: Timestamp,
}

/// A retrained model that was good enough to serve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promoted {
    /// Counts the promotions, from 1.
    pub number: u32,
    /// When it was promoted.
    pub at: Timestamp,
    /// The contents of its `.onnx` file.
    pub onnx: Vec<u8>,
    /// It was the first to learn from the rulings after the one time, up to the other.
    first_learned: (Timestamp, Timestamp),
}

/// One retraining.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// When it ended.
    pub at: Timestamp,
    /// How its model did.
    pub trial: Trial,
    learned_until: Timestamp,
}

/// All that retraining keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Knowledge {
    /// In the order of their rulings.
    cases: Vec<Case>,
    /// The time of the latest ruling that labelled anything.
    ruled_until: Timestamp,
    /// The last one serves.
    models: Vec<Promoted>,
    promotions: u32,
    attempt: Option<Attempt>,
}

impl Knowledge {
    /// Labels what the rulings are about, and tells whether there was anything. Those that it knows of are passed over.
    pub fn learn(&mut self, recent: &Recent, findings: &[(Timestamp, Finding<'_>)]) -> bool {
        let known = self.ruled_until;
        let mut findings = Vec::from_iter(findings.iter().filter(|(ruled_at, _)| *ruled_at > known));
        findings.sort_by_key(|(ruled_at, _)| *ruled_at);
        for (ruled_at, finding) in findings {
            for (subject, row) in recent.about(finding, *ruled_at) {
                // A person may change their mind, and the later ruling stands.
                self.cases.retain(|case| (case.subject, case.row) != (subject, row));
                let misuse = !matches!(finding, Finding::Dismissed(_));
                self.cases.push(Case { subject, row, misuse, ruled_at: *ruled_at });
                self.ruled_until = *ruled_at;
            }
        }
        self.cases.retain(|case| self.ruled_until < KEPT_FOR.after(case.ruled_at));
        self.cases.drain(..self.cases.len().saturating_sub(MOST_CASES));
        self.ruled_until > known
    }

    /// Whether [`learn`](Self::learn) would find anything.
    pub fn would_learn(&self, recent: &Recent, findings: &[(Timestamp, Finding<'_>)]) -> bool {
        findings.iter().any(|(at, finding)| *at > self.ruled_until && !recent.about(finding, *at).is_empty())
    }

    /// How many requests are labelled benign, and how many misuse.
    pub fn counts(&self) -> (usize, usize) {
        let misuse = self.cases.iter().filter(|case| case.misuse).count();
        (self.cases.len() - misuse, misuse)
    }

    /// What to retrain on, if there are new cases, and cases both to learn from and to test on.
    pub fn syllabus(&self) -> Option<Syllabus> {
        let tried_until = self.attempt.as_ref().map(|it| it.learned_until);
        self.cases.last().filter(|case| Some(case.ruled_at) > tried_until)?;
        Syllabus::new(&self.cases, self.serving(), self.ruled_until)
    }

    /// Records a retraining, and promotes its model if that passed. It is void if a rollback came between.
    pub fn conclude(&mut self, syllabus: &Syllabus, trial: Trial, onnx: Vec<u8>, now: Timestamp) {
        if syllabus.rival.as_ref() != self.serving() {
            return;
        }
        if trial.is_passed() {
            let first_learned = (self.serving().map(|it| it.first_learned.1).unwrap_or_default(), syllabus.until);
            self.promotions += 1;
            self.models.push(Promoted { number: self.promotions, at: now, onnx, first_learned });
            self.models.drain(..self.models.len().saturating_sub(MOST_MODELS));
        }
        self.attempt = Some(Attempt { at: now, trial, learned_until: syllabus.until });
    }

    /// Goes back to the model before, and forgets the cases that only the withdrawn one knew, or they would bring it
    /// back. Returns that model, unless the shipped one serves.
    pub fn roll_back(&mut self) -> Option<Promoted> {
        let withdrawn = self.models.pop()?;
        let (after, until) = withdrawn.first_learned;
        self.cases.retain(|case| case.ruled_at <= after || case.ruled_at > until);
        Some(withdrawn)
    }

    /// The model to serve, unless that is the shipped one.
    pub fn serving(&self) -> Option<&Promoted> {
        self.models.last()
    }

    /// The time of the latest ruling that labelled anything.
    pub fn ruled_until(&self) -> Timestamp {
        self.ruled_until
    }

    /// The latest retraining.
    pub fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// The form in which it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&(FORMAT, COLUMNS.map(|(name, _)| name).as_slice(), self)).expect("plain data serialises")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ReadError> {
        let body = match bytes {
            [FORMAT, body @ ..] => body,
            [format, ..] => return Err(ReadError::Format(*format)),
            [] => return Err(ReadError::Corrupt),
        };
        let (features, body) = postcard::take_from_bytes::<Vec<&str>>(body).map_err(|_| ReadError::Corrupt)?;
        if features != COLUMNS.map(|(name, _)| name) {
            return Err(ReadError::Features);
        }
        postcard::from_bytes(body).map_err(|_| ReadError::Corrupt)
    }
}
