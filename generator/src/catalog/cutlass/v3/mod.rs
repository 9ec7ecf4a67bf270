//! The instances of CUTLASS's 3.x API, whose names start with `cutlass3x_`.
//!
//! Each architecture's file has a table that it turns into [`family::Family`] values, and `expand` does the rest.

mod conv;
mod expand;
mod family;
mod levels;
mod names;
mod sm100;
mod sm120;
mod sm90;

use tilegen_manifest::{Features, Operation};

use crate::catalog::{Scope, Sink, cutlass::releases::RUBIN};

pub fn enumerate(scope: &Scope, sink: &mut dyn Sink) {
    let out = &mut expand::Expander::new(scope, sink);
    let gemm = scope.operations.contains(&Operation::Gemm);
    conv::enumerate_sm90(out);
    if gemm {
        sm90::enumerate(out);
    }
    // Blackwell's kernels are made only for a request that names a Blackwell target with its `a` or `f`.
    let is_blackwell = |version| version >= 100 && (version != 107 || scope.cutlass_version >= RUBIN);
    if scope.architectures.iter().any(|arch| is_blackwell(arch.version) && arch.features != Features::Portable) {
        conv::enumerate_sm100(out);
        if gemm {
            sm100::enumerate(out);
            sm120::enumerate(out);
        }
    }
}
