//! A convolution's shapes and types, without its data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Activation, ConvKind, DataType, Operation, TensorLayout};

/// One convolution, always described in the forward pass's terms. Triples are depth, height, width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub conv_kind: ConvKind,
    /// Batch size.
    pub n: u32,
    /// Input channels.
    pub c: u32,
    /// Output channels.
    pub k: u32,
    pub groups: u32,
    pub input_size: [u32; 3],
    pub filter_size: [u32; 3],
    pub stride: [u32; 3],
    pub dilation: [u32; 3],
    pub pad_begin: [u32; 3],
    pub pad_end: [u32; 3],
    pub input: Tensor,
    pub filter: Tensor,
    pub output: Tensor,
    pub accumulator: DataType,
    pub epilogue: Epilogue,
}

/// How a tensor lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Tensor {
    pub element: DataType,
    pub layout: TensorLayout,
    /// Elements from one row to the next, or 0 for packed rows.
    pub row_pitch: u64,
}

/// The optional steps of `activation(alpha * scale * sum + bias + beta * old result)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Epilogue {
    /// The type of the per-channel bias, if there is one. In wgrad it is the bias gradient, and is written.
    pub bias: Option<DataType>,
    /// The type of the per-channel scale, if there is one.
    pub scale: Option<DataType>,
    pub activation: Activation,
}

impl Epilogue {
    pub const LINEAR: Self = Self { bias: None, scale: None, activation: Activation::None };
}

impl Tensor {
    pub const fn packed(element: DataType, layout: TensorLayout) -> Self {
        Self { element, layout, row_pitch: 0 }
    }
}

impl Problem {
    /// A forward f16 convolution, channels last, with unit stride and no padding. Sizes are depth, height, width.
    pub const fn new(n: u32, input_size: [u32; 3], c: u32, k: u32, filter_size: [u32; 3]) -> Self {
        let tensor = Tensor::packed(DataType::F16, TensorLayout::ChannelsLast);
        Self {
            conv_kind: ConvKind::Fprop,
            n,
            c,
            k,
            groups: 1,
            input_size,
            filter_size,
            stride: [1; 3],
            dilation: [1; 3],
            pad_begin: [0; 3],
            pad_end: [0; 3],
            input: tensor,
            filter: tensor,
            output: tensor,
            accumulator: DataType::F32,
            epilogue: Epilogue::LINEAR,
        }
    }

    /// Another pass of the same layer. wgrad has no scale or activation, so a fused layer's are not its own.
    pub fn pass(self, conv_kind: ConvKind) -> Self {
        let epilogue = match conv_kind {
            ConvKind::Wgrad => Epilogue { bias: self.epilogue.bias, ..Epilogue::LINEAR },
            ConvKind::Fprop | ConvKind::Dgrad => self.epilogue,
        };
        Self { conv_kind, epilogue, ..self }
    }

    /// The output's depth, height and width; 0 along an axis where the filter does not fit.
    pub fn output_size(&self) -> [u64; 3] {
        std::array::from_fn(|axis| {
            let wide = |values: [u32; 3]| u64::from(values[axis]);
            let padded = wide(self.input_size) + wide(self.pad_begin) + wide(self.pad_end);
            let window = wide(self.filter_size).saturating_sub(1) * wide(self.dilation) + 1;
            padded.checked_sub(window).and_then(|room| room.checked_div(wide(self.stride))).map_or(0, |steps| steps + 1)
        })
    }

    pub fn operation(&self) -> Operation {
        let flat = self.input_size[0] == 1 && self.filter_size[0] == 1 && self.output_size()[0] == 1;
        if flat && self.pad_begin[0] == 0 { Operation::Conv2d } else { Operation::Conv3d }
    }
}
