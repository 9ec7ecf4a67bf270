//! A manifest that need not be in memory all at once.
//!
//! Making a kernel from its tables takes a small part of the time that rendering it does. So a large selection keeps a
//! few bytes a kernel, and makes the kernels again, a batch at a time, for each file that needs them.

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use tilegen_manifest::{Backend, Kernel, Manifest};

use super::Selection;
use crate::{catalog::cutlass::Sharing, request::Request};

/// Up to this many kernels are held at once.
pub(super) const HELD_KERNELS: usize = 1024;

/// Unless that would take more walks of the catalogue than this.
const MAX_WALKS: usize = 8;

/// Rendering a batch takes several times the memory of its kernels.
const BATCH: usize = 128;

type VisitBatch<'a> = &'a mut dyn FnMut(&[Kernel]) -> Result<()>;
type VisitUnit<'a> = &'a (dyn Fn(&[&Kernel]) -> Result<()> + Sync);

/// What rendering needs of a manifest.
pub trait Listing: Sync {
    /// The manifest, but perhaps with only one of the kernels of each CUTLASS source file.
    fn outline(&self) -> &Manifest;

    fn count(&self) -> usize;

    /// Visits all kernels in order, a few at a time.
    fn each_batch(&self, visit: VisitBatch) -> Result<()>;

    /// Visits the kernels of each CUTLASS source file, on several threads.
    fn each_unit(&self, visit: VisitUnit) -> Result<()>;
}

impl Listing for Manifest {
    fn outline(&self) -> &Manifest {
        self
    }

    fn count(&self) -> usize {
        self.kernels.len()
    }

    fn each_batch(&self, visit: VisitBatch) -> Result<()> {
        self.kernels.chunks(BATCH).try_for_each(visit)
    }

    fn each_unit(&self, visit: VisitUnit) -> Result<()> {
        units_among(&self.kernels, visit)
    }
}

fn units_among(kernels: &[Kernel], visit: VisitUnit) -> Result<()> {
    let shared = kernels.iter().filter(|kernel| kernel.backend() == Backend::Cutlass);
    shared.into_group_map_by(|kernel| &kernel.source).into_par_iter().try_for_each(|(_, unit)| visit(&unit))
}

/// A selection whose kernels are made whenever they are needed.
pub(super) struct Streamed<'a> {
    request: &'a Request,
    selected: Selection,
    /// The CUTLASS source files, and each kernel's place among them.
    sources: Vec<String>,
    units: Vec<Option<u32>>,
    outline: Manifest,
}

impl<'a> Streamed<'a> {
    pub fn new(request: &'a Request, mut selected: Selection) -> Self {
        let mut sharing = Sharing::default();
        selected.replay(&mut |index, kernel| sharing.add(index, &kernel()));
        let (mut sources, mut units) = (Vec::new(), vec![None; selected.count()]);
        let mut in_outline = vec![true; selected.count()];
        for ((source, members), unit) in sharing.units().into_iter().zip(0..) {
            for &index in &members {
                (units[index], in_outline[index]) = (Some(unit), index == members[0]);
            }
            sources.push(source);
        }
        let (outline, problems) = (request.manifest_of(Vec::new(), Vec::new()), std::mem::take(&mut selected.rows));
        let mut streamed = Self { request, selected, sources, units, outline };
        let kernels = streamed.kernels_where(|index| in_outline[index]);
        streamed.outline = Manifest { problems, ..request.manifest_around(kernels, Vec::new()) };
        streamed
    }

    fn complete(&self, index: usize, mut kernel: Kernel) -> Kernel {
        kernel.symbol = self.request.symbol(&kernel);
        if let Some(unit) = self.units[index] {
            kernel.source.clone_from(&self.sources[unit as usize]);
        }
        kernel
    }

    fn kernels_where(&self, is_needed: impl Fn(usize) -> bool) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        self.selected.replay(&mut |index, kernel| {
            kernels.extend(is_needed(index).then(|| self.complete(index, kernel())));
        });
        kernels
    }
}

impl Listing for Streamed<'_> {
    fn outline(&self) -> &Manifest {
        &self.outline
    }

    fn count(&self) -> usize {
        self.selected.count()
    }

    fn each_batch(&self, visit: VisitBatch) -> Result<()> {
        let (mut batch, mut result) = (Vec::new(), Ok(()));
        self.selected.replay(&mut |index, kernel| {
            if result.is_ok() {
                batch.push(self.complete(index, kernel()));
                if batch.len() == BATCH || index + 1 == self.count() {
                    result = visit(&batch);
                    batch.clear();
                }
            }
        });
        result
    }

    fn each_unit(&self, visit: VisitUnit) -> Result<()> {
        let walks = self.count().div_ceil(HELD_KERNELS).min(MAX_WALKS) as u32;
        (0..walks).try_for_each(|walk| {
            units_among(&self.kernels_where(|index| self.units[index].is_some_and(|unit| unit % walks == walk)), visit)
        })
    }
}
