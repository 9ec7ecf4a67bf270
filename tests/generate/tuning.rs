//! `--tuning` beside the other flags.

use tempfile::TempDir;
use tilegen_generator::{
    Builder, Request,
    tuning::{self, Entry},
};
use tilegen_manifest::{Arch, Backend, Choice, ConvKind, GpuModel, Manifest, Problem};

use crate::{folder_with, refuse, succeed};

const FPROP: &str = "cutlass3x_sm90_tensorop_fprop_f16nhwc_f16nhwc_f32_f32_f32nhwc_64x64x64_2x1x1";
const WGRAD: &str = "tilegen_sm90_f16_wgrad_few_channels";

/// A folder whose `tuning.json` has a CUTLASS winner for a layer's fprop, and a native one for its wgrad.
fn tuned() -> TempDir {
    let folder = folder_with(&[]);
    for (conv_kind, kernels) in [(ConvKind::Fprop, FPROP), (ConvKind::Wgrad, WGRAD)] {
        let kernel = Request { kernels: kernels.into(), ..Request::default() }.manifest().unwrap().kernels.remove(0);
        let gpu = GpuModel { name: "H100".into(), architecture: 90, multiprocessors: 132 };
        let mut problem = Problem::new(8, [1, 64, 64], 8, 64, [1, 3, 3]).pass(conv_kind);
        problem.output.element = kernel.takes.as_ref().unwrap().output.element;
        let (target, fingerprint) = (Arch::specific(90), tuning::fingerprint(&kernel));
        let choice = Choice { gpu, problem, kernel: kernel.name };
        let entry =
            Entry { name: "layer".into(), choice, target, fingerprint, microseconds: 9.0, more: <_>::default() };
        tuning::merge(&folder.path().join("tuning.json"), entry).unwrap();
    }
    folder
}

fn arguments(flags: &str) -> Vec<&str> {
    ["list", "--json", "--tuning", "tuning.json"].into_iter().chain(flags.split_whitespace()).collect()
}

#[test]
fn every_flag_applies_to_a_tuning_file() {
    let folder = tuned();
    let list = |flags| Manifest::from_json(&succeed(folder.path(), &arguments(flags))).unwrap();
    let counts = |manifest: &Manifest| [manifest.choices.len(), manifest.problems.len(), manifest.kernels.len()];
    assert_eq!(counts(&list("")), [2, 2, 2]);
    assert_eq!(list("--architectures 90").kernels, list("").kernels);
    assert_eq!(counts(&list("--conv-kinds wgrad")), [1, 1, 1]);
    for flags in ["--backend native", "--exclude-kernels cutlass3x"] {
        let manifest = list(flags);
        assert_eq!(counts(&manifest), [1, 2, 2]);
        assert!(manifest.kernels.iter().all(|kernel| kernel.backend() == Backend::Native));
    }
    let wider = list("--architectures 80,90");
    assert!(counts(&wider) == [2, 2, 4] && wider.problems.iter().all(|row| row.kernels.len() == 2));

    for (flags, message) in [
        ("--conv-kinds dgrad", "no entry that --conv-kinds selects; it has fprop,wgrad"),
        ("--operations gemm", "no entry that --operations selects"),
        ("--architectures 80", "no entry that --architectures selects; it has 90a"),
        ("--exclude-kernels wgrad", "`layer` (wgrad) on 90a"),
    ] {
        assert!(refuse(folder.path(), &arguments(flags)[2..]).contains(message), "{flags}");
    }
}

#[test]
fn a_build_script_keeps_cutlass_winners_though_it_searches_only_native_kernels() {
    let folder = tuned();
    let builder = Builder::new().tuning(folder.path().join("tuning.json")).kernels("fprop*few_channels");
    let kernels = builder.request.manifest().unwrap().kernels;
    let cutlass: Vec<_> = kernels.iter().filter(|it| it.backend() == Backend::Cutlass).collect();
    assert!(cutlass.len() == 1 && cutlass[0].name.starts_with(FPROP));
}
