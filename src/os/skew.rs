//! Copies that avoid a slow case of AMD's string move.
//!
//! `rep movsb`, which the C library and the kernel use for long copies, runs at a third of its speed before Zen 5 when
//! the destination lies a few bytes past the source within a page. That case is common: `malloc` puts large blocks
//! 16 bytes into a page, while shared memory and the page cache start at 0.

use super::memory::MIN_PAGE;
use super::processor;
use super::{arch, copy, streams};

/// The C library copies shorter blocks with vector moves.
pub const SHORTEST_STRING_MOVE: usize = 2048;

/// Shared memory for long copies starts this far into a page, well away from where large buffers do.
pub const SAFE_START: usize = MIN_PAGE / 2;

/// Whether a string move between these addresses takes the slow path.
#[inline]
pub fn is_slow(from: usize, to: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % MIN_PAGE)) && processor::tuning().has_slow_skews
}

/// # Safety
/// As for [`std::ptr::copy`].
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: passed on from the caller.
    unsafe { if bytes < SHORTEST_STRING_MOVE { std::ptr::copy(from, to, bytes) } else { copy_long(from, to, bytes) } }
}

#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, bytes: usize) {
    let is_apart = from.addr().abs_diff(to.addr()) >= bytes;
    // The C library writes the longest blocks past the cache.
    let suits = streams::halves_are_faster() && (!copy::outgrows_cache(bytes) || is_slow(from.addr(), to.addr()));
    // SAFETY: passed on from the caller; the loop runs only where it can.
    unsafe {
        if is_apart && suits && arch::copies_lines() {
            streams::in_halves(from, to, bytes)
        } else {
            std::ptr::copy(from, to, bytes)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_skew_copies_exactly_the_range() {
        let source: Vec<u8> = (0..4 * MIN_PAGE).map(|i| (i % 251) as u8).collect();
        for (skew, bytes) in (0..40).flat_map(|skew| [2047, 2048, 2049, 5003].map(|bytes| (skew, bytes))) {
            let mut target = vec![255u8; 4 * MIN_PAGE];
            let start = (source.as_ptr().addr() + skew).wrapping_sub(target.as_ptr().addr()) % MIN_PAGE;
            // SAFETY: both ranges lie inside their vectors.
            unsafe { copy(source.as_ptr(), target.as_mut_ptr().add(start), bytes) };
            assert_eq!(target[start..start + bytes], source[..bytes]);
            assert!(target[..start].iter().chain(&target[start + bytes..]).all(|&byte| byte == 255));
        }
    }
}
