//! Plans a layer as tiles of planes in shared memory, with the patch of the source under each.

use itertools::{Itertools, iproduct};
use tilegen_manifest::native::{Algorithm, Engine};

use super::{
    super::generation::Generation,
    layer::{Axis, Bundles, Layer, Side, lowest_bit},
    tiling::{BYTES_PER_CYCLE, Block, MMA_CYCLES, Tiling, best_cut, overlapped, reduction, scattering},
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
    let rows =
        iproduct!(runs, if is_flat { [512, 2048] } else { [64, 256] }).filter_map(|(run, widest): (u64, u64)| {
            let needed = size.div_ceil(run);
            let most = if is_flat { (widest / run).next_multiple_of(16) } else { (widest / run).max(1) };
            let count = if is_flat && needed > 2 * most { most } else { needed.div_ceil(needed.div_ceil(most)) };
            let step = run / across.cell_targets() * across.cell_sources();
            (count == 1 || step.is_multiple_of(layer.source.chunk())).then_some((run, run * count))
        });
    // Those that read the fewest sources, with each run costing as much as 16 more.
    let read = |&(run, width): &(u64, u64)| size.next_multiple_of(width) / run * (across.sources(run) + 16);
    rows.sorted_by_key(read).dedup().take(4).collect()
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

struct Tile<'a> {
    layer: &'a Layer,
    engine: Engine,
    units: Bundles,
    axes: [Axis; 3],
    row_alignment: u64,
    run: u64,
    images: u64,
    size: [u64; 3],
    bundles: Bundles,
}

/// What a warp or a block does, in instructions, wavefronts of shared memory, and MMAs.
#[derive(Clone, Copy, Default)]
struct Work([f64; 3]);

impl Work {
    fn plus(self, count: f64, Self(other): Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + count * other[index]))
    }
}

/// How the warps share a tile.
struct Split {
    algorithm_lines: u64,
    warp_runs: u64,
    /// The chunks that each bundle's lines are spread over.
    parts: u64,
    sums: u64,
    shared_memory: u64,
    work: Work,
}

impl Tile<'_> {
    /// The rows and the columns of the patch, and those of the tile.
    fn boxes(&self) -> [(Side, u64, u64, u64); 2] {
        let [depth, height, width] = std::array::from_fn(|axis| self.axes[axis].sources(self.size[axis]));
        let (source, target) = (self.layer.source, self.layer.target);
        [
            (source, self.bundles.sources, self.images * depth * height, width.next_multiple_of(source.chunk())),
            (target, self.bundles.targets, self.images * self.size[0] * self.size[1], self.size[2]),
        ]
    }

    fn box_bytes(&self) -> u64 {
        let bytes = |(side, planes, rows, width): (Side, u64, u64, u64)| match side.is_planar {
            true => ((rows * ((width * side.bytes) | 16)) | 16) * planes,
            false => (rows * ((width * side.bytes * planes) | 16)) | 16,
        };
        self.boxes().map(bytes).iter().sum()
    }

    fn phases(&self) -> u64 {
        self.axes[0].cell_targets() * self.axes[1].cell_targets()
    }

    /// Of one plane and phase.
    fn runs(&self) -> u64 {
        self.images * self.size.iter().product::<u64>() / self.run / self.phases()
    }

    fn unit_count(&self) -> u64 {
        if self.engine == Engine::BlockDiagonal {
            self.bundles.groups.div_ceil(self.units.groups) * self.units.parts
        } else {
            self.bundles.targets
        }
    }

    /// The rows of a unit's filter, for each slice of its sources.
    fn lines(&self) -> u64 {
        let slice = match self.engine {
            Engine::BlockDiagonal if self.layer.is_wgrad() => 8,
            Engine::BlockDiagonal => 2 * self.layer.source.chunk(),
            _ => 1,
        };
        self.units.sources.div_ceil(slice) * self.axes[0].filter * self.axes[1].filter
    }

    /// The chunks of sources under a run, and at most under 8 targets.
    fn chunks(&self) -> (u64, u64) {
        let (across, chunk) = (self.axes[2], self.layer.source.chunk());
        (
            across.sources(self.run).div_ceil(chunk),
            across.sources(8).div_ceil(chunk) + u64::from(across.cell_targets() > 1),
        )
    }

    /// How many of 8 neighbouring runs share a bank.
    fn conflicts(&self) -> f64 {
        let ([_, down, across], rows) = (self.axes, self.size[1] / self.axes[1].cell_targets());
        let run_step = self.run / across.cell_targets() * across.cell_sources() / self.layer.source.chunk();
        let planes = if self.layer.source.is_planar { 1 } else { self.bundles.sources };
        match rows {
            1 if self.size[2] > self.run => lowest_bit((run_step * planes) | 8) as f64,
            _ if rows.is_multiple_of(8) || rows == self.runs() => lowest_bit(down.cell_sources() | 8) as f64,
            _ => lowest_bit(down.cell_sources() | 8) as f64 * (1.0 + (4.0 / rows as f64).min(1.0)),
        }
    }

    /// One line for so many runs, and the registers that this takes beside the sums.
    fn line(&self, warp_runs: u64) -> (Work, u64) {
        let (across, (chunks, band), bytes) = (self.axes[2], self.chunks(), self.layer.source.bytes);
        let (is_wgrad, conflicts, products) =
            (self.layer.is_wgrad(), self.conflicts(), self.run * across.filter / across.cell_targets());
        let rounding = if self.layer.operand() == tilegen_manifest::DataType::Tf32 { 3 } else { 0 };
        let (issued, wavefronts, mmas, registers) = match self.engine {
            Engine::Fma => {
                let unpacking = across.sources(self.run) * (rounding + u64::from(bytes < 4));
                (
                    products * 6 / 5 + chunks + unpacking,
                    4.0 * conflicts * chunks as f64 + across.filter as f64 / 2.0,
                    0,
                    (4 * chunks).min(32) + 8,
                )
            }
            Engine::Toeplitz => {
                let (halves, band_loads) = (
                    self.run / 8 * if is_wgrad { band.next_multiple_of(2) } else { band },
                    if is_wgrad { 0 } else { band * across.cell_targets() },
                );
                let sets = warp_runs / 16;
                let issued = sets
                    * (halves * if is_wgrad { 6 } else { 3 } / 4 + chunks.div_ceil(2) + 2 * chunks * rounding)
                    + band_loads;
                (
                    issued,
                    (2 * chunks * sets) as f64 * conflicts + band_loads as f64,
                    sets * halves * 11 / 20,
                    if is_wgrad { 2 * chunks } else { 16 + 2 * band.min(12) },
                )
            }
            Engine::BlockDiagonal => {
                let (loads, mmas) =
                    if is_wgrad { (2 * chunks, products * bytes / 4) } else { (16 / bytes * chunks, 2 * products) };
                let words = if is_wgrad { 2 * mmas } else { 4 * across.sources(self.run) };
                (
                    loads + mmas + words * rounding.max(1),
                    4.0 * (loads as f64 * conflicts + across.filter as f64),
                    mmas,
                    4 * loads + 4 * across.filter,
                )
            }
        };
        (Work([issued as f64 + 3.0, wavefronts, mmas as f64]), registers)
    }

    fn convolution(&self, block: Block) -> Option<Split> {
        let (across, is_short) = (self.axes[2], self.run <= 16 && self.runs() > 16);
        let (warp_runs, targets, line_words) = match self.engine {
            Engine::Fma => (32, 1, across.filter.next_multiple_of(4)),
            Engine::Toeplitz => (if is_short { 32 } else { 16 }, 1, across.span + across.cell_targets() + 1),
            Engine::BlockDiagonal => (16, 16, 128 * across.filter),
        };
        let (sums, (line, registers)) = (warp_runs * targets * self.run / 32, self.line(warp_runs));
        let tasks = self.unit_count() * self.phases() * self.runs().div_ceil(warp_runs);
        let finish = Work([(60 + 4 * sums + 8 * targets) as f64, (sums * self.layer.target.bytes) as f64 / 4.0, 0.0]);
        let task = finish.plus(self.lines() as f64 / self.phases() as f64, line);
        (sums + registers + 40 <= block.registers() && line.0[0] < 3000.0).then(|| Split {
            algorithm_lines: 0,
            warp_runs,
            parts: 1,
            sums: 0,
            shared_memory: self.box_bytes()
                + 4 * self.unit_count() * self.lines() * line_words
                + 8 * self.bundles.targets
                + 8,
            work: Work::default().plus((tasks + tasks.next_multiple_of(block.warps())) as f64 / 2.0, task),
        })
    }

    fn gradient(&self, block: Block) -> Option<Split> {
        let (filter, (_, band), units) = (self.axes[2].filter, self.chunks(), self.unit_count());
        let dy = self.run * self.layer.target.bytes / 4;
        let (warp_runs, line_sums, dy, set_targets, slice) = match self.engine {
            Engine::Fma => (32, filter, self.run, 1, 1),
            Engine::Toeplitz => (16, 4 * band.div_ceil(2), dy / 2, 1, 1),
            Engine::BlockDiagonal => (8, 4 * filter, 4 * dy, 16, 8),
        };
        let (line, registers) = self.line(warp_runs);
        let unit_warps = units.min(block.warps());
        let warp_units = units.div_ceil(unit_warps);
        let room =
            (block.registers().checked_sub(registers + dy + 48 + 5 * warp_units)? / warp_units).checked_sub(4)?;
        // The code of all of a warp's lines must stay in the instruction cache.
        let most_lines = (room / line_sums).min(2400 / (warp_units * line.0[0] as u64));
        let fewest_sets = self.lines().div_ceil((most_lines > 0).then_some(most_lines)?);
        let set_warps = fewest_sets.min(block.warps() / unit_warps);
        let lines = self.lines().div_ceil(fewest_sets.next_multiple_of(set_warps));
        let sets = self.lines().div_ceil(lines);
        let set_warps = sets.min(block.warps() / unit_warps);
        let run_warps = block.warps() / unit_warps / set_warps;
        let sums = units * set_warps * set_targets * (lines * filter * slice + 1);
        let scratch = if self.engine == Engine::Toeplitz { 128 * line_sums * block.warps() } else { 0 };
        let batches = self.runs().div_ceil(warp_runs);
        let tasks = units * set_warps * batches + warp_units * batches.div_ceil(run_warps) * block.warps();
        let task = Work([25.0 + dy as f64, dy as f64, 0.0]).plus(lines as f64, line);
        Some(Split {
            algorithm_lines: lines,
            warp_runs,
            parts: sets.div_ceil(set_warps),
            sums,
            shared_memory: self.box_bytes().max(scratch + 4 * run_warps * sums),
            work: Work::default().plus(tasks as f64 / 2.0, task),
        })
    }

    /// Moving a box in or out, and the bytes of its tensor that this takes.
    fn copy(&self, (side, planes, rows, width): (Side, u64, u64, u64), first: i64, sizes: [u64; 3]) -> (Work, f64) {
        let is_contiguous =
            side.is_planar || self.layer.has_fixed_channels && planes == side.channels && planes <= side.chunk();
        let pixel = if side.is_planar { side.bytes } else { planes * side.bytes };
        let piece = match is_contiguous {
            true => lowest_bit(((sizes[2] | first.unsigned_abs()) * pixel) | 16),
            false => lowest_bit((lowest_bit(self.layer.alignment | planes) * side.bytes) | 16),
        };
        let stretch = if is_contiguous { width * pixel } else { pixel };
        let (bytes, is_transposed) = ((planes * rows * width * side.bytes) as f64, pixel > side.bytes);
        let accesses = bytes / (32 * piece) as f64;
        let lines = (32.0 * piece as f64 / stretch.min(96) as f64).max(1.0);
        let copy = Work([if piece < 4 { 17.0 } else { 13.0 }, 1.5 * lines, 0.0]);
        let work = Work::default()
            .plus(accesses, copy)
            .plus(if is_transposed { bytes / 64.0 } else { 0.0 }, Work([1.2, if rows < 8 { 4.0 } else { 1.0 }, 0.0]));
        let ragged = if width < sizes[2] && is_contiguous { 1.0 + 24.0 / stretch as f64 } else { 1.0 };
        let real = (planes * side.bytes * width.min(sizes[2]) * rows.min(self.images * sizes[0] * sizes[1])) as f64;
        (work, real * ragged * if side.is_planar { 1.0 } else { scattering(pixel, side.channels * side.bytes) })
    }

    fn tiling(&self, generation: Generation, block: Block) -> Option<Tiling> {
        let (layer, room) = (self.layer, block.shared_memory(generation));
        if self.box_bytes() > room {
            return None;
        }
        let split = if layer.is_wgrad() { self.gradient(block) } else { self.convolution(block) }?;
        if split.shared_memory > room {
            return None;
        }
        let [patch, tile] = self.boxes();
        let (load, loaded) = self.copy(patch, self.axes[2].first_source(), self.axes.map(|axis| axis.source_size));
        let (store, stored) = self.copy(tile, 0, self.axes.map(|axis| axis.target_size));
        let Work([issued, wavefronts, mmas]) =
            split.work.plus(1.0, load).plus(1.0, store).plus(block.warps() as f64, Work([130.0, 0.0, 0.0]));

        let along = |axis: usize| self.axes[axis].target_size.div_ceil(self.size[axis]);
        let tiles = u64::from(layer.problem.n).div_ceil(self.images) * along(0) * along(1) * along(2);
        let chunks = self.bundles.count * split.parts;
        let shares = best_cut(chunks, tiles, 1, block.grid());
        let turns = block.turns(chunks * shares) as f64;
        // Instructions and shared memory hardly overlap here, since each phase of a block has mostly one of them.
        let stalls = (0.93 + 0.25 / block.resident as f64) * (16.0 / (block.warps() * block.resident) as f64).powf(0.3);
        let tile_cycles = overlapped(&[(issued / 4.0 + wavefronts) * stalls, 1.4 * MMA_CYCLES * mmas]);
        let set_up = (split.shared_memory.saturating_sub(self.box_bytes()) + 8 * split.sums) as f64 / 8.0 + 1500.0;
        let working = turns * (tiles.div_ceil(shares) as f64 * tile_cycles + set_up);
        // What neighbouring tiles share comes mostly from L2.
        let traffic = (chunks * tiles) as f64 * (loaded + stored);
        let moving = (0.7 * layer.bytes() + 0.3 * traffic.max(layer.bytes())) / BYTES_PER_CYCLE;
        Some(Tiling {
            algorithm: Algorithm::Planar {
                engine: self.engine,
                planes: self.bundles.targets as u32,
                images: self.images as u32,
                tile: self.size.map(|size| size as u32),
                run: self.run as u32,
                warp_runs: split.warp_runs as u32,
                lines: split.algorithm_lines as u32,
                alignment: layer.alignment as u32,
                row_alignment: self.row_alignment as u32,
            },
            block,
            shared_memory: split.shared_memory,
            width: self.size[2],
            pixels: self.images * self.size.iter().product::<u64>(),
            sums: split.sums,
            cycles: overlapped(&[working, moving]) + reduction(layer, chunks * shares, split.sums),
        })
    }
}
