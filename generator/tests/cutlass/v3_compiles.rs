//! The 3.x instances against CUTLASS's headers, and against the C++ that generator.py writes for them.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    process::Command,
};

use itertools::Itertools;
use regex::Regex;
use tilegen_generator::{
    Request,
    catalog::{Level, cutlass::releases},
    generate,
    toolchain::Toolchain,
};
use tilegen_manifest::{
    Design, Kernel,
    cutlass::{Api, v3::Scaling},
};

use crate::{
    compiles::assert_builds,
    oracle::{ask, at_release, release, request},
};

/// A kernel's family, main loop, epilogue, tile scheduler and scaling, each with what it depends on.
fn traits(kernel: &Kernel) -> [String; 5] {
    let Design::Cutlass(design) = &kernel.design else { unreachable!() };
    let Api::V3(details) = &design.api else { unreachable!() };
    let (arch, schedule, a) = (design.arch_tag, details.schedule, kernel.a.element);
    let scaling = match details.scaling {
        Some(Scaling::MixedInput { widening, shuffled }) => {
            format!("{widening} {}", kernel.b.element.bits() + u32::from(shuffled) * a.bits())
        }
        Some(Scaling::BlockScaled { output_vector, output_factor, output_layout, .. }) => {
            format!("{:?}", (output_vector, output_factor, output_layout))
        }
        _ => String::new(),
    };
    let variety = (
        arch,
        design.instruction.class,
        details.moe,
        schedule.reuses_b,
        details.scaling.as_ref().map(std::mem::discriminant),
    );
    let narrow_epilogue = kernel.tile[1] == 256 && kernel.tile[2] >= 256;
    [
        format!("family {:?}", (variety, details.grouped, kernel.conv_kind, a.bits().max(8), a.is_integer())),
        format!(
            "loop {:?}",
            (variety, details.grouped, kernel.operation, schedule.mainloop, schedule.team, schedule.prefetch)
        ),
        format!("epilogue {:?}", (arch, details.grouped, schedule.team, schedule.epilogue, narrow_epilogue)),
        format!("scheduler {:?}", (variety, details.grouped, schedule.stream_k)),
        format!("scaling {arch} {scaling}"),
    ]
}

/// Few and small kernels that have every trait not yet `seen`.
fn cover(request: &Request, seen: &mut HashSet<String>) -> Vec<String> {
    let kernels = request.manifest().unwrap().kernels;
    let by_size = kernels.iter().sorted_by_key(|kernel| kernel.tile[0] * kernel.tile[1]);
    let candidates = by_size.map(|kernel| (&kernel.name, traits(kernel))).collect_vec();
    let mut names = Vec::new();
    for (fewest_new, (name, traits)) in (1..=5).rev().cartesian_product(&candidates) {
        if traits.iter().filter(|&key| !seen.contains(key)).count() >= fewest_new {
            seen.extend(traits.iter().cloned());
            names.push((*name).clone());
        }
    }
    names
}

/// Compiles the kernels for host and device, asserting in C++ that each is of the type that generator.py writes. Returns the
/// names in the files that fail. A file that has passed before, with the same headers, is not compiled again.
fn compile_beside_oracle(request: &Request, names: &[String]) -> Vec<String> {
    let (architecture, request) = (request.architectures[0], Request { kernels: names.join(","), ..request.clone() });
    let mut manifest = request.manifest().unwrap();
    manifest.kernels.retain(|kernel| names.contains(&kernel.name));
    assert_eq!(manifest.kernels.len(), names.len());
    for (index, kernel) in manifest.kernels.iter_mut().enumerate() {
        kernel.source = format!("src/{}_{}.cu", kernel.conv_kind.map_or("gemm", |_| "conv"), index / 4);
    }
    let out = tempfile::tempdir().unwrap();
    generate(&manifest, out.path()).unwrap();

    let toolchain = Toolchain::find(&Default::default()).unwrap();
    let cutlass = toolchain.cutlass_dir().unwrap();
    // generator.py's shuffled layouts call this function, whose header needs cuRAND.
    let utilities = std::fs::read_to_string(cutlass.join("tools/util/include/cutlass/util/mixed_dtype_utils.hpp"));
    let reordering = Regex::new(r"(?s)template <class ElementMma,.*?\n}").unwrap();
    let reordering = reordering.find(utilities.as_ref().unwrap()).unwrap().as_str();

    let answers = ask("cpp", &request);
    let theirs: HashMap<_, _> = answers.iter().map(|each| (each["name"].as_str().unwrap(), &each["cpp"])).collect();
    let units = manifest.kernels.iter().into_group_map_by(|kernel| &kernel.source);
    let errors = units.into_iter().sorted_by_key(|(unit, _)| *unit).filter_map(|(unit, kernels)| {
        let checks = kernels.iter().map(|Kernel { name, symbol, .. }| {
            let cpp = theirs[name.as_str()].as_str().unwrap();
            format!("{cpp}static_assert(std::is_base_of_v<{name}_base, {symbol}_kernel>, \"{name}\");\n")
        });
        let source = format!("#include \"{unit}\"\nnamespace cutlass {{ {reordering} }}\n{}", checks.format(""));
        std::fs::write(out.path().join("check.cu"), source).unwrap();
        let nvcc = |flags: &[&str]| {
            let includes = ["include", "tools/util/include"].map(|folder| cutlass.join(folder));
            Command::new(&toolchain.cuda.nvcc)
                .args(["-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG", "-w", "check.cu", "-Iinclude"])
                .arg(format!("-gencode=arch=compute_{architecture},code=sm_{architecture}"))
                .args(includes.map(|folder| format!("-I{}", folder.display())))
                .args(flags)
                .current_dir(&out)
                .output()
                .unwrap()
        };
        let preprocessed = blake3::hash(&nvcc(&["-E"]).stdout);
        let passed = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("passed-{architecture}-{preprocessed}"));
        let output = (!passed.exists()).then(|| nvcc(&["-c"]));
        let error = output.filter(|output| !output.status.success()).map(|output| output.stderr);
        let names = kernels.iter().map(|kernel| &kernel.name).join("\n  ");
        println!("{architecture}, {}:\n  {names}", error.as_deref().map_or("passed".into(), String::from_utf8_lossy));
        if error.is_none() {
            std::fs::write(passed, "").unwrap();
        }
        error.map(|_| names)
    });
    errors.collect()
}

#[test]
fn a_shuffled_gemm_is_the_type_that_generator_py_writes() {
    let name = "cutlass3x_sm90_tensorop_gemm_s4_f16_f32_f16_f16_scl_shfl_64x128x64_2x1x1_0_tnn_align32_warpspecialized_epi_tma";
    assert_eq!(compile_beside_oracle(&request("90a", ""), &[name.into()]).concat(), "");
}

/// Its kernel's type is one that g++ and nvcc can disagree on.
#[test]
fn a_block_scaled_gemm_of_sm120_compiles_for_the_host_too() {
    let name = "cutlass3x_sm120_bstensorop_gemm_ue4m3xe2m1_ue4m3xe2m1_f32_void_f32_128x128x128_1x1x1_0_tnt_align32_pingpong_o_vs16";
    assert_eq!(compile_beside_oracle(&request("120a", ""), &[name.into()]).concat(), "");
}

#[test]
fn a_convolution_builds_into_a_registry() {
    let manifest = request("90a", "cutlass3x*dgrad_f16nhwc*_64x64x32_").manifest().unwrap();
    assert_builds(manifest, tempfile::tempdir().unwrap().path());
}

#[test]
#[ignore = "compiles for most of an hour"]
fn every_family_and_schedule_of_3x_compiles() {
    let mut seen = HashSet::new();
    // A few schedules come only with the thousands of the level.
    let varied = Level::Digits(1400);
    let levels =
        [("90a", Level::Default), ("100a", Level::Default), ("103a", Level::Default), ("120a", Level::Default)];
    let rubin = (release() >= releases::RUBIN).then_some(("107a", Level::Default));
    let errors =
        levels.into_iter().chain([("90a", varied), ("100a", varied)]).chain(rubin).flat_map(|(architecture, level)| {
            let request = Request { instantiation_level: level, ..at_release(release(), architecture, "cutlass3x") };
            compile_beside_oracle(&request, &cover(&request, &mut seen))
        });
    assert_eq!(errors.collect_vec().concat(), "");
}
