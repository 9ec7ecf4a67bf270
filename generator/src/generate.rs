//! Writes a selection's files, and compiles nothing.

use std::path::Path;

use anyhow::Result;
use tilegen_manifest::Manifest;

use crate::{
    bad_input, input,
    output::{COMPILED, Output},
    render,
    select::Listing,
};

/// Writes the manifest, the sources and the build files, and removes what an earlier run left that is not among them.
/// What an earlier build compiled from these very sources stays.
pub fn generate(listing: &dyn Listing, out: &Path) -> Result<()> {
    listing.outline().check().map_err(|error| bad_input!("{error}"))?;
    let output = Output::open(out)?;
    if output.has_compiled_files() {
        return regenerate(listing, output);
    }
    let (sources, manifest) = rayon::join(|| render::sources(listing, &output), || render::manifest(listing, &output));
    sources.and(manifest)?;
    output.finish()
}

fn regenerate(listing: &dyn Listing, output: Output) -> Result<()> {
    render::sources(listing, &output)?;
    let built = input::read_manifest(&output.root().join("manifest.json"));
    if let Some(Manifest { kernels, .. }) = built.ok().filter(|_| output.is_as_built()) {
        output.keep_compiled_files();
        render::manifest(&Manifest { kernels, ..listing.outline().clone() }, &output)?;
        return output.finish();
    }
    render::manifest(listing, &output)?;
    output.finish()?;
    let folders = COMPILED.join(", ");
    eprintln!("note: removed the earlier build ({folders}), which no longer matches; `tilegen build` makes it again");
    Ok(())
}
