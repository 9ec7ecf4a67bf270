//! The C types of the registry, and how problems and buffers become them.

#[rustfmt::skip]
mod raw;

use std::{ffi::c_void, ptr};

pub use raw::*;
use tilegen_manifest::{DataType, Problem, Tensor};

/// The numbers in `activation(alpha * scale * sum + bias + beta * old result)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Scalars {
    pub alpha: f32,
    pub beta: f32,
    /// Of the leaky ReLU.
    pub negative_slope: f32,
}

impl Default for Scalars {
    fn default() -> Self {
        Self { alpha: 1.0, beta: 0.0, negative_slope: 0.01 }
    }
}

/// One of the buffers that a convolution is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Slot {
    /// The input in fprop, else the output's gradient.
    A,
    /// The input in wgrad, else the filter.
    B,
    Result,
    Bias,
    Scale,
    InputScale,
    InputOffset,
}

impl RawArguments {
    /// Takes each buffer's address, or 0, from `address`. There is no workspace.
    pub fn new(scalars: Scalars, address: impl Fn(Slot) -> u64) -> Self {
        let pointer = |slot| ptr::with_exposed_provenance_mut::<c_void>(address(slot) as usize);
        Self {
            a: pointer(Slot::A),
            b: pointer(Slot::B),
            result: pointer(Slot::Result),
            bias: pointer(Slot::Bias),
            scale: pointer(Slot::Scale),
            input_scale: pointer(Slot::InputScale).cast(),
            input_offset: pointer(Slot::InputOffset).cast(),
            workspace: ptr::null_mut(),
            workspace_bytes: 0,
            alpha: scalars.alpha,
            beta: scalars.beta,
            negative_slope: scalars.negative_slope,
            pass: 0,
        }
    }

    pub fn with_workspace(self, address: u64, bytes: u64) -> Self {
        Self { workspace: ptr::with_exposed_provenance_mut(address as usize), workspace_bytes: bytes, ..self }
    }
}

/// The C enums list their values in the vocabulary's order; `tilegen_type` starts with `TILEGEN_NO_TYPE`.
fn type_code(element: Option<DataType>) -> i32 {
    element.map_or(0, |element| element as i32 + 1)
}

impl From<Tensor> for RawTensor {
    fn from(tensor: Tensor) -> Self {
        Self {
            element: type_code(Some(tensor.element)),
            layout: tensor.layout as i32,
            row_pitch: tensor.row_pitch.cast_signed(),
        }
    }
}

/// A size of 2^31 or more becomes negative, which the registry refuses.
impl From<&Problem> for RawProblem {
    fn from(problem: &Problem) -> Self {
        let signed = |triple: [u32; 3]| triple.map(u32::cast_signed);
        Self {
            conv_kind: problem.conv_kind as i32,
            n: problem.n.cast_signed(),
            c: problem.c.cast_signed(),
            k: problem.k.cast_signed(),
            groups: problem.groups.cast_signed(),
            input_size: signed(problem.input_size),
            filter_size: signed(problem.filter_size),
            stride: signed(problem.stride),
            dilation: signed(problem.dilation),
            pad_begin: signed(problem.pad_begin),
            pad_end: signed(problem.pad_end),
            accumulator: type_code(Some(problem.accumulator)),
            input: problem.input.into(),
            filter: problem.filter.into(),
            output: problem.output.into(),
            bias: type_code(problem.epilogue.bias),
            scale: type_code(problem.epilogue.scale),
            activation: problem.epilogue.activation as i32,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;
    use tilegen_manifest::{Activation, Backend, ConvKind, TensorLayout};

    use super::*;
    use crate::Status;

    fn spelt<T: VariantArray + ToString>() -> Vec<String> {
        T::VARIANTS.iter().map(T::to_string).collect()
    }

    #[test]
    fn the_vocabulary_is_in_the_order_of_the_c_enums() {
        assert_eq!(spelt::<ConvKind>(), CONV_KINDS);
        assert_eq!(spelt::<TensorLayout>(), LAYOUTS);
        assert_eq!(spelt::<Activation>(), ACTIVATIONS);
        assert_eq!(spelt::<Backend>(), BACKENDS);
        assert_eq!(spelt::<DataType>()[..TYPES.len() - 1], TYPES[1..]);
        for (word, code) in STATUSES.iter().zip(0..).skip(1) {
            assert_eq!(format!("{:?}", Status::from_repr(code).unwrap()).to_lowercase(), word.replace('_', ""));
        }
    }
}
