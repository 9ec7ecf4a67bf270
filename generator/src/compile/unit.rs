//! How nvcc compiles a source file: once for each architecture, keeping the PTX and cubins.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::{Arch, Backend};

use super::{
    session::Session,
    step::{DEPENDENCIES, Input, Step, Tool, words},
};
use crate::render::unit::{COMPAT_INCLUDES, CUTLASS_INCLUDES, DEVICE_FLAGS, Unit};

/// The name of a compiled file's object.
pub const OBJECT: &str = "unit.o";

impl Unit<'_> {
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
            // The guard keeps Bessel functions and their kin out of <cmath>, a quarter of the time that an empty kernel takes.
            nvcc.extend(words(&format!("-D_GLIBCXX_BITS_SPECFUN_H -fatbin {source} -o unit.fatbin")));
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

    /// Where its `ptx` or `cubin` goes in the output folder.
    pub(super) fn product(&self, arch: Arch, kind: &str) -> String {
        format!("{kind}/sm_{arch}/{}.{kind}", self.stem())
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
}
