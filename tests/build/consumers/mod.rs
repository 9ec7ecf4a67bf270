//! The examples and the installed program, each used from outside the checkout. `.ci/run` runs these.

mod cargo;
mod sccache;

use crate::*;

fn example(name: &str) -> Site {
    let site = Site::cold();
    files(&Path::new(CHECKOUT).join("examples").join(name)).iter().for_each(|(path, text)| site.write(path, text));
    site
}

/// An example as release 0.1.0 had it, which must keep working.
fn released_example(name: &str) -> Site {
    let (site, archive) = (Site::cold(), Path::new(CHECKOUT).join("tests/build/consumers/examples-0.1.0.tar.gz"));
    site.command("tar").arg("-xmf").arg(archive).args(["--strip-components=1", name]).succeeds();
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
fn cmake_compiles_a_generated_folder_for_the_released_example() {
    let site = released_example("cmake");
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
    for site in [example("ptx"), released_example("ptx")] {
        tilegen_for_stem(&site, "build", "kernels");
        for folder in ["lib", "include", "src", "cubin"] {
            fs::remove_dir_all(site.path("kernels").join(folder)).unwrap();
        }
        run_example(plain(&site, "python3").args(["launch.py", "kernels"]));
    }
}

/// Running it takes a GPU and torchvision, so this goes as far as its one call into tilegen.
#[test]
#[ignore = "needs PyTorch"]
fn the_released_pytorch_example_builds_and_imports() {
    let site = released_example("pytorch");
    let selection = ["--problems", "stem.csv", "--conv-kinds", "all", "--architectures", "80"];
    plain(&site, TILEGEN).arg("build").args(selection).succeeds();
    let script = "import sys; sys.modules['torchvision'] = object()
from resnet_stem import nn, replace_convolutions
print(replace_convolutions(nn.Sequential(nn.Conv2d(3, 64, 7, 2, 3)), always=True))";
    assert_eq!(plain(&site, "python3").args(["-c", script]).env("PYTHONPATH", "emitted/python").succeeds(), "['0']\n");
}
