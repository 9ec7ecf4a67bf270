//! Whether a kernel takes a problem. `generate` has no compiler to ask the registry with, so the rules of
//! `tilegen/registry/takes.h` stand here too, and a property test holds the two together.

use tilegen_manifest::{
    Backend, ConvKind, DataType, Design, Epilogue, Fusion, Grouping, Kernel, Operation, Problem, Takes, Tensor,
    TensorLayout, TensorRule,
    cutlass::{
        Api,
        v2::{Form, IteratorKind},
    },
};

/// What the registry's rules say of a valid problem with aligned pointers, on a GPU that runs the kernel.
pub fn takes(kernel: &Kernel, problem: &Problem) -> bool {
    let Some(takes) = &kernel.takes else { return false };
    let Problem { n, c, k, groups, .. } = *problem;
    let admits = |built: Option<[u32; 3]>, given| built.is_none_or(|built| built == given);
    let tensor = |rule, tensor, channels, extent| takes_tensor(takes, rule, tensor, channels, extent);
    let extent = |count: u32, channels: u32, size| Extent { count: count.into(), channels: channels.into(), size };
    kernel.conv_kind == Some(problem.conv_kind)
        && kernel.accumulator == problem.accumulator
        && takes.channels.is_none_or(|channels| channels == c)
        && takes.output_channels.is_none_or(|channels| channels == k)
        && takes.group_channels.is_none_or(|channels| channels == [c / groups, k / groups])
        && admits(takes.filter_size, problem.filter_size)
        && admits(takes.stride, problem.stride)
        && admits(takes.dilation, problem.dilation)
        && (takes.max_rank == 3 || problem.operation() == Operation::Conv2d)
        && takes_groups(takes.grouping, kernel.tile[1], problem)
        && takes_epilogue(takes.fusion, problem)
        && (kernel.backend() != Backend::Native || has_32_bit_indices(problem))
        && tensor(takes.input, problem.input, c, extent(n, c, problem.input_size.map(u64::from)))
        && tensor(takes.filter, problem.filter, c, extent(k, c / groups, problem.filter_size.map(u64::from)))
        && tensor(takes.output, problem.output, k, extent(n, k, problem.output_size()))
}

struct Extent {
    count: u64,
    channels: u64,
    size: [u64; 3],
}

fn takes_tensor(takes: &Takes, rule: TensorRule, tensor: Tensor, channels: u32, extent: Extent) -> bool {
    let block = match tensor.layout {
        TensorLayout::Interleaved32 => Some(32),
        TensorLayout::Interleaved64 => Some(64),
        TensorLayout::ChannelsLast | TensorLayout::ChannelsFirst => None,
    };
    let lanes = if tensor.layout == TensorLayout::ChannelsLast { extent.channels } else { block.unwrap_or(1).into() };
    let [depth, height, width] = extent.size;
    let pitch = tensor.row_pitch.max(width * lanes);
    let bits = [extent.channels, depth, height, pitch, tensor.element.bits().into()];
    let bytes = bits.into_iter().fold(extent.count.into(), |product: u128, size| product * u128::from(size))
        / u128::from(8 * lanes);
    tensor.element == rule.element
        && rule.layout.map_or(block.is_none(), |layout| layout == tensor.layout)
        && channels.is_multiple_of(block.unwrap_or(rule.alignment))
        && (pitch == width * lanes || rule.pitched && pitch.is_multiple_of(rule.alignment.into()))
        && takes.max_tensor_bytes.is_none_or(|limit| bytes < limit.into())
}

fn takes_groups(grouping: Grouping, tile_n: u32, &Problem { c, k, groups, .. }: &Problem) -> bool {
    match grouping {
        Grouping::None => groups == 1,
        Grouping::Any => true,
        Grouping::SingleGroup => (k / groups).is_multiple_of(tile_n),
        Grouping::MultipleGroup => tile_n.is_multiple_of(k / groups),
        Grouping::Depthwise => groups == c && groups == k,
    }
}

fn takes_epilogue(fusion: Fusion, problem: &Problem) -> bool {
    let Epilogue { bias, scale, .. } = problem.epilogue;
    let is_float = |element| matches!(element, DataType::F16 | DataType::Bf16 | DataType::F32);
    let is_quantised =
        [bias, Some(problem.accumulator)] == [Some(DataType::S32); 2] && problem.conv_kind != ConvKind::Wgrad;
    (fusion == Fusion::Full || problem.epilogue == Epilogue::LINEAR)
        && (is_quantised || bias.is_none_or(is_float))
        && scale.is_none_or(is_float)
}

/// Within a filter, and within a pixel's channels.
fn has_32_bit_indices(problem: &Problem) -> bool {
    let summed = if problem.conv_kind == ConvKind::Dgrad { problem.k } else { problem.c };
    let terms = problem.filter_size.into_iter().fold(summed, u32::saturating_mul);
    terms < 1 << 31 && problem.c.max(problem.k) < 1 << 29
}

/// A compiled CUTLASS kernel has the last word, in the `refusal` of its adapter. This stays on the safe side of that.
pub fn is_within_adapter_limits(kernel: &Kernel, problem: &Problem) -> bool {
    let Design::Cutlass(design) = &kernel.design else { return true };
    let Problem { c, k, groups, filter_size, stride, dilation, .. } = *problem;
    let all_within = |sizes: [u32; 3], most| sizes.into_iter().all(|size| size <= most);
    let taps = filter_size.into_iter().fold(1, u32::saturating_mul);
    let columns = [k, c, c.saturating_mul(taps)][problem.conv_kind as usize];
    match design.api {
        // The grid's second dimension counts tiles of the result's columns.
        _ if columns.div_ceil(kernel.tile[1]).max(taps) > 1 << 15 => false,
        Api::V2(details) => match details.form {
            Form::ImplicitGemm { iterator, .. } => {
                let masks_taps = iterator == IteratorKind::Optimized && problem.conv_kind != ConvKind::Wgrad;
                (!masks_taps || all_within(filter_size, 32))
                    && (groups == 1 || (c / groups).is_multiple_of(kernel.a.alignment))
            }
            // The input under a tile has to fit in shared memory.
            _ => all_within(stride, 2) && all_within(dilation, 2),
        },
        // The limits of an im2col tensor map.
        Api::V3(_) => {
            let reach = if kernel.operation == Operation::Conv3d { 15 } else { 127 };
            let spans = std::array::from_fn(|axis| (filter_size[axis] - 1).saturating_mul(dilation[axis]));
            all_within(stride, 8)
                && [spans, problem.pad_begin, problem.pad_end].into_iter().all(|sizes| all_within(sizes, reach))
        }
    }
}
