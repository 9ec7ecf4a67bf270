//! The same names as generator.py, and for each name the same kernel.

use std::collections::HashMap;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;
use tilegen_generator::{Request, catalog::cutlass::releases, render};

use crate::oracle::{ask, at_release, release, request};

/// Compares every field that the oracle gives, and returns the number of kernels.
pub fn assert_parity(request: &Request) -> usize {
    let kernels = request.manifest().unwrap().kernels;
    let mut ours: HashMap<_, _> = kernels.iter().map(|kernel| (kernel.name.as_str(), kernel)).collect();
    assert_eq!(ours.len(), kernels.len(), "{:?}", kernels.iter().map(|kernel| &kernel.name).duplicates().next());
    let mut faults = Vec::new();
    for theirs in ask("fields", request) {
        let name = theirs["name"].as_str().unwrap();
        let Some(kernel) = ours.remove(name) else {
            faults.push(format!("{name} is missing"));
            continue;
        };
        let entry = serde_json::to_value(kernel).unwrap();
        for (field, value) in theirs.as_object().unwrap().iter().filter(|&(field, value)| entry[field] != *value) {
            faults.push(format!("{name}: {field} is {}, not {value}", entry[field]));
        }
    }
    faults.extend(ours.keys().sorted().map(|name| format!("{name} is extra")));
    let sample = faults.iter().step_by(faults.len() / 20 + 1).join("\n");
    assert!(faults.is_empty(), "{} differences on {:?}, such as:\n{sample}", faults.len(), request.architectures);
    kernels.len()
}

macro_rules! architectures {
    ($($test:ident: $arch:literal,)*) => {$(
        #[test]
        fn $test() {
            assert!(assert_parity(&request($arch, "")) < assert_parity(&request($arch, "all")));
        }
    )*};
}

architectures! {
    sm50: "50",
    sm60: "60",
    sm61: "61",
    sm70: "70",
    sm75: "75",
    sm80: "80",
    sm86: "86",
    sm89: "89",
    sm90a: "90a",
    sm100a: "100a",
    sm120a: "120a",
}

/// CI's release is held on the first by [`crate::v3`], and has nothing for the second.
#[test]
#[ignore = "for the checkout in CUTLASS_DIR"]
fn sm103a_and_sm107a() {
    for architecture in ["103a", "107a"] {
        let [default_set, all] =
            ["", "all"].map(|kernels| assert_parity(&at_release(release(), architecture, kernels)));
        assert!(default_set < all);
    }
    assert_parity(&at_release(release(), "100a;107f;110a", ""));
}

/// Architectures affect one another's kernels, and a default build of CUTLASS asks for many.
#[test]
fn many_architectures_together() {
    let architectures = "75;80;86;87;89;90;90a;100;100a;100f;103a;103f;110;110a;110f;120;120a;120f;121;121a;121f";
    let count = assert_parity(&request(architectures, ""));
    assert!(count == 33_332 || release() > releases::PINNED);
}

#[test]
fn fixed_and_few_channels() {
    assert_eq!(assert_parity(&request("80", "fixed_channels,few_channels")), 877);
    assert_eq!(assert_parity(&request("90a", "fixed_channels,few_channels")), 1909);
}

/// Each version is the last before one that adds kernels.
#[test]
fn older_cuda_versions() {
    let versions = [[10, 0, 0], [10, 1, 0], [10, 2, 0], [11, 0, 0], [11, 7, 1], [11, 8, 0], [12, 3, 2], [12, 6, 0]];
    let counts = versions.map(|cuda_version| assert_parity(&Request { cuda_version, ..request("70;89;90a", "") }));
    assert!(counts.is_sorted(), "{counts:?}");
}

/// The template and its arguments, without comments or white space.
fn instantiation(cpp: &str) -> String {
    let plain = Regex::new(r"//.*|\s").unwrap().replace_all(cpp, "");
    plain[plain.find("cutlass::").unwrap()..plain.find(';').unwrap()].trim_end_matches("{}").to_owned()
}

#[test]
fn instances_of_2x_name_the_same_cpp_types() {
    // Where generator.py leaves these last arguments to their defaults, tilegen spells them out.
    let defaults = Regex::new(r"(,cutlass::ComplexTransform::kNone)*(,cutlass::BlasMode::kSymmetric)?>$").unwrap();
    let canonical = |cpp: &str| defaults.replace(&instantiation(cpp), ">").into_owned();
    for kernels in ["", "cutlass_*analytic*256x128_32x3*align2,4x4x16*depthwise,cutlass_*gemm_*64x64_32x*tn_align2"] {
        let request = request("70;89;90a", kernels);
        let kernels = request.manifest().unwrap().kernels;
        let ours: HashMap<_, _> = kernels.iter().map(|kernel| (kernel.name.as_str(), kernel)).collect();
        let theirs: Vec<Value> = ask("cpp", &request);
        assert!(theirs.len() > 50);
        for theirs in theirs.iter().filter(|theirs| !theirs["name"].as_str().unwrap().starts_with("cutlass3x")) {
            let definition = render::cutlass::instance(ours[theirs["name"].as_str().unwrap()]).unwrap().definition;
            assert_eq!(canonical(&definition), canonical(theirs["cpp"].as_str().unwrap()), "{}", theirs["name"]);
        }
    }
}

/// Compiling tells that whole types are equal, but takes a minute a kernel.
#[test]
fn gemms_of_3x_name_the_same_schedules() {
    let tag = Regex::new(r"cutlass::(gemm|epilogue)::(collective::)?(Kernel|\w*Warp|Epilogue[ST]|\w+ProblemShape)\w*")
        .unwrap();
    let tags = |cpp: &str| {
        let tags = tag.find_iter(cpp).map(|tag| tag.as_str().to_owned());
        tags.filter(|tag| !tag.ends_with("GroupProblemShape")).sorted().dedup().collect_vec()
    };
    let rubin = (release() >= releases::RUBIN).then_some("107a");
    for architectures in ["90a;100a;103a;120a"].into_iter().chain(rubin) {
        let request = at_release(release(), architectures, "");
        let ours: HashMap<_, _> =
            request.manifest().unwrap().kernels.into_iter().map(|it| (it.name.clone(), it)).collect();
        let theirs = ask("varieties", &request);
        assert!(theirs.len() > 50);
        for theirs in theirs {
            let definition = render::cutlass::instance(&ours[theirs["name"].as_str().unwrap()]).unwrap().definition;
            assert_eq!(tags(&definition), tags(theirs["cpp"].as_str().unwrap()), "{}", theirs["name"]);
        }
    }
}
