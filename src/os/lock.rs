//! The engine lock: the one lock over all of the library's state.
//!
//! Every entry point holds it, so the core uses `Rc`, `Cell` and `RefCell` throughout. It is a real lock only while
//! several threads may call; otherwise taking it is one load. It is let go around every wait, user callback and slow
//! system call, so no `RefCell` may stay borrowed across one of those.

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static MUTEX: RawMutex = RawMutex::INIT;
/// Starts on, because some calls are thread-safe before initialisation. Changed only by the lock's holder.
static THREADED: AtomicBool = AtomicBool::new(true);
static KEPT_ON: AtomicBool = AtomicBool::new(false);

/// Proof that this thread holds the engine lock.
pub struct Held(PhantomData<*const ()>);

/// Takes the engine lock, which this thread must not hold already.
#[inline(always)]
pub fn acquire() -> Held {
    if is_threaded() {
        take();
    }
    Held(PhantomData)
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        if is_threaded() {
            give_back();
        }
    }
}

#[inline(never)]
fn take() {
    MUTEX.lock();
    // The holder before us may have switched the lock off.
    if !is_threaded() {
        give_back();
    }
}

#[inline(never)]
fn give_back() {
    // SAFETY: called only by a thread that has locked the mutex.
    unsafe { MUTEX.unlock() }
}

/// Runs `work` without the engine lock, which the caller holds. `work` must touch none of the library's state.
#[inline]
pub fn released<T>(work: impl FnOnce() -> T) -> T {
    struct Retake;
    impl Drop for Retake {
        fn drop(&mut self) {
            std::mem::forget(acquire());
        }
    }
    drop(Held(PhantomData));
    let _retake = Retake;
    work()
}

/// Whether several threads may be inside the library.
#[inline(always)]
pub fn is_threaded() -> bool {
    THREADED.load(Relaxed)
}

/// Switches the lock on for good.
pub fn keep_threaded() {
    KEPT_ON.store(true, Relaxed);
    set_threaded(true);
}

/// Switches the lock on or off. The caller holds it, and still does afterwards.
pub fn set_threaded(threaded: bool) {
    match (is_threaded(), threaded || KEPT_ON.load(Relaxed)) {
        (false, true) => {
            MUTEX.lock();
            THREADED.store(true, Relaxed);
        }
        (true, false) => {
            THREADED.store(false, Relaxed);
            give_back();
        }
        _ => {}
    }
}

/// A static that only the holder of the engine lock touches.
pub struct Guarded<T>(T);

// SAFETY: every path into the library takes the engine lock first, so accesses never overlap.
unsafe impl<T> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for Guarded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}
