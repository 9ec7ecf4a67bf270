//! Selecting and generating: everything that needs no compiler, and the swap for generator.py.

mod drop_in;
mod explain;
mod filters;
mod limits;
mod manifest;
mod manual;
mod output;
mod problems;
mod releases;
mod rows;
mod saved_files;
mod selection;
mod stages;
mod tuning;

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path, process::Command, time::SystemTime};

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, contents) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
    folder
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilegen"));
    command.args(arguments).current_dir(folder);
    command
}

/// Runs tilegen in `folder` and returns its stdout.
fn succeed(folder: &Path, arguments: &[&str]) -> String {
    let result = command(folder, arguments).output().unwrap();
    assert!(result.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&result.stderr));
    String::from_utf8(result.stdout).unwrap()
}

/// Expects the exit code for bad input and returns stderr.
fn refuse(folder: &Path, arguments: &[&str]) -> String {
    let result = command(folder, arguments).output().unwrap();
    let message = String::from_utf8(result.stderr).unwrap();
    assert_eq!((result.status.code(), result.stdout.len()), (Some(2), 0), "{arguments:?}: {message}");
    message
}

/// What `read` says of each file below `root`, by relative path.
fn each_file<T>(root: &Path, read: impl Fn(&Path) -> T) -> BTreeMap<String, T> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().display().to_string(), read(&path));
            }
        }
    }
    files
}

fn contents(root: &Path) -> BTreeMap<String, Vec<u8>> {
    each_file(root, |path| fs::read(path).unwrap())
}

/// Changes if any file is written again, even with the same bytes.
fn identities(root: &Path) -> BTreeMap<String, (u64, SystemTime)> {
    each_file(root, |path| path.metadata().map(|file| (file.ino(), file.modified().unwrap())).unwrap())
}
