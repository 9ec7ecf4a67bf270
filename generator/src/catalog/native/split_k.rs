//! Plans wgrad as a GEMM whose inner dimension, the pixels, is split among the blocks.

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    ConvKind, DataType, Problem, TensorLayout,
    native::{Algorithm, Block, Cost, Launch, Tiled},
};

use super::{
    Planner,
    candidate::{Candidate, Coverage},
    generation::Generation,
    resident::TILE_OVERHEAD,
    tiling::{self, pixel_elements, taps},
};

/// One warpgroup can add up the blocks' sums.
const REDUCTION: Block = Block { threads: 128, shared_memory: 128 * 16 };

pub struct SplitK;

impl Planner for SplitK {
    fn takes(&self, layer: &Problem) -> bool {
        tiling::is_dense(layer, ConvKind::Wgrad)
    }

    fn fitted(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let needed = slots(layer).div_ceil(64);
        let is_roomy = generation.version >= 80 && layer.input.element.bits() == 16;
        let likeliest = match layer.k {
            ..=32 => 32,
            65..=96 if is_roomy => 96,
            // Each tile of channels gathers the windows again, which only large ones make costly.
            97.. if is_roomy && needed >= 3 => {
                tiling::cheapest(tiling::widths(generation.widest_tile), layer.k, TILE_OVERHEAD)[0]
            }
            97.. if generation.version >= 90 && layer.input.element == DataType::Tf32 && needed >= 3 => 128,
            _ => 64,
        };
        let other = if likeliest > 64 { 64 } else { 32 };
        let fit = |streams: bool, shifts: bool, (strip_width, columns): (u32, u32)| {
            // A consumer holds `tiles` times 64 of the window's slots. A second tile halves the look-ups of pixels,
            // and a further consumer spares a large window a second pass over dy.
            let is_large = needed > 6 && columns <= 64 && is_roomy;
            let warpgroups = if is_large { generation.warpgroups } else { generation.roomy_warpgroups() };
            let has_room = columns <= if generation.version >= 80 { 64 } else { 32 };
            let tiles = if has_room && needed != 1 && needed != u64::from(warpgroups - 1) { 2 } else { 1 };
            let mut coverage = Coverage::fixed_channels(layer, strip_width, columns);
            coverage.name += if shifts { tiling::RAGGED } else { "" };
            coverage.name += if streams { tiling::STREAMED } else { "" };
            let block = Shape { warpgroups, tiles, columns, shifts, streams };
            let mut candidate = block.candidate(generation, layer, coverage, tiling::fitted_cost(layer, 32));
            // Launches overlap from Hopper on, if the accumulators leave the second one registers.
            if generation.version >= 90 && is_roomy && !is_large && !shifts && !streams && tiles * columns <= 64 {
                candidate.launch.later_block = Some(REDUCTION);
                // Each block also takes 1 KiB for the driver.
                candidate.launch.shared_memory -= REDUCTION.shared_memory + 1024;
            }
            candidate
        };
        // Planes that start within chunks are shifted in tiles of whole rows, or of one row in a fifth of shared memory.
        let ([_, height, width], bytes) = (tiling::output_size(layer), u64::from(layer.output.element.bits() / 8));
        let is_ragged = layer.output.layout == TensorLayout::ChannelsFirst && !width.is_multiple_of(16 / bytes);
        let one_row = u64::from(generation.shared_memory / 5 / likeliest) / bytes;
        let [long_strip, _] = tiling::strip_widths(layer, one_row.clamp(tiling::WIDEST_STRIP, 496));
        // That beats copies of 4 bytes only a little, and tiles of one row load the input again for each row of taps.
        let is_cheap = width <= tiling::WIDEST_STRIP || height < 4;
        let repays = is_cheap || width % 2 == 1 && taps(layer) <= 160 && layer.dilation == [1; 3];
        let shifting = is_ragged.then(|| Candidate {
            suits: repays && bytes == 2 && likeliest <= 96,
            ..fit(false, true, (long_strip, likeliest))
        });
        let strips = tiling::strip_widths(layer, tiling::WIDEST_STRIP);
        let plain = iproduct!(strips, [likeliest, other]).unique().map(|tiling| fit(false, false, tiling));
        let streaming = copies_windows_well(layer).then(|| {
            let plane = tiling::output_size(layer).into_iter().fold(bytes, u64::saturating_mul);
            fit(true, is_ragged && plane % 4 != 0, (strips[0], likeliest))
        });
        streaming.into_iter().chain(shifting).chain(plain).collect()
    }

    fn general(&self, generation: Generation, layer: &Problem) -> Vec<Candidate> {
        let cost = tiling::general_cost(Tiled::OutputChannels);
        let candidate = |columns| {
            let block =
                Shape { warpgroups: generation.roomy_warpgroups(), tiles: 1, columns, shifts: false, streams: false };
            block.candidate(generation, layer, Coverage::few_channels(layer, columns), cost)
        };
        [64, 32].map(candidate).into()
    }
}

struct Shape {
    warpgroups: u32,
    tiles: u32,
    columns: u32,
    shifts: bool,
    streams: bool,
}

impl Shape {
    fn candidate(self, generation: Generation, layer: &Problem, coverage: Coverage, cost: Cost) -> Candidate {
        let Self { warpgroups, tiles, columns, shifts, streams } = self;
        let rows = 64 * tiles * (warpgroups - 1);
        Candidate {
            algorithm: Algorithm::SplitK { rows, columns, shifts, streams },
            coverage,
            tile: [rows, columns, 256 / layer.input.element.bits()],
            launch: Launch { passes: 2, workspace_per_block: 4 * rows * columns, ..generation.persistent(warpgroups) },
            cost,
            suits: true,
        }
    }
}

/// A patch lies within an image. Tiny images are better off without, if their large windows do not overlap and have rows
/// that can be copied in words.
fn copies_windows_well(layer: &Problem) -> bool {
    let pixels = layer.filter_size[2] | layer.stride[2] | layer.pad_begin[2] | layer.input_size[2];
    let elements = (u64::from(pixels) * pixel_elements(layer)) | layer.input.row_pitch;
    let has_words = layer.input.element.bits() == 32 || elements.is_multiple_of(2) && layer.dilation[2] == 1;
    let is_tiny = tiling::output_size(layer).into_iter().fold(1, u64::saturating_mul) < 40;
    is_tiny && has_words && taps(layer) >= 192 && tiling::has_separate_windows(layer)
}

/// The window's taps, with each run of them that lie side by side padded to whole pairs.
fn slots(layer: &Problem) -> u64 {
    let pixel = pixel_elements(layer);
    let run = pixel * u64::from(layer.filter_size[2]);
    (taps(layer) / run).saturating_mul((run + pixel * u64::from(layer.pad_begin[2]) % 2).next_multiple_of(2))
}
