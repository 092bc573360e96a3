//! Retrains the classifier with the labelled cases, and tests it on data that no model has seen.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Case, Promoted};
use crate::{
    access::{
        Classifier, FitError,
        features::Row,
        training::{self, BENIGN_WEIGHT, Lessons},
    },
    ml::runtime,
};

/// One identity in this many is held out. It always is, so that no model ever learns from it.
const HELD_OUT: u16 = 3;

/// What a case weighs, against 1 for a generated request of misuse. If the model then fails, the next is tried.
const CASE_WEIGHTS: [f64; 2] = [360.0, 60.0];

const TEST_STORIES: usize = 6000;
const TEST_SEED: u64 = 0x7e57;

/// A model could not be trained or tested.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Training failed.
    #[error(transparent)]
    Fit(#[from] FitError),
    /// A model does not run.
    #[error(transparent)]
    Run(#[from] runtime::Error),
}

/// How often a model is wrong on some requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Errors {
    /// The number of requests.
    pub requests: u32,
    /// Benign ones that it denies.
    pub false_denials: u32,
    /// Misuse that it allows.
    pub misses: u32,
}

/// How a retrained model did on held-out data. Each pair is the serving model's errors, and then its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// On the labelled cases.
    pub labelled: [Errors; 2],
    /// On generated stories.
    pub generated: [Errors; 2],
    /// Whether it is worse on those, by more than chance, than the serving or the shipped model.
    pub has_regressed: bool,
}

impl Trial {
    /// Whether the model does no worse, and may serve.
    pub fn is_passed(&self) -> bool {
        let [old, new] = self.labelled;
        !self.has_regressed && new.false_denials <= old.false_denials && new.misses <= old.misses
    }
}

/// What one retraining works from.
#[derive(Clone)]
pub struct Syllabus {
    taught: Vec<(Row, bool)>,
    held_out: Vec<(Row, bool)>,
    pub(super) rival: Option<Promoted>,
    pub(super) until: Timestamp,
}

impl Syllabus {
    pub(super) fn new(cases: &[Case], rival: Option<&Promoted>, until: Timestamp) -> Option<Self> {
        let part = |held_out| {
            let cases = cases.iter().filter(|case| case.subject.short().is_multiple_of(HELD_OUT) == held_out);
            Some(Vec::from_iter(cases.map(|case| (case.row, case.misuse)))).filter(|part| !part.is_empty())
        };
        Some(Self { taught: part(false)?, held_out: part(true)?, rival: rival.cloned(), until })
    }

    /// Trains a model as the shipped one was, with the cases added, and tests it. This takes seconds on
    /// ONNX Runtime, and minutes on the embedded back end.
    pub fn retrain(&self) -> Result<(Trial, Vec<u8>), Error> {
        self.retrain_against(TEST_STORIES)
    }

    pub(super) fn retrain_against(&self, stories: usize) -> Result<(Trial, Vec<u8>), Error> {
        let generated = Lessons::generate(training::SHIPPED_SEED);
        let train = |weight| -> Result<_, Error> {
            let mut lessons = generated.clone();
            self.taught.iter().for_each(|&(row, misuse)| lessons.add(row, misuse, weight));
            let onnx = lessons.fit(training::SHIPPED_SEED)?;
            Ok((self.test(&onnx, stories)?, onnx))
        };
        let [heavy, light] = CASE_WEIGHTS;
        match train(heavy)? {
            (trial, _) if !trial.is_passed() => train(light),
            passed => Ok(passed),
        }
    }

    pub(super) fn test(&self, onnx: &[u8], stories: usize) -> Result<Trial, Error> {
        let (shipped, candidate) = (Classifier::shipped()?, Classifier::load(onnx)?);
        let promoted = self.rival.as_ref().map(|it| Classifier::load(&it.onnx)).transpose()?;
        let serving = promoted.as_ref().unwrap_or(&shipped);
        let labelled = |model| Ok::<_, Error>(errors(model, std::slice::from_ref(&self.held_out))?[0]);

        let stories = Vec::from_iter(training::stories(TEST_SEED).take(stories));
        let (old, new) = (errors(serving, &stories)?, errors(&candidate, &stories)?);
        // The shipped model is the anchor, or each promotion could slip a little further.
        let has_regressed = is_worse(&new, &old) || promoted.is_some() && is_worse(&new, &errors(&shipped, &stories)?);
        let labelled = [labelled(serving)?, labelled(&candidate)?];
        Ok(Trial { labelled, generated: [total(&old), total(&new)], has_regressed })
    }
}

/// The errors of `model` on each group of requests.
fn errors(model: &Classifier, groups: &[Vec<(Row, bool)>]) -> Result<Vec<Errors>, Error> {
    let mut denials = model.denies(&Vec::from_iter(groups.iter().flatten().map(|&(row, _)| row)))?.into_iter();
    let count = |group: &Vec<(Row, bool)>| {
        let mut errors = Errors { requests: group.len() as u32, ..Errors::default() };
        for (&(_, misuse), denied) in group.iter().zip(&mut denials) {
            errors.false_denials += u32::from(denied && !misuse);
            errors.misses += u32::from(!denied && misuse);
        }
        errors
    };
    Ok(groups.iter().map(count).collect())
}

fn total(errors: &[Errors]) -> Errors {
    let sum = |field: fn(&Errors) -> u32| errors.iter().map(field).sum();
    Errors { requests: sum(|it| it.requests), false_denials: sum(|it| it.false_denials), misses: sum(|it| it.misses) }
}

/// Whether the cost of errors rose by more than two standard errors, paired by story.
///
/// Any two fits differ on some borderline requests, so a plain comparison would toss a coin.
fn is_worse(new: &[Errors], old: &[Errors]) -> bool {
    let cost = |it: &Errors| f64::from(it.false_denials) * BENIGN_WEIGHT + f64::from(it.misses);
    let rises = new.iter().zip(old).map(|(new, old)| cost(new) - cost(old));
    rises.clone().sum::<f64>() > 2.0 * rises.map(|rise| rise * rise).sum::<f64>().sqrt()
}
