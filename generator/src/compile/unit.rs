//! A source file with its kernels, and how nvcc compiles it: once for each architecture, keeping the PTX and cubins.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Arch, Backend, Design, Features, Kernel, Manifest, cutlass::Api};

use super::{
    fallback::fallbacks,
    session::Session,
    step::{DEPENDENCIES, Input, Step, Tool, words},
};

/// The name of a compiled file's object.
pub const OBJECT: &str = "unit.o";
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

    pub(super) fn step(&self, out: &Path, session: &Session) -> Result<Step> {
        let source = self.source;
        let mut nvcc = words(&format!("-std=c++17 {DEVICE_FLAGS} -Iinclude -I{COMPAT_INCLUDES} -Xptxas=-v --keep"));
        nvcc.extend(words(&format!("-MD -MF {DEPENDENCIES}")));
        nvcc.extend(self.gencodes());
        nvcc.extend_from_slice(&session.options.nvcc_flags);
        if self.backend() == Backend::Cutlass {
            nvcc.extend(CUTLASS_INCLUDES.iter().map(|folder| format!("-Icutlass/{folder}")));
        }
        let mut inputs = vec![(source.to_owned(), Input::Text(fs_err::read_to_string(out.join(source))?))];
        let commands = if self.backend() != Backend::Cutlass && session.toolchain.cuda.loads_fatbins() {
            nvcc.extend(words(&format!("-fatbin {source} -o unit.fatbin")));
            inputs.push(("embed.cpp".to_owned(), Input::Text(self.embedding())));
            // No launcher: it would not see that the object holds the fatbin.
            let embed = words(&format!("-std=c++17 -w -fPIC -fvisibility=hidden -c embed.cpp -o {OBJECT}"));
            vec![(Tool::Nvcc, nvcc), (Tool::HostDriver, embed)]
        } else {
            nvcc.extend(words(
                "-O1 -Xcompiler=-fPIC,-fvisibility=hidden,-fno-strict-aliasing,-Wno-deprecated-literal-operator",
            ));
            nvcc.extend(words(&format!("-c {source} -o {OBJECT}")));
            vec![(Tool::Nvcc, nvcc)]
        };
        Ok(Step {
            title: source.to_owned(),
            kernels: self.kernels.iter().map(|(_, kernel)| kernel.name.clone()).collect(),
            inputs,
            commands,
            outputs: self.outputs(),
            memory: self.memory(),
        })
    }

    /// C++ that holds `unit.fatbin`, and defines each kernel's symbol as a `Fatbin`.
    fn embedding(&self) -> String {
        let header = tilegen_templates::header("tilegen/registry/fatbin.h");
        let symbols = self.kernels.iter().map(|(_, kernel)| &kernel.symbol).unique();
        let definitions =
            symbols.map(|symbol| format!(r#"Fatbin {symbol} = {{image, "{symbol}", nullptr}};"#)).join("");
        format!(
            r#"{header} using tilegen::registry::Fatbin;
            asm(R"(.pushsection .nv_fatbin, "a"; .balign 8; image: .incbin "unit.fatbin"; .popsection)");
            extern "C" {{ extern const unsigned char image[]; {definitions} }}"#
        )
    }

    /// nvcc puts only as much of the architecture in a kept file's name as tells it from the others.
    fn outputs(&self) -> Vec<(String, Vec<String>)> {
        let stem = self.stem().rsplit('/').next().unwrap_or_default();
        let kept = |arch: Arch, extension: &str| {
            let marks =
                [format!(".compute_{arch}.sm_{arch}"), format!(".compute_{arch}"), format!(".sm_{arch}"), "".into()];
            (format!("{arch}.{extension}"), marks.map(|mark| format!("{stem}{mark}.{extension}")).to_vec())
        };
        let both = self.architectures.iter().flat_map(|arch| [kept(*arch, "ptx"), kept(*arch, "cubin")]);
        both.chain(self.fallback.map(|arch| kept(arch, "ptx"))).chain([Step::output(OBJECT)]).collect()
    }

    /// From peaks with CUDA 13: 0.1 GiB for a native kernel, 0.6 for eight 2.x ones and 6.7 for six 3.x convolutions.
    fn memory(&self) -> u64 {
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
