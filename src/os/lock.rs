//! The engine lock: the one lock over all of the library's state.
//!
//! Every entry point holds it, so the core uses `Rc`, `Cell` and `RefCell` throughout. It is let go around every wait,
//! user callback and slow system call, so no `RefCell` may stay borrowed across one of those.
//!
//! While one thread makes all calls, the lock is biased towards it: it only marks itself as inside, with no atomic
//! operation. Any other thread may still come, at any thread level. That one revokes the bias, and all use a mutex
//! until one thread has been alone for long again. (Dice, Huang and Yang: asymmetric Dekker synchronization.)

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, compiler_fence};
use std::time::Duration;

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
    /// False while threads are expected: before initialisation, and under `MPI_THREAD_MULTIPLE`.
    may_bias: Cell<bool>,
    never_bias: Cell<bool>,
    /// The thread that took the mutex last, and how often in a row.
    streak: Cell<(usize, u32)>,
    owners: RefCell<Vec<&'static Owner>>,
}

static POLICY: Guarded<Policy> = Guarded::new(Policy {
    may_bias: Cell::new(false),
    never_bias: Cell::new(false),
    streak: Cell::new((0, 0)),
    owners: RefCell::new(Vec::new()),
});

/// Differs between live threads, and is never 0.
#[inline(always)]
fn this_thread() -> usize {
    let pointer: usize;
    // SAFETY: this only reads the thread pointer.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
    }
    pointer
}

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

/// Takes the engine lock only if it is biased towards this thread.
#[inline(always)]
pub fn acquire_alone() -> Option<Held> {
    enter_by_bias().then(|| Held(PhantomData))
}

#[inline(always)]
fn enter_by_bias() -> bool {
    let owner = LOCK.bias.get();
    if owner.thread != this_thread() {
        return false;
    }
    owner.is_inside.store(true, Relaxed);
    // A revoking thread turns this into a full fence.
    compiler_fence(SeqCst);
    if std::ptr::eq(LOCK.bias.get(), owner) {
        return true;
    }
    std::hint::cold_path();
    owner.is_inside.store(false, Release);
    false
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        match LOCK.owner.get() {
            owner if std::ptr::eq(owner, &NOBODY) => unlock(),
            owner => owner.is_inside.store(false, Release),
        }
    }
}

#[inline(never)]
fn take() {
    lock();
    if POLICY.may_bias.get() {
        let (thread, times) = POLICY.streak.get();
        POLICY.streak.set((this_thread(), if thread == this_thread() { times + 1 } else { 1 }));
        if POLICY.streak.get().1 == STREAK {
            take_bias();
        }
    }
}

#[inline(always)]
fn lock() {
    LOCK.mutex.lock();
    if !is_threaded() {
        revoke_bias();
    }
}

#[inline(never)]
fn unlock() {
    // SAFETY: called only by a thread that has locked the mutex.
    unsafe { LOCK.mutex.unlock() }
}

/// Turns a hold through the mutex into one by bias.
#[cold]
fn take_bias() {
    let (thread, mut owners) = (this_thread(), POLICY.owners.borrow_mut());
    let owner =
        owners.iter().copied().find(|owner| owner.thread == thread).unwrap_or_else(|| {
            *owners.push_mut(Box::leak(Box::new(Owner { thread, is_inside: AtomicBool::new(false) })))
        });
    drop(owners);
    POLICY.streak.set((0, 0));
    owner.is_inside.store(true, Relaxed);
    LOCK.owner.set(owner);
    LOCK.bias.set(owner);
    unlock();
}

#[cold]
fn revoke_bias() {
    let owner = LOCK.owner.get();
    LOCK.bias.set(&NOBODY);
    if owner.thread != this_thread() {
        fence_all_threads();
    }
    while owner.is_inside.load(Acquire) {
        std::thread::yield_now();
    }
    LOCK.owner.set(&NOBODY);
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

/// Whether several threads may be inside the library. The answer holds until the lock is let go.
#[inline(always)]
pub fn is_threaded() -> bool {
    std::ptr::eq(LOCK.owner.get(), &NOBODY)
}

/// Expects several threads for good.
pub fn keep_threaded() {
    POLICY.never_bias.set(true);
    set_threaded(true);
}

/// Says whether several threads are expected. The caller holds the lock, which may be let go in between.
pub fn set_threaded(threaded: bool) {
    POLICY.may_bias.set(!threaded && !POLICY.never_bias.get());
    match (is_threaded(), POLICY.may_bias.get()) {
        (false, false) => {
            drop(Held(PhantomData));
            lock();
        }
        (true, true) => take_bias(),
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
