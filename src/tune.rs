//! Finds the fastest kernel that is right for a problem.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use tilegen_generator::problems::NamedProblem;
use tilegen_manifest::{Backend, Problem, products_per_cycle};

use crate::{
    Kernel, Registry, Target,
    gpu::Properties,
    shape::Shape,
    verify::{Outcome, Session, Trial, plan},
};

/// A kernel with its time.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    pub kernel: String,
    pub microseconds: f64,
}

/// How a problem's candidates did.
#[derive(Debug, Serialize)]
pub struct Race {
    /// Those that passed, fastest first.
    pub timings: Vec<Timing>,
    /// Each kernel that gave a wrong result or faulted, with the reason.
    pub failures: Vec<(String, String)>,
    /// The cost model's first choice among those that passed.
    pub untuned: Option<Timing>,
    pub peak_microseconds: f64,
}

/// Of the selected kernels that take a problem, every native one and the `cutlass` likeliest of CUTLASS's. What an
/// untuned library picks comes first.
pub fn candidates(
    registry: Registry,
    problem: &Problem,
    target: Target,
    is_selected: impl Fn(&Kernel) -> bool,
    cutlass: usize,
) -> Vec<String> {
    let takers = |backend| {
        let own = registry.kernels().filter(move |kernel| kernel.backend() == backend).filter(&is_selected);
        own.filter(|kernel| kernel.takes(problem, target).is_ok())
    };
    let ranked = registry.select(problem, target).into_iter().chain(registry.ranked(problem, target));
    // Each step of the ranking asks every kernel, so it is left once CUTLASS's are found.
    let (wanted, mut found) = (takers(Backend::Cutlass).take(cutlass).count(), 0);
    let likeliest = ranked.unique_by(|kernel| kernel.name()).take_while(|kernel| {
        let (is_cutlass, has_room) = (kernel.backend() == Backend::Cutlass, found < wanted);
        found += usize::from(is_cutlass && is_selected(kernel));
        has_room || !is_cutlass
    });
    let all = likeliest.filter(&is_selected).chain(takers(Backend::Native));
    all.map(Kernel::name).unique().map(str::to_owned).collect()
}

/// Verifies and times `kernels`, of which the untuned choice is first.
pub fn race(session: &mut Session, row: &NamedProblem, kernels: Vec<String>) -> Result<Race> {
    let trial = Trial { timed: true, ..plan::trial(&row.name, row.problem, kernels, 0) };
    let (mut timings, mut failures) = (Vec::new(), Vec::new());
    for (outcome, kernel) in session.run(&trial)?.into_iter().zip(trial.kernels) {
        match outcome {
            Outcome::Passed { microseconds: Some(microseconds), .. } => timings.push(Timing { kernel, microseconds }),
            Outcome::Failed { reason } => failures.push((kernel, reason)),
            _ => {}
        }
    }
    Ok(Race {
        untuned: timings.first().cloned(),
        timings: timings.into_iter().sorted_by(|a, b| a.microseconds.total_cmp(&b.microseconds)).collect(),
        failures,
        peak_microseconds: peak_microseconds(&row.problem, &session.gpu),
    })
}

/// The time to move each tensor once or to multiply, whichever is longer, at the GPU's peak rates.
pub fn peak_microseconds(problem: &Problem, gpu: &Properties) -> f64 {
    let bytes: u64 = Shape::operands(problem).iter().map(Shape::bytes).sum();
    let sizes = [problem.n, problem.k, problem.c / problem.groups].into_iter().chain(problem.filter_size);
    let products: f64 = sizes.map(f64::from).chain(problem.output_size().map(|size| size as f64)).product();
    let per_cycle = products_per_cycle(gpu.model.architecture, problem.filter.element) * gpu.model.multiprocessors;
    f64::max(bytes as f64 / gpu.bytes_per_microsecond, products / f64::from(per_cycle) / gpu.cycles_per_microsecond)
}
