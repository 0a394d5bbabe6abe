//! Which MPI call this process is in, for reports and profiles. Used under the engine lock.

use super::lock::{self, Guarded, LaneKey, PerLane, Scope};
use crate::per_lane;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Told the name and duration of each call, as it ends.
pub type Observer = fn(&'static str, Duration);

struct State {
    current: Cell<&'static str>,
    observer: Cell<Option<Observer>>,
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

pub fn observe(observer: Observer) {
    STATE.observer.set(Some(observer));
}

/// Records the start of a call. If that gives a time, pass it to `leave`.
#[inline(always)]
pub fn enter(name: &'static str) -> Option<Instant> {
    STATE.current.set(name);
    STATE.observer.get().map(|_| now())
}

#[cold]
#[inline(never)]
fn now() -> Instant {
    Instant::now()
}

#[cold]
#[inline(never)]
pub fn leave(name: &'static str, entered: Instant) {
    if let Some(observer) = STATE.observer.get() {
        observer(name, entered.elapsed());
    }
}

/// Runs a user's function, which may make calls of its own, without the engine lock.
pub fn user<T>(function: impl FnOnce() -> T) -> T {
    let name = current();
    let result = lock::released(function);
    STATE.current.set(name);
    result
}
