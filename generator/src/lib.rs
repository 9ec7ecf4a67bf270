//! The pipeline of tilegen: a request selects from the catalogue, and the manifest is rendered and compiled.

pub mod abi;
mod build_script;
pub mod catalog;
pub mod compile;
mod fingerprint;
mod folder;
mod generate;
pub mod input;
pub mod output;
mod process;
pub mod render;
mod request;
pub mod select;
pub mod toolchain;

pub use anyhow::Result;
pub use tilegen_manifest as manifest;

pub use build_script::{Builder, compile_kernels, compile_problems};
pub use generate::generate;
pub use input::{BadInput, counted};
pub use request::{Request, filter, problems, tuning};
pub use select::{Listing, explain};
