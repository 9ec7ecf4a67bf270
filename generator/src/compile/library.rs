//! Compiles the registry's host code, and links it with the kernels.

use std::path::PathBuf;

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
    let step = |library: &str, tool, arguments: String, wanted: fn(&Unit) -> bool| {
        let kernels = units.iter().filter(|(unit, _)| wanted(unit)).map(|(_, entry)| *entry);
        let objects = registry.iter().chain(kernels).enumerate();
        let mut inputs = objects.map(|(index, entry)| (format!("{index}.o"), entry.input(OBJECT))).collect_vec();
        // In a file, since thousands of names would overflow a command line.
        inputs.push(("objects".to_owned(), Input::Text(inputs.iter().map(|(name, _)| name).join("\n"))));
        let (title, outputs) = (format!("lib/{library}"), vec![Step::output(library)]);
        Step { title, inputs, commands: vec![(tool, words(&arguments))], outputs, ..Step::default() }
    };
    let name = &manifest.name;
    let package = |file: &str| output.root().join("package").join(file);
    let cudart = session.toolchain.cuda.lib_dir.join("libcudart_static.a");

    let archive = format!("lib{name}.a");
    let archive = step(&archive, Tool::Archiver, format!("qcsD {archive} @objects"), |_| true);

    let shared = format!("lib{name}.so");
    let arguments = format!(
        "-shared -o {shared} -Wl,-soname,{shared},-z,defs,--as-needed,-Bsymbolic,--exclude-libs,ALL \
         -Wl,--version-script,exports.map {} @objects cudart.a {}",
        if is_large(manifest)? { "-Tlarge.ld" } else { "" },
        SYSTEM_LIBRARIES.iter().map(|library| format!("-l{library}")).join(" ")
    );
    let mut shared = step(&shared, Tool::HostDriver, arguments, |unit| unit.is_registered());
    shared.inputs.extend([
        ("exports.map".to_owned(), Input::file(package("exports.map"))?),
        ("large.ld".to_owned(), Input::file(package(&format!("{name}.ld")))?),
        ("cudart.a".to_owned(), Input::file(cudart.clone())?),
    ]);

    let shared_library = output.root().join(&shared.title);
    let steps = [archive, shared];
    for (step, entry) in steps.iter().zip(session.run(&steps)?) {
        output.copy(&step.title, &entry.path(&step.outputs[0].0))?;
    }
    // With its own runtime beside it, the archive links on a machine that has no CUDA toolkit.
    output.write(&format!("lib/lib{name}_cudart.a"), fs_err::read(cudart)?)?;
    let places = [("", ".ld"), ("pkgconfig/", ".pc"), (&format!("cmake/{name}/"), "Config.cmake")];
    for (folder, suffix) in places {
        output.copy(&format!("lib/{folder}{name}{suffix}"), &package(&format!("{name}{suffix}")))?;
    }
    Ok(shared_library)
}
