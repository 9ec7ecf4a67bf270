//! Inputs at and past the stated limits, under a cap on memory and CPU time.

use std::{fmt::Write, process::Command};

use crate::folder_with;

/// The exit code, the number of lines on stdout, and stderr. The file is `input`.
fn capped(arguments: &str, input: &str) -> (Option<i32>, usize, String) {
    let folder = folder_with(&[("input", input.as_bytes())]);
    let mut command = Command::new("bash");
    command.args(["-c", "ulimit -d 1048576 -t 60; exec \"$@\"", "-", env!("CARGO_BIN_EXE_tilegen")]);
    command.args(arguments.split(' ')).env("RAYON_NUM_THREADS", "2");
    let result = command.current_dir(folder.path()).output().unwrap();
    let lines = result.stdout.iter().filter(|&&byte| byte == b'\n').count();
    (result.status.code(), lines, String::from_utf8_lossy(&result.stderr).into_owned())
}

#[track_caller]
fn assert_refused(arguments: &str, input: &str, reason: &str) {
    let (code, _, message) = capped(arguments, input);
    assert!(code == Some(2) && message.contains(reason), "{arguments}: {code:?} {message}");
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, index| writeln!(text, "{}", line(index)).map(|()| text).unwrap())
}

#[test]
fn an_endless_file_is_refused() {
    for flag in ["--problems", "--kernel-filter-file", "--families", "--tuning"] {
        assert_refused(&format!("list {flag} /dev/zero"), "", "over the limit of 64 MiB");
    }
}

#[test]
fn a_problem_file_may_have_its_limit_of_rows_and_no_more() {
    let rows = |count| format!("w,c,k\n{}", lines(count, |index| format!("{},{},8", 8 + index, 1 + index % 8)));
    let (code, kernels, message) = capped("list --problems input", &rows(100_000));
    assert!(code == Some(0) && kernels >= 8, "{message}");
    assert_refused("list --problems input", &rows(100_001), "more than 100000 rows");
    assert_refused("list --problems input", &",".repeat(1 << 20), "line 1 is over the limit");
}

#[test]
fn a_filter_file_may_have_its_limit_of_lines_and_no_more() {
    let arguments = "list --kernel-filter-file input --backend native --architectures 80";
    let names = |count| lines(count, |index| format!("^tilegen_sm80_f16_fprop_few_channels_k{index}$"));
    let (code, kernels, message) = capped(arguments, &names(1_000_000));
    assert!(code == Some(0) && kernels > 0, "{message}");
    assert_refused(arguments, &names(1_000_001), "1000000");
    assert_refused(arguments, &lines(10_001, |index| format!("k({index}|x)+")), "10000");
}

#[test]
fn too_many_kernels_are_refused_before_any_is_written() {
    let arguments = "--kernels all --instantiation-level max --architectures 90a --cuda-version 13.0";
    assert_refused(arguments, "", "a manifest holds up to 1000000");
}
