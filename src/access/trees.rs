//! Gradient-boosted trees: fitted with XGBoost's algorithm, (13) to (24), written as ONNX, and run from it.

use forust_ml::{Matrix, constraints::Constraint, errors::ForustError, gradientbooster::GradientBooster};

use crate::ml::{
    onnx::{Axis, Element, ML_DOMAIN, Model, Value},
    runtime::{self, Input, Session},
};

const OUTPUT: &str = "probabilities";

/// The trees could not be fitted.
#[derive(Debug, thiserror::Error)]
#[error("training failed: {0}")]
pub struct FitError(#[from] ForustError);

/// Labelled rows.
#[derive(Default)]
pub struct Examples {
    /// The values of all rows, one row after another.
    pub values: Vec<f32>,
    /// For each row, whether it is misuse.
    pub labels: Vec<bool>,
}

/// How the trees are grown.
pub struct Growth {
    /// How many.
    pub trees: usize,
    /// How deep.
    pub depth: usize,
    /// The shrinkage of each.
    pub learning_rate: f32,
    /// How many rows of misuse one benign row outweighs.
    pub benign_weight: f64,
    /// Whether a higher value may only ever raise the probability.
    pub monotone: bool,
}

/// Fits trees to `examples`, of which there must be some.
pub fn fit(examples: &Examples, growth: &Growth) -> Result<Model, FitError> {
    let rows = examples.labels.len();
    let width = examples.values.len() / rows;
    let column = |index| examples.values.iter().skip(index).step_by(width).map(|&value| f64::from(value));
    let columns: Vec<_> = (0..width).flat_map(column).collect();
    let labels: Vec<_> = examples.labels.iter().map(|&label| f64::from(label)).collect();
    let weights: Vec<_> = examples.labels.iter().map(|&label| if label { 1.0 } else { growth.benign_weight }).collect();
    let constraints = growth.monotone.then(|| (0..width).map(|index| (index, Constraint::Positive)).collect());
    let mut booster = GradientBooster::default()
        .set_iterations(growth.trees)
        .set_max_depth(growth.depth)
        .set_learning_rate(growth.learning_rate)
        .set_monotone_constraints(constraints)
        .set_parallel(false);
    booster.fit(&Matrix::new(&columns, rows, width), &labels, &weights, None)?;
    Ok(export(&booster, width))
}

fn export(booster: &GradientBooster, width: usize) -> Model {
    let trees = (0..).zip(&booster.trees);
    let nodes: Vec<_> = trees.flat_map(|(tree, it)| it.nodes.iter().map(move |node| (tree, node))).collect();
    let leaves: Vec<_> = nodes.iter().filter(|(_, node)| node.is_leaf).collect();
    // ONNX Runtime mishandles `base_values` for two classes, so the base score goes into the first tree.
    let base = |tree| if tree == 0 { booster.base_score as f32 } else { 0.0 };
    let attributes = vec![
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
        ("post_transform", Value::Text("LOGISTIC")),
    ];
    let mut model = Model::new("access");
    model
        .input("features", Element::Float, &[Axis::Free("rows"), Axis::Fixed(width)])
        .node(&format!("{ML_DOMAIN}/TreeEnsembleClassifier"), &["features"], &["label", OUTPUT], attributes)
        .output(OUTPUT, Element::Float, &[Axis::Free("rows"), Axis::Fixed(2)]);
    model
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

    /// The probability of misuse for each row of `values`.
    pub fn probabilities(&self, values: &[f32]) -> Result<Vec<f32>, runtime::Error> {
        let shape = [values.len() / self.width, self.width];
        let [classes] = self.session.run(&[Input::Floats(&shape, values)], [OUTPUT])?;
        Ok(classes.into_iter().skip(1).step_by(2).collect())
    }
}
