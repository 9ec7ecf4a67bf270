//! The flags that say how to compile, and with what.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf};

use clap::Args;
use tilegen_generator::{compile, toolchain};

/// The flags of every command that compiles.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Compilation")]
pub struct CompileArgs {
    /// The most compilers to run at once; free memory may lower it [default: the number of cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// A program such as sccache to run the compilers through
    #[arg(long, value_name = "PROGRAM", env = "TILEGEN_COMPILER_LAUNCHER")]
    compiler_launcher: Option<OsString>,
    /// A further flag for nvcc, such as -lineinfo; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<String>,
    /// Go on with other files after one fails to compile
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    toolchain: ToolchainArgs,
}

impl CompileArgs {
    pub fn options(&self) -> compile::Options {
        compile::Options {
            toolchain: self.toolchain.options(),
            jobs: self.jobs,
            launcher: self.compiler_launcher.as_ref().filter(|name| !name.is_empty()).map(PathBuf::from),
            nvcc_flags: self.nvcc_flag.clone(),
            keep_going: self.keep_going,
            ..compile::Options::default()
        }
    }
}

#[derive(Clone, Debug, Args)]
pub struct ToolchainArgs {
    /// A CUDA toolkit, or `pinned` for NVIDIA's wheels [default: CUDA_HOME, CUDA_PATH, PATH, else pinned]
    #[arg(long, value_name = "DIR")]
    cuda: Option<PathBuf>,
    #[command(flatten)]
    cutlass: CutlassFlag,
    /// The C++ compiler [default: CXX, else g++ or clang++]
    #[arg(long, value_name = "PROGRAM")]
    host_compiler: Option<PathBuf>,
    /// Never fetch a compiler or headers
    #[arg(long)]
    offline: bool,
}

impl ToolchainArgs {
    pub fn options(&self) -> toolchain::Options {
        let Self { cuda, cutlass: CutlassFlag { cutlass }, host_compiler, offline } = self.clone();
        toolchain::Options { cuda, cutlass, host_compiler, offline, cache: None }
    }
}

/// Commands that compile nothing take this too, since the checkout's release decides which kernels there are.
#[derive(Clone, Debug, Args)]
pub struct CutlassFlag {
    /// A CUTLASS checkout, or `pinned` for NVIDIA's wheel [default: CUTLASS_DIR, else pinned]
    #[arg(long, value_name = "DIR")]
    cutlass: Option<PathBuf>,
}

impl CutlassFlag {
    pub fn options(&self) -> anyhow::Result<toolchain::Options> {
        let options = toolchain::Options { cutlass: self.cutlass.clone(), ..toolchain::Options::default() };
        if self.cutlass.is_some() && options.own_cutlass().is_some() {
            options.cutlass_dir()?;
        }
        Ok(options)
    }
}
