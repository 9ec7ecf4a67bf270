//! The part of `explain` that asks the registry about each problem.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use itertools::{Itertools, iproduct};
use tilegen::Target;
use tilegen_generator::{
    Request,
    select::{NATIVE_RANGE, is_in_native_range},
};
use tilegen_manifest::Backend;

use super::library::LibraryArgs;

/// Prints the registry's choice for each problem on each architecture, and what every other kernel says.
pub fn print(arguments: &LibraryArgs, request: &Request) -> Result<()> {
    let library = arguments.rules(request)?;
    let (registry, manifest) = (library.registry()?, &library.manifest);
    let selected: HashSet<&str> = manifest.kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let architectures = manifest.architectures.iter().map(|architecture| architecture.version).dedup().collect_vec();
    let mut stdout = BufWriter::new(io::stdout().lock());
    for (row, architecture) in iproduct!(&request.problems, architectures) {
        let target = Target::Architecture(architecture);
        writeln!(stdout, "{} ({}) on {architecture}", row.name, row.problem.conv_kind)?;
        let choice = registry.select(&row.problem, target);
        match &choice {
            Ok(kernel) => {
                let is_tuned =
                    manifest.choices.iter().any(|it| it.problem == row.problem && it.kernel == kernel.name());
                writeln!(stdout, "  choice   {} ({})", kernel.name(), if is_tuned { "tuned" } else { "untuned" })?;
            }
            Err(error) => writeln!(stdout, "  choice   none: {error}")?,
        }
        if !is_in_native_range(&row.problem) {
            writeln!(stdout, "  note     {NATIVE_RANGE}, and this row has more")?;
        }
        let others = registry.kernels().filter(|kernel| {
            selected.contains(kernel.name()) && !choice.as_ref().is_ok_and(|choice| choice.name() == kernel.name())
        });
        let answers = others.map(|kernel| (kernel.name(), kernel.takes(&row.problem, target)));
        for (name, answer) in answers.sorted_by_key(|(_, answer)| answer.is_err()) {
            match answer {
                Ok(()) => writeln!(stdout, "  takes    {name}")?,
                Err(error) => writeln!(stdout, "  refuses  {name}: {error}")?,
            }
        }
        writeln!(stdout)?;
    }
    stdout.flush()?;
    if arguments.library.is_none() && manifest.kernels.iter().any(|kernel| kernel.backend() == Backend::Cutlass) {
        eprintln!("note: once compiled, a CUTLASS kernel may refuse more; --library DIR asks the compiled kernels");
    }
    Ok(())
}
