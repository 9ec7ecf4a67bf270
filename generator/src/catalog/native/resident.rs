//! Plans the forward pass for a filter that stays in shared memory.

use itertools::iproduct;
use tilegen_manifest::{
    ConvKind, DataType, Problem, TensorLayout,
    native::{Algorithm, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    tiling::{self, RAGGED, pixel_elements, taps},
};

/// Each tile gathers the input again, which costs as much as so many more channels would.
pub const TILE_OVERHEAD: u32 = 16;

pub struct Resident;

impl Planner for Resident {
    fn takes(&self, layer: &Problem) -> bool {
        tiling::is_dense(layer, ConvKind::Fprop)
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        in_bands(generation, layer).into_iter().chain(whole(generation, layer)).collect()
    }

    /// These stream a filter that does not fit. Run-time geometry takes registers, and so a warpgroup.
    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let launch = generation.persistent(generation.roomy_warpgroups());
        let candidate = |columns| Candidate {
            algorithm: Algorithm::Resident { columns, carries: false, bands: false },
            coverage: Coverage::few_channels(layer, columns),
            tile: tiling::tile(layer, &launch, columns),
            launch: launch.clone(),
            cost: tiling::general_cost(Tiled::OutputChannels),
            suits: true,
        };
        [64, 32, 8].map(candidate).into()
    }
}

/// Whether no kernel of this algorithm suits the layer's forward pass.
pub fn must_stream(generation: Generation, layer: &Problem) -> bool {
    !Resident.fitted(generation, layer).iter().any(|candidate| candidate.suits)
}

/// The kernels that load the input under the whole filter at once.
fn whole(generation: Generation, layer: &Problem) -> Vec<Candidate> {
    let Some(widest) = widest_whole(generation, layer) else { return Vec::new() };
    let candidate = |(carries, (strip_width, columns)): (bool, (u32, u32))| {
        let carries_planes = carries && layer.output.layout == TensorLayout::ChannelsFirst;
        // Long windows gain more from registers than from a further warpgroup, and a carry needs them.
        let is_light = columns <= 64 && !is_exact(layer) && filter_bytes(layer) < 640 && !carries_planes;
        let launch =
            generation.persistent(if is_light { generation.warpgroups } else { generation.roomy_warpgroups() });
        let mut coverage = Coverage::fixed_channels(layer, strip_width, columns);
        coverage.name += if carries { RAGGED } else { "" };
        Candidate {
            algorithm: Algorithm::Resident { columns, carries, bands: false },
            coverage,
            tile: tiling::tile(layer, &launch, columns),
            launch,
            cost: tiling::fitted_cost(layer, if is_large_gemm(layer) { 512 } else { TILE_OVERHEAD }),
            suits: !is_large_gemm(layer)
                && fills_warps(layer, patch_room(generation, layer, columns))
                && (!carries_planes || is_bound_by_stores(layer)),
        }
    };
    let [strip, narrow_strip] = tiling::strip_widths(layer, tiling::WIDEST_STRIP);
    let plain = iproduct!([strip, narrow_strip], columns(layer, widest)).map(|tiling| (false, tiling));
    let carrying = if layer.output.layout == TensorLayout::ChannelsFirst {
        // Each line has two ends that fill no sector, so a kernel that carries has long ones.
        let tilings = iproduct!(tiling::strip_widths(layer, 1024), [columns(layer, widest.min(64))[0]]);
        tilings.filter(|_| has_ragged_planes(layer)).collect()
    } else {
        Vec::from_iter(columns_to_stage(generation, layer, widest).map(|columns| (strip, columns)))
    };
    carrying.into_iter().map(|tiling| (true, tiling)).chain(plain).map(candidate).collect()
}

/// The kernel that loads it in bands, for long windows. Its patches need only a fifth of shared memory.
fn in_bands(generation: Generation, layer: &Problem) -> Option<Candidate> {
    let run = u64::from(layer.filter_size[2]) * pixel_elements(layer);
    // A run may be padded to whole pairs.
    let padded_bytes = (filter_bytes(layer) / run).saturating_mul(run.next_multiple_of(2));
    let room = (u64::from(generation.shared_memory) * 4 / 5 / padded_bytes) as u32;
    let converts = layer.input.element.bits() != layer.filter.element.bits();
    if filter_bytes(layer) < 256 || taps(layer) == run || room < layer.k.div_ceil(4).max(8) || converts {
        return None;
    }
    let launch = generation.persistent(generation.roomy_warpgroups());
    let columns = columns(layer, room.min(if is_exact(layer) { 32 } else { 64 }))[0];
    // Each consumer warp has 32 pixels of a tile.
    let pixels = launch.threads - 128;
    let strip = tiling::strip_widths(layer, tiling::WIDEST_STRIP)[0].min(pixels);
    let mut coverage = Coverage::fixed_channels(layer, strip, columns);
    coverage.name += tiling::BANDED;
    let [_, height, width] = tiling::output_size(layer);
    let fills_tiles = height.saturating_mul(width) >= pixels.into() && columns >= layer.k.min(32);
    Some(Candidate {
        algorithm: Algorithm::Resident { columns, carries: false, bands: true },
        coverage,
        tile: [pixels, columns, 256 / layer.filter.element.bits()],
        launch,
        cost: tiling::fitted_cost(layer, TILE_OVERHEAD),
        suits: fills_tiles && !is_large_gemm(layer) && is_crowded(generation, layer, columns),
    })
}

/// Whether whole patches would leave the filter too few columns for `wgmma` where bands do not, or be too small to repay their lines. Those
/// of planes are shorter.
fn is_crowded(generation: Generation, layer: &Problem, banded_columns: u32) -> bool {
    let Some(widest) = widest_whole(generation, layer) else { return true };
    let ([_, height, width], columns) = (tiling::output_size(layer), columns(layer, widest)[0]);
    let (rows, pixels) = if pixel_elements(layer) == 1 { (2, 48) } else { (1, 32) };
    columns < banded_columns.min(32)
        || patch_bytes(layer, height.min(rows), width.min(pixels)) > patch_room(generation, layer, columns)
}

fn columns(layer: &Problem, widest: u32) -> Vec<u32> {
    tiling::cheapest(tiling::widths(widest), layer.k, TILE_OVERHEAD)
}

/// Of one output channel.
fn filter_bytes(layer: &Problem) -> u64 {
    taps(layer).saturating_mul((layer.filter.element.bits() / 8).into())
}

fn is_exact(layer: &Problem) -> bool {
    layer.filter.element == DataType::F32
}

/// Streaming copies each window whole, which costs nothing more where they do not overlap.
fn is_large_gemm(layer: &Problem) -> bool {
    filter_bytes(layer) >= 512 && tiling::has_separate_windows(layer)
}

/// The columns that leave three whole patches two to three fifths of shared memory, if those are enough.
fn widest_whole(generation: Generation, layer: &Problem) -> Option<u32> {
    let fifth = u64::from(generation.shared_memory) / 5;
    let patches = patch_bytes(layer, 1, 32).saturating_mul(3).clamp(2 * fifth, 3 * fifth);
    let room = ((5 * fifth - patches) / filter_bytes(layer)) as u32;
    // Multiply-adds need two tiles of pixels a warp to keep up, which only narrow tiles leave registers for.
    (room >= if layer.k > 128 { 64 } else { layer.k.clamp(8, 32) })
        .then(|| room.min(if is_exact(layer) { 32 } else { 128 }))
}

/// The bytes that so many columns of the filter leave for each patch.
fn patch_room(generation: Generation, layer: &Problem, columns: u32) -> u64 {
    (u64::from(generation.shared_memory) - u64::from(columns) * filter_bytes(layer)) / 3
}

/// Whether rows of a channels-first output start within sectors of 32 bytes, of which a warp's pixels fill one or two.
fn has_ragged_planes(layer: &Problem) -> bool {
    let (output, [_, _, width]) = (layer.output, tiling::output_size(layer));
    let bits = u64::from(output.element.bits());
    bits >= 16 && (width | output.row_pitch) * bits % 256 != 0
}

/// The columns that hold whole channels-last pixels, if those cannot be stored in chunks of 16 bytes, and
/// shared memory has room to line them up.
fn columns_to_stage(generation: Generation, layer: &Problem, widest: u32) -> Option<u32> {
    let columns = tiling::widths(widest).find(|&columns| columns >= layer.k)?;
    let bytes = layer.output.element.bits() / 8;
    let is_one_store = columns * bytes <= 64 && layer.k.is_multiple_of(columns / 4);
    let fits = columns * bytes <= if generation.version >= 90 { 256 } else { 64 };
    (!(layer.k * bytes).is_multiple_of(16) && !is_one_store && fits).then_some(columns)
}

/// A carry costs instructions and a few more turns at the MMA, which only large planes of many channels repay. Stores
/// that start halfway through a sector cost less than that, unless rows are odd.
fn is_bound_by_stores(layer: &Problem) -> bool {
    let [depth, height, width] = tiling::output_size(layer);
    let [bits, output_bits] = [layer.filter, layer.output].map(|tensor| u64::from(tensor.element.bits()));
    let run = if width > tiling::WIDEST_STRIP { width } else { depth.wrapping_mul(height).wrapping_mul(width) };
    let inputs = layer.stride.iter().fold(layer.c, |inputs, &stride| inputs.saturating_mul(stride));
    let widens = if output_bits == 16 { layer.k >= 32 && layer.k / 3 >= inputs } else { layer.k / 2 >= inputs };
    let most_taps = if is_exact(layer) { 16 } else { 2560 / bits };
    (run % (128 / output_bits) != 0 || width % 2 == 1) && height * width >= 2000 && widens && taps(layer) <= most_taps
}

/// Whether tiles have enough pixels to keep the warps busy. One lies within an image, and its patch within so many bytes.
fn fills_warps(layer: &Problem, room: u64) -> bool {
    let [_, height, width] = tiling::output_size(layer);
    // Streaming keeps up with multiply-adds, but not with tensor cores.
    let least_pixels = if is_exact(layer) { 96 } else { 16 };
    let has_room = [1, 2, 4].into_iter().any(|rows| patch_bytes(layer, rows, least_pixels / rows) <= room);
    // It keeps up with them too where it copies whole chunks.
    let is_chunked = (pixel_elements(layer) * u64::from(layer.input.element.bits())).is_multiple_of(128);
    has_room && height.saturating_mul(width) >= if is_chunked { 100 } else { 32 }
}

/// Roughly, for so many rows of output pixels. Each line is padded by about 128 bytes.
fn patch_bytes(layer: &Problem, rows: u64, pixels: u64) -> u64 {
    let [width, stride, dilation] = [layer.filter_size, layer.stride, layer.dilation].map(|axes| u64::from(axes[2]));
    let pixel_bytes = pixel_elements(layer) * u64::from(layer.filter.element.bits() / 8);
    let line = (pixels * stride + width * dilation).saturating_mul(pixel_bytes).saturating_add(128);
    let [height, rows_apart] = [layer.filter_size[1], layer.stride[1].saturating_mul(layer.dilation[1])].map(u64::from);
    let planes = taps(layer) / width / height / pixel_elements(layer);
    (planes * (height + (rows - 1) * rows_apart.min(height))).saturating_mul(line)
}
