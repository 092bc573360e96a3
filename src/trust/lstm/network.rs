//! The trained network as an ONNX graph, and running it.

use std::{borrow::Cow, sync::LazyLock};

use super::{Class, GATES, LAYER, LAYERS, ROW, WIDTH, Weights, classes_for};
use crate::ml::{
    onnx::{self, Axis, Element, Value},
    runtime::{self, Input, Session},
};

/// The names of the state's inputs and outputs: each layer's last output and its cell.
const STATE: [&str; 2 * LAYERS] = ["h0", "c0", "h1", "c1"];
const OUTPUTS: [&str; 2 * LAYERS + 1] = ["log_probabilities", "next_h0", "next_c0", "next_h1", "next_c1"];

/// One session serves every network, and is given the weights with each call: a session of its own would cost each
/// model ten times its size in memory.
static SESSION: LazyLock<Result<Session, runtime::Error>> = LazyLock::new(|| {
    let mut graph = onnx::Model::new("trust");
    for (name, shape) in weight_shapes(Axis::Free("events"), Axis::Fixed) {
        graph.input(&name, Element::Float, &shape);
    }
    add_computation(&mut graph, Axis::Free("events"));
    Session::load(&graph.to_bytes())
});

/// What the network remembers of some sequences, read side by side.
pub struct State([Vec<f32>; 2 * LAYERS]);

impl State {
    /// Empty memories for `lanes` sequences.
    pub fn new(lanes: usize) -> Self {
        Self(std::array::from_fn(|_| vec![0.0; lanes * WIDTH]))
    }
}

/// A trained network.
pub struct Network {
    weights: Weights,
}

impl Network {
    /// The network with `weights`, rounded as they will be stored.
    pub fn new(weights: &Weights) -> Self {
        let rounded = weights.0.iter().map(|&weight| half::f16::from_f32(weight).to_f32());
        Self { weights: Weights(rounded.collect()) }
    }

    /// The network in `graph`, if it is one for a vocabulary of `events`.
    pub fn from_graph(graph: &onnx::Model, events: usize) -> Option<Self> {
        let classes = classes_for(events);
        let read = |name: &str, length| graph.weights(name).filter(|it| it.len() == length);
        let mut weights = Vec::with_capacity(LAYERS * LAYER + classes * ROW);
        for layer in 0..LAYERS {
            weights.extend(read(&format!("w{layer}"), GATES * WIDTH)?);
            weights.extend(read(&format!("r{layer}"), GATES * WIDTH)?);
            weights.extend(&read(&format!("b{layer}"), 2 * GATES)?[..GATES]);
        }
        let (embedding, output) = (read("embedding", classes * WIDTH)?, read("output", WIDTH * classes)?);
        for (class, bias) in read("bias", classes)?.into_iter().enumerate() {
            weights.extend(&embedding[class * WIDTH..][..WIDTH]);
            weights.extend(output[class..].iter().step_by(classes));
            weights.push(bias);
        }
        weights.iter().all(|weight| weight.is_finite()).then(|| Self::new(&Weights(weights)))
    }

    /// The graph as it is stored, with its weights in it.
    pub fn graph(&self) -> onnx::Model {
        let mut graph = onnx::Model::new("trust");
        for ((name, shape), values) in weight_shapes(self.classes(), |length| length).iter().zip(self.tensors()) {
            graph.halves(name, shape, &values);
        }
        add_computation(&mut graph, Axis::Fixed(self.classes()));
        graph
    }

    /// The weights as the graph takes them, in the order of [`weight_shapes`].
    fn tensors(&self) -> Vec<Cow<'_, [f32]>> {
        let rows = self.weights.rows();
        let column = |at: usize| rows[at..].iter().step_by(ROW).copied();
        let layers = (0..LAYERS).flat_map(|layer| {
            let [on_input, on_output, bias] = self.weights.layer(layer);
            [on_input.into(), on_output.into(), [bias, &[0.0; GATES]].concat().into()]
        });
        let embedding = rows.chunks(ROW).flat_map(|row| &row[..WIDTH]).copied().collect();
        layers.chain([embedding, (WIDTH..2 * WIDTH).flat_map(column).collect(), column(2 * WIDTH).collect()]).collect()
    }

    /// The weights, to train further.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// The length of one forecast.
    pub fn classes(&self) -> usize {
        self.weights.classes()
    }

    /// Loads the shared graph, if that has not been done.
    pub fn load(&self) -> Result<&Session, runtime::Error> {
        SESSION.as_ref().map_err(Clone::clone)
    }

    /// Reads `inputs`, which hold a class for each of the state's lanes, step after step. Returns a forecast for each
    /// input: the log-probability of every class coming next.
    pub fn predict(&self, inputs: &[Class], state: &mut State) -> Result<Vec<f32>, runtime::Error> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let lanes = state.0[0].len() / WIDTH;
        let (shape, state_shape) = ([inputs.len() / lanes, lanes], [1, lanes, WIDTH]);
        let classes: Vec<i64> = inputs.iter().map(|class| class.0.into()).collect();
        let (shapes, weights) = (weight_shapes(self.classes(), |length| length), self.tensors());
        let mut tensors: Vec<_> =
            shapes.iter().zip(&weights).map(|((_, shape), values)| Input::Floats(shape, values)).collect();
        tensors.push(Input::Integers(&shape, &classes));
        tensors.extend(state.0.iter().map(|values| Input::Floats(&state_shape, values)));
        let forecast_shape = [shape[0], lanes, self.classes()];
        let outputs = OUTPUTS.map(|name| (name, &if name == OUTPUTS[0] { &forecast_shape } else { &state_shape }[..]));
        let [forecasts, next @ ..] = self.load()?.run(&tensors, outputs)?;
        state.0 = next;
        Ok(forecasts)
    }
}

/// The name and shape of each tensor of weights.
fn weight_shapes<T: Copy>(classes: T, fixed: impl Fn(usize) -> T) -> Vec<(String, Vec<T>)> {
    let [one, width, gates, biases] = [1, WIDTH, GATES, 2 * GATES].map(fixed);
    let layers = (0..LAYERS).flat_map(|layer| {
        let shapes = [("w", vec![one, gates, width]), ("r", vec![one, gates, width]), ("b", vec![one, biases])];
        shapes.map(|(name, shape)| (format!("{name}{layer}"), shape))
    });
    let rest = [("embedding", vec![classes, width]), ("output", vec![width, classes]), ("bias", vec![classes])];
    layers.chain(rest.map(|(name, shape)| (name.into(), shape))).collect()
}

/// Classes by step and lane and a state in; the next class's log-probabilities and a state out.
fn add_computation(graph: &mut onnx::Model, classes: Axis) {
    let (steps, lanes) = (Axis::Free("steps"), Axis::Free("lanes"));
    graph
        .input("classes", Element::Int64, &[steps, lanes])
        .output(OUTPUTS[0], Element::Float, &[steps, lanes, classes])
        .integers("directions", &[1], &[1])
        .node("Gather", &["embedding", "classes"], &["x0"], vec![]);
    for (name, next) in STATE.iter().zip(&OUTPUTS[1..]) {
        let shape = [Axis::Fixed(1), lanes, Axis::Fixed(WIDTH)];
        graph.input(name, Element::Float, &shape).output(next, Element::Float, &shape);
    }
    for layer in 0..LAYERS {
        let [x, w, r, b, h, c, y, next_h, next_c] =
            ["x", "w", "r", "b", "h", "c", "y", "next_h", "next_c"].map(|name| format!("{name}{layer}"));
        let size = vec![("hidden_size", Value::Int(WIDTH as i64))];
        graph.node("LSTM", &[&x, &w, &r, &b, "", &h, &c], &[&y, &next_h, &next_c], size).node(
            "Squeeze",
            &[&y, "directions"],
            &[&format!("x{}", layer + 1)],
            vec![],
        );
    }
    graph
        .node("MatMul", &[&format!("x{LAYERS}"), "output"], &["product"], vec![])
        .node("Add", &["product", "bias"], &["logits"], vec![])
        .node("LogSoftmax", &["logits"], &[OUTPUTS[0]], vec![("axis", Value::Int(2))]);
}
