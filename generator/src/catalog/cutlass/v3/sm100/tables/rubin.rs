//! SM107's own GEMMs, whose instructions are twice as deep as SM100's.

use tilegen_manifest::{
    DataType::*,
    Layout::ColumnMajor,
    cutlass::v3::{Mainloop, Team},
};

use crate::catalog::cutlass::{
    releases::RUBIN,
    v3::{
        family::{Output, matrices::*},
        sm100::{row::*, rules::*, shapes::*, types::*},
    },
};

const FP8: Row = Row {
    since: RUBIN,
    reach: Reach::Only(107),
    cuda: [13, 3],
    level: 591,
    inputs: run_time_fp8,
    outputs: fp8_outputs,
    instructions: RUBIN_INSTRUCTIONS,
    depths: Some([64, 128]),
    reuses_b: &[Some(false), Some(true)],
    stream_k: false,
    rules: &[WHOLE_PAIR_STORES],
    ..BASE
};

const MX: Row = Row {
    inputs: |_| scaled_squares(&[F8], &[Ue8m0]),
    outputs: |inputs| [fp8_outputs(inputs), vec![Output::new(Void, E4m3).scaled_every(32)]].concat(),
    instructions: EVERY_BLOCK_SCALED_INSTRUCTION,
    mainloops: &[Mainloop::Mxf8f6f4],
    ..FP8
};

const FP4_OUTPUT: Output = Output::new(Void, E2m1).scaled_every(32).aligned(32);

const FP4_BY_ROWS: Row = Row {
    inputs: |_| scaled_squares(&[E2m1], &[Ue8m0, Ue4m3, Ue5m3]),
    outputs: |inputs| [fp8_outputs(inputs), vec![FP4_OUTPUT]].concat(),
    layouts: &[TNT],
    input_alignments: Some(|_| vec![[32; 2]]),
    depths: Some([128, 256]),
    mainloops: &[Mainloop::Nvf4, Mainloop::Mxf4],
    rules: &[WHOLE_PAIR_STORES, STAGES_FIT_WITH_REUSE],
    ..MX
};

const FP4_BY_COLUMNS: Row = Row {
    outputs: |inputs| [fp8_outputs(inputs), vec![Output { factor_layout: ColumnMajor, ..FP4_OUTPUT }]].concat(),
    layouts: &[TNN],
    ..FP4_BY_ROWS
};

const fn one_sm(row: Row) -> Row {
    Row { teams: &[Team::OneSm], every_cluster: Some(RUBIN), ..row }
}

const fn two_sm(row: Row) -> Row {
    Row { teams: &[Team::TwoSm], ..row }
}

pub const ROWS: &[Row] = &[
    one_sm(FP8),
    two_sm(FP8),
    one_sm(MX),
    two_sm(MX),
    one_sm(FP4_BY_ROWS),
    two_sm(FP4_BY_ROWS),
    one_sm(FP4_BY_COLUMNS),
    two_sm(FP4_BY_COLUMNS),
];
