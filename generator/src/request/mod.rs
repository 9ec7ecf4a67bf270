//! What the user asks for.

pub mod filter;
mod library_name;
pub mod problems;
pub mod tuning;

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use strum::VariantArray;
use tilegen_manifest::{Arch, Backend, ConvKind, Operation, cutlass::Release};

use self::{filter::Filter, problems::NamedProblem};
use crate::catalog::{
    Level, Scope,
    cutlass::{UserFamily, releases},
};

/// A selection of kernels. The default is each backend's default set for SM80 and SM90a.
#[derive(Clone, Debug)]
pub struct Request {
    /// A list of items, each `all` or substrings joined by `*`. Empty for the default set.
    pub kernels: String,
    /// A list like `kernels`, of names to leave out.
    pub exclude_kernels: String,
    /// One regular expression a line; overrides `kernels`.
    pub filter_file: Option<PathBuf>,
    /// The rows to select kernels for. Without a filter, nothing else is selected.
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
    /// Whether empty `backends` always search `native` alone. Unlike naming it, that keeps tuned CUTLASS winners.
    pub native_by_default: bool,
    /// Major, minor and patch.
    pub cuda_version: [u32; 3],
    /// The release whose catalogue is searched, or else the nearest that has one.
    pub cutlass_version: Release,
    pub instantiation_level: Level,
    /// The library's name and the prefix of its symbols.
    pub name: String,
    /// Whether selecting nothing is allowed.
    pub allow_empty: bool,
    /// Whether a row that no selected kernel takes is a warning, and not an error.
    pub allow_unserved: bool,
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
            native_by_default: false,
            cuda_version: crate::toolchain::PINNED_CUDA_VERSION,
            cutlass_version: releases::PINNED,
            instantiation_level: Level::Default,
            name: "tilegen_kernels".to_owned(),
            allow_empty: false,
            allow_unserved: false,
        }
    }
}

impl Request {
    pub(crate) fn check_name(&self) -> Result<()> {
        library_name::check(&self.name)
    }

    /// Whether the selection is the kernels for the rows of `problems`, and nothing else.
    pub fn is_for_rows_alone(&self) -> bool {
        !self.problems.is_empty() && !self.is_filtered()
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

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            architectures: self.sorted_architectures(),
            cuda_version: self.cuda_version,
            cutlass_version: releases::nearest(self.cutlass_version),
            operations: chosen_or(&self.operations, Operation::VARIANTS),
            conv_kinds: chosen_or(&self.conv_kinds, ConvKind::VARIANTS),
            full: self.is_filtered(),
            instantiation_level: self.instantiation_level,
            problems: &self.problems,
            families: &self.families,
        }
    }

    pub fn sorted_architectures(&self) -> Vec<Arch> {
        chosen_or(&self.architectures, &[])
    }

    pub fn searched_backends(&self) -> Vec<Backend> {
        let usual = [Backend::Native, Backend::Cutlass];
        chosen_or(&self.backends, if self.native_by_default || self.is_for_rows_alone() { &usual[..1] } else { &usual })
    }
}

fn chosen_or<T: Copy + Ord>(chosen: &[T], default: &[T]) -> Vec<T> {
    if chosen.is_empty() { default } else { chosen }.iter().copied().sorted().dedup().collect()
}
