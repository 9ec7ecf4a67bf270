//! What leaves points out of a row's cross product.

use tilegen_manifest::{
    DataType::{E2m1, E4m3, E5m2, F32, Ue8m0, Void},
    Layout::{ColumnMajor, RowMajor},
    cutlass::{
        Release,
        v3::{Mainloop, Store, Team},
    },
};

use crate::catalog::cutlass::{
    releases::OLDEST,
    v3::family::{Choice, Inputs, Kind},
};

pub struct Rule {
    /// The first release that applies it.
    pub since: Release,
    pub holds: fn(Kind, Inputs, &Choice) -> bool,
}

/// The builder chooses the TMA epilogue of a plain GEMM's tallest tiles, and of no others.
pub const TALL_IS_AUTOMATIC: Rule = Rule {
    since: OLDEST,
    holds: |kind, _, &Choice { tile, schedule, .. }| {
        let tall = kind == Kind::Gemm && tile.shape[0] == 256;
        schedule.epilogue == Store::Direct || tall == (schedule.epilogue == Store::Auto)
    },
};

pub const NO_E5M2_FROM_E4M3: Rule =
    Rule { since: OLDEST, holds: |_, inputs, choice| [inputs.a, inputs.b, choice.output.d] != [E4m3, E4m3, E5m2] };

/// Each multiprocessor of a pair loads half of B, which must be whole accesses.
pub const PAIR_SPLITS_B: Rule = Rule {
    since: OLDEST,
    holds: |_, _, &Choice { tile, layouts, .. }| {
        layouts.of[1] == ColumnMajor || (tile.shape[1] / 2).is_multiple_of(layouts.alignments[1])
    },
};

pub const FP4_IS_STORED_BY_ROWS: Rule =
    Rule { since: OLDEST, holds: |_, _, choice| choice.output.d != E2m1 || choice.layouts.of[2] == RowMajor };

pub const MXF4_IS_E2M1_BY_UE8M0: Rule = Rule {
    since: OLDEST,
    holds: |_, inputs, choice| {
        choice.schedule.mainloop != Mainloop::Mxf4 || (inputs.a == E2m1 && inputs == inputs.block_scaled(Ue8m0))
    },
};

pub const SCALE_FACTORS_ARE_STORED_BY_TMA: Rule = Rule {
    since: Release(4, 2, 2),
    holds: |_, _, choice| choice.output.vector.is_none() || choice.schedule.epilogue != Store::Direct,
};

/// A row of an 8-bit B must be whole accesses.
pub const WHOLE_ROWS_OF_B: Rule = Rule {
    since: Release(4, 3, 0),
    holds: |_, _, choice| choice.layouts.of[1] == ColumnMajor || choice.tile.shape[1].is_multiple_of(16),
};

/// Without a source, the direct epilogue stores 16-bit results up to 64 columns at a time.
pub const WHOLE_DIRECT_STORES: Rule = Rule {
    since: Release(4, 4, 0),
    holds: |_, _, &Choice { output, tile, .. }| {
        output.c != Void || output.d.bits() != 16 || tile.shape[1] <= 64 || tile.shape[1].is_multiple_of(64)
    },
};

/// A pair's swizzle for 16-bit results of f32 sums divides a wide cluster only in steps of 64 columns.
pub const WHOLE_PAIR_STORES: Rule = Rule {
    since: Release(4, 5, 2),
    holds: |_, inputs, &Choice { output, tile, cluster, schedule, .. }| {
        let width = tile.shape[1] * cluster[1].max(1);
        let swizzled = schedule.team == Team::TwoSm && output.d.bits() == 16 && inputs.accumulator == F32;
        !swizzled || width <= 128 || width.is_multiple_of(64)
    },
};

/// One multiprocessor has no room for the stages of the largest NVFP4 tile beside an f32 source.
pub const STAGES_FIT_WITH_REUSE: Rule = Rule {
    since: OLDEST,
    holds: |_, _, &Choice { output, tile, schedule, .. }| {
        let largest = schedule.team == Team::OneSm && tile.shape[..2] == [256; 2];
        !(largest && schedule.mainloop == Mainloop::Nvf4 && output.c == F32)
    },
};
