//! The Adam optimiser (Kingma and Ba, 2015) over a flat slice of weights.

const BETA1: f32 = 0.9;
const BETA2: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// Running estimates of each weight's gradient and of its square.
pub struct Adam {
    mean: Vec<f32>,
    square: Vec<f32>,
    steps: i32,
}

impl Adam {
    /// An optimiser for `weights` many weights.
    pub fn new(weights: usize) -> Self {
        Self { mean: vec![0.0; weights], square: vec![0.0; weights], steps: 0 }
    }

    /// Moves `weights` against `gradient`, each by about `rate` at most.
    pub fn descend(&mut self, weights: &mut [f32], gradient: &[f32], rate: f32) {
        self.steps += 1;
        let rate = rate * (1.0 - BETA2.powi(self.steps)).sqrt() / (1.0 - BETA1.powi(self.steps));
        let moments = self.mean.iter_mut().zip(&mut self.square);
        for ((weight, slope), (mean, square)) in weights.iter_mut().zip(gradient).zip(moments) {
            *mean = BETA1 * *mean + (1.0 - BETA1) * slope;
            *square = BETA2 * *square + (1.0 - BETA2) * slope * slope;
            *weight -= rate * *mean / (square.sqrt() + EPSILON);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_bottom_of_a_badly_scaled_bowl() {
        let (mut weights, mut adam) = ([0.0, 0.0], Adam::new(2));
        for _ in 0..2000 {
            let gradient = [200.0 * (weights[0] - 3.0), 0.02 * (weights[1] + 2.0)];
            adam.descend(&mut weights, &gradient, 0.02);
        }
        assert!((weights[0] - 3.0).abs() < 0.01 && (weights[1] + 2.0).abs() < 0.01, "{weights:?}");
    }
}
