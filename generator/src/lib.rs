//! The pipeline of tilegen: request, enumerate, filter, manifest, render, compile.

mod build_script;
pub mod catalog;
pub mod compile;
pub mod explain;
pub mod filter;
mod fingerprint;
mod folder;
pub mod input;
mod library_name;
mod listing;
pub mod output;
mod parameters;
pub mod problems;
mod process;
pub mod render;
mod request;
mod select;
pub mod toolchain;
pub mod tuning;

use std::path::Path;

pub use anyhow::Result;
pub use tilegen_manifest as manifest;

pub use build_script::{Builder, compile_kernels, compile_problems};
pub use input::BadInput;
pub use listing::Listing;
use output::Output;
pub use request::Request;

/// Writes the manifest, the sources and the build files, and removes what an earlier run left that is not among them.
pub fn generate(listing: &dyn Listing, out: &Path) -> Result<()> {
    listing.outline().check().map_err(|error| bad_input!("{error}"))?;
    let output = Output::open(out)?;
    let (sources, manifest) = rayon::join(|| render::sources(listing, &output), || render::manifest(listing, &output));
    sources.and(manifest)?;
    output.finish()
}

/// A number with its noun, for messages: `1 kernel`, `2 kernels`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
