//! The arithmetic between the matrix products, written so that it vectorises.

use multiversion::multiversion;

use super::{Class, WIDTH};

/// A value for each unit of a layer.
pub type Units = [f32; WIDTH];

/// Turns the sums at one step's `gates` into their values, and sets the `cell` and what it puts `out`.
#[multiversion(targets("x86_64+avx2"))]
pub fn activate(gates: &mut [Units; 4], before: &Units, cell: &mut Units, out: &mut Units) {
    gates[..3].as_flattened_mut().iter_mut().for_each(|gate| *gate = 0.5 + 0.5 * tanh(0.5 * *gate));
    let [input, output, forget, new] = gates;
    for unit in 0..WIDTH {
        new[unit] = tanh(new[unit]);
        cell[unit] = forget[unit] * before[unit] + input[unit] * new[unit];
        out[unit] = output[unit] * tanh(cell[unit]);
    }
}

/// The way back: turns the `gates` into their slopes, and the slope `via_cell` into that of the step before.
#[multiversion(targets("x86_64+avx2"))]
pub fn differentiate(gates: &mut [Units; 4], before: &Units, cell: &Units, at_output: &Units, via_cell: &mut Units) {
    let [input, output, forget, new] = gates;
    for unit in 0..WIDTH {
        let (i, o, f, n, squashed) = (input[unit], output[unit], forget[unit], new[unit], tanh(cell[unit]));
        let at_cell = via_cell[unit] + at_output[unit] * o * (1.0 - squashed * squashed);
        input[unit] = at_cell * n * i * (1.0 - i);
        output[unit] = at_output[unit] * squashed * o * (1.0 - o);
        forget[unit] = at_cell * before[unit] * f * (1.0 - f);
        new[unit] = at_cell * i * (1.0 - n * n);
        via_cell[unit] = at_cell * f;
    }
}

/// The mean cross-entropy of `targets`. The `logits`, which are class by class, become its slopes.
#[multiversion(targets("x86_64+avx2"))]
pub fn cross_entropy<const N: usize>(logits: &mut [[f32; N]], targets: &[Class; N]) -> f32 {
    let (mut highest, mut sums) = ([f32::MIN; N], [0.0; N]);
    for class in &*logits {
        (0..N).for_each(|row| highest[row] = highest[row].max(class[row]));
    }
    for class in &mut *logits {
        for row in 0..N {
            class[row] = exp(class[row] - highest[row]);
            sums[row] += class[row];
        }
    }
    let loss = (0..N).map(|row| (sums[row] / logits[targets[row].index()][row]).ln()).sum::<f32>();
    let scales = sums.map(|sum| (sum * N as f32).recip());
    for class in &mut *logits {
        (0..N).for_each(|row| class[row] *= scales[row]);
    }
    (0..N).for_each(|row| logits[targets[row].index()][row] -= 1.0 / N as f32);
    loss / N as f32
}

/// Lambert's continued fraction, within 1e-4 of the real function. Unlike the library's, it vectorises.
#[inline(always)]
fn tanh(x: f32) -> f32 {
    let x = x.clamp(-4.9, 4.9);
    let square = x * x;
    x * (135135.0 + square * (17325.0 + square * (378.0 + square)))
        / (135135.0 + square * (62370.0 + square * (3150.0 + square * 28.0)))
}

/// For `x` up to 0: Taylor's series at a 32nd of it, squared five times.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // The floor keeps numbers out of the denormal range, where arithmetic is many times slower.
    let x = x.max(-25.0) / 32.0;
    let root = [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0].iter().fold(0.0, |sum, factorial| sum * x + 1.0 / factorial);
    (0..5).fold(root, |it, _| it * it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_approximations_are_near_the_real_functions() {
        for x in (-2500..=0).map(|it| it as f32 / 100.0) {
            assert!((exp(x) - x.exp()).abs() < 1e-5 && (exp(x).ln() - x).abs() < 0.01, "{x}");
            assert!((tanh(x) - x.tanh()).abs() < 2e-4 && tanh(-x) == -tanh(x), "{x}");
        }
    }
}
