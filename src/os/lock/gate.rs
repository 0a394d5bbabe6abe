//! Lets in either the holder of the engine lock, or one thread on each lane.
//!
//! It is a reader-writer lock with a word for each reader, so threads on different lanes write no line in common. Each
//! side sets its own word and then reads the other's, as in Dekker's algorithm.

use crate::os::atomic::{AtomicU64, order_store_before_load, relax};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

pub const LANES: usize = 8;

/// Only the holder of the engine lock may use the lane.
const RESERVED: u64 = 0;
const FREE: u64 = 1;
/// A thread has claimed the lane, and has yet to see whether the gate is shut.
const CLAIMED: u64 = 2;
const HELD: u64 = 3;

#[repr(align(128))]
struct Word(AtomicU64);

pub struct Gate<const N: usize> {
    /// Written by the holder of the engine lock.
    is_shut: Word,
    lanes: [Word; N],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Reserved,
    Busy,
}

impl<const N: usize> Gate<N> {
    #[cfg(not(all(loom, test)))]
    pub const fn new() -> Self {
        Gate { is_shut: Word(AtomicU64::new(0)), lanes: [const { Word(AtomicU64::new(RESERVED)) }; N] }
    }

    #[cfg(all(loom, test))]
    pub fn new() -> Self {
        Gate { is_shut: Word(AtomicU64::new(0)), lanes: std::array::from_fn(|_| Word(AtomicU64::new(RESERVED))) }
    }

    /// Returns once no thread is on a lane, and none can enter one.
    #[inline]
    pub fn shut(&self) {
        if self.is_shut.0.load(Relaxed) != 0 {
            return;
        }
        self.is_shut.0.swap(1, SeqCst);
        order_store_before_load();
        for Word(lane) in &self.lanes {
            let mut looks = 0;
            while lane.load(Acquire) >= CLAIMED {
                relax(&mut looks);
            }
        }
    }

    #[inline]
    pub fn open(&self) {
        self.is_shut.0.store(0, Release);
    }

    #[inline(always)]
    pub fn enter(&self, lane: usize) -> Result<(), Refusal> {
        let word = &self.lanes[lane].0;
        if let Err(state) = word.compare_exchange(FREE, CLAIMED, SeqCst, Relaxed) {
            return Err(if state == RESERVED { Refusal::Reserved } else { Refusal::Busy });
        }
        order_store_before_load();
        let is_open = self.is_shut.0.load(Acquire) == 0;
        word.store(if is_open { HELD } else { FREE }, Release);
        if is_open { Ok(()) } else { Err(Refusal::Busy) }
    }

    #[inline(always)]
    pub fn leave(&self, lane: usize) {
        self.lanes[lane].0.store(FREE, Release);
    }

    /// For a thread that is inside: whether it holds this lane, and not the engine lock.
    #[inline(always)]
    pub fn is_held(&self, lane: usize) -> bool {
        self.lanes[lane].0.load(Relaxed) == HELD
    }

    /// With the gate shut, takes a lane that stays held when it opens. False if the lane is reserved.
    pub fn hand_over(&self, lane: usize) -> bool {
        self.replace(lane, FREE, HELD)
    }

    /// With the gate shut, says whether threads may hold a lane on its own.
    pub fn share(&self, lane: usize, is_shared: bool) {
        _ = if is_shared { self.replace(lane, RESERVED, FREE) } else { self.replace(lane, FREE, RESERVED) };
    }

    /// A claim that finds the gate shut is given up at once.
    fn replace(&self, lane: usize, old: u64, new: u64) -> bool {
        let mut looks = 0;
        loop {
            match self.lanes[lane].0.compare_exchange(old, new, Acquire, Relaxed) {
                Err(CLAIMED) => relax(&mut looks),
                result => return result.is_ok(),
            }
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread;

    struct Shared(Gate<1>, UnsafeCell<u32>);

    // SAFETY: loom fails the test if accesses to the cell race.
    unsafe impl Sync for Shared {}

    #[test]
    fn a_lane_and_the_whole_engine_are_never_held_at_once() {
        loom::model(|| {
            let shared = Arc::new(Shared(Gate::new(), UnsafeCell::new(0)));
            // SAFETY: as above.
            let count = |shared: &Shared| shared.1.with_mut(|count| unsafe { std::ptr::replace(count, *count + 1) });
            shared.0.share(0, true);
            let theirs = shared.clone();
            let on_lane = thread::spawn(move || {
                theirs.0.enter(0).inspect(|()| _ = count(&theirs)).inspect(|()| theirs.0.leave(0)).is_ok()
            });
            shared.0.shut();
            count(&shared);
            assert!(shared.0.hand_over(0));
            shared.0.open();
            count(&shared);
            shared.0.leave(0);
            let has_entered = on_lane.join().unwrap();
            assert_eq!(count(&shared), 2 + u32::from(has_entered));
        });
    }
}
