//! Trains the gate's classifier on generated scenarios, seen through the same history and features as live requests.

use foldhash::HashMap;
use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::{
    Appraisal, History, Outcome,
    features::{COLUMNS, FEATURES, Row},
    scenario::{self, Intent, Story},
    trees::{self, Examples, FitError, Growth},
};
use crate::domain::Answer;

const STORIES: usize = 30_000;

/// The seed of the stories that the built-in model was trained on.
pub const SHIPPED_SEED: u64 = 1;

/// A false denial costs more than a missed alarm, so even odds mean that misuse is far the likelier.
pub(super) const BENIGN_WEIGHT: f64 = 12.0;

const GROWTH: Growth =
    Growth { trees: 80, depth: 4, learning_rate: 0.45, sample: 1.0, monotone: true, per_operator: 20 };

/// Labelled requests. Equal ones are one heavier row, which saves most of the memory and time.
#[derive(Clone, Default)]
pub struct Lessons {
    examples: Examples,
    positions: HashMap<([u32; FEATURES], bool), usize>,
    /// The number of benign requests.
    pub benign: usize,
    /// The number of requests that were misuse.
    pub misuse: usize,
}

impl Lessons {
    /// The requests of the stories that `seed` gives.
    pub fn generate(seed: u64) -> Self {
        let mut lessons = Self::default();
        for (row, misuse) in stories(seed).take(STORIES).flatten() {
            lessons.add(row, misuse, if misuse { 1.0 } else { BENIGN_WEIGHT });
        }
        lessons
    }

    pub(super) fn add(&mut self, row: Row, misuse: bool, weight: f64) {
        let Examples { values, labels, weights } = &mut self.examples;
        let position = *self.positions.entry((row.map(f32::to_bits), misuse)).or_insert_with(|| {
            values.extend(row);
            labels.push(misuse);
            weights.push(0.0);
            labels.len() - 1
        });
        weights[position] += weight;
        *(if misuse { &mut self.misuse } else { &mut self.benign }) += 1;
    }

    /// Trains the classifier, and returns the contents of its `.onnx` file. One seed always gives the same bytes.
    pub fn fit(&self, seed: u64) -> Result<Vec<u8>, FitError> {
        let mut model = trees::fit(&self.examples, &GROWTH, seed)?;
        model.set_metadata("features", COLUMNS.map(|(name, _)| name).join(","));
        Ok(model.to_bytes())
    }
}

/// Story after story, each as the rows that would reach the classifier, with whether they are misuse.
pub(super) fn stories(seed: u64) -> impl Iterator<Item = Vec<(Row, bool)>> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || play(&scenario::generate(&mut random)))
}

/// Plays `story` with nothing refused.
fn play(story: &Story) -> Vec<(Row, bool)> {
    let (mut history, mut rows) = (History::default(), Vec::new());
    for step in &story.steps {
        let request = &step.request;
        let objects: Vec<_> = request.objects.iter().collect();
        let appraisal = Appraisal::new(&history, &request.agent.name, request, &objects, step.answer);
        let outcome = match step.answer {
            _ if step.intent == Intent::Decoy => Outcome::Baited,
            Answer::Forbidden => Outcome::Unauthorised,
            _ if request.at < story.learns_until => Outcome::Learned,
            _ => Outcome::Allowed,
        };
        if request.at >= story.learns_until && outcome != Outcome::Baited && appraisal.new_objects().next().is_some() {
            rows.push((appraisal.evidence(step.circumstances).row, step.intent == Intent::Misuse));
        }
        if let Some(observation) = appraisal.observation(outcome, None) {
            history.record(&observation);
        }
    }
    rows
}
