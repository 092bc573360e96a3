//! Quick float arithmetic that gives the same result on every machine.

use std::array::from_fn;

// One instruction each, where `f32::max` and `f32::min` also look for NaN.
pub fn larger(one: f32, other: f32) -> f32 {
    if one > other { one } else { other }
}

pub fn smaller(one: f32, other: f32) -> f32 {
    if one < other { one } else { other }
}

pub fn flag(yes: bool) -> f32 {
    f32::from(u8::from(yes))
}

/// log2(1 + x), straight between powers of two: read off the float's bits, so quick and the same on every machine.
pub fn log(x: f32) -> f32 {
    ((1.0 + x).to_bits() as i32 - 1f32.to_bits() as i32) as f32 / (1 << 23) as f32
}

/// Rounds to a multiple of 1/256 within ±16, on which the network's arithmetic is exact.
pub fn on_grid(x: f32) -> f32 {
    // Floats of this size are 1/256 apart.
    const COARSE: f32 = 49_152.0;
    (smaller(larger(x, -16.0), 16.0) + COARSE) - COARSE
}

/// `sums` plus `inputs` times the matrix `weights`.
pub fn accumulate<const N: usize, const M: usize>(
    mut sums: [f32; M],
    inputs: &[f32; N],
    weights: &[[f32; M]; N],
) -> [f32; M] {
    for (input, weights) in inputs.iter().zip(weights) {
        for (sum, weight) in sums.iter_mut().zip(weights) {
            *sum += input * weight;
        }
    }
    sums
}

/// In four lanes, which the compiler turns into vector instructions.
pub fn dot<const N: usize>(left: &[f32; N], right: &[f32; N]) -> f32 {
    const { assert!(N.is_multiple_of(4)) };
    let mut lanes = [0.0; 4];
    for (left, right) in left.as_chunks::<4>().0.iter().zip(right.as_chunks::<4>().0) {
        lanes = from_fn(|lane| lanes[lane] + left[lane] * right[lane]);
    }
    lanes.iter().sum()
}
