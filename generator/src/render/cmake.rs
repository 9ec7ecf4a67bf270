//! The files with which other builds compile or link a registry: CMake's, pkg-config's and the linker's.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use tilegen_manifest::Backend;

use super::{
    File, template,
    unit::{COMPAT_INCLUDES, CUTLASS_INCLUDES, DEVICE_FLAGS, Unit},
};
use crate::select::Listing;

/// What the static CUDA runtime and CUTLASS's host code need.
pub const SYSTEM_LIBRARIES: &[&str] = &["stdc++", "m", "dl", "pthread", "rt"];

/// Whether the device code might pass 2 GiB, and so needs the linker script that gold and mold do not take. One
/// kernel's code for one architecture stays well under 2 MiB.
pub fn is_large(listing: &dyn Listing) -> Result<bool> {
    const MANY: usize = 1000;
    let mut builds = 0;
    if listing.count() < MANY {
        listing.each_batch(&mut |kernels| {
            builds += kernels.iter().map(|kernel| kernel.architectures.len()).sum::<usize>();
            Ok(())
        })?;
    }
    Ok(listing.count().max(builds) >= MANY)
}

#[derive(Serialize)]
struct Values<'a> {
    name: &'a str,
    version: &'a str,
    groups: Vec<Group<'a>>,
    device_flags: &'a str,
    compat_includes: &'a str,
    /// Empty if no kernel needs them.
    cutlass_includes: &'a [&'a str],
    system_libraries: &'a [&'a str],
    is_large: bool,
}

/// Sources with the same architectures.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group<'a> {
    gencodes: Vec<String>,
    sources: Vec<&'a str>,
}

pub fn files(listing: &dyn Listing) -> Result<Vec<File>> {
    let manifest = listing.outline();
    let (name, units) = (manifest.name.as_str(), Unit::all(manifest));
    let alike = units.iter().into_group_map_by(|unit| (&unit.architectures, unit.fallback)).into_values();
    let groups = alike.map(|units| Group {
        gencodes: units[0].gencodes(),
        sources: units.iter().map(|unit| unit.source).sorted().collect(),
    });
    let needs_cutlass = units.iter().any(|unit| unit.backend() == Backend::Cutlass);
    let values = Values {
        name,
        version: env!("CARGO_PKG_VERSION"),
        groups: groups.sorted().collect(),
        device_flags: DEVICE_FLAGS,
        compat_includes: COMPAT_INCLUDES,
        cutlass_includes: if needs_cutlass { CUTLASS_INCLUDES } else { &[] },
        system_libraries: SYSTEM_LIBRARIES,
        is_large: is_large(listing)?,
    };
    let files = [
        ("CMakeLists.txt".to_owned(), "CMakeLists.txt"),
        (format!("package/{name}Config.cmake"), "Config.cmake"),
        (format!("package/{name}.pc"), "library.pc"),
        (format!("package/{name}.ld"), "large.ld"),
        ("package/exports.map".to_owned(), "exports.map"),
    ];
    let render = |(path, source)| Ok(File { path, contents: template(&format!("package/{source}.tera"), &values)? });
    files.into_iter().map(render).collect()
}
