//! Turns a manifest into files.

pub(crate) mod cmake;
pub mod cutlass;
mod fallback;
pub mod library;
mod native;
mod python;
mod reference;
pub(crate) mod registry;
pub(crate) mod unit;

use std::{io::Write, sync::LazyLock};

use anyhow::{Context as _, Result};
use rayon::prelude::*;
use serde::Serialize;
use tera::{Context, Tera};
use tilegen_manifest::Manifest;
use tilegen_templates::{INCLUDE, TERA, files_below};

use crate::{output::Output, select::Listing};

/// A rendered file. Its path is relative to the output folder.
#[derive(Clone, Debug)]
pub struct File {
    pub path: String,
    pub contents: String,
}

/// Renders from a listing's outline.
type Renderer = fn(&Manifest) -> Result<Vec<File>>;

const RENDERERS: &[Renderer] = &[python::files, reference::files, registry::files];

/// Writes everything but the manifest itself.
pub fn sources(listing: &dyn Listing, output: &Output) -> Result<()> {
    let write = |files: Vec<File>| files.par_iter().try_for_each(|file| output.write(&file.path, &file.contents));
    let rest = || {
        registry::write_table(listing, registry::Linkage::Kernels, output)?;
        copy_headers("", output)?;
        write(cmake::files(listing)?)?;
        RENDERERS.iter().try_for_each(|render| write(render(listing.outline())?))
    };
    let (units, rest) =
        rayon::join(|| cutlass::write(listing, output).and_then(|()| native::write(listing.outline(), output)), rest);
    units.and(rest)
}

/// Copies the headers whose paths start with `prefix` to `include/`.
fn copy_headers(prefix: &str, output: &Output) -> Result<()> {
    let headers = files_below(&INCLUDE).into_par_iter().filter(|(path, _)| path.starts_with(prefix));
    headers.try_for_each(|(path, contents)| output.write(&format!("include/{path}"), contents))
}

/// Writes `manifest.json`.
pub fn manifest(listing: &dyn Listing, output: &Output) -> Result<()> {
    output.stream("manifest.json", |writer| json(listing, writer))
}

/// Prints a manifest with one row or kernel a line, which suits `diff` and `grep`.
pub fn json(listing: &dyn Listing, writer: &mut dyn Write) -> Result<()> {
    let Manifest {
        schema_version,
        name,
        cuda_version,
        cutlass_version,
        architectures,
        choices,
        native_parameters,
        problems,
        kernels: _,
    } = listing.outline();
    let head = Manifest {
        schema_version: *schema_version,
        name: name.clone(),
        cuda_version: cuda_version.clone(),
        cutlass_version: *cutlass_version,
        architectures: architectures.clone(),
        choices: choices.clone(),
        native_parameters: native_parameters.clone(),
        problems: Vec::new(),
        kernels: Vec::new(),
    };
    let head = serde_json::to_string(&head)?;
    writer.write_all(head.strip_suffix(r#""kernels":[]}"#).expect("`kernels` is the last field").as_bytes())?;
    for (place, row) in problems.iter().enumerate() {
        let before = if place == 0 { r#""problems":["# } else { "," };
        let after = if place + 1 == problems.len() { "\n]," } else { "" };
        write!(writer, "{before}\n{}{after}", serde_json::to_string(row)?)?;
    }
    writer.write_all(br#""kernels":["#)?;
    let (mut separator, mut lines) = ("\n", Vec::new());
    listing.each_batch(&mut |kernels| {
        lines.clear();
        for kernel in kernels {
            lines.extend_from_slice(std::mem::replace(&mut separator, ",\n").as_bytes());
            serde_json::to_writer(&mut lines, kernel)?;
        }
        Ok(writer.write_all(&lines)?)
    })?;
    Ok(writer.write_all(b"\n]}\n")?)
}

/// Renders the template at `name` below `templates/tera/` with the fields of `values`.
pub fn template(name: &str, values: &impl Serialize) -> Result<String> {
    static ENGINE: LazyLock<Tera> = LazyLock::new(|| {
        let mut tera = Tera::new();
        tera.add_raw_templates(files_below(&TERA)).unwrap_or_else(|error| panic!("a built-in template: {error}"));
        tera
    });
    ENGINE.render(name, &Context::from_serialize(values)?).with_context(|| format!("cannot render {name}"))
}
