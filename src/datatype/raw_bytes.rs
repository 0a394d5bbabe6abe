//! Contiguous memory with no datatype. It lives in registers, which a [`Buffer`] cannot.

use super::{Buffer, Datatype};

#[derive(Clone, Copy)]
pub struct RawBytes {
    start: *mut u8,
    bytes: usize,
}

impl RawBytes {
    /// # Safety
    /// The memory can be read, and written if it is received into, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, bytes: usize) -> RawBytes {
        RawBytes { start, bytes }
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.bytes
    }
}

impl From<RawBytes> for Buffer {
    #[inline(always)]
    fn from(RawBytes { start, bytes }: RawBytes) -> Buffer {
        // SAFETY: the maker of the value vouched for the memory.
        unsafe { Buffer::from_raw(start, bytes, Datatype::byte()) }
    }
}
