//! Long copies by vectors, a line of the destination at a time.

use super::arch;
use super::copy::{AHEAD, LINE, read_ahead};
use super::processor;

/// The shortest copy that is made here.
pub const SHORTEST: usize = 4 * LINE;

/// Whether going through two halves side by side beats one stream. The prefetcher then keeps more misses in flight, which
/// gains a sixth from a distant cache or main memory, and costs nothing from a near cache.
#[inline]
pub fn halves_are_faster() -> bool {
    processor::tuning().copies_halves
}

arch::copying_lines! {
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`], with at least [`SHORTEST`] bytes and [`arch::copies_lines`].
    pub unsafe fn in_halves(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: every line lies within `bytes`.
        let line = |at: usize| unsafe { arch::copy_line(from.add(at), to.add(at)) };
        line(0);
        side_by_side(to.addr().wrapping_neg() % LINE, bytes, line);
        line(bytes - 2 * LINE);
        line(bytes - LINE);
    }
}

arch::copying_lines! {
    /// Copies with non-temporal stores.
    ///
    /// # Safety
    /// As for [`in_halves`].
    pub unsafe fn past_cache(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: every line lies within `bytes` and is aligned, and the copies are ended before any other access.
        let line = |at: usize| unsafe { arch::copy_line_past_cache(from.add(at), to.add(at)) };
        let start = to.addr().wrapping_neg() % LINE;
        // SAFETY: the bytes before the first whole line are fewer than `bytes`.
        unsafe { from.copy_to_nonoverlapping(to, start) };
        let end = if halves_are_faster() {
            side_by_side(start, bytes, line)
        } else {
            let end = bytes - (bytes - start) % LINE;
            for at in (start..end).step_by(LINE) {
                read_ahead(from.wrapping_add((at + AHEAD).min(bytes - 1)));
                line(at);
            }
            end
        };
        // SAFETY: this is the rest of `bytes`.
        unsafe { from.add(end).copy_to_nonoverlapping(to.add(end), bytes - end) };
        arch::end_copies_past_cache();
    }
}

/// Gives `line` the offsets of an even number of lines from `start` on. Returns their end, less than two lines short of
/// `bytes`.
#[inline(always)]
pub fn side_by_side(start: usize, bytes: usize, line: impl Fn(usize)) -> usize {
    let half = (bytes - start) / (2 * LINE) * LINE;
    for at in (start..start + half).step_by(LINE) {
        line(at);
        line(at + half);
    }
    start + 2 * half
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_length_is_copied_exactly() {
        let from: Vec<u8> = (0..3 * SHORTEST).map(|at| (at % 251) as u8).collect();
        let kernels = [in_halves, past_cache].into_iter().filter(|_| arch::copies_lines());
        for (kernel, start) in kernels.flat_map(|kernel| (0..LINE).map(move |start| (kernel, start))) {
            for bytes in SHORTEST..2 * SHORTEST {
                let (mut to, mut expected) = ([255; 3 * SHORTEST], [255; 3 * SHORTEST]);
                expected[start..][..bytes].copy_from_slice(&from[3..][..bytes]);
                // SAFETY: both have that many bytes from there, and the processor can do it.
                unsafe { kernel(from[3..].as_ptr(), to[start..].as_mut_ptr(), bytes) };
                assert_eq!(to, expected);
            }
        }
    }
}
