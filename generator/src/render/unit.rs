//! A source file with its kernels, and the flags that any build compiles it with.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use tilegen_manifest::{Arch, Backend, Design, Features, Kernel, Manifest, cutlass::Api};

use super::fallback::fallbacks;

/// The flags that decide what code a kernel gets. The emitted CMake file passes them too. nvcc would refuse any host
/// compiler that is newer than itself, untried.
pub const DEVICE_FLAGS: &str =
    "-DNDEBUG --expt-relaxed-constexpr -Wno-deprecated-gpu-targets -Xfatbin=-compress-all -allow-unsupported-compiler";
/// Headers that come before the system's, where those are too new for nvcc.
pub const COMPAT_INCLUDES: &str = "include/tilegen/compat";
/// Where headers are, below CUTLASS's root.
pub const CUTLASS_INCLUDES: &[&str] = &["include", "tools/util/include", "tools/library/include", "tools/library/src"];

#[derive(Debug)]
pub struct Unit<'a> {
    pub source: &'a str,
    /// With their places in the manifest.
    pub kernels: Vec<(usize, &'a Kernel)>,
    pub architectures: Vec<Arch>,
    /// An architecture that is compiled to PTX alone.
    pub fallback: Option<Arch>,
}

impl<'a> Unit<'a> {
    /// A manifest's units, the slowest to compile first.
    pub fn all(manifest: &'a Manifest) -> Vec<Self> {
        let mut sources = BTreeMap::<&str, Vec<_>>::new();
        for (index, kernel) in manifest.kernels.iter().enumerate() {
            sources.entry(&kernel.source).or_default().push((index, kernel));
        }
        let fallbacks = fallbacks(manifest);
        let units = sources.into_iter().map(|(source, kernels)| {
            let architectures = kernels.iter().flat_map(|(_, kernel)| &kernel.architectures).copied();
            let fallback = fallbacks.get(kernels[0].1.symbol.as_str()).copied();
            Self { source, architectures: architectures.sorted().dedup().collect(), fallback, kernels }
        });
        units.sorted_by_key(|unit| Reverse(unit.memory())).collect()
    }

    pub fn backend(&self) -> Backend {
        self.kernels[0].1.backend()
    }

    /// Whether the registry runs any of its kernels.
    pub fn is_registered(&self) -> bool {
        self.kernels.iter().any(|(_, kernel)| kernel.takes.is_some())
    }

    /// The source's path without `src/` and the extension.
    pub fn stem(&self) -> &str {
        self.source.trim_start_matches("src/").trim_end_matches(".cu")
    }

    /// The flags for machine code for each architecture, and PTX for the portable ones.
    pub fn gencodes(&self) -> Vec<String> {
        let real = self.architectures.iter().map(|arch| (*arch, format!("sm_{arch}")));
        let portable = self.architectures.iter().copied().filter(|arch| arch.features == Features::Portable);
        let ptx = portable.chain(self.fallback).map(|arch| (arch, format!("compute_{arch}")));
        real.chain(ptx).map(|(arch, code)| format!("-gencode=arch=compute_{arch},code={code}")).collect()
    }

    /// What compiling it takes, from peaks with CUDA 13: 0.1 GiB for a native kernel,
    /// 0.6 for eight 2.x ones and 6.7 for six 3.x convolutions.
    pub fn memory(&self) -> u64 {
        let (base, each) = match &self.kernels[0].1.design {
            // One SM120 GEMM alone reaches 5 GiB.
            Design::Cutlass(design) if design.arch_tag >= 100 => (4000, 1250),
            Design::Cutlass(design) if matches!(design.api, Api::V3(_)) => (1500, 1000),
            Design::Cutlass(_) => (700, 30),
            _ => (400, 0),
        };
        (base + each * self.kernels.len() as u64) << 20
    }
}
