//! The engine lock: the one lock over all of the library's state.
//!
//! While one thread makes all calls, the lock is biased towards it: it only marks itself as inside, with no atomic
//! operation. Any other thread may still come, at any thread level. That one revokes the bias, and all use a mutex
//! until one thread has been alone for long again. (Dice, Huang and Yang: asymmetric Dekker synchronization.)
//!
//! Under ThreadSanitizer it is only the mutex, with no bias and no lanes, so that the quick ways need no annotations.

use super::gate::{Gate, LANES};
use crate::os::thread_sanitizer;
use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, compiler_fence};
use std::time::Duration;

pub use crate::os::arch::thread_pointer as this_thread;

/// A thread that takes the mutex this many times in a row gets the bias. Revoking it costs about as much.
const STREAK: u32 = 1 << 12;

/// A thread that has had the bias. Each has a flag of its own, which it may still write after it has lost the bias.
struct Owner {
    thread: usize,
    is_inside: AtomicBool,
}

static NOBODY: Owner = Owner { thread: 0, is_inside: AtomicBool::new(false) };

/// Points to an [`Owner`] that lives for ever.
struct OwnerCell(AtomicPtr<Owner>);

impl OwnerCell {
    const fn nobody() -> Self {
        Self(AtomicPtr::new((&raw const NOBODY).cast_mut()))
    }

    #[inline(always)]
    fn get(&self) -> &'static Owner {
        // SAFETY: only static references are stored.
        unsafe { &*self.0.load(Acquire) }
    }

    fn set(&self, owner: &'static Owner) {
        self.0.store(std::ptr::from_ref(owner).cast_mut(), Release);
    }
}

/// All words are written under the mutex.
#[repr(C, align(64))]
struct Lock {
    /// Who may enter without the mutex.
    bias: OwnerCell,
    /// The same, but it lasts through a revocation until that thread has left. So it is stable for the lock's holder.
    owner: OwnerCell,
    mutex: RawMutex,
}

static LOCK: Lock = Lock { bias: OwnerCell::nobody(), owner: OwnerCell::nobody(), mutex: RawMutex::INIT };

struct Policy {
    expects_threads: Cell<bool>,
    /// The thread that took the mutex last, and how often in a row. Any thread may take up a streak of thread 0.
    streak: Cell<(usize, u32)>,
    owners: RefCell<Vec<&'static Owner>>,
}

static POLICY: Guarded<Policy> = Guarded::new(Policy {
    expects_threads: Cell::new(false),
    streak: Cell::new((0, STREAK - 1)),
    owners: RefCell::new(Vec::new()),
});

/// Proof that this thread holds the engine lock.
pub struct Held(PhantomData<*const ()>);

/// Takes the engine lock, which this thread must not hold already.
#[inline(always)]
pub fn acquire() -> Held {
    if !enter_by_bias() {
        take();
    }
    Held(PhantomData)
}

/// [`acquire`] for a thread of the library's. The thread that had the bias gets it back at its next call.
pub fn acquire_briefly() -> Held {
    if let Some(thread) = lock() {
        POLICY.streak.set((thread, STREAK - 1));
    }
    Held(PhantomData)
}

#[inline(always)]
pub(super) fn enter_by_bias() -> bool {
    let owner = LOCK.bias.get();
    if owner.thread != this_thread() {
        return false;
    }
    owner.is_inside.store(true, Relaxed);
    // A revoking thread turns this into a full fence.
    compiler_fence(SeqCst);
    if std::ptr::eq(LOCK.bias.get(), owner) {
        note_held(true);
        return true;
    }
    crate::os::hint::cold_path();
    owner.is_inside.store(false, Release);
    false
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        if !leave_by_bias() {
            unlock();
        }
    }
}

/// False, with nothing done, if the lock is not held by bias.
#[inline(always)]
pub(super) fn leave_by_bias() -> bool {
    let owner = LOCK.owner.get();
    let is_biased = !std::ptr::eq(owner, &NOBODY);
    if is_biased {
        note_held(false);
        owner.is_inside.store(false, Release);
    }
    is_biased
}

#[inline(never)]
fn take() {
    lock();
    let (thread, times) = POLICY.streak.get();
    POLICY.streak.set((this_thread(), if thread == this_thread() || thread == 0 { times + 1 } else { 1 }));
    if POLICY.streak.get().1 == STREAK && !thread_sanitizer::is_watching() {
        take_bias();
    }
}

/// Gives the thread that has lost the bias by this, if any.
#[inline(always)]
fn lock() -> Option<usize> {
    LOCK.mutex.lock();
    thread_sanitizer::acquire(&LOCK);
    let revoked = (!is_threaded()).then(revoke_bias);
    gate().shut();
    note_held(true);
    revoked
}

#[inline(never)]
pub(super) fn unlock() {
    note_held(false);
    gate().open();
    thread_sanitizer::release(&LOCK);
    // SAFETY: called only by a thread that has locked the mutex.
    unsafe { LOCK.mutex.unlock() }
}

/// Turns a hold through the mutex into one by bias. The gate stays shut for as long as that lasts.
#[cold]
fn take_bias() {
    let (thread, mut owners) = (this_thread(), POLICY.owners.borrow_mut());
    let owner = owners.iter().copied().find(|owner| owner.thread == thread).unwrap_or_else(|| {
        let new = Box::leak(Box::new(Owner { thread, is_inside: AtomicBool::new(false) }));
        owners.push(new);
        new
    });
    drop(owners);
    POLICY.streak.set((thread, 0));
    owner.is_inside.store(true, Relaxed);
    LOCK.owner.set(owner);
    LOCK.bias.set(owner);
    // SAFETY: this thread has locked the mutex.
    unsafe { LOCK.mutex.unlock() }
}

#[cold]
fn revoke_bias() -> usize {
    let owner = LOCK.owner.get();
    LOCK.bias.set(&NOBODY);
    if owner.thread != this_thread() {
        fence_all_threads();
    }
    while owner.is_inside.load(Acquire) {
        std::thread::yield_now();
    }
    LOCK.owner.set(&NOBODY);
    owner.thread
}

/// Returns once every thread of this process has passed a full fence.
fn fence_all_threads() {
    // SAFETY: the commands take no pointer.
    let run = |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    if !(run(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && run(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        // Where a sandbox refuses the call: no store stays in a core's buffer across a tick of the scheduler.
        std::thread::sleep(Duration::from_millis(20));
    }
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

/// Whether several threads have been calling lately. The answer holds until the lock is let go.
#[inline(always)]
pub fn is_threaded() -> bool {
    std::ptr::eq(LOCK.owner.get(), &NOBODY)
}

/// Says that the program may call from several threads at once.
pub fn expect_threads() {
    POLICY.expects_threads.set(true);
}

/// Whether another thread may need the lock at any time, so that it must not be kept through anything slow.
pub fn expects_threads() -> bool {
    POLICY.expects_threads.get()
}

/// A hint for a thread that does not hold the lock: whether another does by its bias.
pub fn is_held_by_bias() -> bool {
    LOCK.owner.get().is_inside.load(Relaxed)
}

/// Turns a hold through the mutex into a hold of one lane, if that may be held alone.
pub(super) fn narrow(lane: usize) {
    if is_threaded() && gate().hand_over(lane) {
        unlock();
    }
}

#[inline(always)]
pub(super) fn gate() -> &'static Gate<LANES> {
    #[cfg(not(all(loom, test)))]
    static GATE: Gate<LANES> = Gate::new();
    #[cfg(all(loom, test))]
    loom::lazy_static! { static ref GATE: Gate<LANES> = Gate::new(); }
    &GATE
}

#[cfg(debug_assertions)]
thread_local! {
    static IS_HELD: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
fn note_held(_is_held: bool) {
    #[cfg(debug_assertions)]
    IS_HELD.set(_is_held);
}

/// Checked in builds with debug assertions, once threads may hold lanes.
#[inline(always)]
#[track_caller]
pub(super) fn require_held() {
    #[cfg(all(debug_assertions, not(test)))]
    assert!(IS_HELD.get() || !(0..LANES).any(|lane| gate().is_held(lane)), "the engine lock is not held");
}

/// A static that only the holder of the engine lock touches.
pub struct Guarded<T>(pub(super) T);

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
    #[track_caller]
    fn deref(&self) -> &T {
        require_held();
        &self.0
    }
}
