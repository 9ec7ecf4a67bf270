use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::Args;
use itertools::Itertools;
use tilegen::gpu;
use tilegen_generator::{
    compile::{cache::Cache, try_toolchain},
    toolchain::{self, Host, NotFetched, Toolchain},
};

use super::{cache, compile_flags::ToolchainArgs};

/// Show the compilers, headers, driver and cache that were found, and what to do about the rest
#[derive(Debug, Args)]
pub struct Doctor {
    #[command(flatten)]
    toolchain: ToolchainArgs,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let given = self.toolchain.options();
        let options = toolchain::Options { offline: true, ..given.clone() };
        let or_fetched = |found: Result<String>| match found {
            Err(error) if error.is::<NotFetched>() && !given.offline => {
                toolchain::check_pip().map(|()| "not installed; `tilegen build` will fetch it with pip".to_owned())
            }
            found => found,
        };
        let host = Host::find(&options).map(|host| format!("{}, {}", host.compiler.display(), host.version));
        let cutlass = options.cutlass_dir().map(|root| root.display().to_string());
        let opened = Cache::open(&options.cache_dir()?);
        let findings = [
            ("C++", host),
            ("CUDA", or_fetched(cuda(&options))),
            ("CUTLASS", or_fetched(cutlass)),
            ("Cache", opened.and_then(|_| cache::describe(&options))),
            ("GPU", Ok(gpus())),
        ];
        let lines = findings.iter().map(|(subject, finding)| match finding {
            Ok(found) => format!("{subject:<8} {found}\n"),
            Err(error) => format!("{subject:<8} PROBLEM: {}\n", format!("{error:#}").replace("\n  ", "\n         ")),
        });
        super::only_prints(io::stdout().write_all(lines.collect::<String>().as_bytes()).map_err(Into::into))?;
        ensure!(findings.iter().all(|(_, finding)| finding.is_ok()), "`tilegen build` needs the above mended");
        Ok(())
    }
}

fn cuda(options: &toolchain::Options) -> Result<String> {
    let toolchain = Toolchain::find(options)?;
    try_toolchain(&toolchain)?;
    let cuda = toolchain.cuda;
    let (version, architectures) = (cuda.version.iter().join("."), cuda.architectures.iter().sorted().join(" "));
    Ok(format!("{}, version {version}, for {architectures}", cuda.nvcc.display()))
}

fn gpus() -> String {
    match gpu::all() {
        Ok(gpus) => gpus.iter().map(|gpu| format!("{} (sm_{})", gpu.model.name, gpu.model.architecture)).join(", "),
        Err(gpu::Error::NoGpu(reason)) => format!("none, which is enough to build ({reason})"),
        Err(error) => error.to_string(),
    }
}
