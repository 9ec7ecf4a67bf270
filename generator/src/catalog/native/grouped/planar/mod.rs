//! Plans a layer as tiles of planes in shared memory, with the patch of the source under each.

mod tile;
mod warps;

use itertools::{Itertools, iproduct};
use tilegen_manifest::native::Engine;

use self::tile::Tile;
use super::{
    super::generation::Generation,
    layer::{Axis, Bundles, Layer},
    tiling::{Block, Tiling},
};

pub fn tilings(generation: Generation, layer: &Layer, has_tensor_cores: bool) -> Vec<Tiling> {
    let (source, target, [deep, down, across]) = (layer.source, layer.target, layer.axes());
    let row_alignment = if source.is_planar || source.channels <= source.chunk() { 4 } else { 1 };
    let axes = [deep, down, across.aligned(row_alignment)];
    let engines = [
        (Engine::Fma, true),
        // wgrad transposes its operands as it loads them, which works for 16 bits.
        (Engine::Toeplitz, has_tensor_cores && (source.bytes == 2 || !layer.is_wgrad() && across.filter > 4)),
        (
            Engine::BlockDiagonal,
            has_tensor_cores && source.group_channels > 1 && source.group_channels * target.group_channels >= 8,
        ),
    ];
    let mut tilings = Vec::new();
    for (engine, _) in engines.into_iter().filter(|&(_, is_possible)| is_possible) {
        let units = match engine {
            Engine::BlockDiagonal => layer.bundles(16, source.group_channels.max(16)),
            _ => layer.bundles(1, 1),
        };
        let blocks = match engine {
            Engine::BlockDiagonal => [(128, 3), (128, 2), (256, 1)],
            _ => [(128, 4), (256, 2), (512, 1)],
        };
        let (widths, stacks, planes) = (widths(layer, engine, axes), stacks(layer, axes), planes(layer, engine, units));
        let before = tilings.len();
        for (index, (threads, resident)) in blocks.into_iter().chain([(256, 1)]).enumerate() {
            // The last is only for filters so long that they need its registers.
            if index == blocks.len() && tilings.len() > before {
                break;
            }
            for (&(run, width), &(images, depth, height)) in iproduct!(&widths, &stacks) {
                let tile = |planes| Tile {
                    layer,
                    engine,
                    units,
                    axes,
                    row_alignment,
                    run,
                    images,
                    size: [depth, height, width],
                    bundles: layer.bundles(planes, u64::MAX),
                };
                let fitting = planes
                    .iter()
                    .rev()
                    .filter_map(|&planes| tile(planes).tiling(generation, Block { threads, resident }));
                tilings.extend(fitting.take(2));
            }
        }
    }
    tilings
}

/// The lengths of a run, each with those of a row of whole runs.
fn widths(layer: &Layer, engine: Engine, [_, down, across]: [Axis; 3]) -> Vec<(u64, u64)> {
    let (least, most) = match engine {
        Engine::Fma => (layer.target.chunk(), 32),
        Engine::Toeplitz => (8, 64),
        Engine::BlockDiagonal => {
            (layer.target.chunk(), if layer.is_wgrad() { 16 } else { 8 * across.cell_targets().min(2) })
        }
    };
    let unit = least.max(layer.target.chunk());
    let runs = (1..=8).map(|count| count * unit).filter(|run| run.is_multiple_of(across.cell_targets()));
    let runs = runs.enumerate().take_while(|&(index, run)| index == 0 || run <= most).map(|(_, run)| run);
    let (size, is_flat) = (across.target_size, down.target_size < 4);
    let rows = iproduct!(runs, if is_flat { [256, 512, 2048].as_slice() } else { &[64, 256] }).filter_map(
        |(run, &widest): (u64, &u64)| {
            let needed = size.div_ceil(run);
            let most = if is_flat { (widest / run).next_multiple_of(16) } else { (widest / run).max(1) };
            let count = if is_flat && needed > 2 * most { most } else { needed.div_ceil(needed.div_ceil(most)) };
            let step = run / across.cell_targets() * across.cell_sources();
            (count == 1 || step.is_multiple_of(layer.source.chunk())).then_some((run, run * count))
        },
    );
    // Those that read the fewest sources, with each run costing as much as 16 more.
    let read = |&(run, width): &(u64, u64)| size.next_multiple_of(width) / run * (across.sources(run) + 16);
    rows.sorted_by_key(read).unique().take(if is_flat { 12 } else { 4 }).collect()
}

/// The images, depths and rows of a tile.
fn stacks(layer: &Layer, [deep, down, _]: [Axis; 3]) -> Vec<(u64, u64, u64)> {
    let cut = |axis: Axis, most: u64| {
        axis.target_size.div_ceil(axis.target_size.div_ceil(most)).next_multiple_of(axis.cell_targets())
    };
    let parts =
        iproduct!([2, 4, 8, 16], [4, 8, 16, 32, 64]).map(|(depth, height)| (1, cut(deep, depth), cut(down, height)));
    let (depth, height) = (cut(deep, u64::MAX), cut(down, u64::MAX));
    let wholes =
        [2, 4, 8, 16].into_iter().filter(|&images| images <= layer.problem.n.into() && images * depth * height <= 128);
    parts.chain(wholes.map(|images| (images, depth, height))).sorted().dedup().collect()
}

/// The target channels of a tile, from the fewest: whole units, or an even part of a group.
fn planes(layer: &Layer, engine: Engine, units: Bundles) -> Vec<u64> {
    let (group, all) = (layer.target.group_channels, layer.target.channels);
    let counts = [1, 2, 4, 8, 16, 32, 64].into_iter();
    if engine == Engine::BlockDiagonal {
        return counts.take(3).map(|count| all.min(count * units.groups * group)).dedup().collect();
    }
    let parts = counts.clone().filter(|&part| part < group && group.is_multiple_of(part));
    parts.chain(counts.map(|count| all.min(count * group))).filter(|&planes| planes <= 64).dedup().collect()
}
