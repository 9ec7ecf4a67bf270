//! Which problems a convolution instance takes. The rest of its limits are in `tilegen/cutlass/convolution.cuh`.

use tilegen_manifest::{
    ConvKind, DataType, Fusion, Grouping, Kernel, Layout, Operand, Operation, Takes, TensorLayout, TensorRule,
    cutlass::{
        MathOperation,
        v2::{Form, StrideSupport},
    },
};

use super::family::Math;

/// CUTLASS's iterators keep offsets in 32 bits.
const MAX_TENSOR_BYTES: u64 = 1 << 31;

pub fn takes(kernel: &Kernel, math: Math, form: Form) -> Option<Takes> {
    let conv_kind = kernel.conv_kind?;
    // No problem asks for f32 that is multiplied as a 16-bit type.
    if matches!(math.operation, MathOperation::FastF16 | MathOperation::FastBf16) {
        return None;
    }
    // A kernel that rounds f32 to tf32 must not be taken for one that multiplies f32.
    let factor = |operand: Operand| match math.factors[0] {
        DataType::Tf32 => rule(Operand { element: DataType::Tf32, ..operand }),
        _ => rule(operand),
    };
    let rules = conv_kind.tensors([factor(kernel.a), factor(kernel.b), rule(kernel.c)]);
    let max_rank = if kernel.operation == Operation::Conv3d { 3 } else { 2 };
    let any = Takes {
        channels: kernel.channels,
        max_tensor_bytes: Some(MAX_TENSOR_BYTES),
        ..Takes::new(max_rank, rules, Fusion::Linear)
    };
    let square = |side| [1, side, side];
    Some(match (conv_kind, form) {
        (_, Form::Depthwise { steps }) => Takes {
            // A depthwise filter has one channel, and is copied before it is read.
            filter: TensorRule { alignment: 1, ..any.filter },
            filter_size: Some(square(kernel.tile[2].isqrt())),
            stride: steps.map(|steps| square(steps.stride)),
            dilation: steps.map(|steps| square(steps.dilation)),
            grouping: Grouping::Depthwise,
            ..any
        },
        (ConvKind::Dgrad, Form::ImplicitGemm { stride_support: StrideSupport::Unity, .. }) => {
            Takes { stride: Some([1; 3]), ..any }
        }
        (ConvKind::Dgrad, _) => Takes { dilation: Some([1; 3]), ..any },
        (_, Form::ImplicitGemm { grouping, .. }) => Takes { grouping, ..any },
        _ => any,
    })
}

fn rule(operand: Operand) -> TensorRule {
    let (layout, alignment) = match operand.layout {
        Layout::Nc32hw32 | Layout::C32rsk32 => (TensorLayout::Interleaved32, 32),
        Layout::Nc64hw64 | Layout::C64rsk64 => (TensorLayout::Interleaved64, 64),
        _ => (TensorLayout::ChannelsLast, operand.access_elements()),
    };
    TensorRule { element: operand.element, layout: Some(layout), alignment, pitched: false }
}
