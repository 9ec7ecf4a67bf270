//! cudarc's slices, views and streams as the buffers and streams of a [`Call`](super::Call).

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, MappedBuffer, UnifiedSlice, UnifiedView,
    UnifiedViewMut,
};

use super::{Error, Loan, Readable, Stream, Writable};

// SAFETY: a `CudaStream` owns its stream and keeps its context alive.
unsafe impl Stream for CudaStream {
    fn bind(&self) -> Result<u64, Error> {
        self.context().bind_to_thread().map_err(|error| Error::Stream(error.to_string()))?;
        Ok(self.cu_stream() as u64)
    }
}

/// cudarc's own buffers of `T`. Other crates cannot name this trait, whereas safe code may give `DevicePtr` any address.
pub trait Genuine<T> {
    /// Every GPU reaches unified memory. Other memory belongs to one context.
    const UNIFIED: bool = false;
}

impl<T> Genuine<T> for CudaSlice<T> {}
impl<T> Genuine<T> for CudaView<'_, T> {}
impl<T> Genuine<T> for CudaViewMut<'_, T> {}
impl Genuine<u8> for MappedBuffer {}
impl<T> Genuine<T> for UnifiedSlice<T> {
    const UNIFIED: bool = true;
}
impl<T> Genuine<T> for UnifiedView<'_, T> {
    const UNIFIED: bool = true;
}
impl<T> Genuine<T> for UnifiedViewMut<'_, T> {
    const UNIFIED: bool = true;
}

// SAFETY: dropping the guard records the use, which cudarc waits for before it writes or frees the buffer.
unsafe impl<T, B: Genuine<T> + DevicePtr<T>> Readable<T, CudaStream> for B {
    fn lend<'a>(&'a self, stream: &'a CudaStream) -> Loan<impl Sized + 'a> {
        let (address, guard) = self.device_ptr(stream);
        Loan { address, length: self.len(), guard }
    }

    fn is_within_reach(&self, stream: &CudaStream) -> bool {
        B::UNIFIED || self.stream().context() == stream.context()
    }
}

// SAFETY: likewise.
unsafe impl<T, B: Genuine<T> + DevicePtr<T> + DevicePtrMut<T>> Writable<T, CudaStream> for B {
    fn lend_mut<'a>(&'a mut self, stream: &'a CudaStream) -> Loan<impl Sized + 'a> {
        let length = self.len();
        let (address, guard) = self.device_ptr_mut(stream);
        Loan { address, length, guard }
    }

    fn is_within_reach(&self, stream: &CudaStream) -> bool {
        Readable::is_within_reach(self, stream)
    }
}
