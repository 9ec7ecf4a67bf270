//! Compiles a manifest's sources to PTX, cubins, and a static and a shared registry library.

pub mod cache;
mod jobs;
mod library;
mod resources;
mod scratch;
mod session;
mod shard;
mod step;
mod trial;
mod unit;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::Manifest;

use crate::{
    bad_input,
    output::Output,
    render::{self, registry::Linkage, unit::Unit},
    toolchain::{self, Toolchain},
};
pub use library::shared_library;
pub use scratch::Scratch;
use session::Session;
pub use shard::Shard;
pub(crate) use step::VARIABLES;
pub use trial::try_toolchain;

/// How to compile. None of it changes which kernels there are.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub toolchain: toolchain::Options,
    /// The most compilers to run at once, in place of the number of cores. Free memory may lower it.
    pub jobs: Option<NonZeroUsize>,
    /// Job slots shared with Cargo or make.
    pub jobserver: Option<jobserver::Client>,
    /// A program such as `sccache` to run each compiler through.
    pub launcher: Option<PathBuf>,
    /// Further flags for nvcc.
    pub nvcc_flags: Vec<String>,
    /// Whether to go on with other files after one has failed.
    pub keep_going: bool,
    /// Whether the kernels must all come from the shards in the output folder.
    pub link_only: bool,
}

/// What a build made. Paths are absolute.
#[derive(Clone, Debug)]
pub struct Built {
    pub shared_library: PathBuf,
    pub toolchain: Toolchain,
    /// The headers that were read, other than the output folder's own.
    pub headers: Vec<PathBuf>,
}

/// Generates into `out`, compiles, and fills in each kernel's `builds`.
///
/// If compiling fails, `out` is left as [`crate::generate`] leaves it, with no library of an earlier build.
pub fn build(manifest: &mut Manifest, out: &Path, options: &Options) -> Result<Built> {
    manifest.kernels.iter_mut().for_each(|kernel| kernel.builds.clear());
    let (output, session) = start(manifest, out, options)?;
    let built = compile_and_link(manifest, &output, &session);
    finish(built, manifest, output, session)
}

/// Generates into `out` and compiles one shard's share of the kernels, for a later build with
/// [`Options::link_only`]. Returns the shard's folder.
pub fn build_shard(manifest: &Manifest, out: &Path, options: &Options, shard: Shard) -> Result<PathBuf> {
    let (output, session) = start(manifest, out, options)?;
    let units = shard.share(Unit::all(manifest));
    let steps: Result<Vec<_>> = units.iter().map(|unit| unit.step(output.root(), &session)).collect();
    let folder = steps.and_then(|steps| shard.store(&session.run(&steps)?, output.root()));
    finish(folder, manifest, output, session)
}

/// Builds, in `out`, a registry without its kernels, which can say what they take and which it would select. Returns the
/// shared library.
pub fn build_rules(manifest: &Manifest, out: &Path, options: &Options) -> Result<PathBuf> {
    let empty = Manifest { kernels: Vec::new(), choices: Vec::new(), problems: Vec::new(), ..manifest.clone() };
    let (output, session) = start(&empty, out, options)?;
    render::registry::write_table(manifest, Linkage::RulesOnly, &output)?;
    let steps: Vec<_> = library::registry_steps(&output, &session).try_collect()?;
    let library = library::link(&empty, &[], &session.run(&steps)?, &session, &output);
    finish(library, &empty, output, session)
}

fn start<'a>(manifest: &Manifest, out: &Path, options: &'a Options) -> Result<(Output, Session<'a>)> {
    manifest.check().map_err(|error| bad_input!("{error}"))?;
    let mut output = Output::open(out)?;
    let session = Session::open(manifest, output.root(), options)?;
    render::sources(manifest, &output)?;
    products(manifest).iter().try_for_each(|path| output.reserve(path))?;
    output.commit()?;
    Ok((output, session))
}

/// What a build writes after compiling.
fn products(manifest: &Manifest) -> Vec<String> {
    let mut paths = vec!["manifest.json".to_owned()];
    paths.extend(library::Files::of(&manifest.name).paths());
    for unit in Unit::all(manifest) {
        for (arch, kind) in unit.architectures.iter().chain(&unit.fallback).cartesian_product(["ptx", "cubin"]) {
            paths.push(unit.product(*arch, kind));
        }
    }
    paths
}

/// Completes the output folder whether or not compiling succeeded, so that nothing of an earlier build stays in it.
fn finish<T>(compiled: Result<T>, manifest: &Manifest, output: Output, session: Session) -> Result<T> {
    let finished = render::manifest(manifest, &output).and_then(|()| output.finish());
    let compiled = compiled?;
    finished?;
    session.finish()?;
    Ok(compiled)
}

fn compile_and_link(manifest: &mut Manifest, output: &Output, session: &Session) -> Result<Built> {
    let units = Unit::all(manifest);
    let kernel_steps = units.iter().map(|unit| unit.step(output.root(), session));
    let steps: Vec<_> = kernel_steps.chain(library::registry_steps(output, session)).try_collect()?;
    let entries = session.run(&steps)?;
    let (kernel_entries, registry_entries) = entries.split_at(units.len());

    let compiled_units = units.iter().zip(kernel_entries).collect_vec();
    let shared_library = library::link(manifest, &compiled_units, registry_entries, session, output)?;
    let builds = resources::publish(&compiled_units, output)?;
    for (index, build) in builds {
        manifest.kernels[index].builds.push(build);
    }
    Ok(Built {
        shared_library,
        toolchain: session.toolchain.clone(),
        headers: session.headers().filter(|header| !header.starts_with(output.root())).collect(),
    })
}
