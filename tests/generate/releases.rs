//! Which release of CUTLASS a command follows.

use std::{fs, path::Path};

use tempfile::TempDir;

use crate::{folder_with, refuse, succeed};

const MOE: &[&str] = &["--architectures", "100a", "--kernels", "moe_gemm_bf16*void*_128x128x64"];

/// A folder with as much of a checkout in `cutlass/` as tells its release.
fn with_checkout(minor: u32) -> TempDir {
    let version = format!("#define CUTLASS_MAJOR 4\r\n#define CUTLASS_MINOR {minor}\r\n#define CUTLASS_PATCH 0\r\n");
    folder_with(&[
        ("cutlass/include/cutlass/version.h", version.as_bytes()),
        ("cutlass/include/cutlass/cutlass.h", b""),
        ("cutlass/python/cutlass_library/generator.py", b""),
    ])
}

fn recorded(folder: &Path, flags: &[&str]) -> String {
    let json = succeed(folder, &[&["list", "--json", "--kernels", "simt_sgemm_128x128_8x2_nn"], flags].concat());
    serde_json::from_str::<serde_json::Value>(&json).unwrap()["cutlass_version"].as_str().unwrap().to_owned()
}

#[test]
fn the_manifest_records_the_release_in_use() {
    let folder = with_checkout(7);
    assert_eq!(recorded(folder.path(), &[]), "4.2.0");
    assert_eq!(recorded(folder.path(), &["--cutlass", "cutlass"]), "4.7.0");
    assert_eq!(recorded(folder.path(), &["--cutlass", "cutlass", "--cutlass-version", "4.4.2"]), "4.4.2");
    assert_eq!(recorded(with_checkout(8).path(), &["--cutlass", "cutlass"]), "4.7.0");
    assert!(refuse(folder.path(), &["list", "--cutlass-version", "new"]).contains("such as 4.7"));
}

#[test]
fn a_release_without_a_catalogue_gets_a_warning() {
    let message = refuse(folder_with(&[]).path(), &["list", "--cutlass-version", "4.8", "--kernels", "cutlass_none"]);
    assert!(message.contains("no catalogue of CUTLASS 4.8.0, and uses that of 4.7.0"), "{message}");
}

#[test]
fn the_drop_in_follows_the_checkout_that_calls_it() {
    let call = [&["cutlass/python/cutlass_library/generator.py", "--selected-kernel-list", "names"], MOE].concat();
    let folder = with_checkout(3);
    succeed(folder.path(), &call);
    assert_eq!(fs::read_to_string(folder.path().join("names")).unwrap().lines().count(), 1);

    let old = with_checkout(2);
    assert!(refuse(old.path(), &call).contains("it needs CUTLASS 4.3.0 or later"));
    let message = refuse(old.path(), &[&call[..], &["--cutlass-version", "4.3"]].concat());
    assert!(
        message.contains("is 4.2.0, and cutlass3x_sm100_tensorop_moe") && message.contains("needs 4.3.0"),
        "{message}"
    );
    assert!(!old.path().join("generated").exists());
}

#[test]
fn an_empty_filter_leads_to_the_release_that_has_its_kernels() {
    let list = ["list", "--architectures", "120a", "--kernels", "cutlass3x_sm120*grouped*ue8m0xe2m1"];
    let folder = folder_with(&[]);
    let message = refuse(folder.path(), &list);
    assert!(message.contains("`--cutlass-version 4.9.0`, the filter matches 457 kernels"), "{message}");
    assert_eq!(succeed(folder.path(), &[&list[..], &["--cutlass-version", "4.9.0"]].concat()).lines().count(), 457);
}
