//! Buffers in a device's memory, which the host cannot touch.
//!
//! The C interface [locates](Buffer::located) each buffer. Messages take such a buffer as it is, and move it in pieces.
//! Everything else works on a [`Mirror`] in host memory.

mod copy;
mod mirror;
mod pieces;

pub use mirror::Mirror;
pub use pieces::{Download, Upload};

use super::Buffer;
use crate::error::Result;
use crate::os::cuda::{self, Allocation, Pinned, Stream};
use copy::Way;
use std::ops::Range;
use std::rc::Rc;

impl Buffer {
    /// The same buffer of the program's, knowing whether any of it is on a device.
    #[inline(always)]
    pub fn located(self) -> Buffer {
        self.owned_by(
            #[inline(always)]
            |base, count, datatype| if cuda::is_loaded() { allocation_of(base, count, datatype.clone()) } else { None },
        )
    }

    fn allocation(&self) -> Option<&Allocation> {
        self.owner()
    }

    /// [`Buffer::copy_range`] between any kinds of memory.
    #[inline]
    pub fn transfer(&self, offset: usize, source: &Buffer, source_offset: usize, length: usize) -> Result<()> {
        if self.is_on_device() || source.is_on_device() {
            return self.transfer_with_device(offset..offset + length, source, source_offset..source_offset + length);
        }
        self.copy_range(offset, source, source_offset, length);
        Ok(())
    }

    #[inline(never)]
    fn transfer_with_device(&self, here: Range<usize>, source: &Buffer, there: Range<usize>) -> Result<()> {
        assert!(here.end <= self.bytes() && there.end <= source.bytes(), "copy beyond a buffer's end");
        if here.is_empty() {
            return Ok(());
        }
        match (self.pinned_at(here.start), source.pinned_at(there.start)) {
            // SAFETY: the range lies in this buffer.
            (Some(packed), _) => unsafe { source.copy_and_wait(there, Way::Out, packed) },
            // SAFETY: the range lies in the source.
            (_, Some(packed)) => unsafe { self.copy_and_wait(here, Way::In, packed) },
            (None, None) => pieces::relay(self, here, source, there),
        }
    }

    /// This buffer from `offset` on, if a device can copy straight to and from it.
    fn pinned_at(&self, offset: usize) -> Option<*mut u8> {
        self.owner::<Pinned>().and(self.contiguous()).map(|first| first.wrapping_add(offset))
    }

    /// [`Buffer::unpack`] into any kind of memory.
    #[inline(always)]
    pub fn store(&self, offset: usize, from: &[u8]) -> Result<()> {
        if self.is_on_device() {
            return pieces::store(self, offset, from);
        }
        self.unpack(offset, from);
        Ok(())
    }

    unsafe fn copy_and_wait(&self, range: Range<usize>, way: Way, packed: *mut u8) -> Result<()> {
        let stream = self.stream()?;
        // SAFETY: the caller vouches for `packed`, and the stream waits even if it is dropped.
        unsafe { copy::start(&stream, self, range, way, packed)? };
        stream.wait()
    }

    fn context(&self) -> Result<&'static cuda::Context> {
        self.allocation().expect("the buffer is on a device").context()
    }

    fn stream(&self) -> Result<Stream> {
        Stream::new(self.context()?, crate::runtime::settings::get().gpu_default_stream)
    }
}

/// The first allocation that the items are found in. With `MPI_BOTTOM` each run may lie anywhere; any other buffer is on
/// the host if both its ends are.
#[cold]
fn allocation_of(base: *mut u8, count: usize, datatype: super::Datatype) -> Option<Rc<Allocation>> {
    let at = |displacement| Allocation::at(base.addr().wrapping_add_signed(displacement));
    let span = datatype.span(count).filter(|span| !span.is_empty())?;
    let found = at(span.start).or_else(|| match datatype.contiguous_from(count) {
        Some(_) => None,
        None if base.is_null() => {
            let layout = datatype.layout_of(count);
            layout.runs(0..layout.size()).find_map(|run| at(run.displacement))
        }
        None => at(span.end - 1),
    });
    Some(Rc::new(found?))
}
