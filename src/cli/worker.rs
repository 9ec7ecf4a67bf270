use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tilegen::verify::worker;

/// Run kernels for `verify` and `tune`
#[derive(Debug, Args)]
pub struct Worker {
    library: PathBuf,
}

impl Worker {
    pub fn run(self) -> Result<()> {
        // SAFETY: as in `Library::registry`.
        unsafe { worker::serve(&self.library) }
    }
}
