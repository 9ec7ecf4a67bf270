//! Follows docs/getting-started.md.
//!
//! A block whose fence names a file is saved as that file. In a `console` block each `$` line is run, and must print
//! what stands below it, where `...` is any text.

use regex::Regex;

use crate::*;

fn follow(has_gpu: bool) {
    let page = fs::read_to_string(Path::new(CHECKOUT).join("docs/getting-started.md")).unwrap();
    let site = Site::warm();
    let folders = [Path::new(TILEGEN), &TOOLCHAIN.cuda.nvcc].map(|program| program.parent().unwrap().display());
    let path = format!("{}:{}:{}", folders[0], folders[1], std::env::var("PATH").unwrap());
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (fence, body) = block.split_once('\n').unwrap();
        let steps = match fence.split_once(' ').unwrap_or((fence, "")) {
            ("console", needs) if needs.is_empty() || has_gpu => format!("\n{body}"),
            ("console" | "sh", _) => continue,
            (_, file) => {
                site.write(file, body);
                continue;
            }
        };
        for step in steps.split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = site.command("bash");
            shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1; {line}")]).env("PATH", &path).env("LC_ALL", "C");
            let printed = shell.env("LIBRARY_PATH", &TOOLCHAIN.cuda.lib_dir).succeeds();
            let pattern = regex::escape(expected.trim()).replace(r"\.\.\.", ".*");
            assert!(Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim()), "$ {line}\n{printed}");
            commands += 1;
        }
    }
    assert!(commands >= 8);
}

#[test]
fn its_commands_that_need_no_gpu_print_what_it_shows() {
    follow(false);
}

#[test]
#[ignore = "needs an H100"]
fn all_its_commands_print_what_it_shows() {
    follow(true);
}
