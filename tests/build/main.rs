//! Compiling, the cache, the toolchain, and using a registry from other builds.

mod compiling;
mod consumers;
mod faults;
mod output;
mod processes;
mod toolchain;
mod tutorial;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use assert_cmd::assert::{Assert, OutputAssertExt};
use tempfile::TempDir;
use tilegen_generator::toolchain::Toolchain;
use tilegen_manifest::Manifest;

const TILEGEN: &str = env!("CARGO_BIN_EXE_tilegen");
const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const ONE_LAYER: &str = "n,h,w,c,k,r,s\n1,8,8,1,8,1,1\n";
const TWO_LAYERS: &str = "n,h,w,c,k,r,s\n1,8,8,1,8,1,1\n1,8,8,2,8,1,1\n";

static TOOLCHAIN: LazyLock<Toolchain> = LazyLock::new(|| Toolchain::find(&Default::default()).unwrap());

/// What a clean build of `ONE_LAYER` leaves in the cache and in the output folder.
static CLEAN: LazyLock<(Files, Files)> = LazyLock::new(|| {
    let site = Site::cold();
    site.build().succeeds();
    (files(&site.path("cache")), site.output())
});

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// A folder with a problem file, a cache and an output folder of its own, and compilers that log their calls.
struct Site(TempDir);

impl Site {
    fn cold() -> Self {
        let site = Self(TempDir::new().unwrap());
        site.write("layers.csv", ONE_LAYER);
        site
    }

    /// With a cache that holds the build of `ONE_LAYER`.
    fn warm() -> Self {
        let site = Self::cold();
        CLEAN.0.iter().for_each(|(path, contents)| site.write(Path::new("cache").join(path), contents));
        site
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).env("TILEGEN_CACHE", self.path("cache")).env("SPY_LOG", self.path("log"));
        command.env("REAL_NVCC", &TOOLCHAIN.cuda.nvcc).env("REAL_CXX", &TOOLCHAIN.host.compiler);
        command.env("CXX", spy("g++"));
        command
    }

    fn build(&self) -> Command {
        self.build_under(&[])
    }

    /// The build, as the arguments of another program.
    fn build_under(&self, runner: &[&str]) -> Command {
        let words = [runner, &[TILEGEN, "build", "--problems", "layers.csv", "--architectures", "80"]].concat();
        let mut command = self.command(words[0]);
        command.args(&words[1..]).arg("--cuda").arg(spy("nvcc"));
        command
    }

    /// The compilers' calls since the last time of asking.
    fn calls(&self) -> Vec<String> {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        self.write("log", "");
        log.lines().map(str::to_owned).collect()
    }

    /// How many kernel files and how many registry tables were compiled since the last time of asking.
    fn compiled(&self) -> (usize, usize) {
        let calls = self.calls();
        let count = |mark| calls.iter().filter(|call| call.contains(mark)).count();
        (count("--keep"), count("-c src/registry/registry"))
    }

    fn output(&self) -> Files {
        files(&self.path("emitted"))
    }

    fn manifest(&self) -> Manifest {
        serde_json::from_slice(&fs::read(self.path("emitted/manifest.json")).unwrap()).unwrap()
    }

    #[track_caller]
    fn assert_same_as_clean(&self) {
        assert_same(&self.output(), &CLEAN.1);
    }
}

fn spy(name: &str) -> PathBuf {
    Path::new(CHECKOUT).join("tests/build/spies").join(name)
}

fn files(folder: &Path) -> Files {
    let mut found = Files::new();
    for child in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(child.file_name());
        if child.path().is_dir() {
            found.extend(files(&child.path()).into_iter().map(|(path, contents)| (name.join(path), contents)));
        } else {
            found.insert(name, fs::read(child.path()).unwrap());
        }
    }
    found
}

#[track_caller]
fn assert_same(left: &Files, right: &Files) {
    let differing: Vec<_> =
        left.keys().chain(right.keys()).filter(|path| left.get(*path) != right.get(*path)).collect();
    assert!(differing.is_empty(), "{differing:#?}");
}

trait Outcome {
    fn outcome(&mut self) -> Assert;

    /// Standard output.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        String::from_utf8_lossy(&self.outcome().success().get_output().stdout).into_owned()
    }

    /// Checks for exit status 1 and a message that holds all of `parts`.
    #[track_caller]
    fn fails_with(&mut self, parts: &[&str]) {
        let outcome = self.outcome().code(1);
        let output = outcome.get_output();
        let message = String::from_utf8_lossy(&[&*output.stdout, &output.stderr].concat()).into_owned();
        assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in:\n{message}");
    }
}

impl Outcome for Command {
    #[track_caller]
    fn outcome(&mut self) -> Assert {
        self.output().unwrap().assert()
    }
}
