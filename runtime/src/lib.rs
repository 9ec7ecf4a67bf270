//! Links or loads a registry of tilegen's kernels, and calls it with checked buffers.

pub mod abi;
mod linked;
pub mod registry;
pub mod shape;

pub use abi::Scalars;
pub use half::{bf16, f16};
#[doc(hidden)]
pub use linked::row;
pub use registry::{Call, Error, Kernel, Registry, Status, Target};
pub use shape::lengths;
pub use tilegen_manifest as manifest;
pub use tilegen_manifest::{Activation, ConvKind, DataType, Epilogue, Problem, Tensor, TensorLayout};
