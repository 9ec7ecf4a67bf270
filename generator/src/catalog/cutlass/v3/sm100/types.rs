//! The lists of input and output types that several rows have.

use itertools::iproduct;
use tilegen_manifest::DataType::{self, *};

use super::row::Context;
use crate::catalog::cutlass::v3::family::{Inputs, Kind::GroupedGemm, Output};

/// The outputs that SM120's block-scaled families have too.
pub const MX_OUTPUTS: &[Output] = &[
    Output::new(Void, F32),
    Output::new(Void, E5m2),
    Output::new(F16, E5m2).scaled_every(32),
    Output::new(F16, E3m2).scaled_every(32),
];

pub const FP4_OUTPUTS: &[Output] = &[
    Output::new(Void, F32),
    Output::new(Void, E5m2),
    Output::new(F16, E5m2),
    Output::new(Void, E2m1).scaled_every(16),
    Output::new(Void, E2m1).scaled_every(32),
    Output::new(F16, E2m1).scaled_every(16),
    Output::new(F16, E2m1).scaled_every(32),
];

pub const MX_TYPES: &[DataType] = &[E4m3, E5m2, E3m2, E2m3, E2m1];

pub fn outputs(types: &[(DataType, DataType)]) -> Vec<Output> {
    types.iter().map(|&(c, d)| Output::new(c, d)).collect()
}

pub fn wide_outputs(_: Inputs) -> Vec<Output> {
    [F16, Bf16, F32].into_iter().flat_map(|d| [Output::new(d, d), Output::new(Void, d)]).collect()
}

pub fn fp8_outputs(inputs: Inputs) -> Vec<Output> {
    let narrowed = iproduct!([F16, Bf16, Void], [E4m3, E5m2]).map(|(c, d)| Output::new(c, d));
    wide_outputs(inputs).into_iter().chain(narrowed).collect()
}

pub fn half_inputs(_: &Context) -> Vec<Inputs> {
    vec![Inputs::new(F16, F16, F16), Inputs::new(F16, F16, F32), Inputs::new(Bf16, Bf16, F32)]
}

/// `f8`, `f6` and `f4` leave the format to run time, which grouped kernels cannot.
pub fn run_time_fp8(context: &Context) -> Vec<Inputs> {
    Inputs::pairs(if context.kind == GroupedGemm { &[] } else { &[F8] }).collect()
}

pub fn fp8_pairs(context: &Context) -> Vec<Inputs> {
    Inputs::pairs(&[E4m3, E5m2]).filter(|inputs| context.variety >= 2 || [inputs.a, inputs.b] != [E5m2; 2]).collect()
}

pub fn fp8_inputs(context: &Context) -> Vec<Inputs> {
    [run_time_fp8(context), fp8_pairs(context)].concat()
}

pub fn mx_inputs(context: &Context) -> Vec<Inputs> {
    let run_time: &[DataType] = match context.kind {
        GroupedGemm => &[],
        _ if context.variety >= 2 => &[F8, F6, F4],
        _ => &[F6, F4],
    };
    Inputs::pairs(run_time).chain(Inputs::pairs(MX_TYPES)).map(|inputs| inputs.block_scaled(Ue8m0)).collect()
}

/// Each of `types` times itself, under each type of scale factor.
pub fn scaled_squares(types: &[DataType], factors: &[DataType]) -> Vec<Inputs> {
    iproduct!(types, factors).map(|(&ab, &factor)| Inputs::new(ab, ab, F32).block_scaled(factor)).collect()
}
