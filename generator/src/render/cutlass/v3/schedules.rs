//! The C++ tags of a 3.x instance's schedules.

use tilegen_manifest::cutlass::{
    Design, MathOperation, OpcodeClass,
    v3::{Details, Mainloop, Prefetch, Scaling, Store, Team},
};

const fn team(team: Team) -> &'static str {
    match team {
        Team::Plain => "",
        Team::Pingpong => "Pingpong",
        Team::Cooperative => "Cooperative",
        Team::OneSm => "1Sm",
        Team::TwoSm => "2Sm",
    }
}

const fn array(details: &Details) -> &'static str {
    if details.grouped { "PtrArray" } else { "" }
}

/// What a main loop multiplies, where its tag tells.
fn format(design: &Design, details: &Details) -> &'static str {
    match details.schedule.mainloop {
        Mainloop::Mxf8f6f4 => "Mxf8f6f4",
        Mainloop::Mxf4 => "Mxf4",
        Mainloop::Nvf4 => "Nvf4",
        Mainloop::FastAccum => "FP8FastAccum",
        Mainloop::FastF32 => "FastFP32",
        _ if design.instruction.operation == MathOperation::Complex => "InterleavedComplexTF32",
        _ => "",
    }
}

pub fn conv_kernel(design: &Design, details: &Details) -> String {
    format!("cutlass::conv::KernelImplicitTmaWarpSpecialized{}Sm{}", team(details.schedule.team), design.arch_tag)
}

pub fn gemm_kernel(design: &Design, details: &Details) -> String {
    let (schedule, array, team) = (details.schedule, array(details), team(details.schedule.team));
    let sparse = design.instruction.class.is_sparse();
    let blockwise = matches!(details.scaling, Some(Scaling::Blockwise { .. }));
    let block_scaled = matches!(details.scaling, Some(Scaling::BlockScaled { .. }));
    let (format, vector) = (format(design, details), if schedule.mainloop == Mainloop::Nvf4 { 16 } else { 32 });
    let tag = match (design.arch_tag, schedule.mainloop) {
        (_, Mainloop::Auto) => return "cutlass::gemm::collective::KernelScheduleAuto".to_owned(),
        (90, Mainloop::CpAsync) => format!("CpAsyncWarpSpecialized{team}"),
        (90, _) if blockwise => format!("{array}TmaWarpSpecialized{team}FP8Blockwise"),
        (90, _) => format!("{array}TmaWarpSpecialized{team}{format}"),
        (_, Mainloop::CpAsync) => format!("WarpSpecialized{team}Sm100"),
        (_, Mainloop::TmaAndCpAsync) if block_scaled => format!("MixedTmaCpAsyncWarpSpecialized{team}BlockScaledSm100"),
        (_, Mainloop::TmaAndCpAsync) => format!("MixedTmaCpAsyncWarpSpecialized{team}Sm100"),
        (107, mainloop) if schedule.reuses_b.is_some() => {
            let reuse = if schedule.reuses_b == Some(true) { "With" } else { "Without" };
            let format = match mainloop {
                Mainloop::Tma => "DenseGemmf8f6f4".to_owned(),
                Mainloop::Mxf8f6f4 => format!("BlockScaled{format}"),
                _ => format!("BlockScaledMxNvf4Vs{vector}"),
            };
            format!("TmaWarpSpecialized{team}Sm107{format}{reuse}Breuse")
        }
        (100, _) if sparse => format!("SparseTmaWarpSpecialized{team}{format}Sm100"),
        (100, _) if blockwise => format!("{array}TmaWarpSpecializedBlockwise{team}Sm100"),
        (100 | 107, _) => format!("{array}TmaWarpSpecialized{team}{format}Sm100"),
        (103, _) => {
            let prefetch = match schedule.prefetch {
                None => "",
                Some(Prefetch::Off) => "DisablePrefetch",
                Some(Prefetch::Tma) => "TmaPrefetch",
            };
            format!("{array}TmaWarpSpecialized{team}BlockScaledMxNvf4UltraVs{vector}Sm103{prefetch}")
        }
        (_, Mainloop::Mxf8f6f4) if sparse => format!("SparseTmaWarpSpecialized{format}Acc2x4Sm120"),
        _ if sparse && block_scaled => format!("SparseTmaWarpSpecialized{format}Sm120"),
        _ if details.grouped && block_scaled => format!("{array}TmaWarpSpecialized{team}"),
        _ if sparse => "ScheduleSparseF8f6f4Sm120".to_owned(),
        _ if blockwise => format!("TmaWarpSpecializedBlockwise{team}Sm120"),
        _ if schedule.team == Team::Cooperative => format!("TmaWarpSpecialized{format}Sm120"),
        _ => format!("TmaWarpSpecialized{team}{format}Sm120"),
    };
    format!("cutlass::gemm::Kernel{tag}")
}

/// Whether the epilogue takes 128 x 64 tiles, as it does after the widest tiles of 4-bit floats.
pub fn has_narrow_epilogue(design: &Design, details: &Details) -> bool {
    let (instruction, schedule) = (design.instruction, details.schedule);
    let is_dense_nvf4 = schedule.mainloop == Mainloop::Nvf4 && instruction.class == OpcodeClass::BlockScaledTensorOp;
    instruction.shape[1] == 256 && (design.arch_tag == 103 || (is_dense_nvf4 && schedule.reuses_b.is_none()))
}

pub fn epilogue(design: &Design, details: &Details) -> String {
    let (array, team) = (array(details), details.schedule.team);
    if design.instruction.class == OpcodeClass::BlockScaledSparseTensorOp {
        return match design.arch_tag {
            120 => "cutlass::epilogue::SparseTmaWarpSpecializedCooperativeSm120".to_owned(),
            _ => format!("cutlass::epilogue::TmaWarpSpecialized{}{}", self::team(team), format(design, details)),
        };
    }
    let blockwise = design.arch_tag == 100 && matches!(details.scaling, Some(Scaling::Blockwise { .. }));
    let store = match details.schedule.epilogue {
        Store::Auto if !has_narrow_epilogue(design, details) => {
            return "cutlass::epilogue::collective::EpilogueScheduleAuto".to_owned();
        }
        Store::Transposed => return "cutlass::gemm::EpilogueTransposed".to_owned(),
        Store::Direct if details.schedule.mainloop == Mainloop::FastF32 => "FastF32NoSmem",
        Store::Direct if blockwise => "BlockwiseNoSmem",
        Store::Direct => "NoSmem",
        Store::Auto | Store::Tma => "Tma",
    };
    let names_team = match team {
        Team::Pingpong => details.grouped && store == "Tma",
        Team::Cooperative => store == "Tma",
        _ => true,
    };
    format!("cutlass::epilogue::{array}{store}WarpSpecialized{}", if names_team { self::team(team) } else { "" })
}
