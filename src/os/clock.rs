//! The cheapest clock there is, for comparing short durations on one core.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts in an unspecified unit.
#[inline]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    {
        static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
        START.elapsed().as_nanos() as u64
    }
}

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
