//! The same selection, put to tilegen and to generator.py: that of the checkout in `CUTLASS_DIR`, or else the
//! one that tilegen fetches.

use std::process::Command;

use itertools::Itertools;
use serde_json::Value;
use tilegen_generator::{Request, catalog::Level, toolchain};
use tilegen_manifest::{Backend, cutlass::Release};

pub fn release() -> Release {
    toolchain::Options::default().cutlass_version()
}

/// With a CUDA that has every kernel.
pub fn at_release(cutlass_version: Release, architectures: &str, kernels: &str) -> Request {
    Request { cutlass_version, cuda_version: [13, 4, 0], ..request(architectures, kernels) }
}

pub fn request(architectures: &str, kernels: &str) -> Request {
    Request {
        architectures: architectures.split(';').map(|arch| arch.parse().unwrap()).collect(),
        kernels: kernels.into(),
        backends: vec![Backend::Cutlass],
        cuda_version: [13, 0, 0],
        cutlass_version: release(),
        allow_empty: true,
        ..Request::default()
    }
}

/// What generator.py selects. `mode` is `names`, `fields` for manifest entries, `cpp` for each name's C++, or
/// `varieties` for the C++ of one 3.x GEMM of each schedule.
pub fn ask(mode: &str, request: &Request) -> Vec<Value> {
    let level = match request.instantiation_level {
        Level::Default => String::new(),
        Level::Max => "max".into(),
        Level::Digits(digits) => digits.to_string(),
    };
    let options = toolchain::Options::default();
    let package =
        options.own_cutlass().map_or_else(|| options.oracle_python_path().unwrap(), |root| root.join("python"));
    let output = Command::new("python3")
        .env("PYTHONPATH", package)
        .args(["-c", include_str!("oracle.py"), mode])
        .args(["--architectures", &request.architectures.iter().join(";")])
        .args(["--kernels", &request.kernels])
        .args(["--cuda-version", &request.cuda_version.iter().join(".")])
        .args(["--instantiation-level", &level])
        .output()
        .expect("python3 runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().try_collect().unwrap()
}
