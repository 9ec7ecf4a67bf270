//! A way to cut up a grouped layer, and the parts of its estimated time that the algorithms share.
//!
//! Estimates are cycles of an H100, from its profiler's counts of instructions and of accesses to shared memory. They
//! only rank tilings, and serve for other GPUs too.

use tilegen_manifest::native::{Algorithm, Launch};

use super::{super::generation::Generation, layer::Layer};

pub const MULTIPROCESSORS: u64 = 132;

/// What a copy reaches, over all multiprocessors.
pub const BYTES_PER_CYCLE: f64 = 1550.0;

/// Of a multiprocessor, for an `mma.sync` of 16 x 8 x 16.
pub const MMA_CYCLES: f64 = 2.0;

/// `Shares::kMostRounds`.
const MOST_ROUNDS: u64 = 4;

#[derive(Clone)]
pub struct Tiling {
    pub algorithm: Algorithm,
    pub block: Block,
    pub shared_memory: u64,
    /// The targets that a block works on at a time: in one row, and in all.
    pub width: u64,
    pub pixels: u64,
    /// What a job of wgrad hands in.
    pub sums: u64,
    pub cycles: f64,
}

impl Tiling {
    pub fn launch(&self, layer: &Layer) -> Launch {
        Launch {
            threads: self.block.threads as u32,
            shared_memory: self.shared_memory as u32,
            blocks_per_multiprocessor: self.block.resident as u32,
            passes: if layer.is_wgrad() { 2 } else { 1 },
            later_block: None,
            workspace_per_block: if layer.is_wgrad() { (4 * MOST_ROUNDS * self.sums) as u32 } else { 0 },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Block {
    pub threads: u64,
    /// On each multiprocessor.
    pub resident: u64,
}

impl Block {
    pub fn warps(self) -> u64 {
        self.threads / 32
    }

    pub fn grid(self) -> u64 {
        MULTIPROCESSORS * self.resident
    }

    /// Of each thread. A multiprocessor's four schedulers each have registers for 512 a lane.
    pub fn registers(self) -> u64 {
        (512 / (self.warps() * self.resident).div_ceil(4) / 8 * 8).min(255)
    }

    /// The most that each may have, beside the driver's 1 KiB.
    pub fn shared_memory(self, generation: Generation) -> u64 {
        ((u64::from(generation.shared_memory) + 1024) / self.resident - 1024) / 128 * 128
    }
}

/// The jobs that the busiest multiprocessor gets.
pub fn turns(jobs: u64) -> u64 {
    jobs.div_ceil(MULTIPROCESSORS)
}

/// The kernels' `best_cut`: into how many pieces they cut each task, for the workers to be done soonest.
pub fn best_cut(tasks: u64, length: u64, overhead: u64, workers: u64) -> u64 {
    let pieces = (1..=MOST_ROUNDS).map(|rounds| (rounds * workers / tasks).clamp(1, length));
    pieces.min_by_key(|&pieces| (tasks * pieces).div_ceil(workers) * (length.div_ceil(pieces) + overhead)).unwrap_or(1)
}

/// How much longer memory takes when blocks each have so many bytes of every channels-last pixel.
pub fn scattering(bytes: u64, pixel_bytes: u64) -> f64 {
    match bytes {
        _ if bytes >= pixel_bytes => 1.0,
        128.. => {
            if (bytes | pixel_bytes).is_multiple_of(32) {
                1.03
            } else {
                1.12
            }
        }
        _ if (bytes | pixel_bytes).is_multiple_of(32) => 1.0 + 9.0 / bytes as f64,
        _ => 1.1 + 14.0 / bytes as f64,
    }
}

/// Work that overlaps, though never fully.
pub fn overlapped(cycles: &[f64]) -> f64 {
    cycles.iter().map(|cycles| cycles.powi(4)).sum::<f64>().sqrt().sqrt()
}

/// The time to pass wgrad's sums through the workspace.
pub fn reduction(layer: &Layer, jobs: u64, sums: u64) -> f64 {
    if layer.is_wgrad() { (jobs * sums) as f64 / 110.0 } else { 0.0 }
}
