use std::collections::HashSet;

use tilegen::{case::draw, manifest::Backend, verify::plan};

use crate::{
    exits, json_lines,
    mock::{CUTLASS_ALIGNED, MOCK, workplace},
    reference_kernels, tilegen,
};

#[test]
fn the_device_reference_agrees_with_the_host_in_every_type() {
    let folder = workplace();
    let arguments = ["verify", "--backend", "reference", "--random", "440", "--json"];
    let lines = json_lines(&exits(0, &mut MOCK.tilegen(folder.path(), &arguments)).0);
    assert!(lines.iter().all(|line| line["outcome"] == "passed"));
    assert_eq!(HashSet::<_>::from_iter(lines.iter().map(|line| &line["kernel"])).len(), reference_kernels().len());
}

#[test]
fn a_broken_kernel_fails_and_the_others_still_run() {
    let folder = workplace();
    let broken = MOCK.names(Backend::Cutlass)[0];
    let run = |code, variable| {
        let arguments =
            ["verify", "--problems", "layers.csv", "--backend", "cutlass,reference", "--json", "--timeout", "3"];
        json_lines(&exits(code, MOCK.tilegen(folder.path(), &arguments).env(variable, broken)).0)
    };
    let healthy = run(0, "MOCK_NOTHING");
    assert_eq!((&healthy[0]["kernel"], &healthy[0]["checked"]), (&broken.into(), &(5 * 4 * 64).into()));
    for (variable, reason) in [
        ("MOCK_WRONG", "Result at (n 0, d 0, h 0, w 0, c 0) is "),
        ("MOCK_SKIPS", "Result at (n 0, d 0, h 0, w 0, c 6) was not written"),
        ("MOCK_STRAYS", "byte -1 from the start of Result was written"),
        ("MOCK_FAULTS", "its process ended with signal"),
        ("MOCK_HANGS", "it did not finish within 3 s"),
    ] {
        let lines = run(1, variable);
        assert_eq!(lines[0]["outcome"], "failed");
        assert!(lines[0]["reason"].as_str().unwrap().starts_with(reason), "{}", lines[0]);
        assert_eq!(lines[1..], healthy[1..]);
    }
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly_but_hides_no_failure() {
    let folder = workplace();
    let closed = || std::io::pipe().unwrap().1;
    for arguments in [&["list"][..], &["cache"], &["doctor"], &["completions", "bash"]] {
        assert_eq!(exits(0, tilegen(folder.path(), arguments).stdout(closed())).1, "");
    }
    for name in ["verify", "tune"] {
        let mut command = MOCK.tilegen(folder.path(), &[name, "--problems", "layers.csv"]);
        exits(1, command.env("MOCK_WRONG", MOCK.names(Backend::Native)[0]).stdout(closed()));
    }
}

#[test]
fn a_fused_layer_is_checked_in_every_conv_kind() {
    let folder = workplace();
    for passes in ["--conv-kinds=all", "--own-types"] {
        let mut command = MOCK.tilegen(folder.path(), &["verify", "--problems", "layers.csv", passes]);
        let lines = json_lines(&exits(0, command.args(["--bias", "--scale", "--activation", "relu", "--json"])).0);
        let passed =
            lines.iter().filter(|line| line["outcome"] == "passed" && line["problem"]["epilogue"]["bias"] == "f16");
        assert_eq!(HashSet::<_>::from_iter(passed.map(|line| &line["problem"]["conv_kind"])).len(), 3);
    }
}

#[test]
fn a_run_that_checks_nothing_fails_and_says_why() {
    let folder = workplace();
    let arguments = ["verify", "--problems", "layers.csv", "--kernels", CUTLASS_ALIGNED, "--verbose"];
    let (stdout, stderr) = exits(1, &mut MOCK.tilegen(folder.path(), &arguments));
    assert!(stdout.starts_with(&format!("refused {CUTLASS_ALIGNED} on stem: there are 3 input channels")), "{stdout}");
    assert!(stderr.contains("nothing was checked"), "{stderr}");
}

#[test]
fn the_wrong_gpu_gets_a_refusal_and_no_launch() {
    let folder = workplace();
    let mut command = MOCK.tilegen(folder.path(), &["verify", "--problems", "layers.csv", "--backend", "native", "-v"]);
    let stdout = exits(1, command.env("MOCK_ARCHITECTURE", "75")).0;
    assert!(stdout.starts_with("refused ") && stdout.contains("--architectures 75"), "{stdout}");
}

#[test]
fn no_gpu_is_a_clear_error() {
    let folder = workplace();
    for command in ["verify", "tune"] {
        let mut command = MOCK.tilegen(folder.path(), &[command, "--problems", "layers.csv"]);
        assert!(exits(1, command.env("MOCK_GPUS", "0")).1.starts_with("error: this needs an NVIDIA GPU"));
    }
}

#[test]
fn the_suite_has_each_size_in_each_conv_kind() {
    let trials = plan::suite(&reference_kernels(), 0);
    let taken = trials.iter().filter(|trial| trial.label == "23x10_c17_k20").filter(|trial| {
        let takes =
            |name: &String| MOCK.registry.find(name).unwrap().takes(&trial.recipe.problem, tilegen::Target::CurrentGpu);
        trial.kernels.iter().any(|name| takes(name).is_ok())
    });
    let variants: HashSet<_> = taken
        .map(|trial| trial.recipe.problem)
        .map(|it| (it.conv_kind, it.filter_size, it.stride, it.dilation))
        .collect();
    assert_eq!(variants.len(), 3 * 7);
}

#[test]
fn every_drawn_case_is_taken_by_its_kernel() {
    for (kernel, loaded) in MOCK.manifest.kernels.iter().zip(MOCK.registry.kernels()) {
        for seed in 0..100 {
            let recipe = draw::recipe(kernel, seed, 1 << (10 + seed % 22)).unwrap();
            if let Err(error) = loaded.takes(&recipe.problem, tilegen::Target::CurrentGpu) {
                assert_eq!(error.to_string(), "an unlucky batch", "{} on {recipe}", kernel.name);
            }
        }
    }
}
