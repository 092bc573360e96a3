//! Trains the gate's classifier on generated scenarios, seen through the same history and features as live requests.

use rand::{SeedableRng, rngs::ChaCha8Rng};

use super::{
    Appraisal, History, Outcome,
    features::COLUMNS,
    scenario::{self, Intent, Story},
    trees::{self, Examples, FitError, Growth},
};
use crate::domain::Answer;

const STORIES: usize = 30_000;

/// A false denial costs more than a missed alarm, so even odds mean that misuse is far the likelier.
const GROWTH: Growth = Growth {
    trees: 80,
    depth: 4,
    learning_rate: 0.45,
    sample: 1.0,
    benign_weight: 12.0,
    monotone: true,
    per_operator: 20,
};

/// A trained model.
pub struct Trained {
    /// The contents of its `.onnx` file.
    pub onnx: Vec<u8>,
    /// The number of benign requests that it saw.
    pub benign: usize,
    /// The number of requests that were misuse.
    pub misuse: usize,
}

/// Trains the classifier. One seed always gives the same bytes.
pub fn train(seed: u64) -> Result<Trained, FitError> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut examples = Examples::default();
    (0..STORIES).for_each(|_| collect(&scenario::generate(&mut random), &mut examples));
    let mut model = trees::fit(&examples, &GROWTH, seed)?;
    model.set_metadata("features", COLUMNS.map(|(name, _)| name).join(","));
    let misuse = examples.labels.iter().filter(|&&label| label).count();
    Ok(Trained { onnx: model.to_bytes(), benign: examples.labels.len() - misuse, misuse })
}

/// Plays `story` with nothing refused, and keeps the requests that would reach the classifier.
fn collect(story: &Story, examples: &mut Examples) {
    let mut history = History::default();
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
            examples.values.extend(appraisal.evidence(step.circumstances).row);
            examples.labels.push(step.intent == Intent::Misuse);
        }
        if let Some(observation) = appraisal.observation(outcome, None) {
            history.record(&observation);
        }
    }
}
