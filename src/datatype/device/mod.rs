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
use copy::{Packed, Way};
use std::ops::Range;
use std::rc::Rc;

impl Buffer {
    /// The same buffer of the program's, knowing whether any of it is on a device.
    #[inline(always)]
    pub fn located(self) -> Buffer {
        if !cuda::is_loaded() {
            return self;
        }
        let allocation = allocation_of(self.base(), self.count(), self.datatype().clone());
        self.owned_by(allocation)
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
        let direct = [(source, there.clone(), Way::Out, self, &here), (self, here.clone(), Way::In, source, &there)];
        for (device, range, way, other, other_range) in direct {
            if let Some(packed) = other.as_packed(other_range.start, device) {
                // SAFETY: `packed` is the range of the other buffer.
                let result = unsafe { device.copy_and_wait(range, way, packed) };
                // The driver may refuse a layout within the device, and still take it to or from the host.
                if result.is_ok() || !packed.is_on_device {
                    return result;
                }
            }
        }
        pieces::relay(self, here, source, there)
    }

    /// This buffer from `offset` on, if the device of `device` can copy straight to and from it.
    fn as_packed(&self, offset: usize, device: &Buffer) -> Option<Packed> {
        let context = device.allocation()?.context().ok()?;
        let address = match self.device_array() {
            Some((address, own)) => std::ptr::eq(own, context).then_some(address)?,
            None => self.contiguous().filter(|_| self.owner::<Pinned>().is_some())?.addr(),
        };
        Some(Packed { address: address + offset, is_on_device: self.is_on_device() })
    }

    /// The address and the context of a buffer that is one run within one allocation on a device.
    pub fn device_array(&self) -> Option<(usize, &'static cuda::Context)> {
        let (allocation, first) = (self.allocation()?, self.datatype().contiguous_from(self.count())?);
        let address = self.base().addr().wrapping_add_signed(first);
        allocation.holds(&(address..address + self.bytes())).then(|| Some((address, allocation.context().ok()?)))?
    }

    /// All of a block, as so many `MPI_BYTE`s.
    pub fn of_block(block: cuda::Block) -> Buffer {
        let start = std::ptr::without_provenance_mut(block.address());
        // SAFETY: the buffer owns the block.
        let buffer = unsafe { Buffer::from_raw(start, cuda::Block::BYTES, super::Datatype::byte()) };
        buffer.owned_by(Some(Rc::new(block.allocation())))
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

    /// Packs a range of a device buffer into a block of its own device.
    pub fn pack_into_block(&self, range: Range<usize>) -> Result<cuda::Block> {
        assert!(range.len() <= cuda::Block::BYTES);
        let block = self.context()?.block()?;
        // SAFETY: the block is long enough.
        unsafe { self.copy_and_wait(range, Way::Out, Packed { address: block.address(), is_on_device: true })? };
        Ok(block)
    }

    /// Fills a range of a device buffer from another process's block. `None` if that cannot be mapped.
    pub fn unpack_from_block(&self, range: Range<usize>, block: cuda::IpcHandle) -> Option<Result<()>> {
        assert!(range.len() <= cuda::Block::BYTES);
        let address = self.context().and_then(|context| context.open(block)).ok()?;
        // SAFETY: every block is long enough.
        Some(unsafe { self.copy_and_wait(range, Way::In, Packed { address, is_on_device: true }) })
    }

    unsafe fn copy_and_wait(&self, range: Range<usize>, way: Way, packed: Packed) -> Result<()> {
        let stream = self.stream()?;
        // SAFETY: the caller vouches for `packed`, and the stream waits even if it is dropped.
        unsafe { copy::start(&stream, self, range, way, packed)? };
        stream.wait()
    }

    fn context(&self) -> Result<&'static cuda::Context> {
        self.allocation().expect("the buffer is on a device").context()
    }

    /// One of the context of a buffer on a device.
    pub fn stream(&self) -> Result<Stream> {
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
