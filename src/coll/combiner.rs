//! A reduction's operation, applied to packed data wherever that lies.

use crate::datatype::Buffer;
use crate::error::Result;
use crate::op::{Kernel, Reduction};

#[derive(Clone, Copy)]
pub struct Combiner<'a> {
    op: &'a Reduction,
    kernel: Option<Kernel>,
    /// The user's buffer, for the type of its items.
    like: &'a Buffer,
    /// The bytes of an item. Vectors are cut only between items.
    pub item: usize,
}

impl<'a> Combiner<'a> {
    #[inline(always)]
    pub fn new(op: &'a Reduction, like: &'a Buffer) -> Self {
        Combiner { op, kernel: op.packed_kernel().map(|(kernel, _)| kernel), like, item: op.item_bytes(like) }
    }

    /// # Safety
    /// All three have `bytes`. `result` is one of the others, or overlaps neither.
    #[inline(always)]
    pub unsafe fn combine(self, left: *const u8, right: *const u8, result: *mut u8, bytes: usize) -> Result<()> {
        let count = if self.item.is_power_of_two() { bytes >> self.item.trailing_zeros() } else { bytes / self.item };
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel {
                Some(kernel) => kernel(left, right, result, count),
                None if count == 0 => {}
                None => self.call_user(left, right, result, count)?,
            }
        }
        Ok(())
    }

    /// A user's function gets copies, laid out and aligned as its type says, that it may even write to.
    #[inline(never)]
    unsafe fn call_user(self, left: *const u8, right: *const u8, result: *mut u8, count: usize) -> Result<()> {
        let (a, b) = (Buffer::scratch(count, self.like.datatype())?, Buffer::scratch(count, self.like.datatype())?);
        // SAFETY: the caller provides `count` packed items at each address.
        unsafe {
            a.unpack_raw(0, left, a.bytes());
            b.unpack_raw(0, right, b.bytes());
            self.op.apply(&a, &b);
            b.pack_raw(0, result, b.bytes());
        }
        Ok(())
    }

    /// The longest run of items within `bytes`, and at least one.
    #[inline(always)]
    pub fn whole_items(self, bytes: usize) -> usize {
        if self.item.is_power_of_two() {
            (bytes & !(self.item - 1)).max(self.item)
        } else {
            (bytes / self.item).max(1) * self.item
        }
    }
}
