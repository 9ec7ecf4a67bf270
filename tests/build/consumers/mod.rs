//! The examples and the installed program, each used from outside the checkout. `.ci/run` runs these.

mod sccache;

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::*;

fn example(name: &str) -> Site {
    let site = Site::cold();
    files(&Path::new(CHECKOUT).join("examples").join(name)).iter().for_each(|(path, text)| site.write(path, text));
    site
}

fn toolkit() -> &'static Path {
    TOOLCHAIN.cuda.nvcc.ancestors().nth(2).unwrap()
}

/// A command with the user's own cache and compilers, so that the examples share compiled kernels.
fn plain(site: &Site, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(site.0.path()).env("CUDA_HOME", toolkit());
    command
}

/// With a GPU an example checks its own result. Without one, it must get as far as naming its kernel.
#[track_caller]
fn run_example(command: &mut Command) {
    let output = command.output().unwrap();
    let (listed, message) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(listed.contains("fixed_channels"), "{listed}{message}");
    if tilegen::gpu::all().is_ok() {
        assert!(output.status.success(), "{listed}{message}");
    } else {
        assert!(output.status.code() == Some(1) && message.to_lowercase().contains("gpu"), "{message}");
    }
}

fn cmake(site: &Site, source: &str, build: &str, prefix: &str) {
    let mut configure = plain(site, "cmake");
    configure.args(["-S", source, "-B", build]).env("CMAKE_PREFIX_PATH", site.path(prefix));
    configure.env("CUDACXX", &TOOLCHAIN.cuda.nvcc).env("CUDAToolkit_ROOT", toolkit()).succeeds();
    plain(site, "cmake").args(["--build", build, "-j2"]).succeeds();
}

fn tilegen_for_stem(site: &Site, command: &str, out: &str) {
    let selection = ["--problems", "stem.csv", "--name", "stem", "--architectures", "80", "--out", "made"];
    plain(site, TILEGEN).arg(command).args(selection).succeeds();
    fs::rename(site.path("made"), site.path(out)).unwrap();
}

#[test]
#[ignore = "needs CMake"]
fn cmake_compiles_a_generated_folder() {
    let site = example("cmake");
    tilegen_for_stem(&site, "generate", "kernels");
    cmake(&site, ".", "my build", "none");
    run_example(&mut plain(&site, site.path("my build/with_static")));
    run_example(&mut plain(&site, site.path("my build/with_shared")));
}

#[test]
#[ignore = "needs CMake"]
fn cmake_finds_what_cmake_installed() {
    let site = example("cmake");
    tilegen_for_stem(&site, "generate", "`touch hacked`");
    let mut configure = plain(&site, "cmake");
    configure.args(["-S", "`touch hacked`", "-B", "refused"]).fails_with(&["nvcc cannot take"]);
    fs::rename(site.path("`touch hacked`"), site.path("my kernels")).unwrap();
    cmake(&site, "my kernels", "first", "none");
    plain(&site, "cmake").args(["--install", "first", "--prefix"]).arg(site.path("installed")).succeeds();
    cmake(&site, ".", "second", "installed");
    run_example(&mut plain(&site, site.path("second/with_static")));
}

#[test]
#[ignore = "needs CMake and pkg-config"]
fn cmake_and_pkg_config_find_a_built_folder() {
    let site = example("cmake");
    tilegen_for_stem(&site, "build", "moved here");
    cmake(&site, ".", "build", "moved here");
    run_example(&mut plain(&site, site.path("build/with_static")));
    run_example(&mut plain(&site, site.path("build/with_shared")));

    fs::rename(site.path("moved here"), site.path("prefix")).unwrap();
    let mut pkg_config = plain(&site, "pkg-config");
    let flags = pkg_config.args(["--static", "--cflags", "--libs", "prefix/lib/pkgconfig/stem.pc"]).succeeds();
    let mut cc = plain(&site, "cc");
    cc.args(["-std=c99", "-pedantic", "-Wall", "-Werror", "main.c", "-isystem"]).arg(&TOOLCHAIN.cuda.include_dir);
    cc.args(flags.split_whitespace()).succeeds();
    run_example(plain(&site, site.path("a.out")).env("LD_LIBRARY_PATH", "prefix/lib"));
}

#[test]
fn python_launches_bare_ptx() {
    let site = example("ptx");
    tilegen_for_stem(&site, "build", "kernels");
    for folder in ["lib", "include", "src", "cubin"] {
        fs::remove_dir_all(site.path("kernels").join(folder)).unwrap();
    }
    run_example(plain(&site, "python3").args(["launch.py", "kernels"]));
}

/// Cargo, unoptimised and with one target folder for all these tests, which keeps them quick.
fn cargo(site: &Site, command: &str) -> Command {
    let mut cargo = plain(site, env!("CARGO"));
    cargo.arg(command).env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"));
    for setting in [
        "opt-level=0",
        "debug=false",
        "incremental=false",
        "package.'*'.opt-level=0",
        "package.'*'.debug-assertions=true",
        "package.'*'.overflow-checks=true",
    ] {
        cargo.args(["--config", &format!("profile.dev.{setting}")]);
    }
    cargo
}

const CRATES: [&str; 4] = ["tilegen", "tilegen-generator", "tilegen-manifest", "tilegen-templates"];

/// Gives a test the shared target folder, less our own crates: Cargo would take those of an earlier commit as fresh.
fn take_target_folder() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let packages = CRATES.map(|name| format!("--package={name}"));
    cargo(&Site::cold(), "clean").args(packages).current_dir(CHECKOUT).succeeds();
    turn
}

#[test]
#[ignore = "slow: compiles tilegen again"]
fn a_build_script_links_two_registries_and_runs_again_only_for_a_change() {
    let _turn = take_target_folder();
    let site = example("cargo");
    let manifest = fs::read_to_string(site.path("Cargo.toml")).unwrap().replace("../..", CHECKOUT);
    // The feature `builtin` adds a third.
    site.write("Cargo.toml", manifest.replace(r#"["cudarc"]"#, r#"["cudarc", "builtin"]"#));
    site.write("Cargo.lock", fs::read(Path::new(CHECKOUT).join("Cargo.lock")).unwrap());
    let list_all = r#"fn main() {
        for registry in [tilegen::builtin(), tilegen::linked!(), tilegen::linked!("checker")] {
            println!("{}", registry.kernels().len());
        }
    }"#;
    site.write("src/bin/count.rs", list_all);
    let run = |program| {
        let mut run = cargo(&site, "run");
        run.args(["--bin", program]).env("TILEGEN_ARCHITECTURES", "80");
        run.env("TILEGEN_PROBLEMS", Path::new(CHECKOUT).join("examples/cargo/stem.csv"));
        run
    };
    run_example(&mut run("tilegen-cargo-example"));
    assert_eq!(run("count").succeeds(), "1\n1\n1\n");
    assert!(!String::from_utf8_lossy(&run("count").output().unwrap().stderr).contains("Compiling"));
    site.write("stem.csv", TWO_LAYERS);
    assert_eq!(run("count").succeeds(), "1\n2\n1\n");
}

fn install_and_build(site: &Site, source: &[&str]) {
    let _turn = take_target_folder();
    cargo(site, "install").args(["--debug", "--locked", "--root", "root"]).args(source).succeeds();
    fs::create_dir(site.path("empty")).unwrap();
    let mut tilegen = plain(site, site.path("root/bin/tilegen"));
    tilegen.current_dir(site.path("empty")).args(["build", "--problems", "../layers.csv"]).succeeds();
    assert!(site.path("empty/emitted/lib/libtilegen_kernels.so").is_file());
}

#[test]
#[ignore = "slow: compiles tilegen again"]
fn installs_from_git() {
    install_and_build(&Site::cold(), &["--git", &format!("file://{CHECKOUT}"), "tilegen"]);
}

#[test]
#[ignore = "slow: compiles tilegen again"]
fn installs_from_its_packages() {
    let site = Site::cold();
    let mut package = cargo(&site, "package");
    package.args(["--workspace", "--no-verify", "--allow-dirty", "--target-dir", "."]);
    package.arg("--manifest-path").arg(Path::new(CHECKOUT).join("Cargo.toml")).succeeds();
    // Until the crates are published, the program finds the other three through patches.
    let mut patches = "[patch.crates-io]\n".to_owned();
    for name in CRATES {
        fs::create_dir(site.path(name)).unwrap();
        let archive = format!("package/{name}-{}.crate", env!("CARGO_PKG_VERSION"));
        plain(&site, "tar").args(["-xmf", &archive, "-C", name, "--strip-components=1"]).succeeds();
        if name != "tilegen" {
            patches += &format!("{name}.path = {:?}\n", site.path(name));
        }
    }
    site.write("patches.toml", patches);
    install_and_build(&site, &["--path", "tilegen", "--config", "patches.toml"]);
}
