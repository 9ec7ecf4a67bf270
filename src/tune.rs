//! Finds the fastest kernel that is right for a problem.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use tilegen_generator::problems::NamedProblem;
use tilegen_manifest::{Backend, Problem, products_per_cycle};

use crate::{
    Kernel,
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

/// Of kernels in the cost model's order, every native one and the first `cutlass` CUTLASS ones.
pub fn candidates(ranked: impl Iterator<Item = Kernel>, cutlass: usize) -> Vec<String> {
    let mut seen = 0;
    let wanted = ranked.filter(|kernel| {
        seen += usize::from(kernel.backend() == Backend::Cutlass);
        seen <= cutlass || kernel.backend() != Backend::Cutlass
    });
    wanted.map(|kernel| kernel.name().to_owned()).collect()
}

/// Verifies and times `kernels`, which are in the cost model's order.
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
