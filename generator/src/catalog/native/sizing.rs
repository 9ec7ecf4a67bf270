//! How a native kernel's block is sized for a GPU and a layer.

use std::cmp::Reverse;

use tilegen_manifest::{Arch, DataType, Problem, TensorLayout};

/// GPUs that get the same block sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generation {
    pub version: u32,
    /// The most that a block may have on every one of them.
    pub shared_memory: u32,
    /// The most teams of four warps, the loading one included. More would leave each too few registers.
    pub teams: u32,
    pub widest_tile: u32,
}

const VOLTA: Generation = Generation { version: 70, shared_memory: 64 << 10, teams: 3, widest_tile: 96 };
const AMPERE: Generation = Generation { version: 80, shared_memory: 99 << 10, teams: 4, widest_tile: 128 };
const HOPPER: Generation = Generation { version: 90, shared_memory: 227 << 10, teams: 5, widest_tile: 192 };

impl Generation {
    /// The generation that serves an architecture, and what it is compiled for there.
    pub fn serving(architecture: Arch) -> Option<(Self, Arch)> {
        match architecture.version {
            ..70 => None,
            70..80 => Some((VOLTA, architecture)),
            // 90a runs on exactly the cards that 90 does, and has wgmma.
            90 => Some((HOPPER, Arch::specific(90))),
            _ => Some((AMPERE, architecture)),
        }
    }

    /// The most teams that leave each thread 128 registers.
    pub fn roomy_teams(self) -> u32 {
        self.teams.min(4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizing {
    /// The output channels that a block works on.
    pub columns: u32,
    /// Groups of four warps.
    pub teams: u32,
    /// Of 16 rows of the product, in each warp of a wgrad kernel. The other kernels choose their own.
    pub tiles: u32,
    pub streamed: bool,
}

const WIDTHS: [u32; 7] = [8, 16, 32, 64, 96, 128, 192];

impl Sizing {
    /// Run-time geometry and wide tiles each take registers, and so a team.
    pub fn few_channels(generation: Generation, columns: u32) -> Self {
        Self { columns, teams: generation.roomy_teams(), tiles: 1, streamed: false }
    }

    pub fn fitted(generation: Generation, layer: &Problem) -> Self {
        let filter_bytes = taps(layer).saturating_mul((layer.filter.element.bits() / 8).into());
        // The columns that leave the three patches two to three fifths of shared memory.
        let fifth = u64::from(generation.shared_memory) / 5;
        let patches = least_patch_bytes(layer).saturating_mul(3).clamp(2 * fifth, 3 * fifth);
        let room = ((5 * fifth - patches) / filter_bytes) as u32;
        // Streaming copies each window whole, which costs nothing more where they do not overlap.
        let is_large_product = filter_bytes >= 512 && (0..3).all(|axis| layer.filter_size[axis] <= layer.stride[axis]);
        // Multiply-adds need two tiles of pixels a warp to keep up, which only narrow tiles leave registers for.
        let is_exact = layer.filter.element == DataType::F32;
        let least_room = if layer.k > 128 { 64 } else { layer.k.clamp(WIDTHS[0], 32) };
        if is_large_product || room < least_room {
            return Self::streamed(generation, layer.k, if is_exact { 64 } else { generation.widest_tile });
        }
        let columns = columns_for(layer.k, room.min(if is_exact { 32 } else { 128 }));
        // Long windows gain more from registers than from a further team.
        let teams =
            if columns <= 64 && !is_exact && filter_bytes < 640 { generation.teams } else { generation.roomy_teams() };
        Self { columns, teams, tiles: 1, streamed: false }
    }

    /// For a product with so many `columns`. Each tile copies the pixels again, which costs as much as 96 more would.
    pub fn streamed(generation: Generation, columns: u32, widest: u32) -> Self {
        // Panels are filled 64 rows at a time, so 96 is only for where 128 do not fit.
        let widths = WIDTHS.into_iter().filter(|&width| width == widest || width < widest && width != 96);
        Self { columns: cheapest(widths, columns, 96), teams: generation.roomy_teams(), tiles: 1, streamed: true }
    }
}

/// The elements of one output channel's filter.
pub fn taps(layer: &Problem) -> u64 {
    layer.filter_size.iter().fold(layer.c.into(), |taps, &size| taps.saturating_mul(size.into()))
}

/// The elements of one pixel that lie side by side in a row of the input.
pub fn pixel_elements(layer: &Problem) -> u64 {
    if layer.input.layout == TensorLayout::ChannelsFirst { 1 } else { layer.c.into() }
}

/// Roughly, for one row of 32 output pixels. Each line is padded by about 128 bytes.
fn least_patch_bytes(layer: &Problem) -> u64 {
    let [width, stride, dilation] = [layer.filter_size, layer.stride, layer.dilation].map(|axes| u64::from(axes[2]));
    let pixel_bytes = pixel_elements(layer) * u64::from(layer.filter.element.bits() / 8);
    let line = (32 * stride + width * dilation).saturating_mul(pixel_bytes).saturating_add(128);
    (taps(layer) / width / pixel_elements(layer)).saturating_mul(line)
}

/// The tile that covers `k` channels at the least cost. Each tile gathers the input again, which costs as much as
/// 16 more channels would.
pub fn columns_for(k: u32, widest: u32) -> u32 {
    cheapest(WIDTHS.into_iter().filter(|&width| width <= widest), k, 16)
}

fn cheapest(widths: impl Iterator<Item = u32>, columns: u32, overhead: u32) -> u32 {
    let cost = |width: u32| u64::from(columns.div_ceil(width)) * u64::from(width + overhead);
    widths.min_by_key(|&width| (cost(width), Reverse(width))).unwrap_or(WIDTHS[0])
}

/// Rows are cut into equal strips, which are very wide only if there are few rows to stack.
pub fn strip_width(layer: &Problem) -> u32 {
    let [_, height, width] = layer.output_size();
    let strips = width.div_ceil(if height < 4 { 1024 } else { 160 });
    width.div_ceil(strips).next_multiple_of(if strips == 1 { 4 } else { 16 }) as u32
}
