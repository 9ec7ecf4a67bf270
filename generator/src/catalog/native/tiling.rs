//! What the planners of ungrouped convolutions share: the layers that they take, and how they cut them up.

use std::cmp::Reverse;

use tilegen_manifest::{
    ConvKind,
    DataType::{Bf16, F16, F32, S8, Tf32, U8},
    Problem, TensorLayout,
    native::{Cost, Launch, Tiled},
};

/// Ends the name of a kernel for planes or pixels of the output that start anywhere.
pub const RAGGED: &str = "_ragged";

/// Ends the name of a kernel that copies each window by itself.
pub const STREAMED: &str = "_streamed";

/// Ends the name of a kernel that loads the input under a part of the filter at a time.
pub const BANDED: &str = "_banded";

/// Ends the name of a kernel that uses no MMA, before the rows that a thread has.
pub const DIRECT: &str = "_direct";

/// In output pixels. Wider strips leave a patch too few rows.
pub const WIDEST_STRIP: u64 = 160;

/// Whether the layer is a `conv_kind` in one group, of types that the kernels have.
pub fn is_dense(layer: &Problem, conv_kind: ConvKind) -> bool {
    layer.conv_kind == conv_kind && layer.groups == 1 && has_native_types(layer)
}

pub fn has_native_types(layer: &Problem) -> bool {
    let [input, filter, output] = [layer.input, layer.filter, layer.output].map(|tensor| tensor.element);
    let is_float = |element| matches!(element, F16 | Bf16 | Tf32 | F32);
    match layer.conv_kind {
        ConvKind::Fprop => {
            let multiplies = is_float(filter) && input == filter || filter == S8 && input == S8;
            let takes_bytes = input == U8 && (is_float(filter) || filter == S8);
            (multiplies || takes_bytes) && (is_float(output) || matches!(output, S8 | U8))
        }
        ConvKind::Dgrad => is_float(filter) && output == filter && is_float(input),
        ConvKind::Wgrad => is_float(input) && output == input && (filter == input || filter == F32),
    }
}

/// The elements of one output channel's filter.
pub fn taps(layer: &Problem) -> u64 {
    layer.filter_size.iter().fold(layer.c.into(), |taps, &size| taps.saturating_mul(size.into()))
}

/// Whether no window's taps outnumber the stride along any axis, as in a patch embedding.
pub fn has_separate_windows(layer: &Problem) -> bool {
    (0..3).all(|axis| layer.filter_size[axis] <= layer.stride[axis])
}

/// The elements of one pixel that lie side by side in a row of the input.
pub fn pixel_elements(layer: &Problem) -> u64 {
    if layer.input.layout == TensorLayout::ChannelsFirst { 1 } else { layer.c.into() }
}

/// The tile of a block in which one warpgroup produces, and each of the others holds 64 rows.
pub fn tile(layer: &Problem, launch: &Launch, columns: u32) -> [u32; 3] {
    [(launch.threads - 128) / 2, columns, 256 / layer.filter.element.bits()]
}

/// The columns that a tile may have, up to `widest`.
pub fn widths(widest: u32) -> impl Iterator<Item = u32> {
    [8, 16, 32, 64, 96, 128, 192].into_iter().filter(move |&width| width <= widest)
}

/// The two widths that cover so many `columns` at the least cost, if a tile costs as much as `overhead` more.
pub fn cheapest(widths: impl Iterator<Item = u32>, columns: u32, overhead: u32) -> Vec<u32> {
    let mut widths: Vec<u32> = widths.collect();
    widths.sort_by_key(|&width| (u64::from(columns.div_ceil(width)) * u64::from(width + overhead), Reverse(width)));
    widths.truncate(2);
    widths
}

/// The output's size as a kernel for fprop or wgrad sees it: a packed plane is one row under a pointwise filter.
pub fn output_size(layer: &Problem) -> [u64; 3] {
    let is_pointwise =
        [layer.filter_size, layer.stride] == [[1; 3]; 2] && [layer.pad_begin, layer.pad_end] == [[0; 3]; 2];
    let is_planar = pixel_elements(layer) < layer.c.into() || layer.output.layout == TensorLayout::ChannelsFirst;
    let size = layer.output_size();
    let is_one_row = is_pointwise && is_planar && layer.input.row_pitch | layer.output.row_pitch == 0;
    if is_one_row { [1, 1, size.into_iter().fold(1, u64::saturating_mul)] } else { size }
}

/// Rows are cut into equal strips, which pass `widest` only if there are few rows to stack. The second is for tuning.
pub fn strip_widths(layer: &Problem, widest: u64) -> [u32; 2] {
    let [_, height, width] = output_size(layer);
    let cut_into = |strips: u64| width.div_ceil(strips).next_multiple_of(if strips == 1 { 4 } else { 16 });
    let fewest = width.div_ceil(if height < 4 { 1024 } else { widest });
    // One more strip may round up less. This is the cost by which the registry chooses.
    let cost = |strip: u64| width.div_ceil(strip).saturating_mul(strip + 16);
    let likeliest = std::cmp::min_by_key(cut_into(fewest), cut_into(fewest + 1), |&strip| cost(strip));
    [likeliest, cut_into(if width > 32 { 2 * fewest } else { 1 })].map(|strip| strip as u32)
}

/// For a kernel that is compiled for the layer's channels: the fewer those are, the more it gains from that.
pub fn fitted_cost(layer: &Problem, tile_overhead: u32) -> Cost {
    Cost { precedence: 2 * layer.c, tiled: Tiled::OutputChannels, tile_overhead }
}

/// For a kernel that reads its geometry at run time, and so yields to every fitted one.
pub fn general_cost(tiled: Tiled) -> Cost {
    Cost { precedence: 1 << 30, tiled, tile_overhead: 32 }
}
