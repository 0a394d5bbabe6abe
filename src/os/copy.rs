//! Copies that control what happens to the cache.

use super::processor::{self, tuning};
use super::{arch, streams};
use std::mem::MaybeUninit;
use std::ops::Range;

pub use super::arch::{LINE, prepare_to_read, prepare_to_write, read_ahead};

/// Whether a buffer this large pushes its own start out of the cache before its end is written.
pub fn outgrows_cache(bytes: usize) -> bool {
    bytes >= 1 << 20 && bytes >= processor::caches().longest_kept
}

/// How much shared memory a stream of long copies should go round before it overwrites any.
pub fn best_circuit() -> usize {
    tuning().circuit * processor::caches().l2 / 2
}

/// The length that cuts `bytes` into as few pieces as `longest` does, but about equal ones. Shared memory that is used
/// again then holds as many lines in its writer's cache as the next piece needs, which it would not after a short tail.
#[inline(always)]
pub fn even_piece(bytes: usize, longest: usize) -> usize {
    if bytes <= longest { longest } else { bytes.div_ceil(bytes.div_ceil(longest)).next_multiple_of(LINE).min(longest) }
}

/// The best length of pieces, up to `longest`, for `bytes` that flow one way. Shorter ones let the reader begin sooner, but
/// its prefetcher starts anew with each.
#[inline(always)]
pub fn flowing_piece(bytes: usize, longest: usize) -> usize {
    const SHORTEST: usize = 8 << 10;
    if bytes <= SHORTEST {
        return longest;
    }
    let best = bytes.div_ceil(8).max(bytes.div_ceil(2).min(tuning().piece));
    even_piece(bytes, best.next_multiple_of(LINE).max(SHORTEST).min(longest))
}

/// How far ahead of a loop over long data [`read_ahead`] should be given lines.
pub const AHEAD: usize = 2 << 10;

/// Reads `data` into the cache. Prefetches alone would be dropped once too many are in flight.
pub fn fetch(data: &[u8]) {
    let (first, second) = data.split_at(data.len() / 2);
    std::hint::black_box(first.iter().zip(second).step_by(LINE).fold(0, |sum, (a, b)| sum ^ a ^ b));
}

/// [`prepare_to_write`] for a short payload. A long one's stores overlap their misses anyway.
#[inline]
pub fn prepare_to_fill(start: *const u8, bytes: usize) {
    if bytes < super::skew::SHORTEST_STRING_MOVE || bytes <= tuning().prefetched_fill {
        (0..bytes.div_ceil(LINE)).for_each(|line| prepare_to_write(start.wrapping_add(LINE * line)));
    }
}

/// Runs `copy` on consecutive parts of the `bytes` at `start`, each time after giving the next part's lines to
/// `prefetch`. Loops of short moves keep too few misses in flight by themselves.
#[inline(always)]
pub fn in_prefetched_parts(
    start: *const u8, bytes: usize, prefetch: impl Fn(*const u8), mut copy: impl FnMut(Range<usize>),
) {
    const PART: usize = 2 << 10;
    let fetch =
        |from: usize| (from..bytes.min(from + PART)).step_by(LINE).for_each(|at| prefetch(start.wrapping_add(at)));
    fetch(0);
    for from in (0..bytes).step_by(PART) {
        fetch(from + PART);
        copy(from..bytes.min(from + PART));
    }
}

/// A copy that needs no call if it is at most 32 bytes long.
///
/// # Safety
/// As for [`std::ptr::copy`].
#[inline(always)]
pub unsafe fn short(from: *const u8, to: *mut u8, bytes: usize) {
    #[inline(always)]
    unsafe fn ends<const N: usize>(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: the caller has at least `N` bytes.
        unsafe {
            let [first, last] = [0, bytes - N].map(|at| from.add(at).cast::<MaybeUninit<[u8; N]>>().read());
            to.cast::<MaybeUninit<[u8; N]>>().write(first);
            to.add(bytes - N).cast::<MaybeUninit<[u8; N]>>().write(last);
        }
    }
    // SAFETY: the caller's promise; each arm has the bytes that it copies.
    unsafe {
        match bytes {
            8..=16 => ends::<8>(from, to, bytes),
            33.. => super::skew::copy(from, to, bytes),
            17..=32 => ends::<16>(from, to, bytes),
            4..=7 => ends::<4>(from, to, bytes),
            2..=3 => ends::<2>(from, to, bytes),
            1 => ends::<1>(from, to, bytes),
            0 => {}
        }
    }
}

/// Copies with non-temporal stores, which neither fetch nor keep the destination's lines.
pub fn past_cache(from: &[u8], to: &mut [u8]) {
    if from.len() < streams::SHORTEST || from.len() != to.len() || !arch::copies_lines() {
        return to.copy_from_slice(from);
    }
    // SAFETY: both are long enough and of one length, and the processor can do it.
    unsafe { streams::past_cache(from.as_ptr(), to.as_mut_ptr(), to.len()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn even_pieces_are_no_more_than_the_longest_would_be_and_leave_no_short_tail() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let (bytes, longest) = (random.usize(1..1 << 20), random.usize(1..1 << 16));
            let (each, count) = (super::even_piece(bytes, longest), bytes.div_ceil(longest));
            assert!(each <= longest && bytes.div_ceil(each) == count, "{bytes} by {longest}");
            assert!(count == 1 || count * each - bytes < count * super::LINE, "{bytes} by {longest}");
        }
    }

    #[test]
    fn every_alignment_and_length_is_copied_exactly() {
        let from: Vec<u8> = (1..=255).collect();
        for (start, bytes) in (0..64).flat_map(|start| (0..200).map(move |bytes| (start, bytes))) {
            let (mut to, mut expected) = ([0; 300], [0; 300]);
            super::past_cache(&from[3..][..bytes], &mut to[start..][..bytes]);
            expected[start..][..bytes].copy_from_slice(&from[3..][..bytes]);
            assert_eq!(to, expected);
            to.fill(0);
            // SAFETY: both arrays have that many bytes from there.
            unsafe { super::short(from[3..].as_ptr(), to[start..].as_mut_ptr(), bytes) };
            assert_eq!(to, expected);
        }
    }
}
