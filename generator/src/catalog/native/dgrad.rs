//! How the dgrad kernels are sized.

use tilegen_manifest::{DataType, Problem};

use super::sizing::{Generation, Sizing};

/// The columns of the few-channels kernels' tiles: one marches, and one streams patches. The first is the default
/// set's.
pub const FEW_CHANNELS_COLUMNS: &[u32] = &[8, 64];

/// The columns of dy that a team marches down, whatever the layer.
pub const STRIP_WIDTH: u32 = 64;

/// One team loads, and two keep up with it. More would widen a block's band, and so shorten its march.
const TEAMS: u32 = 3;

pub fn few_channels(generation: Generation, columns: u32) -> Sizing {
    let sizing = Sizing::few_channels(generation, columns);
    let marches = columns == FEW_CHANNELS_COLUMNS[0];
    if marches { Sizing { teams: TEAMS, ..sizing } } else { sizing }
}

/// Large cells stream, and so do patches whose filter is large; `columns` then counts values of a cell. Other layers
/// are marched down, and `columns` is the K whose filter the kernel makes room for.
pub fn fitted(generation: Generation, layer: &Problem) -> Sizing {
    let cell = |axes: &dyn Fn(&usize) -> bool| {
        (0..3).filter(axes).fold(layer.c, |values, axis| values.saturating_mul(layer.stride[axis]))
    };
    let bits = layer.filter.element.bits();
    let columns = layer.k.clamp(256 / bits, 4096).next_power_of_two();
    // Patches march only in one part, which leaves a quarter of shared memory to dy.
    let most_values_of_patch = (generation.shared_memory * 3 / 4 / (columns * bits / 8)).min(128);
    if cell(&|_| true) > if layer.filter_size == layer.stride { most_values_of_patch } else { 1024 } {
        let is_roomy = generation.version >= 90 && layer.filter.element != DataType::F32;
        let values = cell(&|&axis| layer.filter_size[axis] >= layer.stride[axis]);
        return Sizing::streamed(generation, values, if is_roomy { 192 } else { 64 });
    }
    Sizing { columns, teams: TEAMS, tiles: 1, streamed: false }
}
