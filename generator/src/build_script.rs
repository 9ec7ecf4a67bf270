//! Compiles kernels from a `build.rs`, and links them into the crate.
//!
//! ```no_run
//! // build.rs; the crate then calls `tilegen::linked!()`.
//! fn main() -> tilegen_generator::Result<()> {
//!     tilegen_generator::compile_problems("layers.csv")
//! }
//! ```

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tilegen_manifest::{Backend, ConvKind, Manifest, Row};

use crate::{
    compile,
    input::list_items,
    render::cmake::{SYSTEM_LIBRARIES, is_large},
    request::{
        Request,
        problems::{self, Defaults},
        tuning,
    },
    toolchain,
};

/// Set to 1, it lets a build script fetch NVIDIA's wheels.
const FETCH: &str = "TILEGEN_FETCH";
/// It overrides the script's architectures, so that whoever builds the crate can name their own GPU.
const ARCHITECTURES: &str = "TILEGEN_ARCHITECTURES";
const LAUNCHER: &str = "TILEGEN_COMPILER_LAUNCHER";

/// Links the native kernels that a filter selects.
pub fn compile_kernels(filter: &str) -> Result<()> {
    Builder::new().kernels(filter).compile().map(drop)
}

/// Links native kernels fitted to the rows of a problem file.
pub fn compile_problems(file: impl AsRef<Path>) -> Result<()> {
    Builder::new().problems(file).compile().map(drop)
}

/// A registry to link. By default it is called `tilegen_kernels`, holds native kernels only, and fetches nothing.
#[derive(Clone, Debug)]
#[must_use = "call `compile`"]
pub struct Builder {
    /// For what has no method of its own.
    pub request: Request,
    /// Likewise.
    pub options: compile::Options,
    problems: Option<PathBuf>,
    architectures: Option<String>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    pub fn new() -> Self {
        let request = Request { native_by_default: true, ..Request::default() };
        Self { request, options: compile::Options::default(), problems: None, architectures: None }.fetch(false)
    }

    /// The registry's name. Each registry in a program needs its own.
    pub fn name(mut self, name: &str) -> Self {
        self.request.name = name.to_owned();
        self
    }

    /// A filter, as `--kernels` takes it.
    pub fn kernels(mut self, filter: &str) -> Self {
        self.request.kernels = filter.to_owned();
        self
    }

    /// A problem file, relative to the crate's `Cargo.toml`.
    pub fn problems(self, file: impl AsRef<Path>) -> Self {
        Self { problems: Some(file.as_ref().to_owned()), ..self }
    }

    /// A file of `tilegen tune`, relative to the crate's `Cargo.toml`. Its GPUs are the default architectures.
    pub fn tuning(mut self, file: impl AsRef<Path>) -> Self {
        self.request.tuning = Some(file.as_ref().to_owned());
        self
    }

    /// A list such as `80,90`. `TILEGEN_ARCHITECTURES` overrides it.
    pub fn architectures(self, list: &str) -> Self {
        Self { architectures: Some(list.to_owned()), ..self }
    }

    pub fn conv_kinds(mut self, conv_kinds: &[ConvKind]) -> Self {
        self.request.conv_kinds = conv_kinds.to_vec();
        self
    }

    pub fn backends(mut self, backends: &[Backend]) -> Self {
        self.request.backends = backends.to_vec();
        self
    }

    /// Whether NVIDIA's wheels may be fetched where CUDA or CUTLASS is missing. `TILEGEN_FETCH=1` allows it too.
    pub fn fetch(mut self, allowed: bool) -> Self {
        self.options.toolchain.offline = !allowed;
        self
    }

    /// Builds into `$OUT_DIR/NAME`, and tells Cargo what to link and when to run the script again.
    pub fn compile(mut self) -> Result<Manifest> {
        let out = env::var_os("OUT_DIR").context("OUT_DIR is not set: call this from a build script")?;
        ensure!(env::var_os("TARGET") == env::var_os("HOST"), "tilegen cannot cross-compile; build on the target");
        self.read_inputs()?;
        self.request.cutlass_version = self.options.toolchain.cutlass_version();
        let mut manifest = self.request.manifest()?;
        let out = Path::new(&out).join(&manifest.name);
        let built = compile::build(&mut manifest, &out, &self.options)?;

        fs_err::write(out.join("rows.rs"), rust_source(&manifest.problems))?;

        let compilers = [built.toolchain.cuda.nvcc, built.toolchain.host.compiler];
        for file in compilers.iter().chain(&built.headers) {
            tell_cargo("rerun-if-changed=", file)?;
        }
        let (name, lib) = (&manifest.name, out.join("lib"));
        tell_cargo("rustc-link-search=native=", &lib)?;
        println!("cargo::rustc-link-lib=static={name}\ncargo::rustc-link-lib=static={name}_cudart");
        SYSTEM_LIBRARIES.iter().for_each(|library| println!("cargo::rustc-link-lib=dylib={library}"));
        if is_large(&manifest)? {
            tell_cargo("rustc-link-arg=-T", &lib.join(format!("{name}.ld")))?;
        }
        Ok(manifest)
    }

    /// Takes in the environment and the files that the script named.
    fn read_inputs(&mut self) -> Result<()> {
        for name in [FETCH, ARCHITECTURES, LAUNCHER].iter().chain(toolchain::VARIABLES).chain(compile::VARIABLES) {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let Self { request, options, problems, architectures } = self;
        for file in problems.iter().chain(&request.filter_file).chain(&request.tuning) {
            tell_cargo("rerun-if-changed=", file)?;
        }

        let variable = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        options.toolchain.offline &= variable(FETCH).is_none_or(|value| value != "1");
        options.launcher = options.launcher.take().or_else(|| variable(LAUNCHER).map(PathBuf::from));
        options.jobs = options.jobs.or_else(|| variable("NUM_JOBS")?.parse().ok());
        // SAFETY: Cargo keeps the descriptors that it names open for the whole script.
        options.jobserver = unsafe { jobserver::Client::from_env() };

        if let Some(list) = variable(ARCHITECTURES).or(architectures.take()) {
            request.architectures = list_items(&list).map(str::parse).try_collect()?;
        } else if let Some(file) = &request.tuning {
            request.architectures = tuning::targets(file)?;
        }
        if let Some(file) = problems {
            let defaults = Defaults { conv_kinds: request.conv_kinds.clone(), ..Defaults::default() };
            request.problems = problems::read(file, &defaults)?;
        }
        request.cuda_version = toolchain::cuda_version(&options.toolchain, &request.architectures);
        Ok(())
    }
}

/// The array that `tilegen::problems!` includes. There, only `None` is ambiguous in what `Debug` prints.
fn rust_source(rows: &[Row]) -> String {
    let item = |Row { name, problem, .. }: &Row| {
        format!("({name:?}, {}),\n", format!("{problem:?}").replace("activation: ", "activation: Activation::"))
    };
    format!("[\n{}]\n", rows.iter().map(item).join(""))
}

/// Cargo reads a script's output line by line, as UTF-8.
fn tell_cargo(instruction: &str, path: &Path) -> Result<()> {
    let text = path.to_str().filter(|text| !text.contains(['\n', '\r']));
    println!("cargo::{instruction}{}", text.with_context(|| format!("Cargo cannot be told of the path {path:?}"))?);
    Ok(())
}
