//! What a CUDA binding has to provide for a [`Call`](super::Call): a stream, and buffers of known type and length.

use tilegen_manifest::DataType;

use super::Error;

/// A Rust type that device buffers hold.
pub trait Element {
    /// The element types that a buffer of it can stand for.
    const TYPES: &[DataType];
}

macro_rules! elements {
    ($($rust:ty: $($element:ident)*,)*) => {
        $(impl Element for $rust { const TYPES: &[DataType] = &[$(DataType::$element),*]; })*
    };
}

elements! {
    half::f16: F16,
    half::bf16: Bf16,
    f32: F32 Tf32 Cf32,
    f64: F64,
    i8: S8 S4,
    u8: U8 U4 E4m3 E5m2,
    i32: S32,
}

/// A CUDA stream.
///
/// # Safety
///
/// `bind` must return a valid `CUstream` of the context that is current afterwards.
pub unsafe trait Stream {
    fn bind(&self) -> Result<u64, Error>;
}

/// Device memory that is lent for one launch. `guard` is dropped once the kernel is queued.
pub struct Loan<Guard> {
    pub address: u64,
    /// In elements.
    pub length: usize,
    pub guard: Guard,
}

/// A buffer of `T` that kernels on an `S` can read.
///
/// # Safety
///
/// The memory must be as long as the loan says, and stay so, unwritten, until the work on the stream is done.
pub unsafe trait Readable<T, S> {
    fn lend<'a>(&'a self, stream: &'a S) -> Loan<impl Sized + 'a>;

    /// Whether the stream's GPU can use the memory. A call is refused if not.
    fn is_within_reach(&self, _stream: &S) -> bool {
        true
    }
}

/// A buffer of `T` that kernels on an `S` can write.
///
/// # Safety
///
/// As for [`Readable`], and nothing else may read the memory meanwhile.
pub unsafe trait Writable<T, S> {
    fn lend_mut<'a>(&'a mut self, stream: &'a S) -> Loan<impl Sized + 'a>;

    /// Whether the stream's GPU can use the memory. A call is refused if not.
    fn is_within_reach(&self, _stream: &S) -> bool {
        true
    }
}
