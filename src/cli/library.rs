//! The registry that a command runs or questions: built from the selection, or built earlier.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use tilegen::{Registry, verify::Session};
use tilegen_generator::{
    Request, bad_input,
    compile::{self, Scratch},
    input,
};
use tilegen_manifest::{Kernel, Manifest, Operation};

use super::{compile_flags::CompileArgs, selection::Selection};

#[derive(Debug, Args)]
pub struct LibraryArgs {
    /// Use the output folder of an earlier `build`, and compile nothing; the selection narrows its kernels
    #[arg(long, value_name = "DIR", help_heading = "Selection")]
    pub library: Option<PathBuf>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub compile: CompileArgs,
}

pub struct Library {
    pub manifest: Manifest,
    pub path: PathBuf,
    /// Holds the files of a library that only this run needs.
    _scratch: Option<Scratch>,
}

impl LibraryArgs {
    pub fn request(&self) -> Result<Request> {
        let mut request = self.selection.request_for(&self.compile.options().toolchain)?;
        // These commands tell of each row in their own results.
        request.allow_unserved = true;
        let convolutions = [Operation::Conv2d, Operation::Conv3d];
        if request.operations.is_empty() {
            request.operations = convolutions.to_vec();
        }
        request.operations.retain(|operation| convolutions.contains(operation));
        if request.operations.is_empty() {
            return Err(bad_input!("the registry runs convolutions only; add conv2d or conv3d to --operations"));
        }
        Ok(request)
    }

    /// The library, with a manifest of those of its kernels that are selected. It is built in `out` unless it is given.
    pub fn open(&self, request: &Request, out: &Path) -> Result<Library> {
        self.given_or(request, |manifest| self.build(manifest, out))
    }

    /// As [`Self::open`], but no kernel is compiled: unless it is given, the library can only take, rank and select.
    pub fn rules(&self, request: &Request) -> Result<Library> {
        self.given_or(request, |manifest| {
            let scratch = self.scratch()?;
            let path = compile::build_rules(&manifest, &scratch.path, &self.compile.options())?;
            Ok(Library { manifest, path, _scratch: Some(scratch) })
        })
    }

    fn given_or(&self, request: &Request, build: impl FnOnce(Manifest) -> Result<Library>) -> Result<Library> {
        let mut library = match &self.library {
            Some(folder) => Library::read(folder, request)?,
            None => build(request.manifest()?)?,
        };
        library.manifest.kernels.retain(|kernel| kernel.takes.is_some());
        if library.manifest.kernels.is_empty() {
            return Err(bad_input!("the selection holds no kernel that the registry runs; it runs convolutions only"));
        }
        Ok(library)
    }

    pub fn build(&self, mut manifest: Manifest, out: &Path) -> Result<Library> {
        let path = compile::build(&mut manifest, out, &self.compile.options())?.shared_library;
        Ok(Library { manifest, path, _scratch: None })
    }

    /// As [`Self::build`], for this run alone.
    pub fn build_in_scratch(&self, manifest: Manifest) -> Result<Library> {
        let scratch = self.scratch()?;
        let library = self.build(manifest, &scratch.path)?;
        Ok(Library { _scratch: Some(scratch), ..library })
    }

    fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.compile.options().toolchain.cache_dir()?)
    }
}

impl Library {
    fn read(folder: &Path, request: &Request) -> Result<Self> {
        let mut manifest = input::read_manifest(&folder.join("manifest.json")).context("--library")?;
        let path = compile::shared_library(&manifest, folder);
        if !path.is_file() {
            return Err(bad_input!("--library: there is no {}; run `tilegen build` first", path.display()));
        }
        let (include, exclude) = request.filters()?;
        let scope = request.scope();
        manifest.kernels.retain(|kernel: &Kernel| {
            include.first_match(&kernel.name).is_some()
                && exclude.first_match(&kernel.name).is_none()
                && scope.operations.contains(&kernel.operation)
                && kernel.conv_kind.is_some_and(|conv_kind| scope.conv_kinds.contains(&conv_kind))
                && (request.backends.is_empty() || request.backends.contains(&kernel.backend()))
        });
        Ok(Self { manifest, path, _scratch: None })
    }

    pub fn registry(&self) -> Result<Registry> {
        // SAFETY: tilegen has just built it, or the user has named it as one that tilegen built.
        Ok(unsafe { Registry::open(&self.path) }?)
    }

    /// Starts running its kernels on the GPU.
    pub fn session(&self, timeout_seconds: u64) -> Result<Session> {
        let mut command = Command::new(std::env::current_exe().context("cannot find tilegen's own path")?);
        command.args(["worker", "--"]).arg(&self.path);
        Session::start(command, Duration::from_secs(timeout_seconds))
    }
}
