//! The convolutions of SM90 and SM100, whose tensor memory accelerator gathers the windows. All are in the default set.

use itertools::iproduct;
use tilegen_manifest::{
    ConvKind::{self, *},
    DataType::{self, *},
    Layout::{self, Kcsr, Kcsrt, Ndhwc, Nhwc},
    cutlass::v3::{Mainloop, Schedule, Store, Team},
};

use super::{
    expand::{Expander, thor},
    family::{Family, Inputs, Kind, Layouts, Output, Tile, schedule, tma_alignment},
};
use crate::catalog::cutlass::releases::OLDEST;

/// The types of the inputs, the accumulator, the result and the epilogue's arithmetic.
#[derive(Clone, Copy)]
struct Types(DataType, DataType, DataType, DataType);

struct HopperRow {
    kinds: &'static [ConvKind],
    layouts: &'static [Layout],
    types: Types,
    /// M and N.
    tiles: &'static [[u32; 2]],
    /// The tiles' K.
    depths: &'static [u32],
    clusters: &'static [[u32; 2]],
}

const ANY_KIND: &[ConvKind] = &[Fprop, Dgrad, Wgrad];

/// A small tile for each rank.
const SMALL: HopperRow = HopperRow {
    kinds: &[Fprop],
    layouts: &[Nhwc, Ndhwc],
    types: Types(F16, F32, F32, F32),
    tiles: &[[64, 64]],
    depths: &[64],
    clusters: &[[2, 1], [1, 2]],
};

/// Large tiles, in 2D.
const LARGE: HopperRow = HopperRow {
    kinds: &[Fprop, Dgrad],
    layouts: &[Nhwc],
    types: Types(F16, F16, F16, F32),
    tiles: &[[128, 256], [256, 128]],
    depths: &[32, 64],
    clusters: &[[2, 1]],
};

const UNEVEN_TILES: &[[u32; 2]] = &[[128, 192], [256, 96]];

const HOPPER: &[HopperRow] = &[
    HopperRow { kinds: ANY_KIND, ..SMALL },
    HopperRow { types: Types(S8, S32, S32, S32), ..SMALL },
    HopperRow { types: Types(F32, F32, F32, F32), depths: &[32], ..SMALL },
    LARGE,
    HopperRow { kinds: &[Fprop], tiles: UNEVEN_TILES, ..LARGE },
    HopperRow { types: Types(Bf16, F32, F32, F32), ..LARGE },
    HopperRow { kinds: &[Fprop], types: Types(S8, S32, S32, S32), depths: &[64, 128], ..LARGE },
    HopperRow { kinds: &[Fprop], types: Types(F32, F32, F32, F32), depths: &[32], ..LARGE },
    HopperRow { kinds: &[Fprop], types: Types(F32, F32, F32, F32), tiles: UNEVEN_TILES, depths: &[32], ..LARGE },
    HopperRow {
        types: Types(F16, F16, F16, F16),
        tiles: &[[64, 64], [64, 128], [64, 256], [128, 128], [128, 256], [256, 64], [256, 128]],
        clusters: &[[1, 1]],
        ..LARGE
    },
];

const BLACKWELL_TYPES: &[(&[ConvKind], Types)] = &[
    (ANY_KIND, Types(F16, F16, F16, F16)),
    (ANY_KIND, Types(F16, F32, F16, F32)),
    (ANY_KIND, Types(Bf16, F32, Bf16, F32)),
    (&[Fprop], Types(E4m3, F32, E4m3, F32)),
    (&[Fprop], Types(E4m3, F32, F16, F32)),
    (&[Fprop], Types(E4m3, F32, Bf16, F32)),
    (&[Fprop], Types(E4m3, F32, F32, F32)),
];

/// A team, the M and N of its instructions, and its clusters.
struct BlackwellTiling(Team, [[u32; 2]; 3], &'static [[u32; 2]]);

const BLACKWELL_TILINGS: &[BlackwellTiling] = &[
    BlackwellTiling(Team::OneSm, [[64, 128], [128, 128], [128, 256]], &[[1, 1], [1, 2], [1, 4], [4, 4]]),
    BlackwellTiling(
        Team::TwoSm,
        [[128, 128], [128, 256], [256, 256]],
        &[[2, 1], [2, 2], [2, 4], [4, 1], [4, 2], [4, 4]],
    ),
];

pub fn enumerate_sm90(out: &mut Expander) {
    if !out.aim([90, 90], [12, 0]) {
        return;
    }
    let schedule = schedule(Mainloop::Tma, Team::Plain, Store::Tma);
    for row in HOPPER {
        let tiles: Vec<Tile> = iproduct!(row.tiles, row.depths)
            .map(|(&[m, n], &k)| Tile { shape: [m, n, k], instruction: [m, n, k / 4] })
            .collect();
        for (&kind, &layout) in iproduct!(row.kinds, row.layouts) {
            expand(out, kind, layout, row.types, &tiles, row.clusters, schedule);
        }
    }
}

pub fn enumerate_sm100(out: &mut Expander) {
    if !out.aim([100, thor(out.scope)], [12, 0]) {
        return;
    }
    for (&(kinds, types), &BlackwellTiling(team, instructions, clusters)) in
        iproduct!(BLACKWELL_TYPES, BLACKWELL_TILINGS)
    {
        let depth = Inputs::new(types.0, types.0, types.1).instruction_depth();
        let blocks = if team == Team::TwoSm { 2 } else { 1 };
        for &cluster in clusters {
            // These names give the whole cluster's tile.
            let tiles = instructions.map(|[m, n]| Tile {
                shape: [m * cluster[0] / blocks, n * cluster[1], 4 * depth],
                instruction: [m, n, depth],
            });
            for (&kind, layout) in iproduct!(kinds, [Nhwc, Ndhwc]) {
                expand(out, kind, layout, types, &tiles, &[cluster], schedule(Mainloop::Tma, team, Store::Auto));
            }
        }
    }
}

fn expand(
    out: &mut Expander,
    kind: ConvKind,
    layout: Layout,
    Types(input, accumulator, result, scalar): Types,
    tiles: &[Tile],
    clusters: &[[u32; 2]],
    schedule: Schedule,
) {
    let result_layout = match (kind, layout) {
        (Wgrad, Nhwc) => Kcsr,
        (Wgrad, _) => Kcsrt,
        _ => layout,
    };
    out.expand(&Family {
        since: OLDEST,
        arch_tag: if schedule.team == Team::Plain { 90 } else { 100 },
        kind: Kind::Conv(kind),
        inputs: Inputs::new(input, input, accumulator),
        outputs: &[Output::new(result, result).computed_in(scalar)],
        tiles,
        clusters,
        layouts: &[Layouts::new(Kind::Conv(kind), [layout, layout, result_layout], [tma_alignment(input); 2])],
        schedules: &[schedule],
        warps: [4, 1, 1],
        admits: &|_| true,
    });
}
