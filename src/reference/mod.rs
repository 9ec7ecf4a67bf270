//! The convolution on the host, written to be obviously right: one sum in `f64` for each number of the result.

pub mod element;
mod sum;

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use tilegen_generator::problems;
use tilegen_manifest::{Activation, ConvKind, DataType, Problem};

pub(crate) use self::sum::Pairs;
use self::sum::{Numbers, Operands, Sum};
pub use crate::registry::ShortBuffer;
use crate::{
    abi::{Scalars, Slot},
    shape::Shape,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidProblem(String),
    #[error(transparent)]
    ShortBuffer(#[from] ShortBuffer),
}

/// One number of the result, before it is rounded to the result's type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    pub value: f64,
    /// The value before the activation.
    pub linear: f64,
    /// The sum of the products' absolute values, times alpha and the scale.
    pub products: f64,
    /// The sum of the absolute values of the epilogue's three terms.
    pub terms: f64,
}

/// A problem with its data.
pub struct Reference {
    problem: Problem,
    scalars: Scalars,
    operands: Operands,
    result: Shape,
    /// The bias, the scale and, unless beta is 0, the old result.
    epilogue: BTreeMap<Slot, Numbers>,
}

impl Reference {
    /// `buffers` holds `A`, `B` and what the problem's epilogue reads. The old `Result`, and in wgrad the old `Bias`, are
    /// read only if beta is not 0. Without `InputScale` and `InputOffset`, bytes are converted as they are.
    pub fn new(problem: &Problem, scalars: Scalars, buffers: &[(Slot, &[u8])]) -> Result<Self, Error> {
        check(problem).map_err(Error::InvalidProblem)?;
        let buffers = BTreeMap::from_iter(buffers.iter().copied());
        let accumulates = scalars.beta != 0.0;
        let required = [
            (Slot::A, true),
            (Slot::B, true),
            (Slot::Result, accumulates),
            (Slot::Bias, accumulates || problem.conv_kind != ConvKind::Wgrad),
            (Slot::Scale, true),
            (Slot::InputScale, buffers.contains_key(&Slot::InputScale)),
            (Slot::InputOffset, buffers.contains_key(&Slot::InputOffset)),
        ];
        for (slot, _) in required.into_iter().filter(|&(_, required)| required) {
            let bytes = buffers.get(&slot).map_or(0, |buffer| buffer.len() as u64);
            let needed = Shape::of(problem, slot).map_or(0, |shape| shape.bytes());
            if bytes < needed {
                return Err(ShortBuffer { slot, bytes, needed }.into());
            }
        }
        Ok(Self::repeating(problem, scalars, &buffers))
    }

    /// As `new`, but a short buffer repeats.
    pub(crate) fn repeating(problem: &Problem, scalars: Scalars, buffers: &BTreeMap<Slot, &[u8]>) -> Self {
        let numbers = |slot| Some(Numbers::new(Shape::of(problem, slot)?.element, buffers.get(&slot)?));
        let per_channel = |slot, absent: f64| {
            let numbers = numbers(slot);
            move |channel| numbers.as_ref().map_or(absent, |numbers| numbers.at(channel))
        };
        let factors = [Slot::A, Slot::B].map(|slot| buffers.get(&slot).copied().unwrap_or_default());
        let read = [Slot::Bias, Slot::Scale].into_iter().chain((scalars.beta != 0.0).then_some(Slot::Result));
        Self {
            problem: *problem,
            scalars,
            operands: Operands::new(
                problem,
                factors,
                per_channel(Slot::InputScale, 1.0),
                per_channel(Slot::InputOffset, 0.0),
            ),
            result: Shape::operands(problem)[2],
            epilogue: read.filter_map(|slot| Some((slot, numbers(slot)?))).collect(),
        }
    }

    /// The result, computed on all cores. The gaps between pitched rows are zero.
    pub fn result(&self) -> Vec<u8> {
        self.compute(Slot::Result, self.result)
    }

    /// The bias gradient, if the problem is a wgrad with a bias.
    pub fn bias_gradient(&self) -> Option<Vec<u8>> {
        let shape = Shape::of(&self.problem, Slot::Bias).filter(|_| self.problem.conv_kind == ConvKind::Wgrad)?;
        Some(self.compute(Slot::Bias, shape))
    }

    fn compute(&self, slot: Slot, shape: Shape) -> Vec<u8> {
        // Encoding a piece at a time keeps the whole result from ever being held in `f64`.
        const PIECE: u64 = 256;
        let piece = |pairs: &mut Pairs, index| {
            let offsets = index * PIECE..shape.span().min((index + 1) * PIECE);
            let values = offsets.map(|offset| self.exact(slot, offset, pairs).map_or(0.0, |exact| exact.value));
            element::encode(shape.element, &values.collect_vec())
        };
        (0..shape.span().div_ceil(PIECE)).into_par_iter().map_init(Pairs::default, piece).flatten_iter().collect()
    }

    /// The number at `offset` of the result or the bias gradient; nothing in the gap after a pitched row.
    pub(crate) fn exact(&self, slot: Slot, offset: u64, pairs: &mut Pairs) -> Option<Exact> {
        let read = |slot, offset, absent| self.epilogue.get(&slot).map_or(absent, |numbers| numbers.at(offset));
        let old = if self.scalars.beta == 0.0 { 0.0 } else { read(slot, offset, 0.0) };
        if slot == Slot::Bias {
            return Some(self.finish(self.operands.channel_sum(offset), 1.0, 0.0, old));
        }
        let point = self.result.locate(offset)?;
        let bias = if self.problem.conv_kind == ConvKind::Wgrad { 0.0 } else { read(Slot::Bias, point.channel, 0.0) };
        Some(self.finish(self.operands.sum(point, pairs), read(Slot::Scale, point.channel, 1.0), bias, old))
    }

    fn finish(&self, sum: Sum, scale: f64, bias: f64, old: f64) -> Exact {
        // Narrow integers are scaled in f32, and rounding there decides which way a near tie falls.
        let in_f32 = self.result.element.is_integer() && self.result.element != DataType::S32;
        let step = |value: f64| if in_f32 { f64::from(value as f32) } else { value };
        let factor = step(f64::from(self.scalars.alpha) * scale);
        // An s32 bias is in the units of the sum.
        let bias = if self.problem.epilogue.bias == Some(DataType::S32) { step(factor * step(bias)) } else { bias };
        let (scaled, kept) = (step(factor * step(sum.value)), step(f64::from(self.scalars.beta) * old));
        let linear = step(step(scaled + bias) + kept);
        Exact {
            value: activate(self.problem.epilogue.activation, linear, self.scalars.negative_slope.into()),
            linear,
            products: factor.abs() * sum.magnitude,
            terms: scaled.abs() + bias.abs() + kept.abs(),
        }
    }
}

fn check(problem: &Problem) -> Result<(), String> {
    problems::check(&Problem { n: problem.n.max(1), ..*problem }).map_err(|error| error.to_string())?;
    let tensors = [problem.input, problem.filter, problem.output];
    let mut elements =
        tensors.iter().map(|tensor| tensor.element).chain(problem.epilogue.bias).chain(problem.epilogue.scale);
    if let Some(element) = elements.find(|&element| element > DataType::Cf32) {
        return Err(format!("no convolution has elements of {element}"));
    }
    if !tensors.iter().map(|tensor| tensor.element == DataType::Cf32).all_equal() {
        return Err("either all three tensors are complex, or none is".to_owned());
    }
    Ok(())
}

fn activate(activation: Activation, x: f64, negative_slope: f64) -> f64 {
    match activation {
        Activation::None => x,
        Activation::Relu => x.clamp(0.0, f64::INFINITY),
        Activation::Relu6 => x.clamp(0.0, 6.0),
        Activation::LeakyRelu => x * if x < 0.0 { negative_slope } else { 1.0 },
        Activation::Silu => x / (1.0 + (-x).exp()),
        Activation::Gelu => x * libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0,
        Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
    }
}
