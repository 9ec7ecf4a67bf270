//! The native kernels of a scope. Planning them takes far longer than offering them, so it is done once.

use std::{collections::HashMap, sync::OnceLock};

use itertools::Itertools;
use rayon::prelude::*;
use tilegen_manifest::{Arch, Problem};

use super::{
    RowPlan, built_in, built_in_grouped,
    candidate::{Candidate, Coverage},
    for_row,
    generation::Generation,
    grouped,
};
use crate::catalog::{Scope, Sink};

/// The rows that are planned at a time, on all cores.
const BATCH: usize = 1024;

#[derive(Default)]
pub struct Catalogue {
    sections: Vec<Section>,
    /// For each of the scope's problems, its place among the distinct ones.
    layers: Vec<usize>,
}

/// The kernels of one generation.
struct Section {
    generation: Generation,
    architectures: Vec<Arch>,
    /// Each name once.
    planned: Vec<(String, Candidate)>,
    /// For each distinct problem, the places among those of an untuned build's kernel and of its fallback.
    untuned: Vec<[Option<u32>; 2]>,
    /// The built-in grouped kernels. Their names need no planning, so one is planned only if it is wanted.
    deferred: Vec<(String, Problem, OnceLock<Box<Candidate>>)>,
}

impl Catalogue {
    pub fn new(scope: &Scope) -> Self {
        let served = scope.architectures.iter().filter_map(|&architecture| Generation::serving(architecture));
        let generations = served.unique().into_group_map().into_iter().sorted_by_key(|(it, _)| it.version);
        let (mut distinct, mut places) = (Vec::new(), HashMap::with_capacity(scope.problems.len()));
        let place = |layer| {
            *places.entry(layer).or_insert_with(|| {
                distinct.push(layer);
                distinct.len() - 1
            })
        };
        let layers = scope.problems.iter().map(|row| &row.problem).map(place).collect();
        let section = |(generation, architectures)| Section::new(scope, &distinct, generation, architectures);
        Self { sections: generations.collect_vec().into_par_iter().map(section).collect(), layers }
    }

    pub fn offer_all(&self, sink: &mut dyn Sink) {
        for section @ &Section { generation, ref architectures, .. } in &self.sections {
            (0..section.planned.len()).for_each(|place| section.offer(place, sink));
            for (name, layer, candidate) in &section.deferred {
                let plan = || grouped::built_in(generation, layer).into();
                sink.offer(name, &|| candidate.get_or_init(plan).kernel(generation, architectures));
            }
        }
    }

    /// Offers what an untuned build has for one of the scope's problems, the likeliest first.
    pub fn offer_untuned(&self, problem: usize, sink: &mut dyn Sink) {
        for section in &self.sections {
            let places = section.untuned[self.layers[problem]].into_iter().flatten();
            places.for_each(|place| section.offer(place as usize, sink));
        }
    }
}

impl Section {
    fn new(scope: &Scope, layers: &[&Problem], generation: Generation, architectures: Vec<Arch>) -> Self {
        let is_wanted = |coverage: &Coverage| {
            scope.conv_kinds.contains(&coverage.conv_kind) && coverage.is_among(&scope.operations)
        };
        let (mut places, mut candidates, mut untuned) = (HashMap::new(), Vec::new(), Vec::new());
        let mut add = |candidate: Candidate| {
            is_wanted(&candidate.coverage).then(|| {
                *places.entry(candidate.coverage.kernel_name(generation)).or_insert_with(|| {
                    candidates.push((String::new(), candidate));
                    candidates.len() as u32 - 1
                })
            })
        };
        for layers in layers.chunks(BATCH) {
            let plans: Vec<_> = layers.par_iter().map(|layer| for_row(generation, layer, scope.full)).collect();
            for RowPlan { likeliest, others, fallback } in plans {
                let first = likeliest.and_then(&mut add);
                others.into_iter().for_each(|candidate| _ = add(candidate));
                untuned.push([first, fallback.and_then(&mut add)]);
            }
        }
        if scope.full || scope.problems.is_empty() {
            built_in(generation, scope).for_each(|candidate| _ = add(candidate));
        }
        places.into_iter().for_each(|(name, place)| candidates[place as usize].0 = name);
        let deferred = built_in_grouped(scope).filter_map(|layer| {
            let coverage = grouped::built_in_coverage(&layer);
            is_wanted(&coverage).then(|| (coverage.kernel_name(generation), layer, OnceLock::new()))
        });
        Self { generation, architectures, planned: candidates, untuned, deferred: deferred.collect() }
    }

    fn offer(&self, place: usize, sink: &mut dyn Sink) {
        let (name, candidate) = &self.planned[place];
        sink.offer(name, &|| candidate.kernel(self.generation, &self.architectures));
    }
}
