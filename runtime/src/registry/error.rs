//! Why a registry was not loaded, or a kernel not run.

use std::{error, fmt, path::PathBuf};

use tilegen_manifest::DataType;

use crate::abi::Slot;

/// The failures among the values of `tilegen_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i32)]
pub enum Status {
    InvalidArgument = 1,
    /// The problem describes no convolution.
    InvalidProblem,
    /// The kernel, or every kernel, is not made for the problem.
    Refused,
    ShortWorkspace,
    WrongGpu,
    NoGpu,
    CudaError,
}

/// A buffer that is missing or too short for the problem.
#[derive(Debug, PartialEq, Eq)]
pub struct ShortBuffer {
    pub slot: Slot,
    pub bytes: u64,
    pub needed: u64,
}

#[derive(Debug, strum::Display)]
#[non_exhaustive]
pub enum Error {
    #[strum(to_string = "{reason}")]
    Registry { status: Status, reason: String },
    #[strum(to_string = "the buffer {slot:?} holds {given}, and the problem's is {needed}")]
    WrongType { slot: Slot, given: &'static str, needed: DataType },
    #[strum(to_string = "{0}")]
    ShortBuffer(ShortBuffer),
    #[strum(to_string = "the buffer {0:?} is given, but the problem has no use for it")]
    Unused(Slot),
    #[strum(to_string = "the {0} belongs to another GPU or context than the stream; allocate it on this stream")]
    OutOfReach(String),
    #[strum(to_string = "wgrad writes the bias gradient, so it must be given with `bias_gradient`")]
    ReadOnlyBias,
    #[strum(to_string = "cannot use the stream: {0}")]
    Stream(String),
    #[strum(to_string = "cannot load the registry {path:?}")]
    Load { path: PathBuf, source: libloading::Error },
    #[strum(to_string = "the library has version {0} of the C ABI, which this tilegen does not; build it again")]
    Version(i32),
}

impl Error {
    /// The registry's own status, if it gave the error.
    pub fn status(&self) -> Option<Status> {
        if let Self::Registry { status, .. } = self { Some(*status) } else { None }
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        if let Self::Load { source, .. } = self { Some(source) } else { None }
    }
}

impl fmt::Display for ShortBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the buffer {:?} has {} bytes, and the problem needs {}", self.slot, self.bytes, self.needed)
    }
}

impl error::Error for ShortBuffer {}
