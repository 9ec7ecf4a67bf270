//! Models of GPU, and how fast they multiply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, DataType};

/// A model of GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct GpuModel {
    pub name: String,
    /// Ten times the compute capability.
    pub architecture: u32,
    pub multiprocessors: u32,
}

impl GpuModel {
    /// The target that gives code all of this GPU's instructions.
    pub fn target(&self) -> Arch {
        if self.architecture < 90 { Arch::portable(self.architecture) } else { Arch::specific(self.architecture) }
    }
}

/// The multiply-adds that a multiprocessor's dense peak allows each cycle, on tensor cores where they take `element`.
pub fn products_per_cycle(architecture: u32, element: DataType) -> u32 {
    let (f32_cores, f16_tensor_cores) = match architecture {
        ..70 => (128, 0),
        70..80 => (64, 512),
        80 => (64, 1024),
        90 => (128, 2048),
        100..120 => (128, 4096),
        _ => (128, 512),
    };
    let on_tensor_cores = match element {
        DataType::F32 | DataType::F64 | DataType::Cf32 => 0,
        _ => f16_tensor_cores * 16 / element.bits(),
    };
    on_tensor_cores.max(f32_cores)
}

/// The most shared memory that one block can have, from the CUDA programming guide's table of compute capabilities.
pub const fn shared_memory_kib(architecture: u32) -> u32 {
    match architecture {
        ..70 => 48,
        70..75 => 96,
        75..80 => 64,
        80 | 87 => 163,
        90..120 => 227,
        _ => 99,
    }
}
