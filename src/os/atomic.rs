//! The atomics of the shared-memory protocols: the standard library's, or loom's when it checks them.

#[cfg(all(loom, test))]
pub use loom::sync::atomic::{AtomicU64, fence};
#[cfg(not(all(loom, test)))]
pub use std::sync::atomic::{AtomicU64, fence};

/// Keeps later loads behind the sequentially consistent read-modify-write just made. On x86, that is a fence itself.
#[inline(always)]
pub fn order_store_before_load() {
    if super::arch::UPDATES_ARE_FENCES && !cfg!(loom) {
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    } else {
        fence(std::sync::atomic::Ordering::SeqCst);
    }
}

/// Passes the time between two `looks` at a word that another thread will soon change, if it has a core.
#[inline]
pub fn relax(looks: &mut u32) {
    *looks = looks.saturating_add(1);
    #[cfg(all(loom, test))]
    loom::thread::yield_now();
    #[cfg(not(all(loom, test)))]
    if *looks < 64 { std::hint::spin_loop() } else { std::thread::yield_now() }
}
