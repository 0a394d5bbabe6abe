//! Holding one lane, and the state that goes with it.

use super::gate::{LANES, Refusal};
use super::whole::{self, Guarded, gate};
use crate::os::atomic::relax;
use crate::os::thread_sanitizer;
use std::marker::PhantomData;

/// After this many tries, some of them yields, a thread queues for the engine lock instead.
const TRIES: u32 = 66;

/// Proof that this thread holds a lane: on its own, or as part of the engine lock.
///
/// Like an `Rc`, it cannot leave its thread, and is kept only in state that takes the same lock to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneKey(u8, PhantomData<*const ()>);

impl LaneKey {
    /// For the holder of the engine lock.
    #[inline(always)]
    pub fn number(index: usize) -> LaneKey {
        whole::require_held();
        LaneKey((index % LANES) as u8, PhantomData)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        usize::from(self.0) % LANES
    }

    /// The reverse of [`LaneKey::index`].
    ///
    /// # Safety
    /// The index is that of a key, and has been kept as that key would have to be.
    #[inline(always)]
    pub unsafe fn from_index(index: usize) -> LaneKey {
        LaneKey((index % LANES) as u8, PhantomData)
    }

    /// Whether this is all that the thread holds.
    #[inline(always)]
    pub fn is_alone(self) -> bool {
        gate().is_held(self.index())
    }

    /// Whether lane number `index` is held too.
    #[inline(always)]
    pub fn covers(self, index: usize) -> bool {
        index == self.index() || !self.is_alone()
    }

    /// The key of a lane that is [covered](Self::covers).
    #[inline(always)]
    pub fn other(self, index: usize) -> LaneKey {
        assert!(self.covers(index), "another lane is held");
        LaneKey((index % LANES) as u8, PhantomData)
    }

    /// Runs `work` under the engine lock. If the lane is held alone, other threads may use it in between.
    #[inline(always)]
    pub fn widened<T>(self, work: impl FnOnce() -> T) -> T {
        struct Narrow(LaneKey);
        impl Drop for Narrow {
            fn drop(&mut self) {
                whole::narrow(self.0.index());
            }
        }
        let _narrow = self.widen().then(|| Narrow(self));
        work()
    }

    /// Takes the engine lock for the rest of the [`Scope`]. False if it was held already.
    #[inline(always)]
    pub fn widen(self) -> bool {
        let is_alone = self.is_alone();
        if is_alone {
            gate().leave(self.index());
            std::mem::forget(whole::acquire());
        }
        is_alone
    }

    /// For the holder of a lane alone: runs `work` on another, if that can be had at once. `Err(true)` if it never can.
    pub fn visit<T>(self, other: usize, work: impl FnOnce(LaneKey) -> T) -> Result<T, bool> {
        gate().enter(other).map_err(|refusal| refusal == Refusal::Reserved)?;
        let scope = Scope(LaneKey(other as u8, PhantomData), true);
        Ok(work(scope.0))
    }

    /// Runs `work` without the lock, and takes at least as much back. `work` must touch none of the library's state.
    #[inline]
    pub fn released<T>(self, work: impl FnOnce() -> T) -> T {
        struct Retake(LaneKey);
        impl Drop for Retake {
            fn drop(&mut self) {
                std::mem::forget(acquire_lane(|| self.0.index()));
            }
        }
        if !self.is_alone() {
            return whole::released(work);
        }
        gate().leave(self.index());
        let _retake = Retake(self);
        work()
    }
}

/// Holds a lane alone or the engine lock, until it is dropped.
pub struct Scope(LaneKey, bool);

/// Takes the engine lock if it is biased towards this thread, and otherwise the lane that `choose` names if it may.
#[inline(always)]
pub fn acquire_lane(choose: impl FnOnce() -> usize) -> Scope {
    if whole::enter_by_bias() {
        return Scope(LaneKey(0, PhantomData), false);
    }
    crate::os::hint::cold_path();
    let key = LaneKey((choose() % LANES) as u8, PhantomData);
    enter(key.index());
    Scope(key, key.is_alone())
}

#[inline(never)]
fn enter(index: usize) {
    let mut tries = 0;
    loop {
        match gate().enter(index) {
            Ok(()) => return,
            Err(Refusal::Busy) if tries < TRIES && whole::is_threaded() => relax(&mut tries),
            Err(_) => break,
        }
    }
    std::mem::forget(whole::acquire());
    whole::narrow(index);
}

impl Scope {
    /// Whether the lane was all that was held at first.
    #[inline(always)]
    pub fn began_alone(&self) -> bool {
        self.1
    }

    /// A lane that is held, alone or not.
    #[inline(always)]
    pub fn lane(&self) -> LaneKey {
        self.0
    }
}

impl Drop for Scope {
    #[inline(always)]
    fn drop(&mut self) {
        if !whole::leave_by_bias() {
            leave(self.0);
        }
    }
}

#[inline(never)]
fn leave(lane: LaneKey) {
    if lane.is_alone() { gate().leave(lane.index()) } else { whole::unlock() }
}

/// Says whether a thread may hold `lane` alone. At first none may. The caller holds the engine lock.
pub fn share_lane(lane: LaneKey, is_shared: bool) {
    whole::require_held();
    gate().share(lane.index(), is_shared && !thread_sanitizer::is_watching());
}

/// A static with a part for each lane, which only that lane's holder can reach.
pub struct PerLane<T>([Apart<T>; LANES]);

#[repr(align(128))]
pub struct Apart<T>(T);

// SAFETY: a part is reached only with the proof that its lane is held.
unsafe impl<T> Sync for PerLane<T> {}

impl<T> PerLane<T> {
    /// See [`crate::per_lane`].
    pub const fn of(parts: [Apart<T>; LANES]) -> Self {
        Self(parts)
    }

    pub const fn part(value: T) -> Apart<T> {
        Apart(value)
    }

    #[inline(always)]
    pub fn get(&self, lane: LaneKey) -> &T {
        if cfg!(debug_assertions) && !lane.is_alone() {
            whole::require_held();
        }
        &self.0[lane.index()].0
    }
}

/// A [`PerLane`] whose parts all start as this constant.
#[macro_export]
macro_rules! per_lane {
    ($value:expr) => {
        $crate::os::lock::PerLane::of([const { $crate::os::lock::PerLane::part($value) }; $crate::os::lock::LANES])
    };
}

impl<T> Guarded<T> {
    /// Access for the holder of any lane, which keeps out those who write.
    ///
    /// # Safety
    /// A lane is held. Other lanes may do the same meanwhile, so nothing may be written through the result, not even a count of
    /// references or borrows, unless it belongs to this lane.
    #[inline(always)]
    pub unsafe fn read(&self) -> &T {
        &self.0
    }
}
