use anyhow::Result;
use clap::Args;

use super::{compile_flags::CutlassFlag, drop_in::DropIn, selection::Selection};

/// Write the manifest, CUDA sources and build files; needs no CUDA
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  tilegen generate --kernels fixed_channels,few_channels --architectures 80
  tilegen generate --problems layers.csv --dtype bf16 --conv-kinds fprop,wgrad --out kernels")]
pub struct Generate {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    cutlass: CutlassFlag,
    #[command(flatten)]
    drop_in: DropIn,
}

impl Generate {
    pub fn run(self) -> Result<()> {
        let toolchain = self.cutlass.options()?;
        if self.drop_in.is_asked_for()? {
            return self.drop_in.run(self.selection, toolchain);
        }
        let request = self.selection.request_for(&toolchain)?;
        let listing = request.listing()?;
        tilegen_generator::generate(&*listing, &self.selection.out)?;
        eprintln!("{} in {}", tilegen_generator::counted(listing.count(), "kernel"), self.selection.out.display());
        Ok(())
    }
}
