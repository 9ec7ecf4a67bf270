//! How a block's warps share a tile, and what each engine does for that.

use tilegen_manifest::{DataType, native::Engine};

use super::tile::Tile;
use crate::catalog::native::grouped::{layer::lowest_bit, tiling::Block};

/// What a warp or a block does, in instructions, wavefronts of shared memory, and MMAs.
#[derive(Clone, Copy, Default)]
pub struct Work(pub [f64; 3]);

impl Work {
    pub fn plus(self, count: f64, Self(other): Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] + count * other[index]))
    }
}

/// How the warps share a tile.
pub struct Split {
    /// In wgrad, those that a warp has sums for.
    pub lines: u64,
    pub warp_runs: u64,
    /// The chunks that each bundle's lines are spread over.
    pub parts: u64,
    pub sums: u64,
    pub shared_memory: u64,
    pub work: Work,
}

impl Tile<'_> {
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
        let rounding = if self.layer.operand() == DataType::Tf32 { 3 } else { 0 };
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

    pub fn convolution(&self, block: Block, box_bytes: u64) -> Option<Split> {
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
            lines: 0,
            warp_runs,
            parts: 1,
            sums: 0,
            shared_memory: box_bytes + 4 * self.unit_count() * self.lines() * line_words + 8 * self.bundles.targets + 8,
            work: Work::default().plus((tasks + tasks.next_multiple_of(block.warps())) as f64 / 2.0, task),
        })
    }

    pub fn gradient(&self, block: Block, box_bytes: u64) -> Option<Split> {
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
            lines,
            warp_runs,
            parts: sets.div_ceil(set_warps),
            sums,
            shared_memory: box_bytes.max(scratch + 4 * run_warps * sums),
            work: Work::default().plus(tasks as f64 / 2.0, task),
        })
    }
}
