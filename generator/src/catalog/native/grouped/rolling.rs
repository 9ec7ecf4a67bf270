//! Plans a channels-last layer as strips that threads go down, with the weights and the sums in their registers.

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    Activation,
    native::{Algorithm, Engine},
};

use super::{
    super::generation::Generation,
    layer::{Axis, Bundles, Layer, Side, lowest_bit},
    tiling::{
        BYTES_PER_CYCLE, Block, MMA_CYCLES, MULTIPROCESSORS, Tiling, best_cut, overlapped, reduction, scattering, turns,
    },
};

/// What a multiprocessor should have on its way from memory. Pipelines that ask for more end later.
const BYTES_IN_FLIGHT: u64 = 28 << 10;

pub fn tilings(generation: Generation, layer: &Layer, has_tensor_cores: bool) -> Vec<Tiling> {
    let [deep, down, across] = layer.axes();
    if layer.source.is_planar || layer.target.is_planar || layer.taps() > 128 {
        return Vec::new();
    }
    let vectors = [1, 2, 4].into_iter().filter(|&vector| {
        let group = layer.target.group_channels;
        layer.alignment.is_multiple_of(vector) && (group.is_multiple_of(vector) || vector.is_multiple_of(group))
    });
    let fma = vectors.map(|vector| (Engine::Fma, vector, layer.bundles(vector, u64::MAX)));
    let mma_sources = if layer.source.group_channels > 16 { 32 } else { 16 };
    let mma = layer.bundles(16, mma_sources);
    let fills_lanes =
        mma.sources.is_multiple_of(mma_sources / 4) && (mma.groups * layer.target.group_channels).is_multiple_of(4);
    let has_mma = has_tensor_cores && layer.source.group_channels > 1 && fills_lanes && layer.alignment >= 4;
    let engines = fma.chain(has_mma.then_some((Engine::BlockDiagonal, 4, mma)));

    let ((down, row_spacing), (across, column_spacing)) = (down.deinterleaved(), across.deinterleaved());
    let strips = iproduct!(engines, [2, 4, 6, 7, 8, 14, 16]).map(|((engine, vector, bundles), width)| Strip {
        layer,
        engine,
        vector,
        bundles,
        width,
        mma_sources,
        deep,
        down,
        across,
        count: u64::from(layer.problem.n)
            * deep.target_size
            * row_spacing
            * column_spacing
            * across.target_size.div_ceil(width),
    });
    strips.filter(Strip::is_possible).flat_map(|strip| strip.tilings(generation)).collect()
}

/// What a thread, or with tensor cores a few lanes, goes down.
struct Strip<'a> {
    layer: &'a Layer,
    engine: Engine,
    vector: u64,
    bundles: Bundles,
    width: u64,
    mma_sources: u64,
    deep: Axis,
    down: Axis,
    across: Axis,
    /// Of each bundle.
    count: u64,
}

/// What a block works on at a time.
#[derive(Clone, Copy)]
struct Chunk {
    bundles: u64,
    sources: u64,
    targets: u64,
    strips: u64,
}

impl Strip<'_> {
    fn is_fma(&self) -> bool {
        self.engine == Engine::Fma
    }

    /// The steps that add to one cell of targets.
    fn ages(&self) -> u64 {
        self.down.sources(self.down.cell_targets()).div_ceil(self.down.cell_sources())
    }

    fn lines(&self) -> u64 {
        self.deep.filter * self.down.cell_sources()
    }

    fn bundle_threads(&self) -> u64 {
        if self.is_fma() { 1 } else { 32 }
    }

    /// Those of them that share a strip.
    fn channel_lanes(&self) -> u64 {
        self.bundle_threads().min(if self.layer.is_wgrad() { 8 } else { 4 })
    }

    /// The registers of a thread's weights, or in wgrad of their gradients.
    fn weights(&self) -> u64 {
        let layer = self.layer;
        let per_tap = match self.engine {
            Engine::Fma => self.vector * layer.source.group_channels,
            _ if layer.is_wgrad() => self.mma_sources / 2,
            _ => self.mma_sources * layer.source.bytes / 8,
        };
        per_tap * layer.taps()
    }

    fn registers(&self) -> u64 {
        let per_pixel = if !self.is_fma() && self.layer.is_wgrad() { self.layer.target.bytes / 2 } else { self.vector };
        let rolling = self.ages() * self.down.cell_targets() * self.width * per_pixel;
        let loaded = if self.is_fma() {
            2 * self.bundles.sources
        } else {
            self.mma_sources * self.layer.source.bytes / 2 + self.width
        };
        self.weights() + rolling + loaded + 44 + 4 * self.deep.filter
    }

    fn is_possible(&self) -> bool {
        let cell = self.across.cell_targets();
        let unit = if self.is_fma() {
            cell
        } else if self.layer.is_wgrad() {
            4
        } else {
            2 * cell
        };
        self.width.is_multiple_of(unit)
            && self.registers() <= 244
            && self.lines() * self.across.sources(self.width) <= 100
    }

    /// For each chunk of bundles and each size of block, as many blocks as there are registers for.
    fn tilings(&self, generation: Generation) -> Vec<Tiling> {
        let (Bundles { count, parts, .. }, each) = (self.bundles, self.bundle_threads());
        let even = |most: u64| {
            count.div_ceil(count.div_ceil(most)).next_multiple_of(if self.is_fma() { 8 } else { 1 }).min(count)
        };
        let chunks = if self.is_fma() { [16, 32, 64, even(64), even(128)] } else { [1, 2, 4, even(4), even(8)] };
        let chunks = chunks
            .into_iter()
            .map(|chunk| chunk.min(count))
            .filter(|chunk| chunk.is_multiple_of(parts) || self.is_fma() && parts.is_multiple_of(*chunk));
        let blocks = iproduct!(chunks, [128, 192, 256])
            .map(|(chunk, most)| (chunk, (most / (chunk * each) * chunk * each).next_multiple_of(32)));
        let blocks = blocks.filter(|&(_, threads)| threads >= 96).sorted().dedup();
        let fitting = |(chunk, threads)| {
            let mut blocks = (1..=512 / threads).rev().map(|resident| Block { threads, resident });
            blocks.find_map(|block| self.tiling(generation, chunk, block))
        };
        blocks.filter_map(fitting).collect()
    }

    fn tiling(&self, generation: Generation, bundles: u64, block: Block) -> Option<Tiling> {
        let (layer, chunk) = (self.layer, self.chunk(bundles, block));
        let (source, target, is_wgrad) = (layer.source, layer.target, layer.is_wgrad());
        let (line_bytes, line_copies) =
            self.line(chunk, chunk.sources, self.mma_sources, source, self.across.sources(self.width))?;
        let (dy_bytes, dy_copies) =
            if is_wgrad { self.line(chunk, chunk.targets, 16, target, self.width)? } else { (0, 0) };
        let stage = self.lines() * line_bytes + dy_bytes;
        let weights =
            chunk.sources.max(chunk.targets) * u64::from(layer.problem.c / layer.problem.groups) * layer.taps();
        let filter = if is_wgrad { 0 } else { (8 * chunk.targets).next_multiple_of(16) + weights * source.bytes };
        let room = block.shared_memory(generation).checked_sub(filter)?;
        let stages = (room / stage).min(if 2 * stage * block.resident < BYTES_IN_FLIGHT { 4 } else { 3 });
        if stages < 2 || self.registers() > block.registers() {
            return None;
        }
        let thread_sums = self.weights() + if self.is_fma() { self.vector } else { 2 };
        // wgrad adds up its threads' sums in place of the pipeline, all at once if there is room.
        let exchange = if is_wgrad { room.min(4 * thread_sums * block.threads) } else { 0 };
        let sums = thread_sums * bundles * self.bundle_threads();
        let step = self.step_cycles(
            block,
            self.lines() * line_copies + dy_copies,
            chunk.strips.div_ceil(block.warps()),
            stages,
        );
        Some(Tiling {
            algorithm: Algorithm::Rolling {
                engine: self.engine,
                vector: self.vector as u32,
                bundles: bundles as u32,
                stages: stages as u32,
                alignment: layer.alignment as u32,
            },
            block,
            shared_memory: (stages * stage + filter).max(exchange),
            width: self.width,
            pixels: self.width * chunk.strips,
            sums,
            cycles: self.cycles(chunk, block, step, sums),
        })
    }

    fn chunk(&self, bundles: u64, block: Block) -> Chunk {
        let (each, threads) = (self.bundles, self.bundle_threads());
        let groups = bundles.div_ceil(each.parts) * each.groups;
        Chunk {
            bundles,
            sources: groups * self.layer.source.group_channels,
            targets: if bundles < each.parts {
                bundles * each.targets
            } else {
                groups * self.layer.target.group_channels
            },
            strips: block.threads / (bundles * threads) * (threads / self.channel_lanes()),
        }
    }

    /// The bytes of a row of all strips in shared memory, and the copies of it that each thread makes.
    fn line(&self, chunk: Chunk, channels: u64, warp_channels: u64, side: Side, columns: u64) -> Option<(u64, u64)> {
        let piece = lowest_bit(channels | self.layer.alignment | side.chunk());
        let copies = (columns * channels / piece).div_ceil(chunk.bundles * self.channel_lanes());
        let padded = if self.is_fma() { channels } else { channels.next_multiple_of(warp_channels) | warp_channels };
        let bytes = (columns * chunk.strips * padded * side.bytes).next_multiple_of(16);
        (piece * side.bytes >= 4 && copies <= 32).then_some((bytes, copies))
    }

    /// For the whole layer, cut into segments as the kernel would.
    fn cycles(&self, chunk: Chunk, block: Block, step: f64, sums: u64) -> f64 {
        let (layer, chunks) = (self.layer, self.bundles.count.div_ceil(chunk.bundles));
        let batches = self.count.div_ceil(chunk.strips);
        let length = self.down.target_size.div_ceil(self.down.cell_targets());
        let shares = best_cut(chunks, batches * length, self.ages() + 8, block.grid());
        let cuts = best_cut(batches, length, self.ages(), shares);
        let (items, height) = (batches * cuts, length.div_ceil(cuts) as f64);
        let (shares, overlap) = (shares.min(items), ((self.ages() - 1) * (cuts - 1)) as f64 / cuts as f64);
        let turns = turns(chunks * shares);

        let warps = block.warps() as f64;
        let segment = (height + overlap * if layer.is_wgrad() { 0.4 } else { 1.0 }) * step + 70.0 * warps;
        let working = turns as f64 * (items.div_ceil(shares) as f64 * segment + 250.0 * warps);

        // Rows that two segments share come from memory twice, and columns that two strips share mostly from L2.
        let shared_columns = self.across.sources(self.width) as f64 / (self.width * self.across.cell_sources()) as f64;
        let reread = 1.0 + 0.5 * overlap / height + 0.1 * (shared_columns - 1.0).max(0.0);
        let scattered = |channels: u64, side: Side| scattering(channels * side.bytes, side.channels * side.bytes);
        let scattering = scattered(chunk.sources, layer.source).max(scattered(chunk.targets, layer.target));
        let narrow_stores = if self.vector * layer.target.bytes < 4 { 1.03 } else { 1.0 };
        let multiprocessors_in_use = (chunks * shares) as f64 / (turns * MULTIPROCESSORS) as f64;
        let busy = multiprocessors_in_use.sqrt() * items as f64 / items.next_multiple_of(shares) as f64;
        let moving = layer.bytes() / BYTES_PER_CYCLE * reread * scattering * narrow_stores / busy.sqrt();
        overlapped(&[working, moving]) + reduction(layer, chunks * shares, sums)
    }

    /// The multiprocessor's cycles for one step of one block.
    fn step_cycles(&self, block: Block, copies: u64, warp_strips: u64, stages: u64) -> f64 {
        let (layer, columns) = (self.layer, self.lines() * self.across.sources(self.width));
        let products = (self.weights() * self.width / self.across.cell_targets()) as f64;
        let values = (self.down.cell_targets() * self.width * self.vector) as f64;
        let arithmetic = match self.engine {
            // One multiply-add in five waits for a bank of registers.
            Engine::Fma => {
                1.2 * products + (columns * (1 + self.bundles.sources * u64::from(layer.source.bytes < 4))) as f64
            }
            _ => {
                3.0 * columns as f64
                    + products * MMA_CYCLES * if layer.is_wgrad() { layer.source.bytes as f64 / 8.0 } else { 1.0 }
            }
        };
        let epilogue = match layer.problem.epilogue.activation {
            Activation::Silu | Activation::Gelu => 10.0,
            _ => 3.0,
        };
        let rest = if layer.is_wgrad() { values * (1.5 + self.ages() as f64 / 2.0) } else { epilogue * values + 25.0 };
        let issued = arithmetic + rest + (copies * (9 + warp_strips / 2)) as f64 + 45.0;
        let scheduled = (block.warps() * block.resident).div_ceil(4);
        let stalls = 1.0
            + 0.7 / scheduled as f64
            + if block.resident == 1 { 0.08 } else { 0.0 }
            + if stages == 2 { 0.1 } else { 0.0 };
        issued * stalls * scheduled as f64 / block.resident as f64
    }
}
