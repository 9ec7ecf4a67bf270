//! Plans a channels-last layer as strips that threads go down, with the weights and the sums in their registers.

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    Activation,
    native::{Algorithm, Engine},
};

use super::{
    super::generation::Generation,
    layer::{Axis, Bundles, Layer, lowest_bit},
    tiling::{
        BYTES_PER_CYCLE, Block, MMA_CYCLES, MULTIPROCESSORS, Tiling, best_cut, overlapped, reduction, scattering,
    },
};

/// More gain nothing.
const MOST_STAGES: u64 = 4;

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

    /// The lanes that share a strip of a bundle, and the threads that share a bundle.
    fn members_and_team(&self) -> (u64, u64) {
        if self.is_fma() { (1, 1) } else { (if self.layer.is_wgrad() { 8 } else { 4 }, 32) }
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
        let (Bundles { count, parts, .. }, (_, team)) = (self.bundles, self.members_and_team());
        let even = |most: u64| {
            count.div_ceil(count.div_ceil(most)).next_multiple_of(if self.is_fma() { 8 } else { 1 }).min(count)
        };
        let chunks = if self.is_fma() { [16, 32, 64, even(64), even(128)] } else { [1, 2, 4, even(4), even(8)] };
        let chunks = chunks
            .into_iter()
            .map(|chunk| chunk.min(count))
            .filter(|chunk| chunk.is_multiple_of(parts) || self.is_fma() && parts.is_multiple_of(*chunk));
        let blocks = iproduct!(chunks, [128, 192, 256])
            .map(|(chunk, most)| (chunk, (most / (chunk * team) * chunk * team).next_multiple_of(32)));
        let blocks = blocks.filter(|&(_, threads)| threads >= 96).sorted().dedup();
        let fitting = |(chunk, threads)| {
            let mut blocks = (1..=512 / threads).rev().map(|resident| Block { threads, resident });
            blocks.find_map(|block| self.tiling(generation, chunk, block))
        };
        blocks.filter_map(fitting).collect()
    }

    fn tiling(&self, generation: Generation, chunk: u64, block: Block) -> Option<Tiling> {
        let (layer, bundles, (members, team)) = (self.layer, self.bundles, self.members_and_team());
        let (source, target, is_wgrad) = (layer.source, layer.target, layer.is_wgrad());
        let strips = block.threads / (chunk * team) * (team / members);
        let sources = chunk.div_ceil(bundles.parts) * bundles.sources;
        let targets = if chunk < bundles.parts {
            chunk * bundles.targets
        } else {
            sources / source.group_channels * target.group_channels
        };

        // The bytes of a row of all strips in shared memory, and the copies of it that each thread makes.
        let line = |channels: u64, team_channels: u64, bytes: u64, columns: u64| {
            let piece = lowest_bit(channels | layer.alignment | (16 / bytes));
            let copies = (columns * channels / piece).div_ceil(chunk * members);
            let padded =
                if self.is_fma() { channels } else { channels.next_multiple_of(team_channels) | team_channels };
            (piece * bytes >= 4 && copies <= 32)
                .then_some(((columns * strips * padded * bytes).next_multiple_of(16), copies))
        };
        let (line_bytes, line_copies) = line(sources, self.mma_sources, source.bytes, self.across.sources(self.width))?;
        let (dy_bytes, dy_copies) = if is_wgrad { line(targets, 16, target.bytes, self.width)? } else { (0, 0) };
        let stage = self.lines() * line_bytes + dy_bytes;
        let weights =
            sources.max(targets) * u64::from(layer.problem.c / layer.problem.groups) * layer.taps() * source.bytes;
        let filter = if is_wgrad { 0 } else { (8 * targets).next_multiple_of(16) + weights };
        let room = block.shared_memory(generation).checked_sub(filter)?;
        let stages = (room / stage).min(MOST_STAGES);
        if stages < 2 || self.registers() > block.registers() {
            return None;
        }
        let thread_sums = self.weights() + if self.is_fma() { self.vector } else { 2 };
        let exchange = if is_wgrad { room.min(4 * thread_sums * block.threads) } else { 0 };
        let sums = thread_sums * chunk * team;

        let chunks = bundles.count.div_ceil(chunk);
        let (batches, length) = (self.count.div_ceil(strips), self.down.target_size.div_ceil(self.down.cell_targets()));
        let shares = best_cut(chunks, batches * length, self.ages() + 8, block.grid());
        let cuts = best_cut(batches, length, self.ages(), shares);
        let overlap = (self.ages() - 1) as f64 * (cuts - 1) as f64 / cuts as f64;
        let segment = length.div_ceil(cuts) as f64 + overlap * if is_wgrad { 0.4 } else { 1.0 };
        let jobs = chunks * shares.min(batches * cuts);
        let segments = ((batches * cuts).div_ceil(shares) * block.turns(jobs)) as f64;
        let step = self.step_cycles(
            block,
            self.lines() * line_copies + dy_copies,
            strips.div_ceil(block.warps()).max(1),
            stages,
        );
        let working = segments * (segment * step + 70.0 * block.warps() as f64)
            + block.turns(jobs) as f64 * 250.0 * block.warps() as f64;

        let halo = 1.0
            + 0.5 * overlap / length.div_ceil(cuts) as f64
            + 0.1
                * (self.across.sources(self.width) as f64 / (self.width * self.across.cell_sources()) as f64 - 1.0)
                    .max(0.0);
        let busy = (jobs as f64 / (block.turns(jobs) * MULTIPROCESSORS) as f64).sqrt() * (batches * cuts) as f64
            / ((batches * cuts).next_multiple_of(shares.min(batches * cuts))) as f64;
        let scattering = scattering(targets * target.bytes, target.channels * target.bytes)
            .max(scattering(sources * source.bytes, source.channels * source.bytes));
        let moving = layer.bytes() / BYTES_PER_CYCLE * halo * scattering / busy.sqrt();
        Some(Tiling {
            algorithm: Algorithm::Rolling {
                engine: self.engine,
                vector: self.vector as u32,
                bundles: chunk as u32,
                stages: stages as u32,
                alignment: layer.alignment as u32,
            },
            block,
            shared_memory: (stages * stage + filter).max(exchange),
            width: self.width,
            pixels: self.width * strips,
            sums,
            cycles: overlapped(&[working, moving]) + reduction(layer, jobs, sums),
        })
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
