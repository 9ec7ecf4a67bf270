//! The vocabulary of tilegen: what a kernel is, what a problem is, and the manifest that lists kernels.

mod arch;
mod choice;
pub mod cutlass;
mod gpu;
mod kernel;
mod manifest;
pub mod native;
mod parameters;
mod problem;
mod spelling;
mod takes;
mod vocabulary;

pub use arch::{Arch, Features, ParseArchError};
pub use choice::{Choice, Row};
pub use gpu::{GpuModel, products_per_cycle, shared_memory_kib};
pub use kernel::{Build, Design, Kernel, Operand, Spills};
pub use manifest::{Manifest, ReadError, SCHEMA_VERSION, is_identifier, is_inner_path};
pub use parameters::{Field, NativeParameters, Parameter, Scalar};
pub use problem::{Epilogue, Problem, Tensor};
pub use spelling::{UnknownWord, parse_word};
pub use takes::{Fusion, Grouping, Takes, TensorRule};
pub use vocabulary::{Activation, Backend, ConvKind, DataType, Layout, Operation, TensorLayout};
