//! The selection flags, above all where they differ from generator.py's on purpose.

use std::collections::BTreeSet;

use tilegen_manifest::Manifest;

use crate::{command, folder_with, refuse, succeed};

pub const FIXED: &str = "cutlass_tensorop_f16_s16816fprop_fixed_channels_f16_256x128_32x3_nhwc_align4";

/// Runs with `line` split at spaces, beside a filter file called `filter`.
fn run_with(filter: &[u8], line: &str) -> String {
    succeed(folder_with(&[("filter", filter)]).path(), &line.split(' ').collect::<Vec<_>>())
}

pub fn run(line: &str) -> String {
    run_with(b"", line)
}

pub fn refusal(line: &str) -> String {
    refuse(folder_with(&[("filter", b"# nothing yet\n")]).path(), &line.split(' ').collect::<Vec<_>>())
}

#[test]
fn a_filter_that_matches_nothing_gets_the_nearest_names() {
    let message = refusal("list --backend cutlass --kernels fixd_channels");
    assert!(message.contains("no name matches `fixd_channels`") && message.contains("_fixed_channels_"), "{message}");
    assert_eq!(run("list --kernels fixd_channels --allow-empty"), "");
}

#[test]
fn an_empty_selection_names_what_emptied_it() {
    for (flags, cause) in [
        ("--architectures 70", "architecture"),
        ("--cuda-version 10.2", "CUDA 11.0"),
        ("--operations gemm", "--operations does not have conv2d"),
        ("--conv-kinds wgrad", "--conv-kinds does not have fprop"),
        ("--backend native", "--backend cutlass"),
        ("--exclude-kernels nhwc", "`nhwc` of --exclude-kernels"),
    ] {
        let message = refusal(&format!("list --kernels {FIXED} {flags}"));
        assert!(message.contains(FIXED) && message.contains(cause), "{flags}: {message}");
    }
}

#[test]
fn a_dead_item_among_live_ones_is_a_warning() {
    let folder = folder_with(&[]);
    let result = command(folder.path(), &["list", "--kernels", &format!("{FIXED},nonsense")]).output().unwrap();
    assert!(result.status.success());
    assert_eq!(String::from_utf8_lossy(&result.stdout), format!("{FIXED}\n"));
    assert!(String::from_utf8_lossy(&result.stderr).contains("warning: `nonsense` matches no kernel"));
}

#[test]
fn spaces_and_capitals_in_a_filter_do_not_count() {
    let arguments = ["list", "--backend", "cutlass", "--architectures", "80", "--kernels"];
    let list = |filter| succeed(folder_with(&[]).path(), &[&arguments[..], &[filter]].concat());
    assert_eq!(list("fixed_channels, FEW_CHANNELS").lines().count(), 877);
    assert_eq!(list("ALL"), list("all"));
}

#[test]
fn ignored_kernels_are_left_out_of_all() {
    let kept: String = run("list --kernels all")
        .lines()
        .filter(|name| !name.contains("fprop"))
        .flat_map(|name| [name, "\n"])
        .collect();
    assert!(run("list --kernels all --ignore-kernels fprop") == kept);
}

#[test]
fn a_pipe_gives_what_a_file_of_its_text_does() {
    let folder = folder_with(&[
        ("filter", b"tilegen_.*f16_fprop_few_channels_k8\nno_such_kernel\n"),
        ("rows.csv", b"w,c,k,dtype\n64,3,16,f16\n64,3,16,bf16"),
        ("families", b"[[family]]\nkind = 'fixed_channels'\ninput = 'f16'\nchannels = [2]"),
        ("tuning", include_bytes!("saved_by_0.1.0/tuning.json")),
    ]);
    for (arguments, file) in [
        ("list --kernel-filter-file", "filter"),
        ("list --problems rows.csv --exclude-kernels fprop --allow-empty --kernel-filter-file", "filter"),
        ("explain sm90_f16_fprop_few_channels_k8 --kernel-filter-file", "filter"),
        ("explain fixed_channels*align2 --families", "families"),
        ("list --tuning", "tuning"),
    ] {
        let [plain, piped] = ["<$1", "< <(cat $1)"].map(|input| {
            let script = format!("set -f; $0 {arguments} /dev/stdin {input}");
            let mut shell = std::process::Command::new("bash");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_tilegen"), file]).current_dir(&folder).output().unwrap()
        });
        assert!(plain.status.success() && plain == piped, "{arguments}: {plain:?}\n{piped:?}");
    }
}

#[test]
fn a_missing_empty_or_broken_filter_file_is_an_error() {
    assert!(refusal("list --kernel-filter-file absent").contains("cannot read absent"));
    assert!(refusal("list --kernel-filter-file filter").contains("filter holds no pattern"));
    let folder = folder_with(&[("filter", b"fprop\n*wgrad\n")]);
    assert!(refuse(folder.path(), &["list", "--kernel-filter-file", "filter"]).contains("filter, line 2"));
}

#[test]
fn a_filter_file_searches_everything_however_it_was_saved() {
    let expected = run("list --kernels fixed_channels,few_channels");
    let saved = "\u{feff}fixed_channels\r\n\r\n  # the slower ones\r\n\tfew_.*channels  # any C\r\n";
    assert_eq!(run_with(saved.as_bytes(), "list --kernel-filter-file filter"), expected);
    assert_eq!(run_with(saved.as_bytes(), "list --kernel-filter-file filter --kernels gemm"), expected);
}

#[test]
fn a_list_of_names_selects_itself_as_a_filter_file() {
    let names = run("list --kernels all --operations conv2d --architectures 80");
    assert!(run_with(names.as_bytes(), "list --kernel-filter-file filter --architectures 80") == names);
}

#[test]
fn operations_are_taken_as_meant_or_refused() {
    assert_eq!(run("list --operations conv2D"), run("list --operations conv2d"));
    assert!(run("list --operations rank_2k").lines().all(|name| name.contains("syr2k") || name.contains("her2k")));
    assert!(refusal("list --operations cnov2d").contains("`cnov2d` is not one of conv2d, conv3d, gemm"));
}

#[test]
fn the_cuda_version_is_the_compilers_and_is_recorded() {
    let version = |line: &str| Manifest::from_json(&run(line)).unwrap().cuda_version;
    let request = tilegen_generator::Request::default();
    let found = tilegen_generator::toolchain::cuda_version(&Default::default(), &request.architectures);
    assert_eq!(version(&format!("list --json --kernels {FIXED}")), found.map(|part| part.to_string()).join("."));
    assert_eq!(version(&format!("list --json --kernels {FIXED} --cuda-version 12.4")), "12.4.0");
}

#[test]
fn architectures_are_taken_as_meant_or_refused() {
    let parsed = |typed: &str| {
        let manifest =
            Manifest::from_json(&run(&format!("list --json --kernels {FIXED} --architectures {typed}"))).unwrap();
        manifest.architectures.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(["sm_80", "8.0", "80;", "90A", "90,80"].map(parsed), ["80", "80", "80", "90a", "80 90"]);
    assert_eq!(["80-real;86-virtual", "8.6;9.0+PTX", "90a-real"].map(parsed), ["80 86", "86 90", "90a"]);
    for typed in ["8", "81", "80a", "hopper"] {
        assert!(refusal(&format!("list --architectures {typed}")).contains("is not a GPU architecture"));
    }
}

#[test]
fn kernels_too_large_for_120a_are_left_out_with_the_reason() {
    let list =
        |arch| run(&format!("list --backend cutlass --kernels all --operations conv2d,conv3d --architectures {arch}"));
    assert_eq!(list("120a").lines().count(), 10_525 - 2_666);
    let large = "cutlass_tensorop_s16816fprop_optimized_f16_256x128_64x3_nhwc_align8";
    assert!(run(&format!("explain {large} --kernels all --architectures 120a")).contains("144 KiB of shared memory"));
}

#[test]
fn the_order_is_the_same_in_every_run() {
    let names = run("list --kernels all --architectures 90a");
    assert!(names == run("list --kernels all --architectures 90a"));
    assert_eq!(names.lines().collect::<BTreeSet<_>>().len(), names.lines().count());
}

#[test]
fn a_name_that_is_no_identifier_or_is_the_systems_is_refused() {
    for name in ["a;b", "a\"b", "$(x)", "../x", "a*/", "核", "1st", "a-b", "features", "cuda", "torch"] {
        assert!(refusal(&format!("--name {name}")).contains("cannot name a library"));
    }
}

#[test]
fn problem_flags_need_problems() {
    assert!(refusal("list --dtype bf16").contains("--dtype describes the rows of --problems"));
}

#[test]
fn what_a_filter_most_likely_meant_is_suggested() {
    assert!(refusal("list --kernels conv2d").contains("use --operations conv2d"));
    let old = "cutlass3x_sm90_tensorop_s64x64x16gemm_f16_f16_f32_void_f32_*";
    let new = old.replace("s64x64x16", "");
    assert!(refusal(&format!("list --kernels {old}")).contains(&format!("drop it, as in `{new}`")));
    assert!(!run(&format!("list --kernels {new}")).is_empty());
}

#[test]
fn an_operation_that_cutlass_lacks_on_an_architecture_is_named() {
    let lack = "CUTLASS has no conv3d kernels for architecture 70";
    assert!(refusal("list --operations conv3d --architectures 70 --backend cutlass").contains(lack));
    let arguments = ["list", "--operations", "conv3d", "--architectures", "70,80"];
    let result = command(folder_with(&[]).path(), &arguments).output().unwrap();
    assert!(result.status.success() && String::from_utf8_lossy(&result.stderr) == format!("warning: {lack}\n"));
}
