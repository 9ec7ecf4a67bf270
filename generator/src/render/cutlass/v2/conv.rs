//! Convolutions.

use anyhow::{Result, bail};
use tilegen_manifest::{
    ConvKind, Grouping, Kernel, Operation,
    cutlass::v2::{Form, Steps},
};

use super::arguments::{Arguments, ONLY_ALPHA};
use crate::render::{cutlass::Instance, template};

type Headers = &'static [&'static str];

pub fn instance(kernel: &Kernel, conv_kind: ConvKind, form: Form, mut arguments: Arguments) -> Result<Instance> {
    let is_3d = kernel.operation == Operation::Conv3d;
    let symbol = &kernel.symbol;
    let (headers, library_headers, operation): (_, Headers, _);
    match form {
        Form::ImplicitGemm { iterator, stride_support, grouping } => {
            (arguments.template, headers) = implicit_gemm(is_3d, conv_kind, grouping);
            const DEVICE: &str = "cutlass::conv::device::ImplicitGemmConvolution";
            (library_headers, operation) = match is_3d {
                true => (&["conv3d_operation.h"][..], format!("Conv3dOperation<{DEVICE}<{symbol}_kernel>>")),
                false => (
                    &["conv2d_operation.h", "tilegen/cutlass/repairs.cuh"][..],
                    format!("Conv2dOperation<{DEVICE}<tilegen::adapter::MendedKernel<{symbol}_kernel>>>"),
                ),
            };
            // These variants are named as CUTLASS names its own.
            if grouping != Grouping::None {
                arguments.options = format!("cutlass::conv::GroupMode::k{grouping:?}, ");
            }
            arguments.options += &walk(&format!("{iterator:?}"), &format!("{stride_support:?}"));
            if !is_3d {
                arguments.options += &format!(", {}, {}", kernel.a.alignment, kernel.b.alignment);
            }
        }
        Form::Depthwise { steps } => {
            depthwise(kernel.tile, steps, &mut arguments);
            headers = &["cutlass/conv/kernel/default_depthwise_fprop.h"];
            library_headers = &["conv2d_operation.h"];
            operation = format!("DirectConv2dOperation<cutlass::conv::device::DirectConvolution<{symbol}_kernel>>");
        }
        _ => bail!("{} has a conv kind but is not a convolution", kernel.name),
    }
    Ok(Instance { headers, definition: template("cutlass/v2/conv.tera", &arguments)?, library_headers, operation })
}

const fn implicit_gemm(is_3d: bool, conv_kind: ConvKind, grouping: Grouping) -> (&'static str, Headers) {
    match (is_3d, conv_kind, grouping) {
        (false, ConvKind::Fprop, Grouping::None) => {
            ("DefaultConv2dFprop", &["cutlass/conv/kernel/default_conv2d_fprop.h"])
        }
        (false, ConvKind::Fprop, _) => {
            ("DefaultConv2dGroupFprop", &["cutlass/conv/kernel/default_conv2d_group_fprop.h"])
        }
        (false, ConvKind::Dgrad, _) => ("DefaultConv2dDgrad", &["cutlass/conv/kernel/default_conv2d_dgrad.h"]),
        (false, ConvKind::Wgrad, _) => ("DefaultConv2dWgrad", &["cutlass/conv/kernel/default_conv2d_wgrad.h"]),
        (true, ConvKind::Fprop, _) => ("DefaultConv3dFprop", &["cutlass/conv/kernel/default_conv3d_fprop.h"]),
        (true, ConvKind::Dgrad, _) => ("DefaultConv3dDgrad", &["cutlass/conv/kernel/default_conv3d_dgrad.h"]),
        (true, ConvKind::Wgrad, _) => ("DefaultConv3dWgrad", &["cutlass/conv/kernel/default_conv3d_wgrad.h"]),
    }
}

fn depthwise([pixels, channels, taps]: [u32; 3], steps: Option<Steps>, arguments: &mut Arguments) {
    let side = pixels.isqrt();
    let square = |side: i64| format!("cutlass::MatrixShape<{side}, {side}>");
    let (walk, stride, dilation) = match steps {
        Some(Steps { stride, dilation }) => (walk("FixedStrideDilation", "Fixed"), stride.into(), dilation.into()),
        None => (walk("Optimized", "Strided"), -1, -1),
    };
    arguments.template = "DefaultDepthwiseDirect2dConvFprop";
    arguments.direct_shapes =
        format!(" cutlass::conv::TensorNHWCShape<1, {side}, {side}, {channels}>, {},", square(taps.isqrt().into()));
    arguments.scale_type = ONLY_ALPHA;
    arguments.swizzle =
        format!("cutlass::conv::threadblock::DepthwiseDirect2dConvIdentityThreadblockSwizzle<1, 1, {side}, {side}>");
    arguments.options = format!("{walk}, {}, {}", square(stride), square(dilation));
}

fn walk(iterator: &str, stride_support: &str) -> String {
    format!("cutlass::conv::IteratorAlgorithm::k{iterator}, cutlass::conv::StrideSupport::k{stride_support}")
}
