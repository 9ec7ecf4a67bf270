//! The output folder under other runs, faults and meddling.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
    thread,
    time::Instant,
};

use tempfile::TempDir;
use tilegen_generator::output::Output;

use crate::{command, contents, folder_with, identities, refuse, succeed};

const FIRST: &[&str] = &["--kernels", "fixed_channels", "--architectures", "80"];
const SECOND: &[&str] = &["--kernels", "few_channels", "--architectures", "80", "--name", "other"];

fn clean_run(arguments: &[&str]) -> TempDir {
    let folder = folder_with(&[]);
    succeed(folder.path(), arguments);
    folder
}

fn write_only(folder: &TempDir, files: &[(&str, &str)]) {
    let output = Output::open(&folder.path().join("out")).unwrap();
    files.iter().for_each(|(path, text)| output.write(path, text).unwrap());
    output.finish().unwrap();
}

#[test]
fn a_second_run_rewrites_nothing_and_keeps_users_files() {
    let folder = folder_with(&[("emitted/src/mine.cu", b"mine")]);
    succeed(folder.path(), FIRST);
    let before = identities(folder.path());
    succeed(folder.path(), FIRST);
    assert_eq!(identities(folder.path()), before);

    succeed(folder.path(), SECOND);
    let mut after = contents(folder.path());
    assert_eq!(after.remove("emitted/src/mine.cu").unwrap(), b"mine");
    assert!(after == contents(clean_run(SECOND).path()));
}

#[test]
fn a_run_that_meets_the_users_files_names_them_and_writes_nothing() {
    let folder = folder_with(&[("CMakeLists.txt", b"mine"), ("package", b"mine too")]);
    let before = contents(folder.path());
    let message = refuse(folder.path(), &[FIRST, &["--out", "."]].concat());
    assert!(message.contains("CMakeLists.txt, package/"), "{message}");
    assert!(contents(folder.path()) == before && fs::read_dir(folder.path()).unwrap().count() == 2);
}

#[test]
fn a_file_of_ours_that_someone_replaced_is_theirs() {
    for arguments in [FIRST, SECOND] {
        let folder = clean_run(FIRST);
        let file = folder.path().join("emitted/CMakeLists.txt");
        fs::write(&file, "mine").unwrap();
        let before = identities(folder.path());
        assert!(refuse(folder.path(), arguments).contains("CMakeLists.txt"));
        assert_eq!(identities(folder.path()), before);
        fs::remove_file(file).unwrap();
        succeed(folder.path(), arguments);
    }
}

#[test]
fn a_linked_source_folder_loses_its_stale_files() {
    // On another file system, where there is one.
    let elsewhere = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    fs::write(elsewhere.path().join("mine.cu"), "mine").unwrap();
    let folder = folder_with(&[("emitted/notes.txt", b"")]);
    symlink(elsewhere.path(), folder.path().join("emitted/src")).unwrap();
    succeed(folder.path(), FIRST);
    succeed(folder.path(), SECOND);
    let mut left = contents(elsewhere.path());
    assert!(left.remove("mine.cu").is_some() && left == contents(&clean_run(SECOND).path().join("emitted/src")));
}

#[test]
fn a_stale_file_that_someone_edited_stays() {
    let folder = folder_with(&[]);
    write_only(&folder, &[("a/edited.cu", "ours"), ("b/untouched.cu", "ours")]);
    fs::write(folder.path().join("out/a/edited.cu"), "mine now").unwrap();
    write_only(&folder, &[]);
    assert!(folder.path().join("out/a/edited.cu").exists());
    assert!(!folder.path().join("out/b").exists());
}

#[test]
fn a_tampered_record_removes_nothing_of_the_users() {
    let folder = folder_with(&[("outside.txt", b"same"), ("out/notes.txt", b"mine")]);
    write_only(&folder, &[("ours.txt", "same")]);
    symlink(folder.path(), folder.path().join("out/link")).unwrap();
    let record = folder.path().join("out/.tilegen/files");
    let line = fs::read_to_string(&record).unwrap();
    let absolute = folder.path().join("outside.txt");
    let paths = ["../outside.txt", absolute.to_str().unwrap(), "link/outside.txt", "notes.txt", "link", ""];
    fs::write(&record, paths.map(|path| line.replace("ours.txt", path)).concat() + "\nno digest\n\0").unwrap();
    write_only(&folder, &[]);
    assert!(absolute.exists() && folder.path().join("out/notes.txt").exists());
}

#[test]
fn no_path_leads_out_of_the_folder() {
    let folder = folder_with(&[]);
    let output = Output::open(&folder.path().join("out")).unwrap();
    let absolute = folder.path().join("x");
    for path in ["../x", "a/../../x", absolute.to_str().unwrap(), ".tilegen/files", "a\nb", ""] {
        assert!(output.write(path, "text").is_err(), "{path}");
    }
    assert!(!absolute.exists());
}

#[test]
fn the_folders_name_leaves_no_trace_in_it() {
    let odd = "a \"b\";$c */ ${d} 核/../out";
    let folder = folder_with(&[]);
    succeed(folder.path(), &[FIRST, &["--out", odd]].concat());
    assert!(contents(&folder.path().join(odd)) == contents(&clean_run(FIRST).path().join("emitted")));
}

#[test]
fn eight_runs_at_once_leave_what_one_of_them_would() {
    let folder = folder_with(&[]);
    thread::scope(|threads| {
        for arguments in [FIRST, SECOND].repeat(4) {
            threads.spawn(|| succeed(folder.path(), arguments));
        }
    });
    let left = contents(folder.path());
    assert!([FIRST, SECOND].iter().any(|arguments| contents(clean_run(arguments).path()) == left));
}

#[test]
fn a_killed_run_leaves_nothing_behind_the_next() {
    let large = ["--kernels", "all", "--operations", "conv2d", "--architectures", "75"];
    let start = Instant::now();
    let whole = contents(clean_run(&large).path());
    let (duration, expected) = (start.elapsed(), contents(clean_run(SECOND).path()));
    for eighths in 1..8 {
        let folder = folder_with(&[]);
        let mut child = command(folder.path(), &large).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(duration * eighths / 10);
        child.kill().unwrap();
        child.wait().unwrap();
        let is_whole = |(path, bytes): (String, Vec<u8>)| path.contains(".tilegen") || whole[&path] == bytes;
        assert!(contents(folder.path()).into_iter().all(is_whole));
        succeed(folder.path(), SECOND);
        assert!(contents(folder.path()) == expected);
    }
}

#[test]
fn a_failed_write_is_reported_and_the_next_run_mends_it() {
    let folder = clean_run(SECOND);
    // A limit on file size fails writes as a full disk does.
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_tilegen")]);
    let result = limited.args(FIRST).current_dir(folder.path()).output().unwrap();
    assert_eq!(result.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&result.stderr).contains("File too large"));
    succeed(folder.path(), FIRST);
    assert!(contents(folder.path()) == contents(clean_run(FIRST).path()));
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let folder = folder_with(&[("file", b""), ("locked/keep", b"")]);
    let locked = folder.path().join("locked");
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o555)).unwrap();
    // Permissions do not stop root, but a file in place of a folder does.
    let out = if fs::create_dir(locked.join("probe")).is_ok() { "file/out" } else { "locked/out" };
    let result = command(folder.path(), &[FIRST, &["--out", out]].concat()).output().unwrap();
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(result.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&result.stderr).contains(out));
}
