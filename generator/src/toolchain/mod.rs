//! Finds the compilers and CUTLASS's headers: the user's own, or else NVIDIA's wheels in the cache.

mod probe;
mod wheels;

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tilegen_manifest::{Arch, Features, cutlass::Release};

use crate::catalog::cutlass::releases;
pub use probe::{Cuda, Host};
pub(crate) use wheels::remove_fetched;
pub use wheels::{NotFetched, check_pip};

/// The version of the compiler that tilegen fetches.
pub const PINNED_CUDA_VERSION: [u32; 3] = [13, 0, 88];
/// As [`Options::cuda`] or [`Options::cutlass`], asks for NVIDIA's wheels even where there is another installation.
const PINNED: &str = "pinned";
/// The environment variables that decide which toolchain is found.
pub const VARIABLES: &[&str] = &["CUDA_HOME", "CUDA_PATH", "CUTLASS_DIR", "CXX", "TILEGEN_CACHE"];

const OLDEST_CUDA_VERSION: [u32; 3] = [12, 0, 0];
/// CUDA 13 dropped everything before this.
const OLDEST_PINNED_ARCHITECTURE: u32 = 75;

/// Where to look. Whatever is not given comes from the environment.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A CUDA toolkit, its `nvcc` or `pinned`, in place of `CUDA_HOME`, `CUDA_PATH` and `PATH`.
    pub cuda: Option<PathBuf>,
    /// A CUTLASS checkout or `pinned`, in place of `CUTLASS_DIR`.
    pub cutlass: Option<PathBuf>,
    /// The C++ compiler, in place of `CXX`.
    pub host_compiler: Option<PathBuf>,
    /// In place of `TILEGEN_CACHE` and the user's cache folder.
    pub cache: Option<PathBuf>,
    /// Forbids fetching.
    pub offline: bool,
}

impl Options {
    /// The folder that holds fetched tools and compiled kernels.
    pub fn cache_dir(&self) -> Result<PathBuf> {
        let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let chosen = self.cache.clone().or_else(|| variable("TILEGEN_CACHE"));
        let folder = chosen.or_else(|| Some(user_cache()?.join("tilegen")));
        Ok(path::absolute(folder.context("there is no home folder for the cache; set TILEGEN_CACHE")?)?)
    }

    /// The root of CUTLASS, which holds `include/`. Fetches it if the user has none.
    pub fn cutlass_dir(&self) -> Result<PathBuf> {
        let Some(root) = self.own_cutlass() else {
            return Ok(self.oracle_python_path()?.join("cutlass_library/source"));
        };
        ensure!(
            root.join("include/cutlass/cutlass.h").is_file(),
            "{} is not CUTLASS: it has no include/cutlass/cutlass.h\n  \
             help: point --cutlass or CUTLASS_DIR at the root of a checkout, or pass `--cutlass {PINNED}`",
            root.display()
        );
        Ok(path::absolute(root)?)
    }

    /// The release of [`Self::cutlass_dir`]. It never fetches.
    pub fn cutlass_version(&self) -> Release {
        self.own_cutlass().and_then(|root| releases::of_checkout(&root)).unwrap_or(releases::PINNED)
    }

    /// The user's checkout, if they name one.
    pub fn own_cutlass(&self) -> Option<PathBuf> {
        self.cutlass.clone().or_else(|| variable("CUTLASS_DIR")).filter(|root| root != Path::new(PINNED))
    }

    /// The `PYTHONPATH` under which `python3 -m cutlass_library.generator` runs. Fetches it on first use.
    pub fn oracle_python_path(&self) -> Result<PathBuf> {
        wheels::CUTLASS.install(self)
    }

    /// Every `nvcc` that the user has, in order of preference.
    fn installed_compilers(&self) -> Result<Vec<PathBuf>> {
        let Some(chosen) = &self.cuda else {
            let homes = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).map(|home| home.join("bin"));
            let compilers = homes.chain(search_path()).map(|folder| folder.join("nvcc")).filter(|nvcc| nvcc.is_file());
            return Ok(compilers.filter_map(|nvcc| nvcc.canonicalize().ok()).unique().collect());
        };
        if chosen == Path::new(PINNED) {
            return Ok(Vec::new());
        }
        let nvcc = [chosen.join("bin/nvcc"), chosen.join("nvcc"), chosen.clone()].into_iter().find(|it| it.is_file());
        let nvcc = nvcc.with_context(|| {
            format!(
                "there is no CUDA compiler at {}\n  \
                 help: give --cuda a toolkit's folder (it holds bin/nvcc), or pass `--cuda {PINNED}` to fetch one",
                chosen.display()
            )
        })?;
        Ok(vec![fs_err::canonicalize(nvcc)?])
    }
}

/// A CUDA compiler and the host compiler that goes with it.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub cuda: Cuda,
    pub host: Host,
    options: Options,
}

impl Toolchain {
    /// Finds a toolchain, fetching one if the user has none.
    pub fn find(options: &Options) -> Result<Self> {
        Self::find_for(options, &[])
    }

    /// Finds the first toolchain that compiles for all of `architectures`.
    pub fn find_for(options: &Options, architectures: &[Arch]) -> Result<Self> {
        let host = Host::find(options)?;
        let mut compilers = options.installed_compilers()?;
        if compilers.is_empty() && architectures.iter().all(|arch| arch.version >= OLDEST_PINNED_ARCHITECTURE) {
            compilers.push(wheels::CUDA.install(options)?.join("nvidia/cu13/bin/nvcc"));
        }
        let cuda = first_fit(&compilers, &host, options, architectures)?;
        Ok(Self { cuda, host, options: options.clone() })
    }

    /// See [`Options::cutlass_dir`].
    pub fn cutlass_dir(&self) -> Result<PathBuf> {
        self.options.cutlass_dir()
    }
}

/// The version of the compiler that a build would use. It never fetches.
pub fn cuda_version(options: &Options, architectures: &[Arch]) -> [u32; 3] {
    let installed = || {
        let compilers = options.installed_compilers().ok().filter(|compilers| !compilers.is_empty())?;
        first_fit(&compilers, &Host::find(options).ok()?, options, architectures).ok()
    };
    installed().map_or(PINNED_CUDA_VERSION, |cuda| cuda.version)
}

fn first_fit(compilers: &[PathBuf], host: &Host, options: &Options, architectures: &[Arch]) -> Result<Cuda> {
    let mut reasons = String::new();
    for nvcc in compilers {
        match Cuda::probe(nvcc, host, options).and_then(|cuda| check_fit(&cuda, architectures).map(|()| cuda)) {
            Ok(cuda) => return Ok(cuda),
            Err(reason) => reasons += &format!("\n  why:  {}: {reason:#}", nvcc.display()),
        }
    }
    let help = if architectures.iter().any(|arch| arch.version < OLDEST_PINNED_ARCHITECTURE) {
        "architectures before 75 need CUDA 12, which tilegen cannot fetch: install it (conda-forge has \
         cuda-nvcc=12.9) and pass its folder as --cuda or CUDA_HOME"
            .to_owned()
    } else if architectures.iter().any(|arch| arch.version == 107) {
        "architecture 107 needs CUDA 13.4, which tilegen does not fetch: install it and pass its folder as --cuda or \
         CUDA_HOME"
            .to_owned()
    } else {
        let version = PINNED_CUDA_VERSION.iter().join(".");
        format!("pass another toolkit as --cuda, or `--cuda {PINNED}` to fetch CUDA {version}")
    };
    let purpose = architectures.iter().map(|arch| format!(" sm_{arch}")).join(",");
    bail!(
        "found no usable CUDA compiler{}{purpose}{reasons}\n  help: {help}",
        if purpose.is_empty() { "" } else { " for" }
    )
}

fn check_fit(cuda: &Cuda, architectures: &[Arch]) -> Result<()> {
    let version = cuda.version.iter().join(".");
    for arch in architectures {
        let has_suffix = arch.features != Features::Family || cuda.version >= [12, 9, 0];
        ensure!(has_suffix && cuda.architectures.contains(&arch.version), "CUDA {version} has no sm_{arch}");
    }
    Ok(())
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The absolute path of a program given by name or by path.
pub(crate) fn locate(program: impl AsRef<Path>) -> Option<PathBuf> {
    let program = program.as_ref();
    let folders = if program.components().count() > 1 { vec![PathBuf::new()] } else { search_path() };
    path::absolute(folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file())?).ok()
}

/// nvcc hands its own path, the host compiler's and the source's to a shell, between double quotes.
pub(crate) fn check_shell_safe(path: &Path, fix: &str) -> Result<()> {
    ensure!(
        path.to_str().is_some_and(|text| !text.contains(['$', '`', '"', '\\', '\n'])),
        "nvcc cannot work in {}: it would let a shell interpret $, `, \" or \\ in that path\n  help: {fix}",
        path.display()
    );
    Ok(())
}
