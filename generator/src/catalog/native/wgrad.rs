//! How the wgrad kernels are sized.

use tilegen_manifest::{Problem, native::Block};

use super::{
    sizing::{Generation, Sizing, columns_for, pixel_elements, taps},
    table::Precision,
};

/// The output channels of the few-channels kernels' tiles. The first is the default set's.
pub const FEW_CHANNELS_COLUMNS: &[u32] = &[64, 32];

/// A working team holds `tiles` times 64 of the window's taps. A second tile halves the look-ups of pixels, and a
/// further team spares a large window a second pass over dy.
pub fn fitted(generation: Generation, layer: &Problem) -> Sizing {
    let needed = slots(layer).div_ceil(64);
    let is_roomy = generation.version >= 80 && layer.input.element.bits() == 16;
    let columns = match layer.k {
        ..=32 => 32,
        65..=96 if is_roomy => 96,
        // Each tile of channels gathers the windows again, which only large ones make costly.
        97.. if is_roomy && needed >= 3 => columns_for(layer.k, generation.widest_tile),
        _ => 64,
    };
    let teams = if needed > 6 && columns <= 64 && is_roomy { generation.teams } else { generation.roomy_teams() };
    let has_room = columns <= if generation.version >= 80 { 64 } else { 32 };
    let tiles = if has_room && needed != 1 && needed != u64::from(teams - 1) { 2 } else { 1 };
    Sizing { columns, teams, tiles, streamed: false }
}

/// The window's taps, with each run of them that lie side by side padded to whole pairs.
fn slots(layer: &Problem) -> u64 {
    let pixel = pixel_elements(layer);
    let run = pixel * u64::from(layer.filter_size[2]);
    (taps(layer) / run).saturating_mul((run + pixel * u64::from(layer.pad_begin[2]) % 2).next_multiple_of(2))
}

/// One team can add up the blocks' sums. Launches overlap from Hopper on, if the sums leave it the registers.
pub fn later_block(generation: Generation, precision: Precision, sizing: Sizing) -> Option<Block> {
    let has_room = sizing.teams < generation.teams && sizing.tiles * sizing.columns <= 64;
    (generation.version >= 90 && precision.input.bits() == 16 && has_room)
        .then_some(Block { threads: 128, shared_memory: 128 * 16 })
}
