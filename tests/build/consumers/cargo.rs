//! Crates that depend on tilegen's, and installing the program.

use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use super::{example, plain, released_example, run_example};
use crate::*;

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

const CRATES: [&str; 5] = ["tilegen", "tilegen-generator", "tilegen-manifest", "tilegen-runtime", "tilegen-templates"];

/// Gives a test the shared target folder, less our own crates: Cargo would take those of an earlier commit as fresh.
fn take_target_folder() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let packages = CRATES.map(|name| format!("--package={name}"));
    cargo(&Site::cold(), "clean").args(packages).current_dir(CHECKOUT).succeeds();
    turn
}

#[test]
fn the_runtime_is_at_most_15_crates_even_with_cudarc() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--locked",
        "--package=tilegen-runtime",
        "--features=cudarc",
        "--edges=no-dev",
        "--prefix=none",
    ]);
    let tree = tree.current_dir(CHECKOUT).succeeds();
    let crates = tree.lines().map(|line| line.split(' ').take(2).join(" ")).unique().collect_vec();
    assert!((2..=15).contains(&crates.len()), "{crates:#?}");
}

/// Points an example at the checkout.
fn depend_on_checkout(site: Site) -> Site {
    site.write("Cargo.toml", fs::read_to_string(site.path("Cargo.toml")).unwrap().replace("../..", CHECKOUT));
    site.write("Cargo.lock", fs::read(Path::new(CHECKOUT).join("Cargo.lock")).unwrap());
    site
}

/// With an nvcc on `PATH` that is newer than cudarc.
fn run(site: &Site, program: &str) -> Command {
    let mut run = cargo(site, "run");
    run.args(["--bin", program]).env("TILEGEN_ARCHITECTURES", "80").env_remove("CUDARC_CUDA_VERSION");
    site.write("new/nvcc", "#!/bin/sh\nprintf '\\n\\n\\nCuda compilation tools, release 99.5, V99.5.0\\n'");
    site.command("chmod").args(["+x", "new/nvcc"]).succeeds();
    run.env("PATH", format!("{}:{}", site.path("new").display(), std::env::var("PATH").unwrap()));
    run
}

/// One test, so that tilegen's crates are compiled once for both examples.
#[test]
#[ignore = "slow: compiles tilegen again"]
fn build_scripts_link_their_registries_and_run_again_only_for_a_change() {
    let _turn = take_target_folder();
    let site = depend_on_checkout(example("cargo"));
    run_example(&mut run(&site, "tilegen-cargo-example"));

    let rows = r#"use tilegen_runtime::*;
        fn main() {
            let relu = Problem::new(1, [8, 8], 2, 8, [1, 1]).bias(DataType::F16).activation(Activation::Relu);
            assert!(problems!()[1..].iter().all(|row| *row == ("\"activation: \\", relu)));
            println!("{} {} {}", problem!("stem").n, problems!().len(), linked!().kernels().len());
        }"#;
    site.write("src/bin/rows.rs", rows);
    assert_eq!(run(&site, "rows").succeeds(), "2 1 1\n");
    assert!(!String::from_utf8_lossy(&run(&site, "rows").output().unwrap().stderr).contains("Compiling"));
    let two =
        "name,n,h,w,c,k,r,s,bias,activation\nstem,1,8,8,1,8,1,1,,\n\"\"\"activation: \\\",1,8,8,2,8,1,1,f16,relu\n";
    site.write("stem.csv", two);
    assert_eq!(run(&site, "rows").succeeds(), "1 2 2\n");
    site.write("src/bin/rows.rs", rows.replace("stem", "steam"));
    let message = String::from_utf8(run(&site, "rows").output().unwrap().stderr).unwrap();
    assert!(message.contains("exactly one row named `steam`"), "{message}");

    let site = depend_on_checkout(released_example("cargo"));
    run_example(&mut run(&site, "tilegen-cargo-example"));

    let manifest = fs::read_to_string(site.path("Cargo.toml")).unwrap();
    site.write("Cargo.toml", manifest.replace(r#"["cudarc"]"#, r#"["cudarc", "builtin"]"#));
    let count =
        r#"fn main() { print!("{:?}", [tilegen::builtin(), tilegen::linked!()].map(|it| it.kernels().len())) }"#;
    site.write("src/bin/count.rs", count);
    assert_eq!(run(&site, "count").env("TILEGEN_PROBLEMS", site.path("layers.csv")).succeeds(), "[1, 1]");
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
    // Until the crates are published, the program finds the others through patches.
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
