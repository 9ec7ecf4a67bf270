//! Installs NVIDIA's wheels into the cache with pip, pinned by hash.

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use super::{Options, locate};
use crate::{
    fingerprint::{Fingerprint, digest_of, recall, store},
    folder, process,
};

const TOOLS: &str = "tools";

/// Wheels that are installed together.
pub struct Wheels {
    title: &'static str,
    requirements: &'static str,
    /// Links to add, each with its target.
    links: &'static [(&'static str, &'static str)],
    /// How to use one's own installation.
    alternative: &'static str,
}

pub const CUDA: Wheels = Wheels {
    title: "the CUDA compiler",
    requirements: include_str!("cuda.txt"),
    // A wheel cannot hold links. With these two, nvcc can link programs and CMake takes it for a toolkit.
    links: &[("nvidia/cu13/lib64", "lib"), ("nvidia/cu13/lib/libcudart.so", "libcudart.so.13")],
    alternative: "name a CUDA toolkit in --cuda or CUDA_HOME",
};

pub const CUTLASS: Wheels = Wheels {
    title: "CUTLASS",
    requirements: include_str!("cutlass.txt"),
    links: &[],
    alternative: "name a CUTLASS checkout in --cutlass or CUTLASS_DIR",
};

/// Something is missing that tilegen would have fetched, had it been allowed to.
#[derive(Debug, thiserror::Error)]
#[error(
    "{title} is not installed, and fetching is off\n  help: {alternative}, or allow fetching (no --offline; for a \
     build script, TILEGEN_FETCH=1)"
)]
pub struct NotFetched {
    title: &'static str,
    alternative: &'static str,
}

impl Wheels {
    /// The folder of the installed wheels. An installation that is missing, unfinished or altered is made anew.
    pub fn install(&self, options: &Options) -> Result<PathBuf> {
        let home = options.cache_dir()?.join(TOOLS).join(digest_of([self.requirements]));
        let (packages, receipt) = (home.join("packages"), home.join("receipt.json"));
        if is_intact(&receipt, &packages) {
            return Ok(packages);
        }
        ensure!(!options.offline, NotFetched { title: self.title, alternative: self.alternative });
        let _lock = folder::lock(&home).context(folder::UNWRITABLE_CACHE)?;
        if !is_intact(&receipt, &packages) {
            self.fetch(&home, &packages)
                .with_context(|| format!("cannot fetch {}; {}", self.title, self.alternative))?;
            let files = folder::files(&packages)?.into_par_iter().map(|file| Fingerprint::of(&packages, &file));
            store(&receipt, &files.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(packages)
    }

    fn fetch(&self, home: &Path, packages: &Path) -> Result<()> {
        let pins = self.requirements.split_whitespace().filter(|word| word.contains("==")).join(", ");
        eprintln!("Fetching {} with pip into {}: {pins}", self.title, home.display());

        // The pip of a killed run may still be writing, so each attempt has a folder of its own.
        let attempts = home.join("attempts");
        folder::remove(&attempts).ok();
        fs_err::create_dir_all(&attempts)?;
        let attempt = tempfile::tempdir_in(&attempts)?;
        fs_err::write(attempt.path().join("requirements.txt"), self.requirements)?;
        let mut pip = pip()?;
        pip.args(["install", "--quiet", "--disable-pip-version-check", "--no-input", "--no-user"])
            .args(["--no-compile", "--no-deps", "--only-binary=:all:", "--require-hashes"])
            .args(["--requirement=requirements.txt", "--target=packages"])
            .env("PIP_REQUIRE_VIRTUALENV", "false")
            .env("TMPDIR", attempt.path())
            .current_dir(attempt.path());
        let pip = process::output(&mut pip)?;
        ensure!(pip.status.success(), "pip failed ({}):\n{}", pip.status, String::from_utf8_lossy(&pip.stderr).trim());
        let fetched = attempt.path().join("packages");
        self.links.iter().try_for_each(|(link, target)| symlink(target, fetched.join(link)))?;
        folder::remove(packages)?;
        Ok(fs_err::rename(fetched, packages)?)
    }
}

fn pip() -> Result<Command> {
    let python = ["python3", "python"].into_iter().find_map(locate);
    let mut command = Command::new(python.context("there is no python3 on PATH; install Python with pip")?);
    command.args(["-m", "pip"]);
    Ok(command)
}

/// Whether anything could be fetched.
pub fn check_pip() -> Result<()> {
    ensure!(pip()?.arg("--version").output()?.status.success(), "python3 has no pip to fetch it with; install pip");
    Ok(())
}

/// Removes all wheels from a cache.
pub(crate) fn remove_fetched(cache: &Path) -> Result<()> {
    Ok(folder::keyed_children(&cache.join(TOOLS))?.iter().try_for_each(|home| folder::remove(home))?)
}

fn is_intact(receipt: &Path, packages: &Path) -> bool {
    recall(receipt, packages, |files| files).is_some()
}
