//! Gradient-boosted trees: fitted with XGBoost's algorithm, (13) to (24), written as ONNX, and run from it.

use forust_ml::{
    Matrix, constraints::Constraint, errors::ForustError, gradientbooster::GradientBooster, sampler::SampleMethod,
    tree::Tree,
};

use crate::ml::{
    onnx::{Axis, Element, ML_DOMAIN, Model, Value},
    runtime::{self, Input, Session},
};

const INPUT: &str = "features";
const OUTPUT: &str = "log_odds";

/// The trees could not be fitted.
#[derive(Debug, thiserror::Error)]
#[error("training failed: {0}")]
pub struct FitError(#[from] ForustError);

/// Labelled rows.
#[derive(Clone, Default)]
pub struct Examples {
    /// The values of all rows, one row after another.
    pub values: Vec<f32>,
    /// For each row, whether it is misuse.
    pub labels: Vec<bool>,
    /// For each row, how many it counts as. Rows beyond its end count once.
    pub weights: Vec<f64>,
}

/// How the trees are grown.
pub struct Growth {
    /// How many.
    pub trees: usize,
    /// How deep.
    pub depth: usize,
    /// The shrinkage of each.
    pub learning_rate: f32,
    /// The share of the rows that each sees.
    pub sample: f32,
    /// Whether a higher value may only ever raise the probability.
    pub monotone: bool,
    /// How many share one ONNX operator. The embedded back end takes time quadratic in this, while ONNX Runtime pays
    /// for each operator at each call.
    pub per_operator: usize,
}

/// Fits trees to `examples`, of which there must be some.
pub fn fit(examples: &Examples, growth: &Growth, seed: u64) -> Result<Model, FitError> {
    Ok(export(&boost(examples, growth, seed)?, examples.values.len() / examples.labels.len(), growth.per_operator))
}

fn boost(examples: &Examples, growth: &Growth, seed: u64) -> Result<GradientBooster, FitError> {
    let rows = examples.labels.len();
    let width = examples.values.len() / rows;
    let column = |index| examples.values.iter().skip(index).step_by(width).map(|&value| f64::from(value));
    let columns: Vec<_> = (0..width).flat_map(column).collect();
    let labels: Vec<_> = examples.labels.iter().map(|&label| f64::from(label)).collect();
    let weights: Vec<_> = examples.weights.iter().copied().chain(std::iter::repeat(1.0)).take(rows).collect();
    let constraints = growth.monotone.then(|| (0..width).map(|index| (index, Constraint::Positive)).collect());
    let mut booster = GradientBooster::default()
        .set_iterations(growth.trees)
        .set_max_depth(growth.depth)
        .set_learning_rate(growth.learning_rate)
        .set_monotone_constraints(constraints)
        .set_sample_method(SampleMethod::Random)
        .set_subsample(growth.sample)
        .set_seed(seed)
        .set_parallel(false);
    booster.fit(&Matrix::new(&columns, rows, width), &labels, &weights, None)?;
    Ok(booster)
}

fn export(booster: &GradientBooster, width: usize, per_operator: usize) -> Model {
    let mut model = Model::new("access");
    model.input(INPUT, Element::Float, &[Axis::Free("rows"), Axis::Fixed(width)]);
    let operator = format!("{ML_DOMAIN}/TreeEnsembleClassifier");
    let mut parts = Vec::new();
    for (index, trees) in booster.trees.chunks(per_operator).enumerate() {
        let base = if index == 0 { booster.base_score as f32 } else { 0.0 };
        parts.push(format!("scores{index}"));
        model.node(&operator, &[INPUT], &[&format!("label{index}"), &parts[index]], attributes(trees, base));
    }
    // The back ends agree on the second of the two columns only.
    model
        .node("Sum", &Vec::from_iter(parts.iter().map(String::as_str)), &["scores"], vec![])
        .integers("second", &[1], &[1])
        .node("Gather", &["scores", "second"], &[OUTPUT], vec![("axis", Value::Int(1))])
        .output(OUTPUT, Element::Float, &[Axis::Free("rows"), Axis::Fixed(1)]);
    model
}

fn attributes(trees: &[Tree], base: f32) -> Vec<(&'static str, Value)> {
    let trees = (0..).zip(trees);
    let nodes: Vec<_> = trees.flat_map(|(tree, it)| it.nodes.iter().map(move |node| (tree, node))).collect();
    let leaves: Vec<_> = nodes.iter().filter(|(_, node)| node.is_leaf).collect();
    // ONNX Runtime mishandles `base_values` for two classes, so the base score goes into the first tree.
    let base = |tree| if tree == 0 { base } else { 0.0 };
    vec![
        ("nodes_treeids", Value::Ints(nodes.iter().map(|&(tree, _)| tree).collect())),
        ("nodes_nodeids", ints(nodes.iter().map(|(_, node)| node.num))),
        ("nodes_featureids", ints(nodes.iter().map(|(_, node)| node.split_feature))),
        ("nodes_truenodeids", ints(nodes.iter().map(|(_, node)| node.left_child))),
        ("nodes_falsenodeids", ints(nodes.iter().map(|(_, node)| node.right_child))),
        (
            "nodes_missing_value_tracks_true",
            ints(nodes.iter().map(|(_, it)| usize::from(it.missing_node == it.left_child))),
        ),
        ("nodes_values", Value::Floats(nodes.iter().map(|(_, node)| node.split_value as f32).collect())),
        (
            "nodes_modes",
            Value::Texts(nodes.iter().map(|(_, it)| if it.is_leaf { "LEAF" } else { "BRANCH_LT" }).collect()),
        ),
        ("class_treeids", Value::Ints(leaves.iter().map(|(tree, _)| *tree).collect())),
        ("class_nodeids", ints(leaves.iter().map(|(_, leaf)| leaf.num))),
        ("class_ids", Value::Ints(vec![0; leaves.len()])),
        ("class_weights", Value::Floats(leaves.iter().map(|(tree, leaf)| leaf.weight_value + base(*tree)).collect())),
        ("classlabels_int64s", Value::Ints(vec![0, 1])),
    ]
}

fn ints(values: impl Iterator<Item = usize>) -> Value {
    Value::Ints(values.map(|value| value as i64).collect())
}

/// Fitted trees, loaded to be run.
pub struct Trees {
    session: Session,
    width: usize,
}

impl Trees {
    /// Loads a model that takes rows of `width` values.
    pub fn load(onnx: &[u8], width: usize) -> Result<Self, runtime::Error> {
        Ok(Self { session: Session::load(onnx)?, width })
    }

    /// The log-odds of misuse for each row of `values`.
    pub fn log_odds(&self, values: &[f32]) -> Result<Vec<f32>, runtime::Error> {
        // The embedded back end gives a null pointer for an empty tensor.
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let shape = [values.len() / self.width, self.width];
        let [log_odds] = self.session.run(&[Input::Floats(&shape, values)], [(OUTPUT, &[shape[0], 1])])?;
        Ok(log_odds)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    #[test]
    fn the_written_model_computes_what_was_fitted() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut examples = Examples::default();
        for _ in 0..300 {
            let row: [f32; 3] = random.random();
            examples.labels.push(row[0] - row[1] * row[2] > 0.3);
            examples.values.extend(row.map(|value| if random.random_bool(0.1) { f32::NAN } else { value }));
        }
        let growth = Growth { trees: 10, depth: 3, learning_rate: 0.3, sample: 0.8, monotone: false, per_operator: 3 };
        let booster = boost(&examples, &growth, 1).unwrap();
        let served = Trees::load(&export(&booster, 3, 3).to_bytes(), 3).unwrap().log_odds(&examples.values).unwrap();
        assert_eq!(served.len(), 300);
        for (row, served) in examples.values.chunks(3).zip(served) {
            let row: Vec<_> = row.iter().map(|&value| f64::from(value)).collect();
            let fitted = booster.predict(&Matrix::new(&row, 1, 3), false)[0];
            assert!((fitted - f64::from(served)).abs() < 1e-4, "{row:?}: {fitted} but {served}");
        }
    }
}
