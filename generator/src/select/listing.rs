//! A manifest that need not be in memory all at once.
//!
//! Making a kernel from its tables takes a small part of the time that rendering it does. So a large selection keeps a
//! few bytes a kernel, and makes the kernels again, a batch at a time, for each file that needs them.

use std::{collections::HashMap, mem, sync::mpsc, thread};

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use tilegen_manifest::{Backend, Kernel, Manifest};

use super::Selection;
use crate::{catalog::cutlass::Sharing, request::Request};

/// Up to this many kernels are held at once.
pub(super) const HELD_KERNELS: usize = 1024;

/// So many source files are handed to a thread at a time, and so many such batches may wait.
const UNIT_BATCH: usize = 16;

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
        let shared = self.kernels.iter().filter(|kernel| kernel.backend() == Backend::Cutlass);
        shared.into_group_map_by(|kernel| &kernel.source).into_par_iter().try_for_each(|(_, unit)| visit(&unit))
    }
}

/// A selection whose kernels are made whenever they are needed.
pub(super) struct Streamed<'a> {
    request: &'a Request,
    selected: Selection<'a>,
    /// The CUTLASS source files with their numbers of kernels, and each kernel's place among them.
    sources: Vec<(String, usize)>,
    units: Vec<Option<u32>>,
    outline: Manifest,
}

impl<'a> Streamed<'a> {
    pub fn new(request: &'a Request, mut selected: Selection<'a>) -> Self {
        let mut sharing = Sharing::default();
        selected.replay(&mut |index, kernel| sharing.add(index, &kernel()));
        let (mut sources, mut units) = (Vec::new(), vec![None; selected.count()]);
        let mut in_outline = vec![true; selected.count()];
        for ((source, members), unit) in sharing.units().into_iter().zip(0..) {
            for &index in &members {
                (units[index], in_outline[index]) = (Some(unit), index == members[0]);
            }
            sources.push((source, members.len()));
        }
        let (outline, problems) = (request.manifest_of(Vec::new(), Vec::new()), mem::take(&mut selected.rows));
        let mut streamed = Self { request, selected, sources, units, outline };
        let mut kernels = Vec::new();
        streamed.selected.replay(&mut |index, kernel| {
            kernels.extend(in_outline[index].then(|| streamed.complete(index, kernel())));
        });
        streamed.outline = Manifest { problems, ..request.manifest_around(kernels, Vec::new()) };
        streamed
    }

    fn complete(&self, index: usize, mut kernel: Kernel) -> Kernel {
        kernel.symbol = self.request.symbol(&kernel);
        if let Some(unit) = self.units[index] {
            kernel.source.clone_from(&self.sources[unit as usize].0);
        }
        kernel
    }

    /// Gives each source file's kernels once the last has come. They lie close in the catalogue, so few wait.
    fn gather_units(&self, mut give: impl FnMut(Vec<Vec<Kernel>>)) {
        let (mut waiting, mut whole) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        self.selected.replay(&mut |index, kernel| {
            let Some(unit) = self.units[index] else { return };
            let size = self.sources[unit as usize].1;
            let kernels = waiting.entry(unit).or_insert_with(|| Vec::with_capacity(size));
            kernels.push(self.complete(index, kernel()));
            if kernels.len() == size {
                whole.extend(waiting.remove(&unit));
            }
            if whole.len() == UNIT_BATCH {
                give(mem::take(&mut whole));
            }
        });
        give(whole);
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
        let (sender, batches) = mpsc::sync_channel(UNIT_BATCH);
        thread::scope(|scope| {
            // Sending fails only after a visit has, whose error is the result.
            scope.spawn(move || self.gather_units(|batch| drop(sender.send(batch))));
            let units = batches.into_iter().par_bridge().flatten_iter();
            units.try_for_each(|unit| visit(&unit.iter().collect_vec()))
        })
    }
}
