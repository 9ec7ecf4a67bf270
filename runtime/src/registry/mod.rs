//! A registry library, loaded by path or linked in. The rules for taking, selecting and launching are the library's own.

mod binding;
mod call;
#[cfg(feature = "cudarc")]
mod cudarc;
mod error;
mod raw;

use std::{ffi::CStr, path::Path, ptr};

use libloading::Library;
use strum::VariantArray;
use tilegen_manifest::{Backend, ConvKind, Problem};

pub use self::{
    binding::{Element, Loan, Readable, Stream, Writable},
    call::Call,
    error::{Error, ShortBuffer, Status},
    raw::{RawBuffer, RawStream},
};
use crate::abi::{ABI_VERSION, CURRENT_GPU, RawArguments, RawDescription, RawFunctionTable, RawProblem, SELECT};

/// The GPU that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// That of the calling thread's CUDA context.
    CurrentGpu,
    /// Any of an architecture such as 90. No GPU is needed.
    Architecture(u32),
}

impl Target {
    fn code(self) -> i32 {
        if let Self::Architecture(version) = self { version.cast_signed() } else { CURRENT_GPU }
    }
}

/// The kernels of one library.
#[derive(Clone, Copy)]
pub struct Registry(&'static RawFunctionTable);

/// A kernel of a [`Registry`].
#[derive(Clone, Copy)]
pub struct Kernel {
    registry: Registry,
    index: i32,
}

impl Registry {
    /// # Safety
    ///
    /// `functions` must come from `NAME_functions` of a library that stays loaded. The calls below rely on it.
    #[doc(hidden)]
    pub unsafe fn new(functions: *const RawFunctionTable) -> Result<Self, Error> {
        // SAFETY: the table of any version starts with its number.
        match unsafe { (*functions).abi_version } {
            ABI_VERSION => Ok(Self(unsafe { &*functions })),
            other => Err(Error::Version(other)),
        }
    }

    /// Loads `libNAME.so`, under the name that it was built with. It stays loaded until the process ends.
    ///
    /// # Safety
    ///
    /// This runs the file's code, so it must be a library that tilegen built.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let failed = |source| Error::Load { path: path.to_owned(), source };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let symbol = format!("{}_functions", stem.strip_prefix("lib").unwrap_or(&stem));
        // SAFETY: the caller vouches for the library, whose header gives this function's type.
        unsafe {
            let library = Box::leak(Box::new(Library::new(Path::new(".").join(path)).map_err(failed)?));
            Self::new(library.get::<extern "C" fn() -> *const RawFunctionTable>(symbol.as_str()).map_err(failed)?())
        }
    }

    pub fn kernels(self) -> impl ExactSizeIterator<Item = Kernel> {
        (0..unsafe { (self.0.count)() }).map(move |index| Kernel { registry: self, index })
    }

    pub fn find(self, name: &str) -> Option<Kernel> {
        self.kernels().find(|kernel| kernel.name() == name)
    }

    /// The kernel that was tuned for the problem, or else the one that is likely fastest.
    pub fn select(self, problem: &Problem, target: Target) -> Result<Kernel, Error> {
        let mut index = 0;
        self.check(unsafe { (self.0.select)(&RawProblem::from(problem), ptr::null(), target.code(), &mut index) })?;
        Ok(Kernel { registry: self, index })
    }

    /// The kernels that take the problem, likeliest to be fastest first, whatever is tuned.
    pub fn ranked(self, problem: &Problem, target: Target) -> impl Iterator<Item = Kernel> + use<> {
        let (problem, mut index) = (RawProblem::from(problem), SELECT);
        std::iter::from_fn(move || {
            self.check(unsafe { (self.0.select_next)(&problem, ptr::null(), target.code(), &mut index) }).ok()?;
            Some(Kernel { registry: self, index })
        })
    }

    /// Selects a kernel for the call and queues it on the call's stream.
    pub fn run<S: Stream>(self, call: Call<'_, S>) -> Result<(), Error> {
        Kernel { registry: self, index: SELECT }.run(call)
    }

    fn check(self, code: i32) -> Result<(), Error> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: the library returns a string that lasts until this thread's next call.
        let reason = unsafe { CStr::from_ptr((self.0.reason)()) }.to_string_lossy().into_owned();
        Err(Error::Registry { status: Status::from_repr(code).unwrap_or(Status::CudaError), reason })
    }
}

impl Kernel {
    fn description(self) -> &'static RawDescription {
        unsafe { (self.registry.0.describe)(self.index).as_ref() }.expect("the index is in range")
    }

    pub fn name(self) -> &'static str {
        // SAFETY: names are string literals in a library that is never unloaded.
        unsafe { CStr::from_ptr(self.description().name) }.to_str().expect("names are ASCII")
    }

    pub fn backend(self) -> Backend {
        Backend::VARIANTS[self.description().backend as usize]
    }

    pub fn conv_kind(self) -> ConvKind {
        ConvKind::VARIANTS[self.description().conv_kind as usize]
    }

    /// Whether the kernel takes the problem, given aligned buffers.
    pub fn takes(self, problem: &Problem, target: Target) -> Result<(), Error> {
        let problem = RawProblem::from(problem);
        self.registry.check(unsafe { (self.registry.0.takes)(self.index, &problem, ptr::null(), target.code()) })
    }

    /// The bytes of workspace that it needs on the current GPU.
    pub fn workspace_size(self, problem: &Problem) -> Result<u64, Error> {
        let (problem, mut bytes) = (RawProblem::from(problem), 0);
        self.registry.check(unsafe { (self.registry.0.workspace_size)(self.index, &problem, &mut bytes) })?;
        Ok(bytes)
    }

    /// Checks the buffers' types and lengths, and queues the kernel on the call's stream.
    pub fn run<S: Stream>(self, call: Call<'_, S>) -> Result<(), Error> {
        let (problem, arguments, stream) = call.prepare()?;
        // SAFETY: `prepare` has matched the buffers to the problem, and `call` holds them until the kernel is queued.
        unsafe { self.run_raw(&problem, &arguments, stream) }
    }

    /// Queues the kernel on a `CUstream` of the current context.
    ///
    /// # Safety
    ///
    /// Each pointer must lead to as much device memory as the problem needs, which stays valid until the kernel ends.
    pub unsafe fn run_raw(self, problem: &RawProblem, arguments: &RawArguments, stream: u64) -> Result<(), Error> {
        let stream = ptr::with_exposed_provenance_mut(stream as usize);
        // SAFETY: as the caller promises.
        self.registry.check(unsafe { (self.registry.0.run)(self.index, problem, arguments, stream) })
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
