//! One entry of the manifest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Arch, Backend, ConvKind, DataType, Layout, Operation, Takes, cutlass, native};

/// A kernel that computes `c` from `a` and `b`: in fprop the output from input and filter, in dgrad the input from
/// output and filter, in wgrad the filter from output and input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    pub name: String,
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conv_kind: Option<ConvKind>,
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub accumulator: DataType,
    /// The M, N and K of the matrix product that a block computes at a time.
    pub tile: [u32; 3],
    /// The channel count that the kernel is built for, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channels: Option<u32>,
    /// Those of the requested architectures that it is compiled for.
    pub architectures: Vec<Arch>,
    #[serde(flatten)]
    pub design: Design,
    /// Absent for kernels that the registry does not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takes: Option<Takes>,
    /// The source file, relative to the manifest.
    pub source: String,
    /// The C symbol that the source file defines for this kernel.
    pub symbol: String,
    /// Filled in by `tilegen build`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<Build>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Operand {
    pub element: DataType,
    pub layout: Layout,
    /// In elements.
    pub alignment: u32,
}

impl Operand {
    /// The elements that one access moves: the alignment, up to 16 bytes.
    pub fn access_elements(self) -> u32 {
        self.alignment.min(128 / self.element.bits().max(1))
    }
}

/// What only one backend knows about a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "backend", rename_all = "snake_case")]
pub enum Design {
    Native(native::Design),
    Cutlass(cutlass::Design),
    Reference,
}

/// A kernel as compiled for one architecture. Paths are relative to the manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    pub architecture: Arch,
    pub ptx: String,
    /// PTX that newer GPUs take too, for a native kernel that has no portable architecture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub portable_ptx: Option<String>,
    pub cubin: String,
    /// The name of the kernel's entry in the PTX and the cubin.
    pub entry: String,
    /// Per thread.
    pub registers: u32,
    /// Bytes per block, static and dynamic together.
    pub shared_memory: u32,
    /// Absent only from the manifests of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spills: Option<Spills>,
}

/// What did not fit in registers: the bytes that a thread's code stores to local memory, and loads from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Spills {
    pub stores: u32,
    pub loads: u32,
}

impl Kernel {
    pub const fn backend(&self) -> Backend {
        match self.design {
            Design::Native(_) => Backend::Native,
            Design::Cutlass(_) => Backend::Cutlass,
            Design::Reference => Backend::Reference,
        }
    }
}
