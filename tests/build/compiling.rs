use std::{fs, os::unix::fs::MetadataExt};

use itertools::Itertools;
use tilegen::{Problem, Registry, Target};
use tilegen_manifest::Arch;

use crate::*;

#[test]
fn a_build_gives_libraries_ptx_cubins_and_resources() {
    let site = Site::warm();
    site.build().succeeds();
    let (manifest, output) = (site.manifest(), site.output());
    let [kernel] = &manifest.kernels[..] else { panic!("one kernel fits one layer") };
    let [build] = &kernel.builds[..] else { panic!("one architecture is one build") };
    assert!((16..=255).contains(&build.registers) && build.shared_memory > 0, "{build:?}");
    assert!(String::from_utf8_lossy(&output[Path::new(&build.ptx)]).contains(&format!(".entry {}(", build.entry)));
    assert!(output[Path::new(&build.cubin)].starts_with(b"\x7fELF"));

    let library = site.path("emitted/lib/libtilegen_kernels.so");
    let registry = unsafe { Registry::open(&library) }.unwrap();
    assert_eq!(registry.kernels().map(|kernel| kernel.name()).collect_vec(), [&kernel.name]);
    let exported = Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(&library).succeeds();
    assert!(
        exported.lines().all(|symbol| symbol.starts_with("tilegen_kernels_") && symbol != kernel.symbol),
        "{exported}"
    );
    assert!(!Command::new("readelf").arg("-d").arg(&library).succeeds().contains("libcuda"));
}

#[test]
fn a_second_build_starts_no_compiler_and_rewrites_no_file() {
    let site = Site::warm();
    site.build().succeeds();
    site.calls();
    let stamps = || {
        let stamp = |path| fs::metadata(site.path(path)).map(|file| (file.ino(), file.modified().unwrap())).unwrap();
        files(site.0.path()).into_keys().map(|path| (path.clone(), stamp(path))).collect_vec()
    };
    let before = stamps();
    site.build().succeeds();
    assert_eq!(stamps(), before);
    assert_eq!(site.calls(), [""; 0]);
}

#[test]
fn a_change_rebuilds_exactly_what_it_affects() {
    let site = Site::warm();
    let include = format!("--nvcc-flag=-include={}", site.path("extra.h").display());
    let compiled_with = |header| {
        site.write("extra.h", header);
        site.build().arg(&include).succeeds();
        site.compiled()
    };
    assert_eq!(compiled_with("// one"), (1, 0), "a flag");
    assert_eq!(compiled_with("// two"), (1, 0), "a header");
    assert_eq!(compiled_with("// one"), (0, 0), "a header as it was before");

    site.write("layers.csv", TWO_LAYERS);
    site.build().succeeds();
    assert!(!fs::read_to_string(site.path("log")).unwrap().contains("functions.cpp"));
    assert_eq!(site.compiled(), (1, 1), "a new source, and the registry's table");

    site.write("layers.csv", ONE_LAYER);
    site.build().succeeds();
    assert_eq!(site.compiled(), (0, 0));
    site.assert_same_as_clean();
}

#[test]
fn a_compiler_that_changes_in_place_is_noticed() {
    let site = Site::warm();
    Command::new("cp").arg(spy("g++")).arg(site.path("g++")).succeeds();
    site.build().env("CXX", "./g++").succeeds();
    assert_eq!(site.compiled(), (0, 0), "the same compiler in another place");
    site.command("sh").args(["-c", "echo '# patched' >> g++"]).succeeds();
    site.build().env("CXX", "./g++").succeeds();
    assert_eq!(site.compiled(), (1, 1));

    site.command("cp").arg(spy("nvcc")).arg("nvcc").succeeds();
    let build = || {
        let arguments = ["build", "--problems", "layers.csv", "--architectures", "80", "--cuda", "./nvcc"];
        site.command(TILEGEN).args(arguments).succeeds();
        site.compiled().0
    };
    assert_eq!(build(), 0);
    site.command("sh").args(["-c", "echo '# patched' >> nvcc"]).succeeds();
    assert_eq!(build(), 1);
}

#[test]
fn newer_gpus_get_the_ptx_of_one_kernel() {
    for (architectures, portable) in [("90", "sm90"), ("80,90", "sm80")] {
        let site = Site::warm();
        let mut build = site.command(TILEGEN);
        build.args(["build", "--problems", "layers.csv", "--architectures", architectures, "--cuda"]);
        build.arg(spy("nvcc")).succeeds();
        let hopper = site.manifest().kernels.into_iter().find(|kernel| kernel.name.contains("sm90")).unwrap();
        assert_eq!(hopper.builds[0].architecture, Arch::specific(90));
        let ptx = hopper.builds[0].portable_ptx.as_ref().map(|path| site.output()[Path::new(path)].clone());
        let is_portable = ptx.is_some_and(|ptx| String::from_utf8_lossy(&ptx).contains(".target sm_90\n"));
        assert_eq!(is_portable, portable == "sm90");
        assert_eq!(site.calls().iter().any(|call| call.contains("code=compute_90 ")), is_portable);

        let registry = unsafe { Registry::open(site.path("emitted/lib/libtilegen_kernels.so")) }.unwrap();
        let layer = Problem::new(1, [1, 8, 8], 1, 8, [1, 1, 1]);
        let takers = registry.kernels().filter(|kernel| kernel.takes(&layer, Target::Architecture(100)).is_ok());
        assert!(takers.exactly_one().ok().unwrap().name().contains(portable));
    }
}

#[test]
fn a_compiler_error_names_the_kernel_and_leaves_no_stale_library() {
    let site = Site::warm();
    site.write("broken.h", "#error not today");
    let include = format!("--nvcc-flag=-include={}", site.path("broken.h").display());
    for part in [&[][..], &["--shard", "1/1"]] {
        site.build().succeeds();
        let name = site.manifest().kernels.remove(0).name;
        site.build().arg(&include).args(part).fails_with(&[&format!("cannot compile {name}"), "not today"]);
        assert!(!site.path("emitted/lib").exists() && site.manifest().kernels[0].builds.is_empty());
    }
}

#[test]
fn odd_paths_stay_text() {
    let site = Site::cold();
    let odd = "a b;c,'d\"$(touch hacked)`touch hacked`*/é";
    site.build().args(["--out", odd]).env("TILEGEN_CACHE", site.path("my cache, 'é';")).succeeds();
    assert_same(&files(&site.path(odd)), &CLEAN.1);
    site.build().env("TILEGEN_CACHE", site.path("$(touch hacked)")).fails_with(&["TILEGEN_CACHE"]);
    assert!(!files(site.0.path()).keys().any(|path| path.ends_with("hacked")));
}

#[test]
fn shards_from_other_machines_link_to_the_same_bytes() {
    let (whole, linker) = (Site::warm(), Site::cold());
    whole.write("layers.csv", TWO_LAYERS);
    linker.write("layers.csv", TWO_LAYERS);
    for number in [1, 2] {
        linker.build().arg("--link").fails_with(&[&format!("the shards lack {} kernel", 3 - number)]);
        whole.build().args(["--out", "part", "--shard", &format!("{number}/2")]).succeeds();
        whole.command("cp").args(["-r", "part/shards"]).arg(linker.path("emitted")).succeeds();
    }
    linker.build().arg("--link").succeeds();
    assert_eq!(linker.compiled(), (0, 1));
    fs::remove_dir_all(linker.path("emitted/shards")).unwrap();
    whole.build().succeeds();
    assert_same(&linker.output(), &whole.output());
}

#[test]
fn the_manifest_gives_the_parameter_layout_that_c_does() {
    let site = Site::cold();
    site.command(TILEGEN).args(["--problems", "layers.csv"]).succeeds();
    let layout = site.manifest().native_parameters.unwrap();
    let mut facts = layout.constants.iter().map(|(name, value)| format!("{name} == {value}")).collect_vec();
    for (name, parameter) in [("tilegen_problem", layout.problem), ("tilegen_arguments", layout.arguments)] {
        assert!(parameter.fields.len() > 10);
        facts.push(format!("sizeof({name}) == {} && _Alignof({name}) == {}", parameter.size, parameter.alignment));
        facts.extend(
            parameter.fields.iter().map(|field| format!("offsetof({name}, {}) == {}", field.name, field.offset)),
        );
    }
    let assertions = facts.iter().map(|fact| format!("_Static_assert({fact}, \"\");\n")).join("");
    site.write("layout.c", format!("#include <stddef.h>\n#include \"tilegen/problem.h\"\n{assertions}"));
    site.command(&TOOLCHAIN.host.compiler).args(["-xc", "-fsyntax-only", "-Iemitted/include", "layout.c"]).succeeds();
}

#[test]
fn the_linker_script_moves_device_code_out_from_between_code_and_data() {
    let site = Site::warm();
    site.build().succeeds();
    let is_last = |flags: &[&str]| {
        let archive = "-Wl,--whole-archive,emitted/lib/libtilegen_kernels.a,--no-whole-archive";
        site.command(&TOOLCHAIN.host.compiler).args(["-shared", archive]).args(flags).succeeds();
        let sections = site.command("readelf").args(["-SW", "a.out"]).succeeds();
        sections.find(" .bss").unwrap() < sections.find(" .nv_fatbin").unwrap()
    };
    assert!(!is_last(&[]) && is_last(&["-Temitted/lib/tilegen_kernels.ld"]));
}

#[test]
fn both_bindings_check_the_version_of_the_abi() {
    let site = Site::warm();
    site.build().succeeds();
    let script = "from tilegen_kernels.registry import Registry; print(len(Registry().kernels))";
    let mut python = site.command("python3");
    python.args(["-c", script]).env("PYTHONPATH", "emitted/python");
    assert_eq!(python.succeeds(), "1\n");

    site.write("later.c", "const int version = 99; const int* tilegen_kernels_functions(void) { return &version; }");
    let library = site.path("emitted/lib/libtilegen_kernels.so");
    site.command(&TOOLCHAIN.host.compiler).args(["-xc", "-fPIC", "-shared", "later.c", "-o"]).arg(&library).succeeds();
    python.fails_with(&["version 99 of the C ABI"]);
    assert!(matches!(unsafe { Registry::open(library) }, Err(tilegen::Error::Version(99))));
}

#[test]
fn a_name_may_begin_like_one_of_the_registrys_own() {
    let site = Site::cold();
    site.command(TILEGEN).args(["--problems", "layers.csv", "--name", "last"]).succeeds();
    let mut compiler = site.command(&TOOLCHAIN.host.compiler);
    compiler.args(["-std=c++17", "-fsyntax-only", "-Iemitted/include", "emitted/src/registry/functions.cpp", "-I"]);
    compiler.arg(&TOOLCHAIN.cuda.include_dir).succeeds();
}
