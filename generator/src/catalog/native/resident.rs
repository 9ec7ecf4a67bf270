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
        let filter_bytes = taps(layer).saturating_mul((layer.filter.element.bits() / 8).into());
        // The columns that leave the three patches two to three fifths of shared memory.
        let fifth = u64::from(generation.shared_memory) / 5;
        let patches = patch_bytes(layer, 1, 32).saturating_mul(3).clamp(2 * fifth, 3 * fifth);
        let room = ((5 * fifth - patches) / filter_bytes) as u32;
        if room < if layer.k > 128 { 64 } else { layer.k.clamp(8, 32) } {
            return Vec::new();
        }
        // Streaming copies each window whole, which costs nothing more where they do not overlap.
        let is_large_gemm = filter_bytes >= 512 && (0..3).all(|axis| layer.filter_size[axis] <= layer.stride[axis]);
        // Multiply-adds need two tiles of pixels a warp to keep up, which only narrow tiles leave registers for.
        let is_exact = layer.filter.element == DataType::F32;
        let widest = room.min(if is_exact { 32 } else { 128 });
        let candidate = |(carries, (strip_width, columns)): (bool, (u32, u32))| {
            // Long windows gain more from registers than from a further warpgroup, and a carry needs them.
            let is_light = columns <= 64 && !is_exact && filter_bytes < 640 && !carries;
            let launch =
                generation.persistent(if is_light { generation.warpgroups } else { generation.roomy_warpgroups() });
            let mut coverage = Coverage::fixed_channels(layer, strip_width, columns);
            coverage.name += if carries { RAGGED } else { "" };
            Candidate {
                algorithm: Algorithm::Resident { columns, carries },
                coverage,
                tile: tiling::tile(layer, &launch, columns),
                launch,
                cost: tiling::fitted_cost(layer, if is_large_gemm { 512 } else { TILE_OVERHEAD }),
                suits: !is_large_gemm
                    && fills_warps(layer, (5 * fifth - u64::from(columns) * filter_bytes) / 3)
                    && (!carries || is_bound_by_stores(layer)),
            }
        };
        let columns = |widest| tiling::cheapest(tiling::widths(widest), layer.k, TILE_OVERHEAD);
        let [strip, narrow_strip] = tiling::strip_widths(layer, tiling::WIDEST_STRIP);
        let plain = iproduct!([strip, narrow_strip], columns(widest)).map(|tiling| (false, tiling));
        // Each line has two ends that fill no sector, so a kernel that carries has long ones.
        let carrying = iproduct!(tiling::strip_widths(layer, 1024), [columns(widest.min(64))[0]]);
        carrying.filter(|_| is_ragged(layer)).map(|tiling| (true, tiling)).chain(plain).map(candidate).collect()
    }

    /// These stream a filter that does not fit. Run-time geometry takes registers, and so a warpgroup.
    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let launch = generation.persistent(generation.roomy_warpgroups());
        let candidate = |columns| Candidate {
            algorithm: Algorithm::Resident { columns, carries: false },
            coverage: Coverage::few_channels(layer, columns),
            tile: tiling::tile(layer, &launch, columns),
            launch: launch.clone(),
            cost: tiling::general_cost(Tiled::OutputChannels),
            suits: true,
        };
        [64, 32, 8].map(candidate).into()
    }
}

/// Whether rows of a channels-first output start within sectors of 32 bytes, of which a warp's pixels fill one or two.
fn is_ragged(layer: &Problem) -> bool {
    let (output, [_, _, width]) = (layer.output, tiling::output_size(layer));
    let bits = u64::from(output.element.bits());
    output.layout == TensorLayout::ChannelsFirst && bits >= 16 && (width | output.row_pitch) * bits % 256 != 0
}

/// A carry costs instructions and a few more turns at the MMA, which only large planes of many channels repay. Stores
/// that start halfway through a sector cost less than that.
fn is_bound_by_stores(layer: &Problem) -> bool {
    let [depth, height, width] = tiling::output_size(layer);
    let [bits, output_bits] = [layer.filter, layer.output].map(|tensor| u64::from(tensor.element.bits()));
    let run = if width > tiling::WIDEST_STRIP { width } else { depth.wrapping_mul(height).wrapping_mul(width) };
    let inputs = layer.stride.iter().fold(layer.c, |inputs, &stride| inputs.saturating_mul(stride));
    let widens = if output_bits == 16 { layer.k >= 32 && layer.k / 3 >= inputs } else { layer.k / 2 >= inputs };
    let most_taps = if layer.filter.element == DataType::F32 { 16 } else { 2560 / bits };
    run % (128 / output_bits) != 0 && height * width >= 2000 && widens && taps(layer) <= most_taps
}

/// Whether tiles have enough pixels to keep the warps busy. One lies within an image, and its patch within so many bytes.
fn fills_warps(layer: &Problem, room: u64) -> bool {
    let [_, height, width] = tiling::output_size(layer);
    // Streaming keeps up with multiply-adds, but not with tensor cores.
    let least_pixels = if layer.filter.element == DataType::F32 { 96 } else { 16 };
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
