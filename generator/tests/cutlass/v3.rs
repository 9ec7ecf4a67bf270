//! What only the 3.x catalogue has: instantiation levels, pruning and Blackwell's targets.

use itertools::Itertools;
use tilegen_generator::{Request, catalog::Level};

use crate::{oracle::request, parity::assert_parity};

fn at_level(architectures: &str, kernels: &str, instantiation_level: Level) -> Request {
    Request { instantiation_level, ..request(architectures, kernels) }
}

/// generator.py spells every name of a level before it filters, so each case raises one digit.
#[test]
fn instantiation_levels() {
    for (kernels, level) in [("3x*_bf16_1", 1000), ("3x*f16_f16_f16*_4x", 300), ("3x*_f32_f32_f32", 40), ("x32x", 2)] {
        assert!(assert_parity(&at_level("90a", kernels, Level::Digits(level))) > 0);
    }
    assert!(assert_parity(&at_level("100a", "sm100*e5m2_e5m2*tnt", Level::Digits(2400))) > 0);
}

#[test]
#[ignore = "generator.py takes many minutes"]
fn the_highest_instantiation_level() {
    let kernels = "sm90*x64x*_4x2x1,_64x40x,_256x192x*_1x8x1,_256x192x*_8x1x1";
    assert!(assert_parity(&at_level("90a;100a", kernels, Level::Max)) > 0);
}

/// Thor has no clusters of 16, and the integer kernels go once a target lacks their instructions.
#[test]
fn other_blackwell_targets() {
    assert!(assert_parity(&request("103a", "")) > 0);
    assert!(assert_parity(&Request { cuda_version: [12, 6, 0], ..request("101a", "") }) > 0);
}

#[test]
fn a_narrow_filter_selects_what_it_would_from_the_whole() {
    let all = request("90a;100a", "all").manifest().unwrap().kernels;
    for pieces in [&["gemm_e4m3", "x256x", "1_0_tn"][..], &["16_f32_void_f16_1"], &["2sm_epiVs16"], &["hwc_64x"]] {
        let regex = regex::Regex::new(&pieces.join(".*")).unwrap();
        let expected = all.iter().map(|kernel| &kernel.name).filter(|name| regex.is_match(name)).collect_vec();
        let narrow = request("90a;100a", &pieces.join("*")).manifest().unwrap().kernels;
        assert!(!expected.is_empty());
        assert_eq!(narrow.iter().map(|kernel| &kernel.name).collect_vec(), expected);
    }
}

#[test]
fn portable_targets_compile_for_their_own_architecture() {
    let kernels = request("80;90", "cutlass3x*wgrad").manifest().unwrap().kernels;
    assert!(kernels.iter().map(|kernel| kernel.architectures.iter().join(";")).dedup().eq(["90a"]));
}
