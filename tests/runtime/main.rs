//! The registry, the reference, `verify` and `tune`. Unless a test says otherwise, CUDA is the stand-in under mock/.

mod gpu;
mod mock;
mod oracles;
mod reference;
mod registry;
mod selection;
mod tune;
mod tune_faults;
mod verify;

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

use tilegen::manifest::{Backend, Kernel};
use tilegen_generator::Request;

fn beside_tests(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runtime").join(file)
}

fn tilegen(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilegen"));
    command.args(arguments).current_dir(folder);
    command
}

/// Runs a command that must end with `code`, and returns its stdout and stderr.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(status.code(), Some(code), "{command:?}\n{stdout}\n{stderr}");
    (stdout, stderr)
}

fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn reference_kernels() -> Vec<Kernel> {
    Request { backends: vec![Backend::Reference], ..Request::default() }.manifest().unwrap().kernels
}
