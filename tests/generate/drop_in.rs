//! Standing in for generator.py in CUTLASS's own build.

use std::{fs, path::Path, process::Command};

use tilegen_generator::toolchain::Toolchain;

use crate::{contents, folder_with, identities, refuse, succeed};

const SGEMM: &str = "cutlass_simt_sgemm_128x128_8x2_nn_align1";

/// Calls tilegen with the arguments that CUTLASS's CMake gives Python.
fn as_cmake_does(folder: &Path, architectures: &str, kernels: &str, more: &[&str]) {
    #[rustfmt::skip]
    let arguments = [
        "python/cutlass_library/generator.py", "--operations", "all", "--build-dir", ".", "--curr-build-dir", "library",
        "--generator-target", "library", "--architectures", architectures, "--kernels", kernels,
        "--instantiation-level", "", "--ignore-kernels", "", "--exclude-kernels", "", "--kernel-filter-file", "",
        "--selected-kernel-list", "library/kernels.txt", "--cuda-version", "13.0.88", "--log-level", "INFO",
        "--disable-cutlass-package-imports",
    ];
    succeed(folder, &[&arguments[..], more].concat());
}

#[test]
fn the_default_set_replaces_generator_pys_and_spares_users_files() {
    let folder = folder_with(&[("library/generated/manifest.cmake", b"# Python's"), ("library/generated/mine", b"")]);
    as_cmake_does(folder.path(), "80", "", &[]);
    let library = folder.path().join("library");
    assert_eq!(fs::read_to_string(library.join("kernels.txt")).unwrap().lines().count(), 982);

    let files = contents(&library.join("generated"));
    let cmake = String::from_utf8_lossy(&files["manifest.cmake"]);
    let sources = files.iter().filter(|(path, _)| path.ends_with(".cu"));
    assert!(sources.clone().all(|(path, _)| cmake.contains(path)) && files.contains_key("mine"));
    let appended = sources.map(|(_, text)| String::from_utf8_lossy(text).matches("manifest.append(").count());
    assert_eq!(appended.sum::<usize>(), 982);

    let before = identities(folder.path());
    as_cmake_does(folder.path(), "80", "", &[]);
    assert!(identities(folder.path()) == before);
}

#[test]
fn kernels_can_be_kept_to_their_own_architectures() {
    let folder = folder_with(&[]);
    as_cmake_does(
        folder.path(),
        "75;80",
        "s16816gemm_f16_256x128_32x3_nn_align8",
        &["--disable-full-archs-compilation"],
    );
    let cmake = fs::read_to_string(folder.path().join("library/generated/manifest.cmake")).unwrap();
    assert!(cmake.contains("_objs SM_ARCHS 80)"), "{cmake}");
}

#[test]
fn convolutions_get_their_repairs() {
    let folder = folder_with(&[]);
    as_cmake_does(folder.path(), "80", "fixed_channels,dgrad*64x64_32x2,multiple_group", &[]);
    let files = contents(folder.path());
    let sources = files.iter().filter(|(path, _)| path.ends_with(".cu")).map(|(_, text)| String::from_utf8_lossy(text));
    let sources: String = sources.collect();
    let count = |text| sources.matches(text).count();
    assert!(count("manifest.append(") > 100 && count("manifest.append(") == count("tilegen::adapter::MendedKernel<"));
}

/// In the other order, CUTLASS's headers do not compile.
#[test]
fn the_header_that_defines_cuda_check_comes_between_the_plain_gemms_and_the_others() {
    let folder = folder_with(&[]);
    as_cmake_does(folder.path(), "120a", "bssp*void_bf16_128x64", &["--cutlass-version", "4.7"]);
    let files = contents(folder.path());
    let source = String::from_utf8_lossy(files.iter().find(|(path, _)| path.ends_with(".cu")).unwrap().1);
    let headers = ["gemm_operation_3x.hpp", "cutlass/library/util.h", "block_scaled_gemm_operation_3x.hpp"];
    assert!(headers.map(|header| source.find(&format!("#include \"{header}\"")).unwrap()).is_sorted());
}

#[test]
fn other_calls_of_python_reach_python() {
    let folder = folder_with(&[("script.py", b"print(7 * 8)")]);
    assert_eq!(succeed(folder.path(), &["-c", "print(6 * 7)"]), "42\n");
    assert_eq!(succeed(folder.path(), &["script.py"]), "56\n");
}

#[test]
fn heuristics_and_test_lists_are_not_supported() {
    for flag in [
        "--heuristics-problems-file=p.json",
        "--heuristics-gpu=auto",
        "--heuristics-restrict-kernels",
        "--generator-target=library,kernel_testlist_l0",
    ] {
        assert!(refuse(folder_with(&[]).path(), &[flag]).contains("not supported"));
    }
}

#[test]
fn cutlass_library_links_and_lists_our_kernels() {
    let convolution = "cutlass_tensorop_f16_s16816fprop_fixed_channels_f16_256x128_32x3_nhwc_align4";
    let folder = folder_with(&[("list.cpp", include_bytes!("list_library.cpp"))]);
    as_cmake_does(folder.path(), "80", &format!("{SGEMM},{convolution}"), &[]);

    let toolchain = Toolchain::find(&Default::default()).unwrap();
    let cutlass = toolchain.cutlass_dir().unwrap();
    let includes = ["include", "tools/util/include", "tools/library/include", "tools/library/src"];
    let generated = contents(folder.path()).into_keys().filter(|path| path.ends_with(".cu") || path.ends_with(".cpp"));
    let status = Command::new(&toolchain.cuda.nvcc)
        .args(["-std=c++17", "--expt-relaxed-constexpr", "-arch=compute_80", "-code=compute_80", "-w", "-o", "list"])
        .args(includes.iter().flat_map(|include| ["-I".into(), cutlass.join(include)]))
        .args(["-I", "library/generated/include", "-L"])
        .arg(&toolchain.cuda.lib_dir)
        .arg(cutlass.join("tools/library/src/manifest.cpp"))
        .args(generated)
        .current_dir(folder.path())
        .status();
    assert!(status.unwrap().success());
    let listed = Command::new(folder.path().join("list")).output().unwrap().stdout;
    assert_eq!(String::from_utf8(listed).unwrap(), format!("{convolution} 256x128\n{SGEMM} 128x128\n"));
}
