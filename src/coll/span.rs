//! A run of a buffer's packed form, which need not end between items. It lives in registers, which a [`Buffer`] cannot.

use crate::datatype::{Buffer, Datatype};
use crate::os::copy;
use crate::pml::{self, LONG_PIECE};
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// The buffer's base if it has `gaps`, and otherwise its first byte.
    base: *mut u8,
    gaps: Option<&'a Datatype>,
    /// The packed size of the buffer, and where in that the span is.
    whole: usize,
    start: usize,
    bytes: usize,
}

impl<'a> Span<'a> {
    #[inline(always)]
    pub fn of(buffer: &'a Buffer) -> Self {
        // SAFETY: the buffer's maker vouched for it.
        unsafe { Self::of_size(buffer.base(), buffer.count(), buffer.datatype(), buffer.bytes()) }
    }

    /// # Safety
    /// As for [`Buffer::from_raw`].
    #[inline(always)]
    pub unsafe fn of_items(base: *mut u8, count: usize, datatype: &'a Datatype) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::of_size(base, count, datatype, count * datatype.size()) }
    }

    #[inline(always)]
    unsafe fn of_size(base: *mut u8, count: usize, datatype: &'a Datatype, bytes: usize) -> Self {
        let first = datatype.contiguous_from(count);
        let (base, gaps) = (base.wrapping_offset(first.unwrap_or(0)), first.is_none().then_some(datatype));
        Self { base, gaps, whole: bytes, start: 0, bytes }
    }

    /// # Safety
    /// The memory is valid for as long as the span is used.
    #[inline(always)]
    pub unsafe fn at(first: *const u8, bytes: usize) -> Self {
        Self { base: first.cast_mut(), gaps: None, whole: bytes, start: 0, bytes }
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.bytes
    }

    /// As much of `range` as the span has.
    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Self {
        let (start, end) = (range.start.min(self.bytes), range.end.min(self.bytes));
        Self { start: self.start + start, bytes: end - start, ..self }
    }

    /// The first byte, if the span is short and has no gaps.
    #[inline(always)]
    pub fn if_short(self) -> Option<*mut u8> {
        (self.gaps.is_none() && self.bytes < LONG_PIECE).then(|| self.base.wrapping_add(self.start))
    }

    /// The whole buffer, and where the span starts in its packed form.
    #[inline]
    pub fn in_buffer(self) -> (Buffer, usize) {
        let (count, datatype) =
            self.gaps.map_or((self.whole, Datatype::byte()), |it| (self.whole / it.size(), it.clone()));
        // SAFETY: the span was made from that buffer.
        (unsafe { Buffer::of_size(self.base, count, datatype, self.whole) }, self.start)
    }

    /// Fills the span.
    ///
    /// # Safety
    /// `from` has as many bytes.
    #[inline(always)]
    pub unsafe fn store(self, from: *const u8) {
        #[inline(never)]
        unsafe fn store_any(to: Span<'_>, from: *const u8) {
            let (buffer, start) = to.in_buffer();
            // SAFETY: the caller's promise.
            pml::unpack_long(unsafe { std::slice::from_raw_parts(from, to.bytes) }, &buffer, start);
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.if_short() {
                Some(to) => copy::short(from, to, self.bytes),
                None => store_any(self, from),
            }
        }
    }

    /// Copies as much of `from` as fits.
    #[inline(always)]
    pub fn copy_from(self, from: Span<'_>) {
        #[inline(never)]
        fn copy_with_gaps(to: Span<'_>, from: Span<'_>) {
            let ((buffer, start), (source, source_start)) = (to.in_buffer(), from.in_buffer());
            buffer.copy_range(start, &source, source_start, to.bytes);
        }
        let to = self.part(0..from.bytes);
        match from.gaps {
            _ if to.bytes == 0 => {}
            // SAFETY: the source is at least as long.
            None => unsafe { to.store(from.base.add(from.start)) },
            Some(_) => copy_with_gaps(to, from),
        }
    }
}
