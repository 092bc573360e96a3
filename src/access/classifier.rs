//! The gate's boosted trees at work: a risk for a request, and the reasons for a high one.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{
    features::{Concern, Evidence, FEATURES, Row},
    trees::Trees,
};
use crate::ml::runtime::Error;

const SHIPPED: &[u8] = include_bytes!("../../models/access.onnx");

/// Points of risk for each unit of log-odds. Probabilities would crowd at 0 and 100.
const POINTS: f32 = 6.0;

/// The embedded back end takes long over each call, and a retried or swept request repeats its row.
const REMEMBERED_ROWS: usize = 4096;

const MOST_REASONS: usize = 3;

static RUNS: AtomicU64 = AtomicU64::new(0);

/// The paper's XC-MAP.
pub struct Classifier {
    trees: Trees,
    remembered: Mutex<HashMap<[u32; FEATURES], u8>>,
}

impl Classifier {
    /// The risk from which a request is denied: even odds.
    pub const DENY_FROM: u8 = 50;

    /// The model that is built into the binary.
    pub fn shipped() -> Result<Self, Error> {
        Self::load(SHIPPED)
    }

    /// Loads a model that [`Lessons::fit`](super::training::Lessons::fit) wrote.
    pub fn load(onnx: &[u8]) -> Result<Self, Error> {
        Ok(Self { trees: Trees::load(onnx, FEATURES)?, remembered: Mutex::default() })
    }

    /// How often this process has run the trees for a request, rather than remembered their answer.
    pub fn runs() -> u64 {
        RUNS.load(Ordering::Relaxed)
    }

    /// The risk of a request, from 1 to 100.
    pub fn risk(&self, evidence: &Evidence) -> Result<u8, Error> {
        Ok(self.risks(&[evidence.row])?[0])
    }

    /// What the agent did to earn its risk: the concerns that the trees rate highest when each stands alone.
    pub fn reasons(&self, evidence: &Evidence) -> Result<Vec<String>, Error> {
        let raised = Concern::ALL.into_iter().filter_map(|concern| Some((concern, evidence.only(concern)?)));
        let (concerns, rows): (Vec<_>, Vec<_>) = raised.unzip();
        let mut ranked: Vec<_> = concerns.into_iter().zip(self.risks(&rows)?).collect();
        ranked.sort_by_key(|&(_, risk)| std::cmp::Reverse(risk));
        // A burst is also an accumulation, and needs saying once.
        let counts = |concern| matches!(concern, Concern::Burst | Concern::Accumulation);
        let first_count = ranked.iter().map(|&(concern, _)| concern).find(|&concern| counts(concern));
        ranked.retain(|&(concern, _)| !counts(concern) || Some(concern) == first_count);
        Ok(ranked.into_iter().take(MOST_REASONS).map(|(concern, _)| evidence.describe(concern)).collect())
    }

    /// For each of many rows, whether it is denied.
    pub(super) fn denies(&self, rows: &[Row]) -> Result<Vec<bool>, Error> {
        Ok(self.trees.log_odds(rows.as_flattened())?.into_iter().map(|it| risk(it) >= Self::DENY_FROM).collect())
    }

    fn risks(&self, rows: &[Row]) -> Result<Vec<u8>, Error> {
        let bits = |row: &Row| row.map(f32::to_bits);
        let remembered = self.remembered.lock();
        if let Some(risks) = rows.iter().map(|row| remembered.get(&bits(row)).copied()).collect() {
            return Ok(risks);
        }
        drop(remembered);
        RUNS.fetch_add(1, Ordering::Relaxed);
        let risks: Vec<_> = self.trees.log_odds(rows.as_flattened())?.into_iter().map(risk).collect();
        let mut remembered = self.remembered.lock();
        if remembered.len() >= REMEMBERED_ROWS {
            remembered.clear();
        }
        remembered.extend(rows.iter().map(bits).zip(risks.iter().copied()));
        Ok(risks)
    }
}

fn risk(log_odds: f32) -> u8 {
    (f32::from(Classifier::DENY_FROM) + POINTS * log_odds).clamp(1.0, 100.0) as u8
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn raising_a_feature_never_lowers_the_shipped_models_risk() {
        let trees = Trees::load(SHIPPED, FEATURES).unwrap();
        let mut random = ChaCha8Rng::seed_from_u64(1);
        // Mostly zeros, or nearly every row would be certain misuse.
        let mut value = |chance| f32::from(random.random_bool(chance)) * random.random::<f32>().powi(2) * 12.0;
        let rows: Vec<Row> = (0..200).map(|_| std::array::from_fn(|_| value(0.25))).collect();
        let before = trees.log_odds(rows.as_flattened()).unwrap();
        assert!(before.iter().any(|&it| it < -2.0) && before.iter().any(|&it| it > 2.0));
        for feature in 0..FEATURES {
            let mut raised = rows.clone();
            raised.iter_mut().for_each(|row| row[feature] += value(1.0));
            let after = trees.log_odds(raised.as_flattened()).unwrap();
            assert!(before.iter().zip(after).all(|(before, after)| after >= before - 1e-5), "feature {feature}");
        }
    }
}
