//! Writes the PTX and cubins, and reads each kernel's entry, registers, spills and shared memory from the compiler's output.

use std::sync::LazyLock;

use anyhow::Result;
use rayon::prelude::*;
use regex::Regex;
use tilegen_manifest::{Arch, Build, Design, Kernel, Spills};

use super::{cache::Entry, session::LOG};
use crate::{output::Output, render::unit::Unit};

/// Returns each build with its kernel's place in the manifest.
pub fn publish(units: &[(&Unit, &Entry)], output: &Output) -> Result<Vec<(usize, Build)>> {
    let builds: Result<Vec<_>> = units.par_iter().map(|(unit, entry)| publish_unit(unit, entry, output)).collect();
    Ok(builds?.concat())
}

fn publish_unit(unit: &Unit, entry: &Entry, output: &Output) -> Result<Vec<(usize, Build)>> {
    let copy = |arch: Arch, kind: &str| {
        let path = unit.product(arch, kind);
        output.copy(&path, &entry.path(&format!("{arch}.{kind}"))).map(|()| path)
    };
    let portable_ptx = unit.fallback.map(|arch| copy(arch, "ptx")).transpose()?;
    let log = fs_err::read_to_string(entry.path(LOG))?;
    let mut builds = Vec::new();
    for &architecture in &unit.architectures {
        let (ptx, cubin) = (copy(architecture, "ptx")?, copy(architecture, "cubin")?);
        let ptx_text = fs_err::read_to_string(output.root().join(&ptx))?;
        for (index, kernel) in unit.kernels.iter().filter(|(_, kernel)| kernel.architectures.contains(&architecture)) {
            // A CUTLASS kernel that the registry does not run may have no entry that can be told by name.
            let Some(usage) = usage(&log, &kernel.symbol, architecture) else { continue };
            let build = Build {
                architecture,
                ptx: ptx.clone(),
                portable_ptx: portable_ptx.clone(),
                cubin: cubin.clone(),
                entry: usage.entry.to_owned(),
                registers: usage.registers,
                shared_memory: usage.static_shared_memory + dynamic_shared_memory(kernel, &ptx_text),
                spills: Some(usage.spills),
            };
            builds.push((*index, build));
        }
    }
    Ok(builds)
}

#[derive(Debug, PartialEq)]
struct Usage<'a> {
    entry: &'a str,
    registers: u32,
    static_shared_memory: u32,
    spills: Spills,
}

/// What `ptxas -v` says of the entry that is called `symbol`, or is a template of a type called `SYMBOL_kernel`.
fn usage<'a>(log: &'a str, symbol: &str, architecture: Arch) -> Option<Usage<'a>> {
    const FIGURES: &str = r"(?:([0-9]+) bytes spill stores, ([0-9]+) bytes spill loads\n.*)?Used ([0-9]+) registers";
    static USED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{FIGURES}(?:.*?([0-9]+) bytes smem)?")).expect("it is valid"));
    let kernel_type = format!("{symbol}_kernel");
    let (mangled, target) = (format!("{}{kernel_type}", kernel_type.len()), format!(" for 'sm_{architecture}'"));
    log.split("Compiling entry function '").skip(1).find_map(|report| {
        let (entry, rest) = report.split_once('\'')?;
        ((entry == symbol || entry.contains(&mangled)) && rest.starts_with(&target)).then_some(())?;
        let used = USED.captures(rest)?;
        let number = |group| used.get(group).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
        let [stores, loads, registers, static_shared_memory] = [1, 2, 3, 4].map(number);
        Some(Usage { entry, registers, static_shared_memory, spills: Spills { stores, loads } })
    })
}

/// Only the compiler knows a CUTLASS kernel's, so its source puts it in the variable `SYMBOL_shared_memory`.
fn dynamic_shared_memory(kernel: &Kernel, ptx: &str) -> u32 {
    if let Design::Native(design) = &kernel.design {
        return design.launch.shared_memory;
    }
    let value = ptx.split_once(&format!(" {}_shared_memory = ", kernel.symbol));
    value.and_then(|(_, rest)| rest.split_once(';')?.0.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_right_entry_and_architecture() {
        let log = "\
ptxas info    : Compiling entry function '_Z6KernelI9ab_kernelEv' for 'sm_90a'
ptxas info    : Function properties for _Z6KernelI9ab_kernelEv
    40 bytes stack frame, 36 bytes spill stores, 52 bytes spill loads
ptxas info    : Used 168 registers, used 2 barriers, 1024 bytes smem
ptxas info    : Compiling entry function 'b' for 'sm_90a'
ptxas info    : Used 20 registers, used 0 barriers
ptxas info    : Compiling entry function 'b' for 'sm_90'
ptxas info    : Used 10 registers, used 1 barriers, 16 bytes smem, 360 bytes cmem[0]";
        let figures = |symbol, arch| usage(log, symbol, arch).map(|it| (it.registers, it.static_shared_memory));
        assert_eq!(figures("ab", Arch::specific(90)), Some((168, 1024)));
        assert_eq!(usage(log, "ab", Arch::specific(90)).unwrap().spills, Spills { stores: 36, loads: 52 });
        assert_eq!(figures("b", Arch::specific(90)), Some((20, 0)));
        assert_eq!(figures("b", Arch::portable(90)), Some((10, 16)));
        assert_eq!(figures("ab", Arch::portable(80)), None);
    }
}
