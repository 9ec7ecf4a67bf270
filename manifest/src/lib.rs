//! The vocabulary of tilegen: what a kernel is, what a problem is, and the manifest that lists kernels.

#[cfg(feature = "json")]
mod arch;
#[cfg(feature = "json")]
mod choice;
#[cfg(feature = "json")]
pub mod cutlass;
#[cfg(feature = "json")]
mod gpu;
#[cfg(feature = "json")]
mod kernel;
#[cfg(feature = "json")]
mod manifest;
#[cfg(feature = "json")]
pub mod native;
#[cfg(feature = "json")]
mod parameters;
mod problem;
#[cfg(feature = "json")]
mod spelling;
#[cfg(feature = "json")]
mod takes;
mod vocabulary;

pub use problem::{Epilogue, Problem, Tensor};
pub use vocabulary::{Activation, Backend, ConvKind, DataType, Layout, Operation, TensorLayout};
#[cfg(feature = "json")]
pub use {
    arch::{Arch, Features, ParseArchError},
    choice::{Choice, Row},
    gpu::{GpuModel, products_per_cycle, shared_memory_kib},
    kernel::{Build, Design, Kernel, Operand, Spills},
    manifest::{Manifest, ReadError, SCHEMA_VERSION, is_identifier, is_inner_path},
    parameters::{Field, NativeParameters, Parameter, Scalar},
    spelling::{UnknownWord, parse_word},
    takes::{Fusion, Grouping, Takes, TensorRule},
};
