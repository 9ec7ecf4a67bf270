//! The C++ of CUTLASS instances.

mod tags;
mod unit;
mod v2;
mod v3;

use anyhow::{Result, bail};
use serde::Serialize;
use tilegen_manifest::{
    Design, Kernel,
    cutlass::{self, Api, Release},
};

use crate::{catalog::cutlass::releases, output::Output, select::Listing};

/// An instance's C++, for our own sources and for CUTLASS's library.
#[derive(Clone, Debug)]
pub struct Instance {
    /// The CUTLASS headers that `definition` needs.
    pub headers: &'static [&'static str],
    /// Types at namespace scope, whose names start with the kernel's symbol.
    pub definition: String,
    /// The headers of CUTLASS's `tools/library/src` that `operation` needs.
    pub library_headers: &'static [&'static str],
    /// The subclass of `cutlass::library::Operation` that wraps it, as named within that namespace.
    pub operation: String,
}

/// The fields of `cutlass/headers.tera`.
#[derive(Serialize)]
pub(super) struct Includes {
    /// The release that the kernels need, as text and as a number, for builds that tilegen does not run.
    since: Option<(Release, u32)>,
    headers: Vec<&'static str>,
}

impl Includes {
    pub fn new(kernels: &[&Kernel], all: impl Iterator<Item = &'static str>) -> Self {
        let number =
            |Release(major, minor, patch)| (u32::from(major) * 100 + u32::from(minor)) * 100 + u32::from(patch);
        let since = kernels.iter().filter_map(|kernel| releases::since(kernel)).max();
        let mut headers = Vec::new();
        for header in all {
            if !headers.contains(&header) {
                headers.push(header);
            }
        }
        Self { since: since.map(|since| (since, number(since))), headers }
    }
}

pub fn instance(kernel: &Kernel) -> Result<Instance> {
    let design = design(kernel)?;
    match &design.api {
        Api::V2(details) => v2::instance(kernel, design, details),
        Api::V3(details) => Ok(v3::instance(kernel, design, details)),
    }
}

/// Writes the source files of the manifest's CUTLASS kernels.
pub fn write(listing: &dyn Listing, output: &Output) -> Result<()> {
    listing.each_unit(&|kernels| output.write(&kernels[0].source, unit::unit(kernels)?))
}

fn design(kernel: &Kernel) -> Result<&cutlass::Design> {
    match &kernel.design {
        Design::Cutlass(design) => Ok(design),
        _ => bail!("{} is not a CUTLASS kernel", kernel.name),
    }
}
