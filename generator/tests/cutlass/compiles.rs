//! The 2.x instances against CUTLASS's headers.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;
use tilegen_generator::{catalog::cutlass::share_units, compile, toolchain::Toolchain};
use tilegen_manifest::{DataType, Design, Kernel, Manifest, Operation, cutlass::Api};

use crate::oracle::request;

/// The 2.x kernels of an architecture, in an order that changes daily unless TILEGEN_SAMPLE gives the seed.
fn shuffled(architecture: &str, cuda_version: [u32; 3]) -> Manifest {
    let today = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400;
    let seed = std::env::var("TILEGEN_SAMPLE").map_or(today, |seed| seed.parse().expect("TILEGEN_SAMPLE is a number"));
    println!("TILEGEN_SAMPLE={seed} repeats this sample");
    let mut request = request(architecture, "cutlass_");
    request.cuda_version = cuda_version;
    let mut manifest = request.manifest().unwrap();
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    manifest.kernels.sort_by_cached_key(|kernel| hasher.hash_one((seed, &kernel.name)));
    manifest
}

/// What tells one family from another: its arithmetic, and the variant of the C++ template that it fills in.
fn traits(kernel: &Kernel) -> [String; 2] {
    let entry = serde_json::to_value(kernel).unwrap();
    let pick = |fields: &[&str]| fields.iter().map(|field| &entry[field]).join(" ");
    let is_interleaved = kernel.a.layout.to_string().contains(char::is_numeric);
    let types = json!([kernel.a.element, kernel.b.element, is_interleaved]);
    let variant = pick(&["arch_tag", "operation", "form", "conv_kind", "iterator", "stride_support", "grouping"]);
    [
        format!("{types} {}", pick(&["arch_tag", "operation", "form", "instruction", "accumulator"])),
        format!(
            "{variant} {} {} {}",
            entry["instruction"]["class"],
            entry["steps"].is_null(),
            pick(&["array", "hermitian"])
        ),
    ]
}

pub fn assert_builds(mut manifest: Manifest, out: &Path) {
    share_units(&mut manifest.kernels);
    let options = compile::Options { keep_going: true, ..Default::default() };
    compile::build(&mut manifest, out, &options).unwrap();
    assert!(!manifest.kernels.is_empty());
    for kernel in &manifest.kernels {
        let build = &kernel.builds[0];
        assert!(build.registers > 0 && build.shared_memory > 0, "{}: {build:?}", kernel.name);
        assert!(std::fs::read_to_string(out.join(&build.ptx)).unwrap().contains(&format!(".entry {}(", build.entry)));
    }
}

fn cuda_version() -> [u32; 3] {
    Toolchain::find(&Default::default()).unwrap().cuda.version
}

#[test]
fn a_rotating_sample_compiles() {
    let mut manifest = shuffled("89", cuda_version());
    let of = |operation, count| manifest.kernels.iter().filter(move |kernel| kernel.operation == operation).take(count);
    let other = manifest.kernels.iter().map(|kernel| kernel.operation).find(|&other| other != Operation::Conv2d);
    manifest.kernels = of(Operation::Conv2d, 5).chain(of(other.unwrap(), 2)).cloned().collect();
    assert_builds(manifest, tempfile::tempdir().unwrap().path());
}

/// Leaves each architecture's names in `target/tmp/families-ARCH.txt`, as a filter file for `tilegen verify`.
#[test]
#[ignore = "compiles hundreds of kernels"]
fn every_family_of_2x_compiles() {
    let (folder, cuda_version) = (Path::new(env!("CARGO_TARGET_TMPDIR")), cuda_version());
    let mut seen = HashSet::new();
    // Volta's instances are for 75 too, which CUDA 13 still has. Some binary and sparse ones end at 89.
    for architecture in ["90", "89", "75"] {
        let mut manifest = shuffled(architecture, cuda_version);
        // Small tiles with wide loads compile fastest.
        manifest.kernels.sort_by_key(|kernel| kernel.tile.iter().product::<u32>() / kernel.a.alignment);
        manifest.kernels.retain(|kernel| traits(kernel).map(|key| seen.insert(key)).contains(&true));
        let names = manifest.kernels.iter().map(|kernel| format!("^{}$\n", kernel.name)).join("");
        std::fs::write(folder.join(format!("families-{architecture}.txt")), names).unwrap();
        assert_builds(manifest, &folder.join(format!("families-{architecture}")));
    }
}

#[test]
fn volta_policies_are_those_of_cutlass() {
    let kernels = request("70", "884").manifest().unwrap().kernels;
    let checks = kernels.iter().map(|kernel| {
        let Design::Cutlass(design) = &kernel.design else { unreachable!() };
        let Api::V2(details) = design.api else { unreachable!() };
        let policy = details.volta_policy.unwrap();
        let warp = (0..3).map(|axis| kernel.tile[axis] / design.warps[axis]).join(", ");
        let tile = policy.interleaved_tile.iter().join(", ");
        let element = if kernel.accumulator == DataType::F16 { "half_t" } else { "float" };
        let numbers = [
            ("InstructionShape::kM", policy.instruction[0]),
            ("InstructionShape::kN", policy.instruction[1]),
            ("InstructionShape::kK", policy.instruction[2]),
            ("kElementsPerMma", policy.elements_per_mma),
            ("kRowsPerIteration", policy.rows_per_iteration),
            ("kElementsPerAccess", policy.elements_per_access),
            ("kAccessesPerInterleavedTile", policy.accesses_per_interleaved_tile),
            ("MmaIterations::kRow", policy.mma_iterations[0]),
            ("MmaIterations::kColumn", policy.mma_iterations[1]),
            ("TileIterations::kRow", policy.tile_iterations[0]),
            ("TileIterations::kColumn", policy.tile_iterations[1]),
            ("kIterations", policy.iterations),
            ("Fragment::kElements", policy.fragment_elements),
            ("AccumulatorTile::kElements", policy.accumulator_elements),
        ];
        let theirs = format!("VoltaTensorOpPolicy<GemmShape<{warp}>, GemmShape<{tile}>, {element}, layout::RowMajor>");
        numbers.iter().map(|(member, ours)| format!("static_assert({theirs}::{member} == {ours});\n")).join("")
    });
    let checks = checks.unique().collect_vec();
    assert_eq!(checks.len(), 8, "four warp shapes with each of two accumulators");

    let preamble = "#include <cutlass/cutlass.h>\n#include <cutlass/array.h>\n#include <cutlass/numeric_types.h>\n\
                    #include <cutlass/epilogue/warp/volta_tensor_op_policy.h>\n\
                    using namespace cutlass;\nusing epilogue::warp::VoltaTensorOpPolicy, gemm::GemmShape;\n";
    nvcc(&(preamble.to_owned() + &checks.concat()), &["-ptx"]);
}

#[test]
fn mended_iterators_read_what_they_should() {
    let folder = nvcc(include_str!("repairs.cu"), &["--expt-relaxed-constexpr", "-o", "repairs"]);
    let output = Command::new(folder.path().join("repairs")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// Compiles `source` in a new folder, against CUTLASS's headers and ours.
fn nvcc(source: &str, flags: &[&str]) -> TempDir {
    let (folder, toolchain) = (tempfile::tempdir().unwrap(), Toolchain::find(&Default::default()).unwrap());
    std::fs::write(folder.path().join("test.cu"), source).unwrap();
    let output = Command::new(&toolchain.cuda.nvcc)
        .args(["-std=c++17", "test.cu", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../templates/include")])
        .arg(format!("-I{}/include", toolchain.cutlass_dir().unwrap().display()))
        .arg(format!("-L{}", toolchain.cuda.lib_dir.display()))
        .args(flags)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}
