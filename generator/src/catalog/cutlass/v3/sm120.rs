//! The GEMMs of SM120 and SM121, which multiply narrow floats warp by warp and have no clusters.

use itertools::{Itertools, iproduct};
use tilegen_manifest::{
    DataType::*,
    Layout,
    cutlass::{
        Release,
        v3::{Mainloop, Scaling, Store, Team},
    },
};

use super::{
    expand::Expander,
    family::{Family, Inputs, Kind, Layouts, Output, Tile, both_schedulers, matrices::*, schedule},
    sm100::{FP4_OUTPUTS, MX_OUTPUTS, MX_TYPES},
};
use crate::catalog::cutlass::releases::OLDEST;

struct Row {
    /// The first release that has it.
    since: Release,
    kinds: &'static [Kind],
    inputs: fn() -> Vec<Inputs>,
    outputs: &'static [Output],
    layouts: &'static [[Layout; 3]],
    input_alignments: [u32; 2],
    /// In place of each output's own.
    output_alignment: Option<u32>,
    /// The K of the 16 x 8 instruction.
    depth: u32,
    mainloop: Mainloop,
    epilogue: Store,
    teams: &'static [Tiling],
    /// The M and N of the blocks that share a scale, in a blockwise row.
    blocks: &'static [[u32; 2]],
}

/// A team, its warps, and its tiles under the first release that has them.
struct Tiling(Team, [u32; 3], &'static [(Release, &'static [[u32; 3]])]);

const MX: Row = Row {
    since: OLDEST,
    kinds: &[Kind::Gemm],
    inputs: || Inputs::pairs(MX_TYPES).map(|inputs| inputs.block_scaled(Ue8m0)).collect(),
    outputs: MX_OUTPUTS,
    layouts: &[TNT],
    input_alignments: [128; 2],
    output_alignment: Some(4),
    depth: 32,
    mainloop: Mainloop::Mxf8f6f4,
    epilogue: Store::Auto,
    teams: &[
        Tiling(
            Team::Cooperative,
            [4, 1, 1],
            &[(Release(4, 6, 0), &[[128, 8, 128], [128, 16, 128]]), NARROW_MX_TILES, (OLDEST, &[[128, 128, 128]])],
        ),
        Tiling(
            Team::Pingpong,
            [4, 1, 1],
            &[(Release(4, 6, 0), &[[128, 16, 128]]), NARROW_MX_TILES, (OLDEST, &[[128, 128, 128]])],
        ),
    ],
    blocks: &[],
};

const NARROW_MX_TILES: (Release, &[[u32; 3]]) = (Release(4, 5, 0), &[[128, 32, 128], [128, 64, 128]]);
const NARROW_FP4_TILES: (Release, &[[u32; 3]]) =
    (Release(4, 5, 0), &[[128, 32, 128], [128, 32, 256], [128, 64, 128], [128, 64, 256]]);

const NVFP4: Row = Row {
    inputs: || vec![Inputs::new(E2m1, E2m1, F32).block_scaled(Ue4m3)],
    outputs: FP4_OUTPUTS,
    input_alignments: [32; 2],
    depth: 64,
    mainloop: Mainloop::Nvf4,
    teams: &[
        Tiling(
            Team::Cooperative,
            [4, 1, 1],
            &[
                (Release(4, 6, 0), &[[128, 8, 128], [128, 8, 256], [128, 16, 128], [128, 16, 256]]),
                NARROW_FP4_TILES,
                (OLDEST, &[[128, 128, 128], [128, 128, 256], [256, 128, 128]]),
            ],
        ),
        Tiling(
            Team::Pingpong,
            [4, 1, 1],
            &[
                (Release(4, 6, 0), &[[128, 16, 128], [128, 16, 256]]),
                NARROW_FP4_TILES,
                (OLDEST, &[[128, 128, 128], [128, 128, 256]]),
            ],
        ),
    ],
    ..MX
};

const MXFP4: Row =
    Row { inputs: || vec![Inputs::new(E2m1, E2m1, F32).block_scaled(Ue8m0)], mainloop: Mainloop::Mxf4, ..NVFP4 };

const SPARSE_MX: Row = Row {
    since: Release(4, 3, 0),
    kinds: &[Kind::SparseGemm],
    inputs: || vec![Inputs::new(E4m3, E4m3, F32).block_scaled(Ue8m0)],
    outputs: &[Output::new(Void, F32), Output::new(F16, F16), Output::new(F16, E4m3).scaled_every(64)],
    depth: 64,
    epilogue: Store::Tma,
    teams: &[Tiling(Team::Plain, [4, 1, 1], &[(OLDEST, &[[128, 64, 256], [128, 128, 256]])])],
    ..MX
};

/// These have one main loop for all formats, which the builder tells apart by their types.
const fn grouped(row: Row) -> Row {
    Row { since: Release(4, 4, 2), kinds: &[Kind::GroupedGemm], mainloop: Mainloop::Tma, ..row }
}

const ROWS: &[Row] = &[
    MX,
    NVFP4,
    MXFP4,
    Row {
        kinds: &[Kind::SparseGemm],
        inputs: || Inputs::pairs(&[E2m1, E3m2, E4m3]).collect(),
        outputs: &[Output::new(Void, F32), Output::new(Void, E5m2), Output::new(F16, E4m3), Output::new(Void, F16)],
        input_alignments: [256, 128],
        output_alignment: None,
        depth: 64,
        mainloop: Mainloop::Tma,
        teams: &[Tiling(Team::Plain, [4, 2, 1], &[(OLDEST, &[[128, 128, 256]])])],
        ..MX
    },
    Row {
        kinds: &[Kind::Gemm, Kind::GroupedGemm],
        inputs: || vec![Inputs::new(E4m3, E4m3, F32), Inputs::new(E4m3, E5m2, F32)],
        outputs: &[Output::new(F16, F16), Output::new(Bf16, Bf16), Output::new(Void, F16), Output::new(Void, Bf16)],
        layouts: &[TNT, TNN],
        output_alignment: None,
        mainloop: Mainloop::Tma,
        teams: &[
            Tiling(Team::Cooperative, [4, 2, 1], &[(OLDEST, &[[128, 128, 128]])]),
            Tiling(Team::Pingpong, [2, 2, 1], &[(OLDEST, &[[64, 128, 128]])]),
        ],
        blocks: &[[1, 1], [1, 128], [128, 1], [128, 128]],
        ..MX
    },
    SPARSE_MX,
    Row {
        inputs: NVFP4.inputs,
        outputs: &[
            Output::new(Void, F32),
            Output::new(Void, Bf16),
            Output::new(Void, E2m1).scaled_every(32),
            Output::new(F16, E2m1).scaled_every(32),
        ],
        input_alignments: [64, 32],
        mainloop: Mainloop::Nvf4,
        ..SPARSE_MX
    },
    grouped(MX),
    grouped(MXFP4),
];

pub fn enumerate(out: &mut Expander) {
    if !out.aim([120, 121], [12, 8]) {
        return;
    }
    let release = out.scope.cutlass_version;
    for row in ROWS.iter().filter(|row| row.since <= release) {
        for (&kind, inputs, tiling) in iproduct!(row.kinds, (row.inputs)(), row.teams) {
            let groups = tiling.2.iter().filter(|(since, _)| *since <= release).collect_vec();
            for &&(since, shapes) in out.first_or_all(&groups) {
                expand(out, row, kind, inputs, tiling, (since.max(row.since), out.first_or_all(shapes)));
            }
        }
    }
}

fn expand(
    out: &mut Expander,
    row: &Row,
    kind: Kind,
    inputs: Inputs,
    &Tiling(team, warps, _): &Tiling,
    (since, shapes): (Release, &[[u32; 3]]),
) {
    let aligned = |output: &Output| output.aligned(row.output_alignment.unwrap_or(output.alignment));
    let tile = |&shape| Tile { shape, instruction: [16, 8, row.depth] };
    let layouts = |&of| Layouts { of, alignments: row.input_alignments, conjugate: [false; 2] };
    let has_stream_k = team != Team::Pingpong && kind != Kind::GroupedGemm;
    let family = Family {
        since,
        arch_tag: 120,
        kind,
        inputs,
        outputs: &row.outputs.iter().map(aligned).collect_vec(),
        tiles: &shapes.iter().map(tile).collect_vec(),
        clusters: &[[1, 1]],
        layouts: &row.layouts.iter().map(layouts).collect_vec(),
        schedules: &both_schedulers(schedule(row.mainloop, team, row.epilogue)),
        warps,
        admits: &|choice| !choice.schedule.stream_k || (has_stream_k && choice.output.vector.is_some()),
    };
    if row.blocks.is_empty() {
        return out.expand(&family);
    }
    let [tile_m, _, k] = shapes[0];
    for &[m, n] in out.first_or_all(row.blocks).iter().filter(|&&[m, _]| m <= tile_m) {
        out.expand(&Family { inputs: inputs.scaled(Scaling::Blockwise { block: [m, n, k] }), ..family });
    }
}
