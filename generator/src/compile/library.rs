//! Compiles the registry's host code, and links it with the kernels.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use tilegen_manifest::Manifest;

use super::{
    cache::Entry,
    session::Session,
    step::{DEPENDENCIES, Input, Step, Tool, words},
    unit::OBJECT,
};
use crate::{
    output::Output,
    render::{
        cmake::{SYSTEM_LIBRARIES, is_large},
        unit::Unit,
    },
};

/// What `lib/` holds, by paths in the output folder.
pub(super) struct Files {
    archive: String,
    shared: String,
    cudart: String,
    /// Each is a copy of the file of its name in `package/`.
    copies: [String; 3],
}

impl Files {
    pub fn of(name: &str) -> Self {
        let [archive, shared, cudart] = [".a", ".so", "_cudart.a"].map(|end| format!("lib/lib{name}{end}"));
        let copies = [
            format!("lib/{name}.ld"),
            format!("lib/pkgconfig/{name}.pc"),
            format!("lib/cmake/{name}/{name}Config.cmake"),
        ];
        Self { archive, shared, cudart, copies }
    }

    pub fn paths(self) -> impl Iterator<Item = String> {
        [self.archive, self.shared, self.cudart].into_iter().chain(self.copies)
    }
}

/// Where a build in `out` leaves the shared library.
pub fn shared_library(manifest: &Manifest, out: &Path) -> PathBuf {
    out.join(Files::of(&manifest.name).shared)
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(super) fn registry_steps(output: &Output, session: &Session) -> impl Iterator<Item = Result<Step>> {
    let code = if session.toolchain.cuda.loads_fatbins() { "-DTILEGEN_FATBINS" } else { "" };
    let sources = output.paths().into_iter().filter(|path| path.starts_with("src/registry/") && path.ends_with(".cpp"));
    sources.map(move |source| {
        let flags = format!("-std=c++17 -O2 -DNDEBUG {code} -fPIC -Iinclude -Icuda -MD -MF {DEPENDENCIES}");
        Ok(Step {
            inputs: vec![(source.clone(), Input::Text(fs_err::read_to_string(output.root().join(&source))?))],
            commands: vec![(Tool::HostCompiler, words(&format!("{flags} -c {source} -o {OBJECT}")))],
            outputs: vec![Step::output(OBJECT)],
            memory: 400 << 20,
            title: source,
            ..Step::default()
        })
    })
}

/// Writes `lib/`, and returns the shared library. It holds the kernels that the registry runs; the archive holds all.
pub(super) fn link(
    manifest: &Manifest,
    units: &[(&Unit, &Entry)],
    registry: &[Entry],
    session: &Session,
    output: &Output,
) -> Result<PathBuf> {
    let step = |path: &str, tool, arguments: String, wanted: fn(&Unit) -> bool| {
        let kernels = units.iter().filter(|(unit, _)| wanted(unit)).map(|(_, entry)| *entry);
        let objects = registry.iter().chain(kernels).enumerate();
        let mut inputs = objects.map(|(index, entry)| (format!("{index}.o"), entry.input(OBJECT))).collect_vec();
        // In a file, since thousands of names would overflow a command line.
        inputs.push(("objects".to_owned(), Input::Text(inputs.iter().map(|(name, _)| name).join("\n"))));
        let (title, outputs) = (path.to_owned(), vec![Step::output(file_name(path))]);
        Step { title, inputs, commands: vec![(tool, words(&arguments))], outputs, ..Step::default() }
    };
    let (name, files) = (&manifest.name, Files::of(&manifest.name));
    let package = |file: &str| output.root().join("package").join(file);
    let cudart = session.toolchain.cuda.lib_dir.join("libcudart_static.a");

    let archive =
        step(&files.archive, Tool::Archiver, format!("qcsD {} @objects", file_name(&files.archive)), |_| true);

    let shared = file_name(&files.shared);
    let arguments = format!(
        "-shared -o {shared} -Wl,-soname,{shared},-z,defs,--as-needed,-Bsymbolic,--exclude-libs,ALL \
         -Wl,--version-script,exports.map {} @objects cudart.a {}",
        if is_large(manifest)? { "-Tlarge.ld" } else { "" },
        SYSTEM_LIBRARIES.iter().map(|library| format!("-l{library}")).join(" ")
    );
    let mut shared = step(&files.shared, Tool::HostDriver, arguments, |unit| unit.is_registered());
    shared.inputs.extend([
        ("exports.map".to_owned(), Input::file(package("exports.map"))?),
        ("large.ld".to_owned(), Input::file(package(&format!("{name}.ld")))?),
        ("cudart.a".to_owned(), Input::file(cudart.clone())?),
    ]);

    let steps = [archive, shared];
    for (step, entry) in steps.iter().zip(session.run(&steps)?) {
        output.copy(&step.title, &entry.path(&step.outputs[0].0))?;
    }
    // With its own runtime beside it, the archive links on a machine that has no CUDA toolkit.
    output.write(&files.cudart, fs_err::read(cudart)?)?;
    files.copies.iter().try_for_each(|path| output.copy(path, &package(file_name(path))))?;
    Ok(output.root().join(&files.shared))
}
