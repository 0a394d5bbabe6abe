//! Which MPI call this process is in, for reports and profiles. Used under the engine lock.

use super::lock::{self, Guarded, LaneKey, PerLane, Scope};
use crate::per_lane;
use std::cell::Cell;
use std::time::Instant;

/// Sees each call begin and end, in the calling thread.
pub struct Observer {
    pub entered: fn(&'static str) -> Instant,
    /// Given the time that `entered` gave. Without one, the thread's innermost call is meant.
    pub left: fn(Option<Instant>),
}

struct State {
    current: Cell<&'static str>,
    observer: Cell<Option<&'static Observer>>,
}

static STATE: Guarded<State> = Guarded::new(State { current: Cell::new(""), observer: Cell::new(None) });

/// The calls of the threads that hold a lane alone.
static ON_LANE: PerLane<Cell<&'static str>> = per_lane!(Cell::new(""));

/// [`enter`] for a thread that may hold a lane alone, which it never does while calls are observed.
#[inline(always)]
pub fn enter_on(scope: &Scope, name: &'static str) -> Option<Instant> {
    if !scope.began_alone() {
        return enter(name);
    }
    ON_LANE.get(scope.lane()).set(name);
    None
}

/// Takes the engine lock for the rest of the current call.
pub fn widen(lane: LaneKey) {
    let name = current_on(lane);
    lane.widen();
    STATE.current.set(name);
}

/// [`current`] for a thread that may hold `lane` alone.
#[inline(always)]
pub fn current_on(lane: LaneKey) -> &'static str {
    if lane.is_alone() { ON_LANE.get(lane).get() } else { current() }
}

/// The call that was entered last. Other threads enter calls while one waits, so read it before waiting.
pub fn current() -> &'static str {
    STATE.current.get()
}

pub fn observe(observer: &'static Observer) {
    STATE.observer.set(Some(observer));
}

/// Records the start of a call. If that gives a time, pass it to `leave`.
#[inline(always)]
pub fn enter(name: &'static str) -> Option<Instant> {
    STATE.current.set(name);
    STATE.observer.get().map(|observer| show(observer, name))
}

#[cold]
#[inline(never)]
fn show(observer: &Observer, name: &'static str) -> Instant {
    (observer.entered)(name)
}

#[cold]
#[inline(never)]
pub fn leave(entered: Instant) {
    STATE.observer.get().inspect(|observer| (observer.left)(Some(entered)));
}

/// Ends the current call before an error handler runs, which may never return to it.
pub fn leave_early() {
    STATE.observer.get().inspect(|observer| (observer.left)(None));
}

/// Runs a user's function, which may make calls of its own, without the engine lock.
pub fn user<T>(function: impl FnOnce() -> T) -> T {
    let name = current();
    let result = lock::released(function);
    STATE.current.set(name);
    result
}
