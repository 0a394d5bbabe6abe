//! Which MPI call this process is in, for reports and profiles. Used under the engine lock.

use super::lock::{self, Guarded};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Told the name and duration of each call, as it ends.
pub type Observer = fn(&'static str, Duration);

struct State {
    current: Cell<&'static str>,
    observer: Cell<Option<Observer>>,
}

static STATE: Guarded<State> = Guarded::new(State { current: Cell::new(""), observer: Cell::new(None) });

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
