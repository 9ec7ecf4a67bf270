//! Which of the requested architectures an instance is made for.

use itertools::Itertools;
use tilegen_manifest::{Arch, shared_memory_kib};

use crate::catalog::Scope;

/// What an instance needs of the GPU and the compiler.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    /// The first and the last compute capability, times ten.
    pub architectures: [u32; 2],
    /// The first CUDA version, major and minor.
    pub cuda: [u32; 2],
    /// Bytes of operand tiles, over all stages.
    pub shared_memory: u32,
}

impl Support {
    /// Whether the instance is made for any architecture of `scope`.
    pub fn admits(&self, scope: &Scope) -> bool {
        self.compiles(scope) && scope.architectures.iter().any(|&arch| self.runs_on(arch))
    }

    /// The architectures of `scope` that the instance is made for.
    pub fn targets(&self, scope: &Scope) -> Vec<Arch> {
        scope.architectures.iter().copied().filter(|&arch| self.runs_on(arch)).collect()
    }

    /// Whether the instance would be made for some of `architectures`, if only it fitted in their shared memory.
    pub fn lacks_room(&self, architectures: &[Arch]) -> bool {
        architectures.iter().any(|&arch| self.spans(arch)) && !architectures.iter().any(|&arch| self.runs_on(arch))
    }

    /// Tells by how much it `lacks_room`.
    pub fn shortage(&self, architectures: &[Arch]) -> String {
        let spanned = architectures.iter().filter(|&&arch| self.spans(arch));
        let limits = spanned.map(|&arch| format!("{arch} has {} KiB", shared_memory_kib(arch.version))).join(" and ");
        format!("it needs {} KiB of shared memory, and architecture {limits}", self.shared_memory / 1024)
    }

    fn compiles(&self, scope: &Scope) -> bool {
        scope.cuda_version[..2] >= self.cuda[..]
    }

    fn spans(&self, arch: Arch) -> bool {
        (self.architectures[0]..=self.architectures[1]).contains(&arch.version)
    }

    fn runs_on(&self, arch: Arch) -> bool {
        self.spans(arch) && self.shared_memory / 1024 <= shared_memory_kib(arch.version)
    }
}
