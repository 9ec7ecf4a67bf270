//! The GPUs that native kernels are sized for.

use tilegen_manifest::{Arch, native::Launch};

/// GPUs that get the same block sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Generation {
    pub version: u32,
    /// The most that a block may have on every one of them.
    pub shared_memory: u32,
    /// The most in a block, the producer included. More would leave each too few registers.
    pub warpgroups: u32,
    pub widest_tile: u32,
}

const VOLTA: Generation = Generation { version: 70, shared_memory: 64 << 10, warpgroups: 3, widest_tile: 96 };
const AMPERE: Generation = Generation { version: 80, shared_memory: 99 << 10, warpgroups: 4, widest_tile: 128 };
const HOPPER: Generation = Generation { version: 90, shared_memory: 227 << 10, warpgroups: 5, widest_tile: 192 };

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

    /// The most warpgroups that leave each thread 128 registers.
    pub fn roomy_warpgroups(self) -> u32 {
        self.warpgroups.min(4)
    }

    /// One launch of one block on each multiprocessor, with all its shared memory.
    pub fn persistent(self, warpgroups: u32) -> Launch {
        Launch {
            threads: 128 * warpgroups,
            shared_memory: self.shared_memory,
            blocks_per_multiprocessor: 1,
            passes: 1,
            later_block: None,
            workspace_per_block: 0,
        }
    }
}
