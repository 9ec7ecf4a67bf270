//! One shape of tile: what it needs, and how long a layer takes with it.

use tilegen_manifest::native::{Algorithm, Engine};

use super::warps::Work;
use crate::catalog::native::{
    generation::Generation,
    grouped::{
        layer::{Axis, Bundles, Layer, Side, lowest_bit},
        tiling::{BYTES_PER_CYCLE, Block, MMA_CYCLES, Tiling, best_cut, overlapped, reduction, scattering, turns},
    },
};

/// A box of a tensor in shared memory.
#[derive(Clone, Copy)]
struct Planes {
    side: Side,
    planes: u64,
    rows: u64,
    width: u64,
}

impl Planes {
    /// Rows and planes are padded to an odd number of chunks of 16 bytes.
    fn bytes(self) -> u64 {
        let (apart, interleaved) = if self.side.is_planar { (self.planes, 1) } else { (1, self.planes) };
        ((self.rows * ((self.width * self.side.bytes * interleaved) | 16)) | 16) * apart
    }
}

pub struct Tile<'a> {
    pub layer: &'a Layer,
    pub engine: Engine,
    pub units: Bundles,
    pub axes: [Axis; 3],
    pub row_alignment: u64,
    pub run: u64,
    pub images: u64,
    pub size: [u64; 3],
    pub bundles: Bundles,
}

impl Tile<'_> {
    /// The patch, and the tile itself.
    fn boxes(&self) -> [Planes; 2] {
        let [depth, height, width] = std::array::from_fn(|axis| self.axes[axis].sources(self.size[axis]));
        let (source, target, [tile_depth, tile_height, tile_width]) = (self.layer.source, self.layer.target, self.size);
        [
            Planes {
                side: source,
                planes: self.bundles.sources,
                rows: self.images * depth * height,
                width: width.next_multiple_of(source.chunk()),
            },
            Planes {
                side: target,
                planes: self.bundles.targets,
                rows: self.images * tile_depth * tile_height,
                width: tile_width,
            },
        ]
    }

    pub fn phases(&self) -> u64 {
        self.axes[0].cell_targets() * self.axes[1].cell_targets()
    }

    /// Of one plane and phase.
    pub fn runs(&self) -> u64 {
        self.images * self.size.iter().product::<u64>() / self.run / self.phases()
    }

    pub fn unit_count(&self) -> u64 {
        if self.engine == Engine::BlockDiagonal {
            self.bundles.groups.div_ceil(self.units.groups) * self.units.parts
        } else {
            self.bundles.targets
        }
    }

    /// The rows of a unit's filter, for each slice of its sources.
    pub fn lines(&self) -> u64 {
        let slice = match self.engine {
            Engine::BlockDiagonal if self.layer.is_wgrad() => 8,
            Engine::BlockDiagonal => 2 * self.layer.source.chunk(),
            _ => 1,
        };
        self.units.sources.div_ceil(slice) * self.axes[0].filter * self.axes[1].filter
    }

    /// Moving a box in or out, and the bytes of its tensor that this takes.
    fn copy(&self, Planes { side, planes, rows, width }: Planes, first: i64, sizes: [u64; 3]) -> (Work, f64) {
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

    pub fn tiling(&self, generation: Generation, block: Block) -> Option<Tiling> {
        let (layer, room) = (self.layer, block.shared_memory(generation));
        let [patch, tile] = self.boxes();
        let box_bytes = patch.bytes() + tile.bytes();
        if box_bytes > room {
            return None;
        }
        let split =
            if layer.is_wgrad() { self.gradient(block, box_bytes) } else { self.convolution(block, box_bytes) }?;
        if split.shared_memory > room {
            return None;
        }
        let (load, loaded) = self.copy(patch, self.axes[2].first_source(), self.axes.map(|axis| axis.source_size));
        let (store, stored) = self.copy(tile, 0, self.axes.map(|axis| axis.target_size));
        let Work([issued, wavefronts, mmas]) =
            split.work.plus(1.0, load).plus(1.0, store).plus(block.warps() as f64, Work([130.0, 0.0, 0.0]));

        let along = |axis: usize| self.axes[axis].target_size.div_ceil(self.size[axis]);
        let tiles = u64::from(layer.problem.n).div_ceil(self.images) * along(0) * along(1) * along(2);
        let chunks = self.bundles.count * split.parts;
        let shares = best_cut(chunks, tiles, 1, block.grid());
        let turns = turns(chunks * shares) as f64;
        // Instructions and shared memory hardly overlap here, since each phase of a block has mostly one of them.
        let stalls = (0.93 + 0.25 / block.resident as f64) * (16.0 / (block.warps() * block.resident) as f64).powf(0.3);
        let tile_cycles = overlapped(&[(issued / 4.0 + wavefronts) * stalls, 1.4 * MMA_CYCLES * mmas]);
        let set_up = (split.shared_memory.saturating_sub(box_bytes) + 8 * split.sums) as f64 / 8.0 + 1500.0;
        let working = turns * (tiles.div_ceil(shares) as f64 * tile_cycles + set_up);
        // What neighbouring tiles share comes mostly from L2.
        let (traffic, least) = ((chunks * tiles) as f64 * (loaded + stored), layer.bytes());
        let moving = (0.7 * least + 0.3 * traffic.max(least)) / BYTES_PER_CYCLE;
        Some(Tiling {
            algorithm: Algorithm::Planar {
                engine: self.engine,
                planes: self.bundles.targets as u32,
                images: self.images as u32,
                tile: self.size.map(|size| size as u32),
                run: self.run as u32,
                warp_runs: split.warp_runs as u32,
                lines: split.lines as u32,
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
