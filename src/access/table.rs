//! Boosted trees for any labelled table, as the paper trains them. Unlike the gate's, they are not monotone.

use super::trees::{self, Examples, FitError, Growth, Trees};
use crate::ml::{onnx::Model, runtime};

const GROWTH: Growth =
    Growth { trees: 150, depth: 4, learning_rate: 0.1, sample: 0.8, monotone: false, per_operator: 5 };

/// The metadata that holds the columns' names, as a JSON list. A change of format changes it.
const COLUMNS: &str = "wardkeep.table.v1";

/// A model file could not be used.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// It is something else.
    #[error("it is not a model that this version's `access train` wrote")]
    Foreign,
    /// The back end refused it.
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}

/// Fits trees to rows of `columns`, in which NaN stands for an empty cell, and returns the `.onnx` file.
pub fn train(columns: &[&str], examples: &Examples, seed: u64) -> Result<Vec<u8>, FitError> {
    let mut model = trees::fit(examples, &GROWTH, seed)?;
    Ok(model.set_metadata(COLUMNS, serde_json::Value::from(columns).to_string()).to_bytes())
}

/// A model from [`train`].
pub struct Predictor {
    columns: Vec<String>,
    trees: Trees,
}

impl Predictor {
    /// Loads the contents of its file.
    pub fn load(onnx: &[u8]) -> Result<Self, LoadError> {
        let columns = Model::from_bytes(onnx).ok().and_then(|it| serde_json::from_str(it.metadata(COLUMNS)?).ok());
        let columns: Vec<String> = columns.filter(|it: &Vec<_>| !it.is_empty()).ok_or(LoadError::Foreign)?;
        Ok(Self { trees: Trees::load(onnx, columns.len())?, columns })
    }

    /// The columns of a row, in order.
    pub fn columns(&self) -> Vec<&str> {
        self.columns.iter().map(String::as_str).collect()
    }

    /// The probability of misuse for each row of `values`: (16).
    pub fn probabilities(&self, values: &[f32]) -> Result<Vec<f32>, runtime::Error> {
        Ok(self.trees.log_odds(values)?.into_iter().map(|log_odds| 1.0 / (1.0 + (-log_odds).exp())).collect())
    }
}
