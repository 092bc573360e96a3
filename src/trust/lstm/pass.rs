//! One batch through the network and back: equation (1) of Ma et al. and its derivative.
//!
//! Buffers have a row for each step of each lane, step by step. Only the product with a layer's own last output has
//! to be taken step by step; every other one is a single large matrix product.

use ndarray::{ArrayView2, ArrayViewMut2, linalg::general_mat_mul, s};

use super::{
    Class, GATES, LAYER, LAYERS, ROW, WIDTH, Weights,
    cell::{Units, activate, cross_entropy, differentiate},
};

/// Sequences in a batch.
pub const LANES: usize = 16;
/// Steps in a batch, and so how far back the gradient reaches. The state itself is carried further.
pub const STEPS: usize = 24;
const ROWS: usize = LANES * STEPS;

/// A class for each step of each lane.
pub type Batch = [Class; ROWS];

/// What a layer computed. `outputs` and `cells` start with the step before the batch.
struct Trace {
    gates: Vec<[Units; 4]>,
    outputs: Vec<Units>,
    cells: Vec<Units>,
    /// The output that each row read: the lane's last, or zero at a boundary.
    recalled: Vec<Units>,
}

/// The buffers of a batch, and the state that each lane carries into the next.
pub struct Pass {
    embedded: Vec<Units>,
    layers: [Trace; LAYERS],
    /// The slope of the loss at each logit, class by class.
    errors: Vec<[f32; ROWS]>,
}

impl Pass {
    /// Lanes with empty memories.
    pub fn new() -> Self {
        let units = |rows| vec![[0.0; WIDTH]; rows];
        let trace = |_| Trace {
            gates: vec![[[0.0; WIDTH]; 4]; ROWS],
            outputs: units(LANES + ROWS),
            cells: units(LANES + ROWS),
            recalled: units(ROWS),
        };
        Self { embedded: units(ROWS), layers: std::array::from_fn(trace), errors: Vec::new() }
    }

    /// Reads `inputs` and returns the mean cross-entropy of `targets`.
    pub fn forward(&mut self, weights: &Weights, inputs: &Batch, targets: &Batch) -> f32 {
        for (embedded, class) in self.embedded.iter_mut().zip(inputs) {
            embedded.copy_from_slice(&weights.rows()[class.index() * ROW..][..WIDTH]);
        }
        let mut below = &self.embedded[..];
        for (layer, trace) in self.layers.iter_mut().enumerate() {
            trace.forward(weights.layer(layer), below, inputs);
            below = &trace.outputs[LANES..];
        }

        self.errors.clear();
        self.errors.extend(weights.rows().chunks(ROW).map(|row| [row[2 * WIDTH]; ROWS]));
        add_product(output_layer(weights), units(below).t(), matrix_mut(self.errors.as_flattened_mut(), ROWS));
        cross_entropy(&mut self.errors, targets)
    }

    /// Sets `gradient` to that of the last forward pass's loss.
    pub fn backward(&mut self, weights: &Weights, inputs: &Batch, gradient: &mut [f32]) {
        gradient.fill(0.0);
        let (of_layers, of_rows) = gradient.split_at_mut(LAYERS * LAYER);
        let errors = matrix(self.errors.as_flattened(), ROWS);
        let top = units(&self.layers[LAYERS - 1].outputs[LANES..]);
        add_product(errors, top, matrix_mut(of_rows, ROW).slice_move(s![.., WIDTH..2 * WIDTH]));
        for (of_row, errors) in of_rows.chunks_mut(ROW).zip(&self.errors) {
            let mut sums = [0.0; LANES];
            errors.chunks_exact(LANES).for_each(|step| add(&mut sums, step));
            of_row[2 * WIDTH] = sums.iter().sum();
        }
        let mut slopes = vec![[0.0; WIDTH]; ROWS];
        add_product(errors.t(), output_layer(weights), units_mut(&mut slopes));

        for (layer, of_layer) in of_layers.chunks_mut(LAYER).enumerate().rev() {
            let (lower, this) = self.layers.split_at_mut(layer);
            let below = lower.last().map_or(&self.embedded[..], |trace| &trace.outputs[LANES..]);
            this[0].backward(weights.layer(layer), below, inputs, &mut slopes, of_layer);
        }
        for (slope, class) in slopes.iter().zip(inputs) {
            add(&mut of_rows[class.index() * ROW..][..WIDTH], slope);
        }
    }
}

impl Trace {
    fn forward(&mut self, [on_input, on_output, bias]: [&[f32]; 3], below: &[Units], inputs: &Batch) {
        self.outputs.copy_within(ROWS.., 0);
        self.cells.copy_within(ROWS.., 0);
        self.gates.iter_mut().for_each(|gates| gates.as_flattened_mut().copy_from_slice(bias));
        add_product(units(below), matrix(on_input, WIDTH).t(), gates_mut(&mut self.gates));
        for step in (0..ROWS).step_by(LANES).map(|first| first..first + LANES) {
            for row in step.clone() {
                self.recalled[row] = remembered(&self.outputs[row], inputs[row]);
            }
            let gates = gates_mut(&mut self.gates[step.clone()]);
            add_product(units(&self.recalled[step.clone()]), matrix(on_output, WIDTH).t(), gates);
            for row in step {
                let before = remembered(&self.cells[row], inputs[row]);
                activate(&mut self.gates[row], &before, &mut self.cells[LANES + row], &mut self.outputs[LANES + row]);
            }
        }
    }

    /// Turns `slopes` at this layer's outputs into those at its inputs. The gates are overwritten by their slopes.
    fn backward(
        &mut self,
        [on_input, on_output, _]: [&[f32]; 3],
        below: &[Units],
        inputs: &Batch,
        slopes: &mut [Units],
        gradient: &mut [f32],
    ) {
        let (mut via_output, mut via_cell) = ([[0.0; WIDTH]; LANES], [[0.0; WIDTH]; LANES]);
        for step in (0..ROWS).step_by(LANES).rev().map(|first| first..first + LANES) {
            for (lane, row) in step.clone().enumerate() {
                let before = remembered(&self.cells[row], inputs[row]);
                add(&mut via_output[lane], &slopes[row]);
                differentiate(
                    &mut self.gates[row],
                    &before,
                    &self.cells[LANES + row],
                    &via_output[lane],
                    &mut via_cell[lane],
                );
            }
            via_output.fill([0.0; WIDTH]);
            add_product(gates(&self.gates[step.clone()]), matrix(on_output, WIDTH), units_mut(&mut via_output));
            for (lane, _) in step.enumerate().filter(|&(_, row)| inputs[row] == Class::BOUNDARY) {
                (via_output[lane], via_cell[lane]) = ([0.0; WIDTH], [0.0; WIDTH]);
            }
        }

        let (of_input, rest) = gradient.split_at_mut(GATES * WIDTH);
        let (of_output, of_bias) = rest.split_at_mut(GATES * WIDTH);
        add_product(gates(&self.gates).t(), units(below), matrix_mut(of_input, WIDTH));
        add_product(gates(&self.gates).t(), units(&self.recalled), matrix_mut(of_output, WIDTH));
        self.gates.iter().for_each(|slopes| add(of_bias, slopes.as_flattened()));
        slopes.fill([0.0; WIDTH]);
        add_product(gates(&self.gates), matrix(on_input, WIDTH), units_mut(slopes));
    }
}

fn remembered(state: &Units, input: Class) -> Units {
    if input == Class::BOUNDARY { [0.0; WIDTH] } else { *state }
}

fn add(sums: &mut [f32], values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

fn add_product(left: ArrayView2<'_, f32>, right: ArrayView2<'_, f32>, mut sum: ArrayViewMut2<'_, f32>) {
    general_mat_mul(1.0, &left, &right, 1.0, &mut sum);
}

fn matrix(values: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / columns, columns), values).expect("the rows fit the slice")
}

fn matrix_mut(values: &mut [f32], columns: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((values.len() / columns, columns), values).expect("the rows fit the slice")
}

fn output_layer(weights: &Weights) -> ArrayView2<'_, f32> {
    matrix(weights.rows(), ROW).slice_move(s![.., WIDTH..2 * WIDTH])
}

fn units(rows: &[Units]) -> ArrayView2<'_, f32> {
    matrix(rows.as_flattened(), WIDTH)
}

fn units_mut(rows: &mut [Units]) -> ArrayViewMut2<'_, f32> {
    matrix_mut(rows.as_flattened_mut(), WIDTH)
}

fn gates(rows: &[[Units; 4]]) -> ArrayView2<'_, f32> {
    matrix(rows.as_flattened().as_flattened(), GATES)
}

fn gates_mut(rows: &mut [[Units; 4]]) -> ArrayViewMut2<'_, f32> {
    matrix_mut(rows.as_flattened_mut().as_flattened_mut(), GATES)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::{super::Network, *};

    fn example() -> (Weights, Batch, Batch) {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut weights = Weights::new(5, &mut random);
        weights.0.iter_mut().for_each(|weight| *weight *= 3.0);
        let mut batch = || std::array::from_fn(|_| Class(random.random_range(0..6)));
        (weights, batch(), batch())
    }

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        let (weights, inputs, targets) = example();
        let (mut pass, mut gradient) = (Pass::new(), weights.0.clone());
        pass.forward(&weights, &inputs, &targets);
        pass.backward(&weights, &inputs, &mut gradient);

        // Along the gradient's own part in each block of weights, the slope of the loss is that part's length.
        let blocks = [0, GATES * WIDTH, 2 * GATES * WIDTH].map(|start| [start, LAYER + start]);
        let mut edges = [blocks.as_flattened(), &[LAYERS * LAYER, gradient.len()]].concat();
        edges.sort_unstable();
        for block in edges.windows(2).map(|edge| edge[0]..edge[1]) {
            let length = gradient[block.clone()].iter().map(|it| it * it).sum::<f32>().sqrt();
            let loss = |step: f32| {
                let mut moved = weights.clone();
                block.clone().for_each(|at| moved.0[at] += step * gradient[at] / length);
                Pass::new().forward(&moved, &inputs, &targets)
            };
            let measured = (loss(0.03) - loss(-0.03)) / 0.06;
            assert!((measured / length - 1.0).abs() < 0.02, "{block:?}: {measured} against {length}");
        }
    }

    #[test]
    fn the_served_graph_computes_what_training_does() {
        let (weights, inputs, targets) = example();
        let inputs = inputs.map(|class| class.max(Class(1)));
        let trained = Pass::new().forward(&weights, &inputs, &targets);

        let network = Network::new(&weights);
        let (mut state, mut served) = (super::super::State::new(LANES), 0.0);
        for (inputs, targets) in inputs.chunks(ROWS / 2).zip(targets.chunks(ROWS / 2)) {
            let forecasts = network.predict(inputs, &mut state).unwrap();
            served -= forecasts.chunks(6).zip(targets).map(|(row, target)| row[target.index()]).sum::<f32>();
        }
        assert!((served / ROWS as f32 - trained).abs() < 1e-3, "{served} against {trained}");
    }
}
