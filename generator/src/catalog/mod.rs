//! Every kernel that tilegen can make, backend by backend.

pub mod cutlass;
pub mod native;
pub mod reference;
mod sieve;

use tilegen_manifest::{Arch, Backend, ConvKind, Kernel, Operation, Problem, cutlass::Release};

/// The part of a request that decides which kernels exist, before any name is matched. A catalogue offers only
/// kernels of these architectures, operations and conv kinds; no list is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope<'a> {
    pub architectures: Vec<Arch>,
    /// Major, minor and patch.
    pub cuda_version: [u32; 3],
    /// One of [`cutlass::releases::known`].
    pub cutlass_version: Release,
    pub operations: Vec<Operation>,
    pub conv_kinds: Vec<ConvKind>,
    /// Whether families give all their tiles and alignments, or only their first.
    pub full: bool,
    pub instantiation_level: Level,
    /// Native kernels are fitted to each of these.
    pub problems: &'a [NamedProblem],
    /// CUTLASS families beyond the built-in ones.
    pub families: &'a [cutlass::UserFamily],
}

/// A row of a problem file, in one conv kind.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedProblem {
    /// The `name` cell, or else `row_1` and so on.
    pub name: String,
    pub problem: Problem,
}

/// How many variants of the CUTLASS 3.x kernels are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Default,
    Max,
    /// From 1 to 9999.
    Digits(u32),
}

/// Receives a catalogue. Names come first, so that a kernel nobody asked for costs no more than its name.
pub trait Sink {
    /// An unanchored regular expression that every name of interest matches, so that a catalogue may skip the rest.
    fn wanted(&self) -> Option<String> {
        None
    }

    /// Offers a kernel; `kernel` is called only if the sink needs more than the name.
    fn offer(&mut self, name: &str, kernel: &dyn Fn() -> Kernel);

    /// Tells of a kernel that is left out for a reason that a wider scope would not show, such as shared memory.
    fn rule_out(&mut self, _name: &str, _kernel: &dyn Fn() -> Kernel, _reason: &dyn Fn() -> String) {}
}

/// Offers each kernel of a backend once, in a fixed order.
pub fn enumerate(backend: Backend, scope: &Scope, sink: &mut dyn Sink) {
    match backend {
        Backend::Native => native::Catalogue::new(scope).offer_all(sink),
        Backend::Cutlass => cutlass::enumerate(scope, sink),
        Backend::Reference => reference::enumerate(scope, sink),
    }
}
