//! The common operation, in a few instructions: an array of one named type, to or from mapped memory, in an open epoch.
//!
//! Each function does nothing and returns `None` for any other operation, and for one that is wrong. The general
//! path then carries it out or reports it.

use super::memory::Memory;
use super::window::{Path, Target, Window};
use crate::datatype::Predefined;
use crate::op::{Builtin, Reduction};
use crate::os::copy;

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
        let (_, there, bytes) = self.locate(place)?;
        // SAFETY: the caller vouches for one side, and `locate` for the other.
        unsafe { copy::short(origin, there, bytes) };
        Some(bytes)
    }

    /// # Safety
    /// `origin` has room for the items of `place`.
    #[inline(always)]
    pub unsafe fn get_plain(&self, origin: *mut u8, place: Plain) -> Option<usize> {
        let (_, there, bytes) = self.locate(place)?;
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
        let (target, there, bytes) = self.locate(place)?;
        let (kernel, size) = Reduction::builtin(op, &place.element.into()).ok()?.packed_kernel()?;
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

    /// The target, and the address and length of the place in its mapping.
    #[inline(always)]
    fn locate(&self, place: Plain) -> Option<(&Target, *mut u8, usize)> {
        let target = self.targets.get(place.rank).filter(|target| self.is_open_to(target))?;
        let Path::Direct(Memory::Mapped(base)) = target.path.get() else { return None };
        let offset = place.displacement.checked_mul(target.unit)?;
        let bytes = place.count.checked_mul(place.element.size()).filter(|&bytes| bytes > 0)?;
        let fits = place.element.is_gapless() && offset.checked_add(bytes)? <= target.size;
        fits.then(|| (target, base.wrapping_add(offset), bytes))
    }
}
