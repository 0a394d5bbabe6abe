//! The common operation, in a few instructions: an array of one named type, in an open epoch, to or from
//! mapped memory or a batch.
//!
//! Each function does nothing and returns `None` for any other operation, and for one that is wrong. The general
//! path then carries it out or reports it.

use super::memory::{Action, Memory};
use super::window::{Path, Target, Window};
use crate::datatype::{Buffer, Predefined, RawBytes};
use crate::op::{Builtin, Reduction};
use crate::os::copy;
use crate::os::process_memory::Extent;

/// The target side of such an operation, not yet checked.
#[derive(Clone, Copy)]
pub struct Plain {
    pub rank: usize,
    pub displacement: usize,
    pub count: usize,
    pub element: Predefined,
}

impl Window {
    /// Returns the bytes moved, as its siblings do.
    ///
    /// # Safety
    /// `origin` holds the items of `place`.
    #[inline(always)]
    pub unsafe fn put_plain(&self, origin: *const u8, place: Plain) -> Option<usize> {
        let Some((_, there, bytes)) = self.locate(place) else {
            // SAFETY: the caller's promise.
            return unsafe { self.batch_plain(Action::Write, origin, None, place) };
        };
        // SAFETY: the caller vouches for one side, and `locate` for the other.
        unsafe { copy::short(origin, there, bytes) };
        Some(bytes)
    }

    /// # Safety
    /// `origin` has room for the items of `place`.
    #[inline(always)]
    pub unsafe fn get_plain(&self, origin: *mut u8, place: Plain) -> Option<usize> {
        let Some((_, there, bytes)) = self.locate(place) else {
            // SAFETY: the caller's promise.
            return unsafe { self.batch_plain(Action::Read, origin, Some(origin), place) };
        };
        // SAFETY: the caller vouches for one side, and `locate` for the other.
        unsafe { copy::short(there, origin, bytes) };
        Some(bytes)
    }

    /// # Safety
    /// `origin` holds the items of `place`, and `result` has room for them.
    #[inline(always)]
    pub unsafe fn accumulate_plain(
        &self, origin: *const u8, result: Option<*mut u8>, place: Plain, op: Builtin,
    ) -> Option<usize> {
        let (kernel, size) = Reduction::builtin(op, &place.element.into()).ok()?.packed_kernel()?;
        let Some((target, there, bytes)) = self.locate(place) else {
            // SAFETY: the caller's promise.
            return unsafe { self.batch_plain(Action::accumulate(op, place.element), origin, result, place) };
        };
        let count = if size == 1 { bytes } else { place.count };
        // SAFETY: the caller vouches for the origin's side, and `locate` for the target's.
        self.near_control(target).atomically(self.pid, || unsafe {
            if let Some(result) = result {
                copy::short(there, result, bytes);
            }
            kernel(origin, there, there, count);
        });
        Some(bytes)
    }

    /// Adds the operation to a batch, if it is short and needs no waiting for that.
    #[inline(never)]
    unsafe fn batch_plain(
        &self, action: Action, origin: *const u8, result: Option<*mut u8>, place: Plain,
    ) -> Option<usize> {
        let (target, offset, bytes) =
            self.check(place).filter(|&(target, _, bytes)| self.can_batch_at_once(target, bytes))?;
        let extent = Extent { start: offset as u64, length: bytes as u64 };
        // SAFETY: the caller vouches for both buffers.
        let (operand, landing) = unsafe {
            let operand = if action == Action::Read { &[] } else { std::slice::from_raw_parts(origin, bytes) };
            (operand, result.map(|result| Buffer::from(RawBytes::new(result, bytes))))
        };
        let is_added =
            self.add_to_batch(target, action, &[extent], operand, landing.as_ref().map(|landing| (landing, 0)));
        (is_added == Ok(true)).then_some(bytes)
    }

    /// The target, and the address and length of the place in its mapping.
    #[inline(always)]
    fn locate(&self, place: Plain) -> Option<(&Target, *mut u8, usize)> {
        let (target, offset, bytes) = self.check(place)?;
        let Path::Direct(Memory::Mapped(base)) = target.path.get() else { return None };
        Some((target, base.wrapping_add(offset), bytes))
    }

    /// The target, and the offset and length of the place in its window. A dynamic window has no size.
    #[inline(always)]
    fn check(&self, place: Plain) -> Option<(&Target, usize, usize)> {
        let target = self.targets.get(place.rank).filter(|target| self.is_open_to(target))?;
        let offset = place.displacement.checked_mul(target.unit)?;
        let bytes = place.count.checked_mul(place.element.size()).filter(|&bytes| bytes > 0)?;
        (place.element.is_gapless() && offset.checked_add(bytes)? <= target.size).then_some((target, offset, bytes))
    }
}
