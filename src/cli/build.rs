use anyhow::Result;
use clap::Args;
use tilegen_generator::{
    compile::{self, Shard},
    counted,
};

use super::{compile_flags::CompileArgs, selection::Selection};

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
        let mut manifest = self.selection.request_for(&options.toolchain)?.manifest()?;
        if let Some(shard) = self.shard {
            let folder = compile::build_shard(&manifest, &self.selection.out, &options, shard)?;
            eprintln!("Shard in {}", folder.display());
        } else {
            let built = compile::build(&mut manifest, &self.selection.out, &options)?;
            eprintln!("{} in {} and .a", counted(manifest.kernels.len(), "kernel"), built.shared_library.display());
        }
        Ok(())
    }
}
