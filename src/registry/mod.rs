//! A registry library, loaded by path or linked in. The rules for taking, selecting and launching are the library's own.

mod binding;
mod call;
#[cfg(feature = "cudarc")]
mod cudarc;
mod error;
mod raw;

use std::{
    ffi::{CStr, c_char, c_void},
    path::Path,
    ptr,
};

use libloading::Library;
use strum::VariantArray;
use tilegen_manifest::{Backend, ConvKind, Problem};

pub use self::{
    binding::{Element, Loan, Readable, Stream, Writable},
    call::Call,
    error::{Error, Status},
    raw::{RawBuffer, RawStream},
};
use crate::abi::{RawArguments, RawProblem};

const ABI_VERSION: i32 = 1;

/// `TILEGEN_SELECT`.
const SELECT: i32 = -1;

/// `tilegen_description`.
#[repr(C)]
struct Description {
    name: *const c_char,
    backend: i32,
    conv_kind: i32,
}

/// `tilegen_function_table`.
#[repr(C)]
pub struct FunctionTable {
    abi_version: i32,
    count: extern "C" fn() -> i32,
    describe: extern "C" fn(i32) -> Option<&'static Description>,
    takes: extern "C" fn(i32, &RawProblem, Option<&RawArguments>, u32) -> i32,
    select: extern "C" fn(&RawProblem, Option<&RawArguments>, u32, &mut i32) -> i32,
    workspace_size: extern "C" fn(i32, &RawProblem, &mut u64) -> i32,
    run: unsafe extern "C" fn(i32, &RawProblem, &RawArguments, *mut c_void) -> i32,
    reason: extern "C" fn() -> *const c_char,
    select_next: extern "C" fn(&RawProblem, Option<&RawArguments>, u32, &mut i32) -> i32,
}

/// The GPU that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// That of the calling thread's CUDA context.
    CurrentGpu,
    /// Any of an architecture such as 90. No GPU is needed.
    Architecture(u32),
}

impl Target {
    fn code(self) -> u32 {
        if let Self::Architecture(version) = self { version } else { 0 }
    }
}

/// The [`Registry`] that a build script linked in, by its name: `linked!("my_kernels")`, or `linked!()` for the default.
#[macro_export]
macro_rules! linked {
    () => {
        $crate::linked!("tilegen_kernels")
    };
    ($name:literal) => {{
        unsafe extern "C" {
            #[link_name = concat!($name, "_functions")]
            safe fn functions() -> &'static $crate::registry::FunctionTable;
        }
        $crate::Registry::new(functions()).expect("the build script and the program use one version of tilegen")
    }};
}

/// The kernels of one library.
#[derive(Clone, Copy)]
pub struct Registry(&'static FunctionTable);

/// A kernel of a [`Registry`].
#[derive(Clone, Copy)]
pub struct Kernel {
    registry: Registry,
    index: i32,
}

impl Registry {
    #[doc(hidden)]
    pub fn new(functions: &'static FunctionTable) -> Result<Self, Error> {
        if functions.abi_version == ABI_VERSION {
            Ok(Self(functions))
        } else {
            Err(Error::Version(functions.abi_version))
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
            Self::new(library.get::<extern "C" fn() -> &'static FunctionTable>(symbol.as_str()).map_err(failed)?())
        }
    }

    pub fn kernels(self) -> impl ExactSizeIterator<Item = Kernel> {
        (0..(self.0.count)()).map(move |index| Kernel { registry: self, index })
    }

    pub fn find(self, name: &str) -> Option<Kernel> {
        self.kernels().find(|kernel| kernel.name() == name)
    }

    /// The kernel that was tuned for the problem, or else the one that is likely fastest.
    pub fn select(self, problem: &Problem, target: Target) -> Result<Kernel, Error> {
        let mut index = 0;
        self.check((self.0.select)(&problem.into(), None, target.code(), &mut index))?;
        Ok(Kernel { registry: self, index })
    }

    /// The kernels that take the problem, likeliest to be fastest first, whatever is tuned.
    pub fn ranked(self, problem: &Problem, target: Target) -> impl Iterator<Item = Kernel> + use<> {
        let (problem, mut index) = (RawProblem::from(problem), SELECT);
        std::iter::from_fn(move || {
            self.check((self.0.select_next)(&problem, None, target.code(), &mut index)).ok()?;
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
    fn description(self) -> &'static Description {
        (self.registry.0.describe)(self.index).expect("the index is in range")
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
        self.registry.check((self.registry.0.takes)(self.index, &problem.into(), None, target.code()))
    }

    /// The bytes of workspace that it needs on the current GPU.
    pub fn workspace_size(self, problem: &Problem) -> Result<u64, Error> {
        let mut bytes = 0;
        self.registry.check((self.registry.0.workspace_size)(self.index, &problem.into(), &mut bytes))?;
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
