//! Asks the compilers what they are, and remembers the answers for as long as their files stay the same.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{OLDEST_CUDA_VERSION, Options, check_shell_safe, locate, search_path, variable};
use crate::fingerprint::{Fingerprint, digest_of, recall, store};

/// The C++ compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    pub compiler: PathBuf,
    /// The first line of its `--version`.
    pub version: String,
    pub archiver: PathBuf,
    /// A digest of the compiler, assembler, linker and archiver.
    pub identity: String,
}

/// A CUDA toolkit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cuda {
    pub nvcc: PathBuf,
    /// Major, minor and patch.
    pub version: [u32; 3],
    /// What it compiles for, as ten times the compute capability.
    pub architectures: Vec<u32>,
    pub include_dir: PathBuf,
    /// Holds `libcudart_static.a`.
    pub lib_dir: PathBuf,
    /// A digest of nvcc and the programs that it runs.
    pub identity: String,
}

impl Host {
    pub fn find(options: &Options) -> Result<Self> {
        let compiler = match options.host_compiler.clone().or_else(|| variable("CXX")) {
            Some(chosen) => locate(&chosen).with_context(|| {
                format!(
                    "there is no C++ compiler `{}`\n  help: --host-compiler and CXX name one program, with no arguments",
                    chosen.display()
                )
            })?,
            None => ["g++", "clang++", "c++"].into_iter().find_map(locate).context(
                "found no C++ compiler on PATH\n  help: install g++ or clang++, or name one in --host-compiler or CXX",
            )?,
        };
        check_shell_safe(&compiler, "pass a link to it as --host-compiler")?;
        remembered(options, &compiler, || {
            let version = ask(Command::new(&compiler).arg("--version"))?;
            let archiver = locate("ar").context("found no `ar` on PATH\n  help: install binutils")?;
            let mut programs = vec![compiler.clone(), archiver.clone()];
            for part in ["cc1plus", "as", "ld"] {
                programs.extend(locate(ask(Command::new(&compiler).arg(format!("-print-prog-name={part}")))?.trim()));
            }
            let (identity, files) = identify(&version, programs)?;
            let version = version.lines().next().unwrap_or_default().to_owned();
            Ok((Self { compiler: compiler.clone(), version, archiver, identity }, files))
        })
    }
}

impl Cuda {
    /// Whether its runtime has `cudaLibraryLoadData`.
    pub fn loads_fatbins(&self) -> bool {
        self.version >= [12, 8, 0]
    }

    pub(super) fn probe(nvcc: &Path, host: &Host, options: &Options) -> Result<Self> {
        check_shell_safe(nvcc, "move the toolkit, or set TILEGEN_CACHE to another folder")?;
        remembered(options, nvcc, || {
            let banner = ask(Command::new(nvcc).arg("--version"))?;
            let numbers =
                Regex::new(r"V(\d+)\.(\d+)\.(\d+)")?.captures(&banner).context("it does not name a version")?;
            let version = [numbers[1].parse()?, numbers[2].parse()?, numbers[3].parse()?];
            let oldest = OLDEST_CUDA_VERSION[0];
            ensure!(version >= OLDEST_CUDA_VERSION, "CUDA {} is older than CUDA {oldest}", version.iter().join("."));

            let list = ask(Command::new(nvcc).arg("--list-gpu-arch"))?;
            let architectures = list.lines().filter_map(|line| line.strip_prefix("compute_")?.parse().ok()).collect();

            let profile =
                Profile(ask(Command::new(nvcc).args(["--dryrun", "-c", "probe.cu", "-ccbin"]).arg(&host.compiler))?);
            let include_dir = profile.folder_with("cuda_runtime.h", "INCLUDES", &["include", "/usr/include"])?;
            let lib_dir = profile.folder_with("libcudart_static.a", "LIBRARIES", &["lib64", "lib"])?;
            let (identity, files) = identify(&banner, [nvcc.to_owned()].into_iter().chain(profile.tools()))?;
            Ok((Self { nvcc: nvcc.to_owned(), version, architectures, include_dir, lib_dir, identity }, files))
        })
    }
}

/// The `#$ NAME=value` lines of a dry run, which say where nvcc's parts are, whatever packaged or wraps it.
struct Profile(String);

impl Profile {
    fn value(&self, name: &str) -> &str {
        let prefix = format!("#$ {name}=");
        self.0.lines().rev().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default()
    }

    /// The first folder that holds `file`, among those in the flags of `setting` and then the `usual` ones.
    fn folder_with(&self, file: &str, setting: &str, usual: &[&str]) -> Result<PathBuf> {
        let flag = Regex::new(r#""-[IL]([^"]+)"|-[IL](\S+)"#)?;
        let named = flag.captures_iter(self.value(setting)).map(|found| PathBuf::from(found.extract::<1>().1[0]));
        let mut folders = named.chain(usual.iter().map(|folder| Path::new(self.value("TOP")).join(folder)));
        let folder = folders.find(|folder| folder.join(file).is_file());
        Ok(fs_err::canonicalize(folder.with_context(|| format!("the toolkit has no {file}"))?)?)
    }

    fn tools(&self) -> Vec<PathBuf> {
        let own = ["_HERE_", "CICC_PATH", "NVVMIR_LIBRARY_DIR", "PATH"].map(|setting| self.value(setting));
        let folders = own.into_iter().flat_map(env::split_paths).collect_vec();
        let find = |tool: &str| folders.iter().map(|folder| folder.join(tool)).find(|path| path.is_file());
        ["nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "libdevice.10.bc"].into_iter().filter_map(find).collect()
    }
}

/// Everything that a program prints.
fn ask(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.env("LC_ALL", "C").output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, text.trim());
    Ok(text)
}

fn identify(version: &str, programs: impl IntoIterator<Item = PathBuf>) -> Result<(String, Vec<Fingerprint>)> {
    let files: Vec<_> =
        programs.into_iter().unique().map(|file| Fingerprint::of(Path::new(""), &file)).try_collect()?;
    Ok((digest_of(files.iter().map(|file| &*file.digest).chain([version])), files))
}

/// What `probe` answered for `program` last time, unless one of the files that it named has changed since.
fn remembered<T: Serialize + DeserializeOwned>(
    options: &Options,
    program: &Path,
    probe: impl FnOnce() -> Result<(T, Vec<Fingerprint>)>,
) -> Result<T> {
    let folder = options.cache_dir()?.join("probes");
    let context = search_path().into_iter().chain([program.into(), env!("CARGO_PKG_VERSION").into()]);
    let memo = folder.join(digest_of(context.map(|path| path.into_os_string().into_encoded_bytes())));
    if let Some((answer, _)) = recall(&memo, Path::new(""), |(_, files): &mut (T, _)| files) {
        return Ok(answer);
    }
    let fresh = probe()?;
    // A memo only saves time.
    store(&memo, &fresh).ok();
    Ok(fresh.0)
}
