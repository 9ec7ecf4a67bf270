//! The flags of generator.py that say what to write for CUTLASS's own build.

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use clap::{ArgAction, Args, builder::BoolishValueParser};
use tilegen_generator::{bad_input, catalog::cutlass::releases, input::list_items, render::library, toolchain};
use tilegen_manifest::{Arch, Backend};

use super::selection::Selection;

/// What generator.py assumes without `--architectures`.
const DEFAULT_ARCHITECTURES: &str = "53,60,61,70,75,80,90,100";

#[derive(Debug, Args)]
#[command(next_help_heading = "In place of CUTLASS's generator.py")]
pub struct DropIn {
    /// `library` writes generated/ for CUTLASS's own CMake build, and nothing in --out
    #[arg(long, value_name = "TARGET")]
    generator_target: Option<String>,
    /// The folder to put generated/ in; implies `--generator-target library` [default: .]
    #[arg(long, value_name = "DIR")]
    curr_build_dir: Option<OsString>,
    /// Also write the selected names to this file
    #[arg(long, value_name = "FILE")]
    selected_kernel_list: Option<OsString>,
    /// Have CMake compile each kernel only for the architectures that it is made for
    #[arg(long)]
    disable_full_archs_compilation: bool,
    /// `false` adds the kernels of every architecture up to 90a
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true, value_parser = BoolishValueParser::new())]
    filter_by_cc: bool,
    /// The generator.py that was called.
    #[arg(long, hide = true)]
    as_generator_py: Option<PathBuf>,
    /// These change nothing that generator.py writes.
    #[arg(long = "build-dir", aliases = ["interface-dir", "log-level"], hide = true)]
    _ignored: Vec<OsString>,
    #[arg(long = "disable-cutlass-package-imports", hide = true)]
    _no_imports: bool,
    #[arg(
        long = "heuristics-problems-file",
        aliases = ["heuristics-testlist-file", "heuristics-gpu", "heuristics-configs-per-problem"],
        hide = true
    )]
    heuristics: Vec<OsString>,
    #[arg(long, hide = true)]
    heuristics_restrict_kernels: bool,
}

impl DropIn {
    /// Whether any flag asks for CUTLASS's library instead of tilegen's own output.
    pub fn is_asked_for(&self) -> Result<bool> {
        if self.heuristics_restrict_kernels || self.heuristics.iter().any(|value| !value.is_empty()) {
            return Err(bad_input!(
                "the --heuristics-* flags are not supported; run generator.py for matmul heuristics, or select with --kernels"
            ));
        }
        let mut targets = self.generator_target.iter().flat_map(|list| list_items(list));
        if let Some(target) = targets.find(|target| !target.eq_ignore_ascii_case("library")) {
            return Err(bad_input!(
                "--generator-target {target} is not supported; the one target is `library`, and test lists need generator.py"
            ));
        }
        Ok(self.as_generator_py.is_some()
            || self.generator_target.is_some()
            || self.curr_build_dir.is_some()
            || self.selected_kernel_list.is_some()
            || self.disable_full_archs_compilation
            || !self.filter_by_cc)
    }

    pub fn run(&self, selection: Selection, mut toolchain: toolchain::Options) -> Result<()> {
        if let Some(script) = &self.as_generator_py {
            // It is python/cutlass_library/generator.py of the checkout that is being built.
            let root = script.with_file_name("../..");
            toolchain.cutlass = toolchain.cutlass.or(releases::of_checkout(&root).map(|_| root));
        }
        let mut request = selection.or_architectures(DEFAULT_ARCHITECTURES).request_for(&toolchain)?;
        if !request.problems.is_empty() || request.backends.iter().any(|&backend| backend != Backend::Cutlass) {
            return Err(bad_input!(
                "CUTLASS's library holds only `cutlass` kernels; leave out --problems and --backend"
            ));
        }
        if !self.filter_by_cc {
            request.architectures.extend(Arch::known().filter(|arch| arch.version <= 90));
        }
        request.backends = vec![Backend::Cutlass];
        let listing = request.listing()?;
        let is_older = |root: &PathBuf| releases::of_checkout(root) < listing.outline().cutlass_version;
        if let Some(root) = toolchain.own_cutlass().filter(is_older) {
            listing.each_batch(&mut |kernels| releases::check_headers(&root, kernels))?;
        }
        let folder = PathBuf::from(self.curr_build_dir.clone().unwrap_or_default()).join("generated");
        library::write(&*listing, &folder, self.disable_full_archs_compilation)?;
        if let Some(path) = self.selected_kernel_list.as_ref().filter(|path| !path.is_empty()) {
            library::write_names(&*listing, path.as_ref())?;
        }
        eprintln!("{} in {}", tilegen_generator::counted(listing.count(), "kernel"), folder.display());
        Ok(())
    }
}
