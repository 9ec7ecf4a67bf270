//! What the user asks for.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use strum::VariantArray;
use tilegen_manifest::{
    Arch, Backend, Choice, ConvKind, Kernel, Manifest, Operation, SCHEMA_VERSION, cutlass::Release,
};

use crate::{
    bad_input,
    catalog::{
        Level, Scope,
        cutlass::{UserFamily, releases},
    },
    filter::Filter,
    library_name,
    listing::{HELD_KERNELS, Listing, Streamed},
    problems::NamedProblem,
    select::{self, Selected},
    tuning,
};

/// Far more than anyone could compile. Listing names has no limit.
const MAX_KERNELS: usize = 1_000_000;

/// A selection of kernels. The default is each backend's default set for SM80 and SM90a.
#[derive(Clone, Debug)]
pub struct Request {
    /// A list of items, each `all` or substrings joined by `*`. Empty for the default set.
    pub kernels: String,
    /// A list like `kernels`, of names to leave out.
    pub exclude_kernels: String,
    /// One regular expression a line; overrides `kernels`.
    pub filter_file: Option<PathBuf>,
    /// Native kernels are fitted to these. Without a filter, nothing else is selected.
    pub problems: Vec<NamedProblem>,
    /// The user's own CUTLASS families, from [`crate::catalog::cutlass::read_families`].
    pub families: Vec<UserFamily>,
    /// A file of `tilegen tune`. Its winners are selected; without a filter or problems, nothing else is.
    pub tuning: Option<PathBuf>,
    pub architectures: Vec<Arch>,
    /// Empty for all.
    pub operations: Vec<Operation>,
    /// Empty for all.
    pub conv_kinds: Vec<ConvKind>,
    /// Empty for `native` and `cutlass`, or `native` alone if there are problems and no filter.
    pub backends: Vec<Backend>,
    /// Major, minor and patch.
    pub cuda_version: [u32; 3],
    /// The release whose catalogue is searched, or else the nearest that has one.
    pub cutlass_version: Release,
    pub instantiation_level: Level,
    /// The library's name and the prefix of its symbols.
    pub name: String,
    /// Whether selecting nothing is allowed.
    pub allow_empty: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            kernels: String::new(),
            exclude_kernels: String::new(),
            filter_file: None,
            problems: Vec::new(),
            families: Vec::new(),
            tuning: None,
            architectures: vec![Arch::portable(80), Arch::specific(90)],
            operations: Vec::new(),
            conv_kinds: Vec::new(),
            backends: Vec::new(),
            cuda_version: crate::toolchain::PINNED_CUDA_VERSION,
            cutlass_version: releases::PINNED,
            instantiation_level: Level::Default,
            name: "tilegen_kernels".to_owned(),
            allow_empty: false,
        }
    }
}

impl Request {
    /// Enumerates and filters. Warnings go to stderr.
    pub fn manifest(&self) -> Result<Manifest> {
        library_name::check(&self.name)?;
        let Some(path) = &self.tuning else { return Ok(self.manifest_of(self.selected_kernels()?, Vec::new())) };
        let (mut kernels, choices) = tuning::winners(self, path)?;
        if self.is_filtered() || !self.problems.is_empty() {
            kernels.extend(self.selected_kernels()?);
        }
        Ok(self.manifest_of(kernels.into_iter().unique_by(|kernel| kernel.name.clone()).collect(), choices))
    }

    /// The same kernels as [`Self::manifest`], in little memory however many they are.
    pub fn listing(&self) -> Result<Box<dyn Listing + '_>> {
        if self.tuning.is_some() {
            return Ok(Box::new(self.manifest()?));
        }
        library_name::check(&self.name)?;
        let selected = self.selected()?;
        Ok(if selected.count <= HELD_KERNELS {
            Box::new(self.manifest_of(selected.kernels(), Vec::new()))
        } else {
            Box::new(Streamed::new(self, selected))
        })
    }

    /// What the filters and problems select, apart from tuning.
    pub(crate) fn selected_kernels(&self) -> Result<Vec<Kernel>> {
        Ok(self.selected()?.kernels())
    }

    fn selected(&self) -> Result<Selected> {
        let selected = select::names(self, &mut |_| {})?;
        match selected.count {
            ..=MAX_KERNELS => Ok(selected),
            count => Err(bad_input!(
                "{count} kernels are selected, and a manifest holds up to {MAX_KERNELS}; narrow --kernels"
            )),
        }
    }

    /// A manifest of just these kernels, to which it gives their symbols and source files.
    pub fn manifest_of(&self, mut kernels: Vec<Kernel>, choices: Vec<Choice>) -> Manifest {
        kernels.iter_mut().for_each(|kernel| kernel.symbol = self.symbol(kernel));
        crate::catalog::cutlass::share_units(&mut kernels);
        self.manifest_around(kernels, choices)
    }

    pub(crate) fn symbol(&self, kernel: &Kernel) -> String {
        // The reference kernels are one function, which reads the types from the problem.
        let function = if kernel.backend() == Backend::Reference { "reference" } else { &kernel.name };
        [&self.name, "_", function].concat()
    }

    /// A manifest of kernels that have their symbols and source files.
    pub(crate) fn manifest_around(&self, kernels: Vec<Kernel>, choices: Vec<Choice>) -> Manifest {
        Manifest {
            schema_version: SCHEMA_VERSION,
            name: self.name.clone(),
            cuda_version: self.cuda_version.iter().join("."),
            cutlass_version: kernels
                .iter()
                .any(|kernel| kernel.backend() == Backend::Cutlass)
                .then(|| releases::nearest(self.cutlass_version)),
            architectures: self.scope().architectures,
            native_parameters: kernels
                .iter()
                .any(|kernel| kernel.backend() == Backend::Native)
                .then(crate::parameters::native),
            choices,
            kernels,
        }
    }

    /// Visits the names that [`Self::manifest`] would hold, in its order, without making the kernels.
    pub fn each_name(&self, mut visit: impl FnMut(&str)) -> Result<()> {
        if self.tuning.is_some() {
            return self.manifest().map(|manifest| manifest.kernels.iter().for_each(|kernel| visit(&kernel.name)));
        }
        select::names(self, &mut visit).map(drop)
    }

    /// Whether a filter searches whole families, and not just the default set.
    pub fn is_filtered(&self) -> bool {
        self.filter_file.is_some() || crate::input::list_items(&self.kernels).next().is_some()
    }

    /// The filter that selects, and the one that leaves out.
    pub fn filters(&self) -> Result<(Filter, Filter)> {
        let include = match &self.filter_file {
            Some(path) => Filter::from_file(path)?,
            None => Filter::from_list(if self.is_filtered() { &self.kernels } else { "all" })?,
        };
        Ok((include, Filter::from_list(&self.exclude_kernels)?))
    }

    pub fn scope(&self) -> Scope {
        Scope {
            architectures: self.architectures.iter().copied().sorted().dedup().collect(),
            cuda_version: self.cuda_version,
            cutlass_version: releases::nearest(self.cutlass_version),
            operations: chosen_or(&self.operations, Operation::VARIANTS),
            conv_kinds: chosen_or(&self.conv_kinds, ConvKind::VARIANTS),
            full: self.is_filtered(),
            instantiation_level: self.instantiation_level,
            problems: self.problems.iter().map(|row| row.problem).unique().collect(),
            families: self.families.clone(),
        }
    }

    pub fn searched_backends(&self) -> Vec<Backend> {
        let fitted_only = !self.problems.is_empty() && !self.is_filtered();
        chosen_or(&self.backends, if fitted_only { &[Backend::Native] } else { &[Backend::Native, Backend::Cutlass] })
    }
}

fn chosen_or<T: Copy + Ord>(chosen: &[T], default: &[T]) -> Vec<T> {
    if chosen.is_empty() { default } else { chosen }.iter().copied().sorted().dedup().collect()
}
