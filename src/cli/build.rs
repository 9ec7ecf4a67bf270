use std::num::NonZeroUsize;

use anyhow::Result;
use clap::Args;
use itertools::iproduct;
use tilegen::{Registry, Target};
use tilegen_generator::{
    bad_input,
    compile::{self, Shard},
    input::{counted, some_of},
};
use tilegen_manifest::{Design, Manifest, cutlass::Api};

use super::{compile_flags::CompileArgs, selection::Selection};

/// A build of more CPU seconds than this gets an estimate first.
const LONG_BUILD: f64 = 600.0;

/// Generate, then compile the registry library, PTX and cubins
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tilegen build --problems layers.csv --architectures 80,90
  tilegen build --kernels 'bf16*fixed_channels' --backend native --name stem
  tilegen build --kernels all --operations conv2d --shard 2/8 --compiler-launcher sccache")]
pub struct Build {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    compile: CompileArgs,
    /// Compile only part I of N, into the output's shards/
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Make the libraries from the output's shards/, compiling no kernel
    #[arg(long, conflicts_with = "shard")]
    link: bool,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let options = compile::Options { link_only: self.link, ..self.compile.options() };
        let request = self.selection.request_for(&options.toolchain)?;
        let mut manifest = request.manifest()?;
        if !self.link && self.shard.is_none() {
            announce_if_long(&manifest, options.jobs);
        }
        if let Some(shard) = self.shard {
            let folder = compile::build_shard(&manifest, &self.selection.out, &options, shard)?;
            eprintln!("Shard in {}", folder.display());
        } else {
            let built = compile::build(&mut manifest, &self.selection.out, &options)?;
            if !request.allow_unserved && !manifest.kernels.is_empty() && !manifest.problems.is_empty() {
                // SAFETY: tilegen has just built it.
                check_rows(&unsafe { Registry::open(&built.shared_library) }?, &manifest)?;
            }
            eprintln!("{} in {} and .a", counted(manifest.kernels.len(), "kernel"), built.shared_library.display());
        }
        Ok(())
    }
}

fn announce_if_long(manifest: &Manifest, jobs: Option<NonZeroUsize>) {
    // Rough CPU seconds for one kernel and architecture.
    let each = |design: &Design| match design {
        Design::Cutlass(design) if matches!(design.api, Api::V3(_)) => 20.0,
        _ => 2.0,
    };
    let seconds: f64 = manifest.kernels.iter().map(|it| each(&it.design) * it.architectures.len() as f64).sum();
    if seconds > LONG_BUILD {
        let jobs = jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let time = match seconds / jobs as f64 / 60.0 {
            minutes @ ..120.0 => counted(minutes.ceil() as usize, "minute"),
            minutes => counted((minutes / 60.0).round() as usize, "hour"),
        };
        eprintln!(
            "note: compiling {} takes roughly {time} with {}, less what is cached\n  \
             help: --problems FILE builds only what your layers need; --kernels and --architectures narrow it too",
            counted(manifest.kernels.len(), "kernel"),
            counted(jobs, "job")
        );
    }
}

/// The compiled library has the last word on whether each row is served.
fn check_rows(registry: &Registry, manifest: &Manifest) -> Result<()> {
    let refusals = iproduct!(&manifest.problems, &manifest.architectures).filter_map(|(row, architecture)| {
        let error = registry.select(&row.problem, Target::Architecture(architecture.version)).err()?;
        Some(format!("\n  `{}` ({}) on {architecture}: {error}", row.name, row.problem.conv_kind))
    });
    match some_of(refusals) {
        list if list.is_empty() => Ok(()),
        list => Err(bad_input!("the library was built, but refuses:{list}\n  help: --allow-unserved permits that")),
    }
}
