use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use tilegen_generator::{compile::cache, toolchain};

/// Show or empty the cache of compiled kernels
#[derive(Debug, Args)]
#[command(after_help = "TILEGEN_CACHE moves the cache, and TILEGEN_CACHE_LIMIT (such as 20G) sets its size.")]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Remove all compiled kernels, once running builds have ended
    Clean {
        /// Remove the fetched compiler and headers too
        #[arg(long)]
        tools: bool,
    },
}

impl Cache {
    pub fn run(self) -> Result<()> {
        let options = toolchain::Options::default();
        if let Some(Action::Clean { tools }) = self.action {
            cache::Cache::open(&options.cache_dir()?)?.clean(tools)?;
        }
        Ok(writeln!(io::stdout(), "{}", describe(&options)?)?)
    }
}

pub fn describe(options: &toolchain::Options) -> Result<String> {
    let folder = options.cache_dir()?;
    let (used, limit) = (HumanBytes(cache::Cache::size(&folder)?), HumanBytes(cache::limit()?));
    Ok(format!("{}, {used} of {limit} used", folder.display()))
}
