//! SM100's GEMMs whose instructions apply no scale factors.

use tilegen_manifest::{
    DataType::*,
    cutlass::{
        Release,
        v3::{Mainloop, Store, Team},
    },
};

use crate::catalog::cutlass::v3::{
    family::{Inputs, Kind::*, Output, matrices::*},
    sm100::{row::*, rules::*, shapes::*, types::*},
};

pub const DENSE: Row =
    Row { reach: Reach::GenerationOrRubin, epilogues: &[Store::Tma, Store::Auto], rules: &[TALL_IS_AUTOMATIC], ..BASE };

const INT8: Row = Row {
    integer: true,
    inputs: |_| vec![Inputs::new(S8, S8, S32)],
    outputs: |_| {
        let sums = [S32, Void].map(|c| Output::new(c, S32).computed_in(S32));
        [sums, [S8, Void].map(|c| Output::new(c, S8))].concat()
    },
    instructions: INT8_INSTRUCTIONS,
    clusters: INT8_CLUSTERS,
    ..DENSE
};

const FP8: Row = Row {
    kinds: &[Gemm, GroupedGemm],
    level: 591,
    inputs: fp8_inputs,
    outputs: fp8_outputs,
    output_alignment: Some(8),
    instructions: FP8_INSTRUCTIONS,
    rules: &[TALL_IS_AUTOMATIC, NO_E5M2_FROM_E4M3, WHOLE_ROWS_OF_B, WHOLE_PAIR_STORES],
    ..DENSE
};

const BLOCKWISE: Row = Row {
    teams: &[Team::OneSm],
    reach: Reach::Only(100),
    level: 593,
    inputs: |context| if context.kind == GroupedGemm || context.variety >= 1 { fp8_pairs(context) } else { vec![] },
    outputs: wide_outputs,
    epilogues: &[Store::Tma],
    stream_k: false,
    blockwise: true,
    rules: &[],
    ..FP8
};

pub const SPARSE: Row = Row {
    kinds: &[SparseGemm],
    cuda: [12, 0],
    outputs: |inputs| outputs(&[(Void, inputs.a), (inputs.a, inputs.a)]),
    layouts: &[TNT],
    instructions: SPARSE_INSTRUCTIONS,
    clusters: SPARSE_CLUSTERS,
    ..BASE
};

/// Loads with `cp.async` take smaller alignments than the tensor memory accelerator, but no clusters.
const UNALIGNED: Row = Row {
    since: Release(4, 3, 0),
    teams: &[Team::OneSm],
    inputs: half_inputs,
    layouts: ANY_INPUTS,
    input_alignments: Some(|inputs| [64, 32].map(|bits| [bits / inputs.a.bits(); 2]).to_vec()),
    output_alignment: Some(1),
    instructions: HALF_INSTRUCTIONS,
    clusters: NO_CLUSTERS,
    mainloops: &[Mainloop::CpAsync],
    epilogues: &[Store::Direct],
    stream_k: false,
    ..BASE
};

pub const MOE: Row = Row {
    since: Release(4, 3, 0),
    kinds: &[MoeGemm],
    teams: &[Team::OneSm],
    cuda: [13, 0],
    inputs: half_inputs,
    outputs: |inputs| {
        [inputs.accumulator, Void].map(|c| Output::new(c, inputs.a).computed_in(inputs.accumulator)).into()
    },
    layouts: &[TNN],
    output_alignment: Some(8),
    instructions: HALF_INSTRUCTIONS,
    clusters: NO_CLUSTERS,
    mainloops: &[Mainloop::TmaAndCpAsync],
    stream_k: false,
    ..BASE
};

const COMPLEX: Row = Row {
    since: Release(4, 4, 0),
    cuda: [12, 0],
    inputs: |_| vec![Inputs::new(Cf32, Cf32, Cf32)],
    conjugates: &[[false, false], [true, false], [false, true], [true, true]],
    instructions: COMPLEX_INSTRUCTIONS,
    clusters: COMPLEX_CLUSTERS,
    epilogues: &[Store::Direct],
    ..BASE
};

pub const ROWS: &[Row] = &[
    Row {
        kinds: &[Gemm, GroupedGemm],
        inputs: half_inputs,
        instructions: HALF_INSTRUCTIONS,
        rules: &[TALL_IS_AUTOMATIC, WHOLE_PAIR_STORES],
        ..DENSE
    },
    DENSE,
    Row { teams: &[Team::OneSm], ..INT8 },
    Row { teams: &[Team::TwoSm], output_alignment: Some(4), ..INT8 },
    Row { teams: &[Team::OneSm], every_cluster: Some(Release(4, 3, 0)), ..FP8 },
    Row { teams: &[Team::TwoSm], ..FP8 },
    Row {
        reach: Reach::Generation,
        cuda: [12, 0],
        level: 590,
        inputs: other_narrow_pairs,
        outputs: |_| outputs(&[(F32, F32), (Void, F32), (Void, E5m2)]),
        layouts: &[TNT],
        instructions: FP8_INSTRUCTIONS,
        clusters: FEWER_CLUSTERS,
        rules: &[TALL_IS_AUTOMATIC, NO_E5M2_FROM_E4M3],
        ..DENSE
    },
    BLOCKWISE,
    Row { since: Release(4, 2, 1), epilogues: &[Store::Direct], ..BLOCKWISE },
    Row { since: Release(4, 3, 0), inputs: run_time_fp8, epilogues: &[Store::Tma, Store::Direct], ..BLOCKWISE },
    SPARSE,
    Row { inputs: |_| vec![Inputs::new(F16, F16, F32)], ..SPARSE },
    Row { integer: true, inputs: INT8.inputs, ..SPARSE },
    Row { inputs: run_time_fp8, outputs: |_| outputs(&[(Void, F16), (F16, E4m3)]), ..SPARSE },
    UNALIGNED,
    Row {
        level: 591,
        inputs: fp8_inputs,
        outputs: fp8_outputs,
        layouts: &[TNN],
        instructions: FP8_INSTRUCTIONS,
        rules: &[NO_E5M2_FROM_E4M3, WHOLE_DIRECT_STORES],
        ..UNALIGNED
    },
    MOE,
    Row {
        inputs: fp8_inputs,
        outputs: |_| outputs(&[(F16, F16), (F16, E4m3), (F16, E5m2), (Bf16, Bf16), (Bf16, E4m3)]),
        instructions: FP8_INSTRUCTIONS,
        rules: &[NO_E5M2_FROM_E4M3],
        ..MOE
    },
    COMPLEX,
    Row {
        reach: Reach::Only(100),
        outputs: |_| vec![Output::new(Cf32, Cf32).computed_in(Cf32)],
        layouts: &[NNN, NTN, TNN, TNT, TTN, NNT],
        conjugates: BASE.conjugates,
        depths: Some([8, 16]),
        clusters: FAST_F32_CLUSTERS,
        mainloops: &[Mainloop::FastF32],
        ..COMPLEX
    },
];

/// The pairs of narrow floats that the FP8 rows have not made already, under the same names.
fn other_narrow_pairs(context: &Context) -> Vec<Inputs> {
    let made = if context.cuda >= FP8.cuda && !context.rubin { fp8_inputs(context) } else { vec![] };
    let pairs = Inputs::pairs(&[F8, F6, F4]).chain(Inputs::pairs(&[E4m3, E5m2, E3m2, E2m1]));
    pairs.filter(|inputs| !made.contains(inputs)).collect()
}
