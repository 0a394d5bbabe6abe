//! The cheapest clock there is, for comparing short durations on one core.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use super::arch::ticks;

/// Whether more than `interval` ticks have passed since `last`, which then becomes now.
#[inline]
pub fn has_passed(last: &AtomicU64, interval: u64) -> bool {
    let now = ticks();
    let has_passed = now.wrapping_sub(last.load(Relaxed)) > interval;
    if has_passed {
        last.store(now, Relaxed);
    }
    has_passed
}

/// This process's time on processors. It takes a system call.
pub fn worked() -> std::time::Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
