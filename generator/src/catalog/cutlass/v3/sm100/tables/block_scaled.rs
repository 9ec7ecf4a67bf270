//! The GEMMs of SM100 and SM103 whose instructions apply scale factors.

use tilegen_manifest::{
    DataType::*,
    cutlass::{
        Release,
        v3::{Mainloop, Store, Team},
    },
};

use super::unscaled::{DENSE, MOE, SPARSE};
use crate::catalog::cutlass::{
    releases::OLDEST,
    v3::{
        family::{Kind::*, Output, matrices::*},
        sm100::{row::*, rules::*, shapes::*, types::*},
    },
};

const MX: Row = Row {
    kinds: &[Gemm, GroupedGemm],
    level: 590,
    inputs: mx_inputs,
    layouts: &[TNT, TNN, NTT],
    instructions: BLOCK_SCALED_INSTRUCTIONS,
    clusters: FEWER_CLUSTERS,
    mainloops: &[Mainloop::Mxf8f6f4],
    ..DENSE
};

const LATER_MX_OUTPUTS: &[Output] = &[
    Output::new(Void, F16).since(Release(4, 9, 0)),
    Output::new(Bf16, E4m3).since(Release(4, 9, 0)),
    Output::new(Void, E4m3).scaled_every(32).since(Release(4, 9, 0)),
];

const FP4: Row = Row {
    level: 591,
    inputs: |context| scaled_squares(if context.kind == GroupedGemm { &[E2m1] } else { &[F4, E2m1] }, &[Ue8m0, Ue4m3]),
    outputs: |_| [&[Output::new(Bf16, Bf16)], FP4_OUTPUTS, &[Output::new(Void, F16).since(Release(4, 9, 0))]].concat(),
    layouts: &[TNT, TNN],
    input_alignments: Some(|_| vec![[32; 2]]),
    output_alignment: Some(4),
    depths: Some([64, 256]),
    mainloops: &[Mainloop::Nvf4, Mainloop::Mxf4],
    epilogues: &[Store::Tma, Store::Direct, Store::Auto],
    rules: &[TALL_IS_AUTOMATIC, MXF4_IS_E2M1_BY_UE8M0, FP4_IS_STORED_BY_ROWS, SCALE_FACTORS_ARE_STORED_BY_TMA],
    ..MX
};

const SPARSE_MX: Row = Row {
    since: Release(4, 3, 0),
    cuda: [0, 0],
    level: 591,
    inputs: |_| scaled_squares(&[E4m3], &[Ue8m0]),
    outputs: |_| [F16, Bf16].map(|c| [Output::new(c, c), Output::new(c, E4m3).scaled_every(64)]).concat(),
    layouts: MX.layouts,
    input_alignments: Some(|_| vec![[128; 2]]),
    output_alignment: Some(8),
    instructions: SPARSE_MX_INSTRUCTIONS,
    depths: Some([32, 256]),
    mainloops: MX.mainloops,
    ..SPARSE
};

pub const ROWS: &[Row] = &[
    Row {
        teams: &[Team::OneSm],
        outputs: |_| {
            [&outputs(&[(Void, F32), (Void, Bf16), (Void, E5m2), (F16, E5m2), (F16, E3m2)]), LATER_MX_OUTPUTS].concat()
        },
        input_alignments: Some(|_| vec![[128; 2]]),
        output_alignment: Some(4),
        ..MX
    },
    Row {
        teams: &[Team::TwoSm],
        outputs: |_| [&[Output::new(Void, Bf16)], MX_OUTPUTS, LATER_MX_OUTPUTS].concat(),
        every_cluster: Some(OLDEST),
        rules: &[TALL_IS_AUTOMATIC, PAIR_SPLITS_B],
        ..MX
    },
    FP4,
    Row {
        reach: Reach::Only(103),
        cuda: [13, 0],
        inputs: |_| scaled_squares(&[F4, E2m1], &[Ue8m0, Ue4m3]),
        outputs: |inputs| {
            let all = (FP4.outputs)(inputs).into_iter().map(|output| output.since(OLDEST));
            all.map(|output| output.aligned(256 / output.c.bits().max(output.d.bits()))).collect()
        },
        output_alignment: None,
        instructions: ULTRA_INSTRUCTIONS,
        depths: Some([96, 768]),
        clusters: ULTRA_CLUSTERS,
        epilogues: &[Store::Direct],
        rules: &[MXF4_IS_E2M1_BY_UE8M0, FP4_IS_STORED_BY_ROWS],
        ..FP4
    },
    Row { teams: &[Team::OneSm], ..SPARSE_MX },
    Row {
        teams: &[Team::TwoSm],
        outputs: |inputs| [(SPARSE_MX.outputs)(inputs), vec![Output::new(Void, E4m3).scaled_every(64)]].concat(),
        ..SPARSE_MX
    },
    Row {
        cuda: [12, 8],
        inputs: |_| scaled_squares(&[E2m1], &[Ue4m3]),
        outputs: |_| {
            let fp4 = Output { factor: E4m3, ..Output::new(Bf16, E2m1).scaled_every(32) };
            vec![Output::new(F16, F16), Output::new(Bf16, Bf16), fp4]
        },
        layouts: FP4.layouts,
        input_alignments: Some(|_| vec![[64, 32]]),
        instructions: SPARSE_INSTRUCTIONS,
        depths: FP4.depths,
        mainloops: &[Mainloop::Nvf4],
        rules: &[FP4_IS_STORED_BY_ROWS],
        ..SPARSE_MX
    },
    Row {
        level: 590,
        inputs: |context| {
            let all = mx_inputs(context).into_iter();
            all.filter(|inputs| inputs.a.bits() == inputs.b.bits() && inputs.a.bits() != 6).collect()
        },
        outputs: |_| {
            let all = outputs(&[(Void, Bf16), (Void, E5m2), (F16, E5m2), (F16, E3m2)]).into_iter();
            all.map(|output| output.aligned(128 / output.d.bits())).collect()
        },
        input_alignments: Some(|inputs| vec![[128 / inputs.a.bits(); 2]]),
        output_alignment: None,
        instructions: BLOCK_SCALED_INSTRUCTIONS,
        ..MOE
    },
    Row {
        cuda: [12, 8],
        inputs: |_| scaled_squares(&[E2m1], &[Ue8m0]),
        outputs: |_| outputs(&[(Bf16, Bf16), (Void, E5m2), (F16, E5m2)]),
        input_alignments: FP4.input_alignments,
        instructions: EVERY_BLOCK_SCALED_INSTRUCTION,
        depths: FP4.depths,
        epilogues: &[Store::Auto],
        ..MOE
    },
];
