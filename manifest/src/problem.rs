//! A convolution's shapes and types, without its data.

use crate::{Activation, ConvKind, DataType, Operation, TensorLayout};

/// One convolution, always described in the forward pass's terms. Triples are depth, height, width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema))]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema))]
pub struct Tensor {
    pub element: DataType,
    pub layout: TensorLayout,
    /// Elements from one row to the next, or 0 for packed rows.
    pub row_pitch: u64,
}

/// The optional steps of `activation(alpha * scale * sum + bias + beta * old result)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema))]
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
    /// A forward f16 convolution, channels last, with unit stride and no padding. Here and in the methods that adjust
    /// it, an array is `[width]`, `[height, width]` or `[depth, height, width]`.
    pub const fn new<const N: usize>(n: u32, input_size: [u32; N], c: u32, k: u32, filter_size: [u32; N]) -> Self {
        let tensor = Tensor::packed(DataType::F16, TensorLayout::ChannelsLast);
        Self {
            conv_kind: ConvKind::Fprop,
            n,
            c,
            k,
            groups: 1,
            input_size: triple(input_size, 1),
            filter_size: triple(filter_size, 1),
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

    pub const fn batch(self, n: u32) -> Self {
        Self { n, ..self }
    }

    pub const fn stride<const N: usize>(self, stride: [u32; N]) -> Self {
        Self { stride: triple(stride, 1), ..self }
    }

    pub const fn dilation<const N: usize>(self, dilation: [u32; N]) -> Self {
        Self { dilation: triple(dilation, 1), ..self }
    }

    /// Pads both ends of each axis, as PyTorch does.
    pub const fn padding<const N: usize>(self, padding: [u32; N]) -> Self {
        Self { pad_begin: triple(padding, 0), pad_end: triple(padding, 0), ..self }
    }

    pub const fn groups(self, groups: u32) -> Self {
        Self { groups, ..self }
    }

    /// The type of all three tensors, with its usual accumulator.
    pub const fn element(mut self, element: DataType) -> Self {
        (self.input.element, self.filter.element, self.output.element) = (element, element, element);
        Self { accumulator: element.accumulator(), ..self }
    }

    /// The layout of all three tensors.
    pub const fn layout(mut self, layout: TensorLayout) -> Self {
        (self.input.layout, self.filter.layout, self.output.layout) = (layout, layout, layout);
        self
    }

    pub const fn bias(self, element: DataType) -> Self {
        Self { epilogue: Epilogue { bias: Some(element), ..self.epilogue }, ..self }
    }

    pub const fn activation(self, activation: Activation) -> Self {
        Self { epilogue: Epilogue { activation, ..self.epilogue }, ..self }
    }

    /// Another pass of the same layer. wgrad has no scale or activation, so a fused layer's are not its own.
    pub const fn pass(self, conv_kind: ConvKind) -> Self {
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

/// Puts `unused` on the leading axes that `last` lacks.
const fn triple<const N: usize>(last: [u32; N], unused: u32) -> [u32; 3] {
    const { assert!(1 <= N && N <= 3, "a convolution has one, two or three axes") };
    let mut all = [unused; 3];
    all.split_at_mut(3 - N).1.copy_from_slice(&last);
    all
}
