//! From a request to a manifest: which kernels are in it, and which of them serves each row of a problem file.

mod cost;
pub mod explain;
mod listing;
mod report;
mod rows;
mod takes;
mod tuned;
mod walk;

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Backend, Choice, Kernel, Manifest, Row, SCHEMA_VERSION};

pub(crate) use self::cost::Speed;
pub use self::{
    cost::{NATIVE_RANGE, is_in_native_range},
    listing::Listing,
    takes::takes,
};
use self::{
    listing::{HELD_KERNELS, Streamed},
    rows::Gap,
    walk::Walk,
};
use crate::{
    bad_input,
    catalog::cutlass::{releases, share_units},
    request::{Request, filter::Filter},
};

/// Far more than anyone could compile. Listing names has no limit.
const MAX_KERNELS: usize = 1_000_000;

/// What a request's filters and problems select.
struct Selection<'a> {
    include: Filter,
    walk: Walk<'a>,
    /// The CUTLASS kernels that were picked for the rows, and not by a filter.
    picked: Vec<Kernel>,
    rows: Vec<Row>,
    gaps: Vec<Gap>,
}

impl<'a> Selection<'a> {
    /// Visits each selected name.
    fn of(request: &'a Request, visit: &mut dyn FnMut(&str)) -> Result<Self> {
        let filters = request.filters()?;
        let mut backends = request.searched_backends();
        backends.retain(|&backend| backend != Backend::Cutlass || !request.is_for_rows_alone());
        let walk = Walk::new(request.scope(), backends, &filters, visit);
        let rows::Served { rows, gaps, picked } = rows::serve(request, &filters, &walk);
        picked.iter().for_each(|kernel| visit(&kernel.name));
        Ok(Self { include: filters.0, walk, picked, rows, gaps })
    }

    /// As [`Self::of`], but with the errors and warnings that the user is owed.
    fn checked(request: &'a Request, visit: &mut dyn FnMut(&str)) -> Result<Self> {
        let selection = Self::of(request, visit)?;
        report::on_filters(request, &selection)?;
        report::on_rows(request, &selection.rows, &selection.gaps)?;
        Ok(selection)
    }

    fn count(&self) -> usize {
        self.walk.count + self.picked.len()
    }

    fn within_limit(self) -> Result<Self> {
        match self.count() {
            ..=MAX_KERNELS => Ok(self),
            count => Err(bad_input!(
                "{count} kernels are selected, and a manifest holds up to {MAX_KERNELS}; narrow --kernels"
            )),
        }
    }

    /// Visits each kernel's place in the selection, with a function that makes it.
    fn replay(&self, visit: &mut dyn FnMut(usize, &dyn Fn() -> Kernel)) {
        self.walk.replay(visit);
        self.picked.iter().zip(self.walk.count..).for_each(|(kernel, place)| visit(place, &|| kernel.clone()));
    }

    fn kernels(&self) -> Vec<Kernel> {
        let mut kernels = Vec::with_capacity(self.count());
        self.replay(&mut |_, kernel| kernels.push(kernel()));
        kernels
    }

    fn into_manifest(self, request: &Request) -> Manifest {
        let manifest = request.manifest_of(self.kernels(), Vec::new());
        Manifest { problems: self.rows, ..manifest }
    }
}

impl Request {
    /// Enumerates and filters. Warnings go to stderr.
    pub fn manifest(&self) -> Result<Manifest> {
        self.check_name()?;
        match &self.tuning {
            Some(path) => tuned::manifest(self, path),
            None => Ok(Selection::checked(self, &mut |_| {})?.within_limit()?.into_manifest(self)),
        }
    }

    /// The same kernels as [`Self::manifest`], in little memory however many they are.
    pub fn listing(&self) -> Result<Box<dyn Listing + '_>> {
        if self.tuning.is_some() {
            return Ok(Box::new(self.manifest()?));
        }
        self.check_name()?;
        let selection = Selection::checked(self, &mut |_| {})?.within_limit()?;
        // Only CUTLASS's kernels are left out of a streamed listing's outline, and rows get few of those.
        Ok(match selection.count() <= HELD_KERNELS || self.is_for_rows_alone() {
            true => Box::new(selection.into_manifest(self)),
            false => Box::new(Streamed::new(self, selection)),
        })
    }

    /// Visits the names that [`Self::manifest`] would hold, in its order, without making the kernels.
    pub fn each_name(&self, mut visit: impl FnMut(&str)) -> Result<()> {
        if self.tuning.is_some() {
            return self.manifest().map(|manifest| manifest.kernels.iter().for_each(|kernel| visit(&kernel.name)));
        }
        Selection::checked(self, &mut visit).map(drop)
    }

    /// A manifest of just these kernels, to which it gives their symbols and source files.
    pub fn manifest_of(&self, mut kernels: Vec<Kernel>, choices: Vec<Choice>) -> Manifest {
        kernels.iter_mut().for_each(|kernel| kernel.symbol = self.symbol(kernel));
        share_units(&mut kernels);
        self.manifest_around(kernels, choices)
    }

    fn symbol(&self, kernel: &Kernel) -> String {
        // The reference kernels are one function, which reads the types from the problem.
        let function = if kernel.backend() == Backend::Reference { "reference" } else { &kernel.name };
        [&self.name, "_", function].concat()
    }

    /// A manifest of kernels that have their symbols and source files.
    fn manifest_around(&self, kernels: Vec<Kernel>, choices: Vec<Choice>) -> Manifest {
        let has = |backend| kernels.iter().any(|kernel| kernel.backend() == backend);
        Manifest {
            schema_version: SCHEMA_VERSION,
            name: self.name.clone(),
            cuda_version: self.cuda_version.iter().join("."),
            cutlass_version: has(Backend::Cutlass).then(|| releases::nearest(self.cutlass_version)),
            architectures: self.sorted_architectures(),
            native_parameters: has(Backend::Native).then(crate::abi::native_parameters),
            choices,
            problems: Vec::new(),
            kernels,
        }
    }
}

/// Of a kernel that `select` may pick, which no reference kernel is.
fn backend_of(name: &str) -> Backend {
    if name.starts_with("cutlass") { Backend::Cutlass } else { Backend::Native }
}
