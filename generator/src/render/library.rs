//! The `generated/` folder that CUTLASS's own CMake build turns into its library and profiler.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use fs_err as fs;
use itertools::Itertools;
use serde::Serialize;
use tilegen_manifest::{Backend, Kernel, Manifest};

use super::{
    copy_headers,
    cutlass::{Includes, instance},
    template,
};
use crate::{fingerprint::hash, output::Output, select::Listing};

/// Keeps each shared library well below the 2 GiB that a linker can address.
const UNITS_PER_LIBRARY: usize = 64;

/// One of the partial libraries that CUTLASS links into its main one.
#[derive(Serialize)]
struct Part<'a> {
    suffix: String,
    architectures: String,
    /// The names of its source files.
    units: Vec<&'a str>,
}

#[derive(Serialize)]
struct Build<'a> {
    parts: &'a [Part<'a>],
    count: usize,
    own_architectures: bool,
}

#[derive(Serialize)]
struct Source<'a> {
    name: &'a str,
    #[serde(flatten)]
    includes: Includes,
    definitions: Vec<&'a str>,
    /// Each kernel's C++ type and name.
    operations: Vec<(&'a str, &'a str)>,
}

/// With `own_architectures`, each kernel is compiled for those that it is made for, and not for all of the build's.
pub fn write(listing: &dyn Listing, folder: &Path, own_architectures: bool) -> Result<()> {
    let parts = parts(listing.outline());
    let folders: HashMap<_, _> =
        parts.iter().flat_map(|part| part.units.iter().map(|&unit| (unit, &part.suffix))).collect();
    let mut output = Output::open(folder)?;
    copy_headers("tilegen/cutlass/", &output)?;
    listing.each_unit(&|kernels| {
        let unit = unit_name(kernels[0]);
        output.write(&format!("{}/{unit}.cu", folders[unit]), source(kernels)?)
    })?;
    let build = Build { parts: &parts, count: listing.count(), own_architectures };
    for name in ["initialize_all.cpp", "manifest.cmake"] {
        // generator.py may have run here before, and CMake looks for these very names.
        output.take_over(name);
        output.write(name, template(&format!("library/{name}.tera"), &build)?)?;
    }
    output.finish()
}

/// Writes the names, one a line, unless the file holds them already.
pub fn write_names(listing: &dyn Listing, path: &Path) -> Result<()> {
    let mut names = String::new();
    listing.each_batch(&mut |kernels| {
        names.extend(kernels.iter().flat_map(|kernel| [&kernel.name, "\n"]));
        Ok(())
    })?;
    if !path.is_file() || hash(path)? != blake3::hash(names.as_bytes()) {
        fs::write(path, names)?;
    }
    Ok(())
}

fn unit_name(kernel: &Kernel) -> &str {
    kernel.source.trim_start_matches("src/cutlass/").trim_end_matches(".cu")
}

/// Divides the units by operation and architectures, and then by hash, so that few move when the selection changes.
fn parts(manifest: &Manifest) -> Vec<Part<'_>> {
    let units = manifest.kernels.iter().filter(|kernel| kernel.backend() == Backend::Cutlass);
    let units = units.map(|kernel| ((kernel.operation, &kernel.architectures), unit_name(kernel))).unique();
    let mut parts = Vec::new();
    for ((operation, architectures), units) in units.into_group_map() {
        let count = units.len().div_ceil(UNITS_PER_LIBRARY).next_power_of_two();
        let index = |unit: &&str| {
            let [low, high, ..] = *blake3::hash(unit.as_bytes()).as_bytes();
            usize::from(u16::from_le_bytes([low, high])) % count
        };
        for (index, units) in units.into_iter().sorted_unstable().into_group_map_by(index) {
            let suffix = format!("{operation}_sm{}_{index}", architectures.iter().join("_"));
            parts.push(Part { suffix, architectures: architectures.iter().join(" "), units });
        }
    }
    parts.sort_unstable_by(|a, b| a.suffix.cmp(&b.suffix));
    parts
}

fn source(kernels: &[&Kernel]) -> Result<String> {
    let instances: Vec<_> = kernels.iter().map(|kernel| instance(kernel)).try_collect()?;
    let includes = instances.iter().flat_map(|each| [each.library_headers, each.headers]).flatten();
    let source = Source {
        name: unit_name(kernels[0]),
        includes: Includes::new(kernels, includes.copied()),
        definitions: instances.iter().map(|each| each.definition.as_str()).collect(),
        operations: instances.iter().zip(kernels).map(|(each, kernel)| (&*each.operation, &*kernel.name)).collect(),
    };
    template("library/unit.cu.tera", &source)
}
