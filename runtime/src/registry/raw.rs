//! Bare handles as the buffers and streams of a [`Call`](super::Call).

use std::marker::PhantomData;

use super::{Error, Loan, Readable, Stream, Writable};

/// A stream from any CUDA binding.
pub struct RawStream(u64);

impl RawStream {
    /// # Safety
    ///
    /// While this is in use, `stream` must be 0 or a `CUstream` of the current context.
    pub unsafe fn new(stream: u64) -> Self {
        Self(stream)
    }
}

// SAFETY: the caller of `new` promised it.
unsafe impl Stream for RawStream {
    fn bind(&self) -> Result<u64, Error> {
        Ok(self.0)
    }
}

/// Device memory from any CUDA binding.
pub struct RawBuffer<T> {
    address: u64,
    length: usize,
    element: PhantomData<T>,
}

impl<T> RawBuffer<T> {
    /// # Safety
    ///
    /// `address` must lead to `length` elements of device memory that only the kernels given this buffer use, until
    /// they are done.
    pub unsafe fn new(address: u64, length: usize) -> Self {
        Self { address, length, element: PhantomData }
    }
}

// SAFETY: the caller of `new` promised it.
unsafe impl<T> Readable<T, RawStream> for RawBuffer<T> {
    fn lend<'a>(&'a self, _: &'a RawStream) -> Loan<impl Sized + 'a> {
        Loan { address: self.address, length: self.length, guard: () }
    }
}

// SAFETY: likewise.
unsafe impl<T> Writable<T, RawStream> for RawBuffer<T> {
    fn lend_mut<'a>(&'a mut self, _: &'a RawStream) -> Loan<impl Sized + 'a> {
        Loan { address: self.address, length: self.length, guard: () }
    }
}
