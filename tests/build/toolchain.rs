use tilegen_generator::toolchain::Options;

use crate::{
    processes::{signal, start, wait_until},
    *,
};

fn build_without_cuda(site: &Site) -> Command {
    let mut build = site.command(TILEGEN);
    build.args(["build", "--problems", "layers.csv", "--cuda", "pinned"]);
    build
}

#[test]
fn a_missing_or_old_compiler_is_explained() {
    let site = Site::cold();
    site.build().env("FAULT", "old").fails_with(&["CUDA 11.4.152 is older than CUDA 12", "--cuda pinned"]);
    site.build().env("CXX", "no-such-c++").fails_with(&["no C++ compiler `no-such-c++`"]);
    site.build().env("CXX", "").env("PATH", "/nowhere").fails_with(&["install g++"]);
    site.build().args(["--compiler-launcher", "no-such-cache"]).fails_with(&["no launcher `no-such-cache`"]);
    site.command(TILEGEN).args(["doctor", "--cuda", "nowhere"]).fails_with(&["no CUDA compiler at nowhere"]);
    site.command(TILEGEN).args(["doctor", "--cutlass", "."]).fails_with(&["is not CUTLASS"]);
    build_without_cuda(&site).arg("--offline").fails_with(&["not installed", "--offline"]);
    build_without_cuda(&site).args(["--architectures", "70"]).fails_with(&["sm_70", "need CUDA 12"]);
    assert!(!site.path("cache/tools").exists());
}

/// The headers declare `rsqrt` as glibc 2.42's do.
#[test]
fn a_system_newer_than_cuda_builds_the_same_kernel() {
    let site = Site::cold();
    let mathcalls = "#include_next <bits/mathcalls.h>
        #if !defined __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 || __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
        extern double rsqrt(double) noexcept;
        #endif\n";
    site.write("new/bits/mathcalls.h", mathcalls);
    let flags = format!("-isystem {}", site.path("new").display());
    site.build().env("SPY_FLAGS", &flags).succeeds();
    let cubin = PathBuf::from(&site.manifest().kernels[0].builds[0].cubin);
    assert!(site.output()[&cubin] == CLEAN.1[&cubin]);
}

#[test]
fn a_host_compiler_that_nvcc_cannot_use_is_explained() {
    let site = Site::cold();
    site.write("new/bits/mathcalls.h", "#ifdef __CUDACC__\n#error too new\n#endif\n#include_next <bits/mathcalls.h>\n");
    let mut doctor = site.command(TILEGEN);
    doctor.args(["doctor", "--cuda"]).arg(spy("nvcc"));
    for command in [&mut doctor, &mut site.build()] {
        command.env("SPY_FLAGS", format!("-isystem {}", site.path("new").display()));
        command.fails_with(&["an empty kernel", "too new", "--host-compiler"]);
    }
}

#[test]
fn before_cuda_12_8_nvcc_compiles_the_host_side_too() {
    let site = Site::cold();
    site.build().env("FAULT", "earlier").succeeds();
    assert!(!site.calls().iter().any(|call| call.contains("-fatbin ") || call.contains("FATBINS")));
    let registry = unsafe { tilegen::Registry::open(site.path("emitted/lib/libtilegen_kernels.so")) }.unwrap();
    assert_eq!(registry.kernels().len(), 1);
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let site = Site::warm();
    let names = ["TILEGEN_COMPILER_LAUNCHER", "TILEGEN_ALLOW_EMPTY", "TILEGEN_CACHE_LIMIT", "CUDA_HOME", "CUTLASS_DIR"];
    site.build().envs(names.map(|name| (name, ""))).succeeds();
    site.assert_same_as_clean();
}

#[test]
fn the_first_usable_compiler_is_picked_and_decides_the_version() {
    let site = Site::cold();
    site.write("broken/bin/nvcc", "");
    site.command("ln").arg("-s").arg(spy("")).arg("bin").succeeds();
    let with_both = || {
        let mut command = site.command(TILEGEN);
        command.env("CUDA_HOME", site.path("broken")).env("CUDA_PATH", site.path(""));
        command
    };
    assert!(with_both().arg("doctor").succeeds().contains("spies/nvcc, version"));
    with_both().args(["--problems", "layers.csv"]).succeeds();
    assert_eq!(site.manifest().cuda_version, TOOLCHAIN.cuda.version.map(|part| part.to_string()).join("."));
}

#[test]
fn explain_selects_for_the_compiler_that_it_is_given() {
    let site = Site::cold();
    let mut explain = site.command(TILEGEN);
    explain.args(["explain", "sm100_tensorop_gemm_f16", "--architectures", "100a", "--cuda"]).arg(spy("nvcc"));
    let verdict = explain.env("FAULT", "earlier").succeeds();
    assert!(verdict.contains("it needs CUDA 12.8, and the selection is for 12.4.131"), "{verdict}");
}

#[test]
fn a_download_with_the_wrong_hash_is_refused() {
    let site = Site::cold();
    let machine = std::env::consts::ARCH;
    site.write(format!("wheels/nvidia_cuda_cccl-13.0.85-py3-none-manylinux2014_{machine}.whl"), "cut sho");
    let mut build = build_without_cuda(&site);
    build.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", site.path("wheels"));
    build.fails_with(&["cannot fetch the CUDA compiler", "DO NOT MATCH THE HASHES"]);
    build_without_cuda(&site).arg("--offline").fails_with(&["not installed"]);
}

#[test]
fn a_fetch_that_was_killed_or_altered_is_made_again() {
    let site = Site::cold();
    let mut build = site.command(TILEGEN);
    build.args(["build", "--backend", "cutlass", "--kernels", "fixed_channels", "--cutlass", "pinned", "--cuda"]);
    build.arg(&TOOLCHAIN.cuda.nvcc);
    // Before pip starts, while it works, and when the files are in place but not yet recorded.
    for sign in ["cache/tools", "cache/tools/*/attempts/.*/pip-*", "cache/tools/*/packages"] {
        let job = start(&mut build);
        wait_until(|| site.command("sh").args(["-c", &format!("ls -d {sign}")]).output().unwrap().status.success());
        signal(job, "KILL");
    }

    let online = Options { cache: Some(site.path("cache")), cutlass: Some("pinned".into()), ..Options::default() };
    let offline = Options { offline: true, ..online.clone() };
    let header = online.cutlass_dir().unwrap().join("include/cutlass/cutlass.h");
    let genuine = fs::read(&header).unwrap();

    fs::write(&header, genuine.to_ascii_uppercase()).unwrap();
    assert!(offline.cutlass_dir().is_err());
    online.cutlass_dir().unwrap();
    assert_eq!(fs::read(&header).unwrap(), genuine);

    fs::rename(site.path("cache"), site.path("moved")).unwrap();
    Options { cache: Some(site.path("moved")), ..offline }.cutlass_dir().unwrap();
}

#[test]
fn completions_know_the_commands() {
    assert!(Command::new(TILEGEN).args(["completions", "bash"]).succeeds().contains("--compiler-launcher"));
}
