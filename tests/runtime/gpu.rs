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
fn pytorch_layers_match_their_originals() {
    let folder = workplace();
    let arguments = ["build", "--backend", "native", "--kernels", FEW_CHANNELS, "--architectures", "native"];
    exits(0, &mut tilegen(folder.path(), &arguments));
    for script in ["torch_layers.py", "../../examples/pytorch/resnet_stem.py"] {
        exits(
            0,
            Command::new("python3").arg(beside_tests(script)).env("PYTHONPATH", folder.path().join("emitted/python")),
        );
    }
}
