use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::Args;
use tilegen_generator::{Request, render};

use super::{compile_flags::CutlassFlag, selection::Selection};

/// Print the selected names, one a line
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  tilegen list --kernels 'fprop*fixed_channels' --architectures 80
  tilegen list --problems layers.csv --json")]
pub struct List {
    /// Print the manifest instead
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    cutlass: CutlassFlag,
}

impl List {
    pub fn run(self) -> Result<()> {
        let request = Request { allow_unserved: true, ..self.selection.request_for(&self.cutlass.options()?)? };
        let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        if self.json {
            render::json(&*request.listing()?, &mut stdout)?;
        } else {
            let mut written = Ok(());
            request.each_name(|name| {
                if written.is_ok() {
                    written = writeln!(stdout, "{name}");
                }
            })?;
            written?;
        }
        Ok(stdout.flush()?)
    }
}
