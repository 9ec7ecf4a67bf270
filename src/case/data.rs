//! The seeded numbers of a case.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tilegen_manifest::{ConvKind, DataType, Problem};

use super::{POISON, Recipe, is_written, sum_length};
use crate::{abi::Slot, reference::element, shape::Shape};

/// After this many numbers `a`, `b` and the rest repeat. Each is twice a different prime, so that neither the shapes
/// nor an index that wraps at 2^32 fall in step with it.
const PERIODS: [u64; 3] = [2 * 131_071, 2 * 131_063, 2 * 131_059];

/// Whether the operands are only -1, 0 and 1. Their sums are exact, where otherwise rounding could hide a lost term.
pub fn is_coarse(problem: &Problem) -> bool {
    let rounding = (sum_length(problem) as f64).powf(1.5) * element::roundoff(problem.accumulator);
    // Tensor cores add FP8 products with fewer digits than the accumulator has.
    rounding > 0.02 || matches!(problem.filter.element, DataType::E4m3 | DataType::E5m2)
}

/// The bytes that repeat through a buffer.
pub fn pattern(recipe: &Recipe, slot: Slot, shape: &Shape) -> Vec<u8> {
    let problem = &recipe.problem;
    if shape.span() == 0 || is_written(problem, slot) && recipe.scalars.beta == 0.0 {
        return vec![POISON; 8];
    }
    let mut random = StdRng::seed_from_u64(recipe.seed.wrapping_mul(8).wrapping_add(slot as u64));
    let count = shape.span().min(PERIODS[(slot as usize).min(2)]);
    let coarse = is_coarse(problem);
    let (least, greatest) = element::integer_range(shape.element);
    let mut number = || match slot {
        // So few digits that converting a byte is exact in f32, however the kernel orders it.
        Slot::InputScale => f64::from(random.random_range(2..=5)) / 512.0,
        Slot::InputOffset => f64::from(random.random_range(-8..=-1)) / 8.0,
        Slot::Scale => random.random_range(0.5..2.0) * if random.random() { 1.0 } else { -1.0 },
        Slot::Bias if shape.element == DataType::S32 => random.random_range(-40_000..=40_000).into(),
        _ if shape.element.is_integer() => {
            random.random_range(least.max(-128.0) as i32..=greatest.min(255.0) as i32).into()
        }
        Slot::A | Slot::B if coarse => random.random_range(-1..=1).into(),
        _ => random.random_range(-1.0..1.0),
    };
    let mut numbers: Vec<f64> = (0..count).map(|_| number()).collect();

    let input = if problem.conv_kind == ConvKind::Wgrad { Slot::B } else { Slot::A };
    if recipe.non_finite && slot == input {
        for value in [f64::NAN, f64::INFINITY] {
            numbers[random.random_range(0..count) as usize] = value;
        }
    }
    if count == shape.span() && shape.strides()[2] > shape.row_length() {
        (0..count).filter(|&offset| shape.locate(offset).is_none()).for_each(|gap| numbers[gap as usize] = f64::NAN);
    }
    element::encode(shape.element, &numbers)
}
