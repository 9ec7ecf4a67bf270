//! The fragments that a 3.x name is made of, in their order.

use tilegen_manifest::{
    Layout,
    cutlass::{
        OpcodeClass,
        v3::{Mainloop, Prefetch, Scaling, Schedule, Store, Team},
    },
};

use super::family::{Family, Kind, Layouts, Output};

/// Up to the accumulator: `cutlass3x_sm90_tensorop_gemm_f16_f16_f32`.
pub fn head(family: &Family) -> String {
    let (a, b, accumulator) = (family.inputs.a, family.inputs.b, family.inputs.accumulator);
    let rounding = family.rounding().map_or("", <&str>::from);
    let operation = match family.kind {
        Kind::Gemm => format!("{rounding}gemm"),
        Kind::GroupedGemm => format!("{rounding}gemm_grouped"),
        Kind::SparseGemm => format!("{rounding}spgemm"),
        Kind::MoeGemm => "moe_gemm".to_owned(),
        Kind::Conv(kind) => kind.to_string(),
    };
    let inputs = match (family.kind, family.inputs.scaling) {
        (Kind::Conv(_), _) => format!("{a}{layout}_{b}{layout}", layout = family.layouts[0].of[0]),
        (_, Some(Scaling::Blockwise { block: [m, n, k] })) => format!("{m}x{k}f32x{a}_{n}x{k}f32x{b}"),
        (_, Some(Scaling::BlockScaled { factor, .. })) => format!("{factor}x{a}_{factor}x{b}"),
        _ => format!("{a}_{b}"),
    };
    format!("cutlass3x_sm{}_{}_{operation}_{inputs}_{accumulator}", family.arch_tag, family.opcode_class())
}

pub fn output(family: &Family, &Output { c, d, vector, factor, .. }: &Output) -> String {
    match (family.kind, family.inputs.scaling) {
        (Kind::Conv(_), _) => format!("_{c}_{d}{}", family.layouts[0].of[2]),
        (_, Some(Scaling::MixedInput { widening, shuffled })) => {
            format!("_{c}_{d}_{widening}{}", if shuffled { "_shfl" } else { "" })
        }
        _ if vector.is_some() => format!("_{c}_{factor}x{d}"),
        _ => format!("_{c}_{d}"),
    }
}

pub fn tile([m, n, k]: [u32; 3]) -> String {
    format!("_{m}x{n}x{k}")
}

/// With the stage count, which is always the builder's to choose.
pub fn cluster([m, n]: [u32; 2]) -> String {
    format!("_{m}x{n}x1_0")
}

pub fn layouts(family: &Family, &Layouts { of: [a, b, c], alignments, conjugate }: &Layouts) -> String {
    let alignment = alignments[0].max(alignments[1]);
    let [a, b] = [(a, conjugate[0]), (b, conjugate[1])].map(|operand| match operand {
        (Layout::ColumnMajor, true) => "c",
        (_, true) => "h",
        (layout, false) => layout.into(),
    });
    match family.kind {
        Kind::Conv(_) => format!("_align{alignment}"),
        _ => format!("_{a}{b}{c}_align{alignment}"),
    }
}

pub fn schedule(family: &Family, schedule: Schedule) -> String {
    let team = match schedule.team {
        Team::Plain => "",
        Team::Pingpong => "_pingpong",
        Team::Cooperative => "_cooperative",
        Team::OneSm => "_1sm",
        Team::TwoSm => "_2sm",
    };
    let prefetch = match schedule.prefetch {
        None => "",
        Some(Prefetch::Off) => "_nopf",
        Some(Prefetch::Tma) => "_tmapf",
    };
    let reuse = match schedule.reuses_b {
        None => "",
        Some(false) => "_no_breuse",
        Some(true) => "_breuse",
    };
    let (class, grouped) = (family.opcode_class(), family.kind == Kind::GroupedGemm);
    let mainloop = match (family.arch_tag, schedule.mainloop) {
        (_, Mainloop::Auto) => [""; 3],
        (90, Mainloop::CpAsync) => ["_cpasync_warpspecialized", team, ""],
        (_, Mainloop::FastAccum) => ["_warpspecialized", team, "_fp8_fastaccum"],
        (90, _) => ["_warpspecialized", team, ""],
        (_, Mainloop::CpAsync) => ["_cpasync", team, ""],
        (_, Mainloop::TmaAndCpAsync) => ["_mixed_cpasync", team, ""],
        (_, Mainloop::FastF32) => ["_FastF32", team, ""],
        (100 | 107, Mainloop::Tma) => ["", reuse, team],
        (107, Mainloop::Mxf8f6f4) if schedule.reuses_b.is_some() => ["", reuse, team],
        (100 | 107, Mainloop::Mxf8f6f4) if !grouped => ["_q", team, ""],
        (100 | 107, Mainloop::Nvf4) => ["_o_vs16", reuse, team],
        (100 | 107, _) => ["_o_vs32", reuse, team],
        (103, Mainloop::Nvf4) => ["_o_vs16_ultra", team, prefetch],
        (103, _) => ["_o_vs32_ultra", team, prefetch],
        (_, Mainloop::Nvf4) => ["", team, "_o_vs16"],
        (_, Mainloop::Mxf4) => ["", team, "_o_vs32"],
        _ if class == OpcodeClass::BlockScaledSparseTensorOp => ["_acc2x4", team, "_q"],
        _ if class == OpcodeClass::BlockScaledTensorOp && grouped => ["_warpspecialized", team, ""],
        (_, Mainloop::Tma | Mainloop::Mxf8f6f4) => ["", team, "_q"],
    };
    let epilogue = match schedule.epilogue {
        Store::Direct if schedule.mainloop == Mainloop::FastF32 => "_epi_nosmem_fastf32",
        Store::Direct => "_epi_nosmem",
        Store::Tma if schedule.team != Team::OneSm || class == OpcodeClass::BlockScaledSparseTensorOp => "_epi_tma",
        _ => "",
    };
    [if schedule.stream_k { "_stream_k" } else { "" }, mainloop[0], mainloop[1], mainloop[2], epilogue].concat()
}

/// The end of the name of a kernel that makes scale factors for its output.
pub fn output_scale(output: &Output) -> String {
    output.vector.map(|vector| format!("_epiVs{vector}{}", output.factor_layout)).unwrap_or_default()
}
