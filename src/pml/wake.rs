//! Getting the attention of this process's other threads, whichever lock the caller holds.
//!
//! Peers can wake only those who sleep on the process's word in shared memory. These are the *listeners*. Of the threads
//! that wait for a request, one listens and polls for all; the others are parked until their own request ends.

use crate::os::futex;
use crate::os::memory::Mapped;
use crate::runtime::Sleeper;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::time::Duration;

// A thread changes these under the engine lock, which it keeps until it has looked at its condition once more.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);
/// The listeners that cannot say which event they wait for.
static CURIOUS: AtomicUsize = AtomicUsize::new(0);
static PARKED: Mutex<Vec<Arc<Parker>>> = Mutex::new(Vec::new());
static SLEEPER: OnceLock<Mapped<Sleeper>> = OnceLock::new();
static WANTS_SERVICE: AtomicBool = AtomicBool::new(false);

/// For a wait that polls again whatever happens. It is a static, so that it can be told from others.
pub static IDLE_WAKER: &Waker = Waker::noop();

#[inline(always)]
pub fn is_idle(waker: &Waker) -> bool {
    waker.will_wake(IDLE_WAKER)
}

pub fn set_sleeper(sleeper: Mapped<Sleeper>) {
    SLEEPER.get_or_init(|| sleeper);
}

pub fn sleeper() -> &'static Sleeper {
    SLEEPER.get().expect("messaging has started")
}

/// Has the next step of progress take the engine lock, for work that a lane alone cannot do.
#[inline]
pub fn request_service() {
    WANTS_SERVICE.store(true, Relaxed);
}

#[inline(always)]
pub fn wants_service() -> bool {
    WANTS_SERVICE.load(Relaxed)
}

pub fn begin_service() {
    WANTS_SERVICE.store(false, Relaxed);
}

/// After anything has happened.
#[inline(always)]
pub fn wake_curious() {
    if CURIOUS.load(Relaxed) > 0 {
        sleeper().wake();
    }
}

/// After work has been left that a listener must plan for.
#[inline(always)]
pub fn wake_listeners() {
    if LISTENERS.load(Relaxed) > 0 {
        sleeper().wake();
    }
}

/// After a death or a revocation, which can end any wait.
pub fn wake_all() {
    wake_listeners();
    PARKED.lock().iter().for_each(Parker::wake_by_ref);
}

/// For a vacancy of the poller.
pub fn wake_one_parked() {
    PARKED.lock().last().inspect(|parker| parker.wake_by_ref());
}

/// Counts a listener for as long as it lives.
pub struct Listener {
    is_curious: bool,
}

impl Listener {
    pub fn new(is_curious: bool) -> Listener {
        LISTENERS.fetch_add(1, Relaxed);
        CURIOUS.fetch_add(is_curious.into(), Relaxed);
        Listener { is_curious }
    }

    /// Stops listening, without the engine lock. The word may stay set, which costs one needless wake.
    pub fn leave_set(self) {
        CURIOUS.fetch_sub(self.is_curious.into(), Relaxed);
        LISTENERS.fetch_sub(1, Relaxed);
        std::mem::forget(self);
    }
}

/// Is dropped under the engine lock.
impl Drop for Listener {
    fn drop(&mut self) {
        CURIOUS.fetch_sub(self.is_curious.into(), Relaxed);
        // If others are asleep on the word, leaving it set costs one needless wake at most.
        if LISTENERS.fetch_sub(1, Relaxed) == 1 {
            sleeper().state.store(Sleeper::AWAKE, Relaxed);
        }
    }
}

/// The waker of one thread's wait.
#[derive(Default)]
pub struct Parker {
    is_parked: AtomicU32,
    /// Set while the thread sleeps as a listener instead.
    pub listens: AtomicBool,
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.is_parked.swap(0, Release) != 0 {
            futex::wake_all(&self.is_parked);
        } else if self.listens.load(Relaxed) {
            wake_listeners();
        }
    }
}

/// A thread that is about to sleep until its parker is woken. From now on, no wake is lost.
pub struct Parked(Arc<Parker>);

impl Parked {
    pub fn new(parker: &Arc<Parker>) -> Parked {
        parker.is_parked.store(1, Relaxed);
        PARKED.lock().push(parker.clone());
        Parked(parker.clone())
    }

    pub fn sleep(&self, nap: Duration) {
        futex::wait(&self.0.is_parked, 1, nap);
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        self.0.is_parked.store(0, Relaxed);
        let mut parked = PARKED.lock();
        parked.iter().rposition(|other| Arc::ptr_eq(other, &self.0)).map(|place| parked.swap_remove(place));
    }
}
