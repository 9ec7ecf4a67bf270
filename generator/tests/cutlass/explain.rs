//! `explain` against `list`: the two agree, and doing what a reason says brings the kernel in.

use proptest::{prelude::*, sample::Index, sample::select, test_runner::RngSeed};
use regex::Regex;
use tilegen_generator::{
    Request,
    catalog::{Level, cutlass::releases},
    explain::{self, Verdict},
};
use tilegen_manifest::Arch;

use crate::oracle::request;

const ARCHITECTURES: &[&str] = &[
    "61",
    "70",
    "75",
    "80;86",
    "89",
    "90a",
    "100",
    "100a",
    "100f",
    "100a;103a",
    "103a",
    "107a",
    "110a",
    "120a",
    "90a;121a",
];

/// Each matches kernels on many architectures, but few enough to list at any level.
const SLICES: &[&str] = &[
    "cutlass_*fprop*_256x128_",
    "cutlass_*gemm*_128x128_",
    "3x*hwc*128x",
    "3x*gemm_s8*x128x",
    "3x*_f16_f16_f32*x40x",
    "3x*e5m2_e5m2*_128x256x*_4x",
    "3x*f32xe4m3*_bf16_bf16_128x128x",
    "3x*ue8m0x*_void_f32_128x",
];

fn requests() -> impl Strategy<Value = Request> {
    let versions = vec![[11, 4, 0], [12, 0, 0], [12, 4, 1], [12, 8, 0], [13, 0, 0], [13, 4, 0]];
    let levels = prop_oneof![Just(Level::Default), Just(Level::Max), (1..3000u32).prop_map(Level::Digits)];
    let releases = select(releases::known().collect::<Vec<_>>());
    (select(ARCHITECTURES), select(versions), prop_oneof![releases, Just(releases::LATEST)], levels).prop_map(
        |(architectures, cuda_version, cutlass_version, instantiation_level)| Request {
            cuda_version,
            cutlass_version,
            instantiation_level,
            ..request(architectures, "")
        },
    )
}

fn names(request: &Request) -> Vec<String> {
    let mut names = Vec::new();
    request.each_name(|name| names.push(name.to_owned())).unwrap();
    names
}

fn verdict(request: &Request, name: &str) -> Verdict {
    let verdict = explain::Judge::new(request).unwrap().verdicts(name, "absent".as_ref()).unwrap().remove(0);
    assert_eq!(verdict.kernel.name, name);
    verdict
}

/// Changes the request as the reason says.
fn follow(reason: &str, request: &mut Request, name: &str) {
    let value = |pattern: &str| Regex::new(pattern).unwrap().captures(reason).map(|found| found[1].to_owned());
    if let Some(level) = value(r"needs --instantiation-level (\d+)") {
        request.instantiation_level = Level::Digits(level.parse().unwrap());
    } else if let Some(arch) = value(r"needs? (?:architecture|--architectures such as) (\w+)") {
        request.architectures = vec![arch.parse().unwrap()];
    } else if let Some(version) = value(r"needs CUDA ([\d.]+)") {
        let (major, minor) = version.split_once('.').unwrap();
        request.cuda_version = [major.parse().unwrap(), minor.parse().unwrap(), 0];
    } else if let Some(release) = value(r"needs CUTLASS ([\d.]+)") {
        request.cutlass_version = release.parse().unwrap();
    } else if reason.contains("shared memory") {
        request.architectures.extend([80, 90].map(Arch::portable));
    } else {
        assert!(reason.contains("not in the default set"), "{reason}");
        request.kernels = name.to_owned();
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_name_of_one_selection_is_explained_in_another(
        home in requests(), slice in select(SLICES), index: Index, mut other in requests(), filtered: bool,
    ) {
        let home = Request { kernels: slice.into(), ..home };
        let listed = names(&home);
        prop_assume!(!listed.is_empty());
        let name = index.get(&listed);
        prop_assert!(verdict(&home, name).selected);

        if filtered {
            other.kernels = name.clone();
        } else if other.instantiation_level != Level::Max {
            other.instantiation_level = Level::Default;
        }
        let Verdict { selected, reasons, .. } = verdict(&other, name);
        prop_assert_eq!(selected, names(&other).contains(name), "{} {:?}", name, reasons);
        if !selected {
            reasons.iter().for_each(|reason| follow(reason, &mut other, name));
            let after = verdict(&other, name);
            prop_assert!(after.selected, "{name}: {reasons:?}, and then {:?}", after.reasons);
        }
    }
}

#[test]
fn a_kernel_that_another_target_removes_is_explained() {
    for (architectures, pattern, cause) in [("100a;103a", "sm100*gemm_s8", "103a"), ("110a", "sm100*_4x4x1", "Thor")] {
        let request = request(architectures, "all");
        let verdicts = explain::Judge::new(&request).unwrap().verdicts(pattern, "absent".as_ref()).unwrap();
        assert!(verdicts.iter().all(|verdict| !verdict.selected && verdict.reasons[0].contains(cause)), "{verdicts:?}");
    }
}
