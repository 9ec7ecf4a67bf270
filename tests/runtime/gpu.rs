//! The real thing.

use std::process::Command;

use itertools::Itertools;

use crate::{beside_tests, exits, json_lines, mock::workplace, tilegen};

/// Those in f16, of any generation.
const FEW_CHANNELS: &str = "_f16_*few_channels";

#[test]
#[ignore = "needs a GPU"]
fn native_and_reference_kernels_pass_the_suite() {
    let folder = workplace();
    exits(0, &mut tilegen(folder.path(), &["verify", "--backend", "native,reference", "--architectures", "native"]));
}

#[test]
#[ignore = "needs a GPU"]
fn a_native_kernel_runs_each_size_of_the_suite_in_each_conv_kind() {
    let folder = workplace();
    let mut command = tilegen(folder.path(), &["verify", "--backend", "native", "--architectures", "native", "--json"]);
    let lines = json_lines(&exits(0, command.args(["--kernels", FEW_CHANNELS])).0);
    let passed =
        lines.iter().filter(|line| line["outcome"] == "passed" && line["case"].as_str().unwrap().contains('x'));
    assert_eq!(passed.map(|line| (&line["case"], &line["problem"]["conv_kind"])).unique().count(), 11 * 3);
}

/// The CPU machine cannot show that CUDA's compiler gets these kernels' phases right.
#[test]
#[ignore = "needs a GPU"]
fn a_fitted_dgrad_kernel_takes_a_k_too_large_to_slide() {
    let folder = workplace();
    std::fs::write(folder.path().join("wide.csv"), "name,n,h,w,c,k,r,s,stride,pad\nwide,1,15,24,3,320,7,7,2,3\n")
        .unwrap();
    let kernels = "_f32_dgrad_fixed_channels_c3_f7x7_s2x2_p3_w64_k64_nhwc";
    let mut command = tilegen(folder.path(), &["verify", "--problems", "wide.csv", "--own-types", "--timeout", "10"]);
    exits(0, command.args(["--kernels", kernels, "--architectures", "native"]));
}

/// Each block goes round its pipeline, and its lags reach above each stage's buffer.
#[test]
#[ignore = "needs a GPU and compute-sanitizer"]
fn a_sliding_dgrad_kernel_reads_no_buffer_that_is_being_filled() {
    let folder = workplace();
    let csv = "n,d,h,w,c,k,t,r,s,pad,dtype,conv_kind\n1,5,4,12,1,32,3,3,3,1,tf32,dgrad\n";
    std::fs::write(folder.path().join("deep.csv"), csv).unwrap();
    exits(0, &mut tilegen(folder.path(), &["build", "--problems", "deep.csv", "--architectures", "native"]));
    let verify = tilegen(folder.path(), &["verify", "--library", "emitted", "--problems", "deep.csv"]);
    let mut command = Command::new("compute-sanitizer");
    command.args(["--tool=racecheck", "--target-processes=all", "--error-exitcode=9"]).current_dir(folder.path());
    exits(0, command.arg(verify.get_program()).args(verify.get_args()));
}

#[test]
#[ignore = "needs a GPU"]
fn tune_builds_a_library_of_its_winner() {
    let folder = workplace();
    let lines = json_lines(&exits(0, &mut tilegen(folder.path(), &["tune", "--problems", "layers.csv", "--json"])).0);
    let arguments = ["verify", "--library", "emitted", "--problems", "layers.csv", "--json"];
    let verified = json_lines(&exits(0, &mut tilegen(folder.path(), &arguments)).0);
    assert_eq!(verified.iter().map(|line| &line["kernel"]).collect::<Vec<_>>(), [&lines[0]["winner"]["kernel"]]);
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn the_pytorch_example_matches_the_original() {
    let folder = workplace();
    let arguments = ["build", "--backend", "native", "--kernels", FEW_CHANNELS, "--architectures", "native"];
    exits(0, &mut tilegen(folder.path(), &arguments));
    let example = beside_tests("../../examples/pytorch/resnet_stem.py");
    exits(0, Command::new("python3").arg(example).env("PYTHONPATH", folder.path().join("emitted/python")));
}
