//! The one way to wait: drive progress, and go from spinning to yielding to sleeping while nothing happens.

pub mod background;
mod long;
mod sleep;
pub mod worker;
mod yielding;

pub use long::Enlist;

use super::lane::Lane;
use super::packet::PollDepth;
use super::progress::snapshot::{self, Awaited};
use super::progress::{self, lanes};
use crate::os::lock::{self, Guarded, LaneKey, PerLane};
use crate::os::{call, clock};
use crate::per_lane;
use long::{LongWait, Outside};
use std::cell::Cell;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use yielding::{SLOW_YIELD, Yields};

/// Idle polls before the first yield, some tens of microseconds, for a rank that has a core to itself.
const SPINS: u32 = 1000;
/// So many of them are just looks for a packet, within one step of progress.
const LOOKS: u32 = 20;
/// Another thread of this process may need the core.
const SPINS_AMONG_THREADS: u32 = 50;
/// A poll of the fabric is a system call.
const SPINS_WITH_FABRIC: u32 = 100 * LOOKS;
/// Looks at one condition alone before the wait proper begins.
const QUICK_SPINS: u32 = 200;
const QUICK_TURNS: u32 = 3;
/// Waking from sleep takes tens of microseconds, which is little after this long.
const YIELD_FOR: Duration = Duration::from_millis(2);

/// Test calls in a row that found nothing.
static IDLE_TESTS: PerLane<Cell<u32>> = per_lane!(Cell::new(0));
static YIELDS: PerLane<Cell<Yields>> = per_lane!(Cell::new(Yields::NONE));
static ATTENTION: Guarded<Cell<usize>> = Guarded::new(Cell::new(0));
/// The launcher's last question that a test has seen.
static POLLED_AT: AtomicU32 = AtomicU32::new(0);
/// When a test on a lane alone last took the engine lock.
static LOOKED_AT: AtomicU64 = AtomicU64::new(0);

/// Drives progress until `ready` gives a value. The engine lock is let go in between.
#[inline]
pub fn wait_until<T>(ready: impl FnMut() -> Option<T>) -> T {
    wait_on(LaneKey::number(0), None, &|_| false, ready)
}

/// Like [`wait_until`], and tells a report of a deadlock what is awaited, which `ready` may change.
#[inline]
pub fn wait_for<T>(awaited: &Cell<Awaited<'_>>, ready: impl FnMut() -> Option<T>) -> T {
    wait_on(LaneKey::number(0), Some(awaited), &|_| false, ready)
}

/// Like [`wait_until`], for something that does not depend on other ranks and so cannot be a deadlock.
pub fn wait_outside<T>(ready: impl FnMut() -> Option<T>) -> T {
    let _outside = Outside::begin();
    wait_until(ready)
}

/// Runs `work` to its end on this stack, driving progress.
#[inline]
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    wait_until(|| match work.as_mut().poll(&mut Context::from_waker(super::wake::IDLE_WAKER)) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    })
}

/// [`wait_for`] for a thread that may hold a lane alone. It may come back with the engine lock.
#[inline(always)]
pub fn wait_on<T>(
    key: LaneKey, awaited: Option<&Cell<Awaited<'_>>>, enlist: Enlist<'_>, mut ready: impl FnMut() -> Option<T>,
) -> T {
    // Most waits end in their first step, and need no state.
    let (mut waiter, mut happened) = (None, None);
    loop {
        if let Some(value) = ready() {
            return value;
        }
        if let Some(happened) = happened {
            waiter.get_or_insert_with(|| Waiter::new(key, awaited, enlist)).pause(happened);
        }
        let looks = if lanes::has_own_core() && !lock::is_threaded() && waiter.as_ref().is_none_or(Waiter::is_spinning)
        {
            LOOKS
        } else {
            0
        };
        happened = Some(progress::step_when_due(key, PollDepth::Awaited, looks));
    }
}

/// One wait, and how long nothing has happened.
struct Waiter<'a, 'b> {
    key: LaneKey,
    call: &'static str,
    awaited: Option<&'a Cell<Awaited<'b>>>,
    enlist: Enlist<'a>,
    polls: u32,
    idle: Idle,
    long: Option<Box<LongWait>>,
}

#[derive(Clone, Copy)]
enum Idle {
    Spinning,
    Yielding { since: Instant },
    Sleeping,
}

impl<'a, 'b> Waiter<'a, 'b> {
    #[inline(always)]
    fn new(key: LaneKey, awaited: Option<&'a Cell<Awaited<'b>>>, enlist: Enlist<'a>) -> Self {
        let call = call::current_on(key);
        Waiter { key, call, awaited, enlist, polls: 0, idle: Idle::Spinning, long: None }
    }

    #[inline(always)]
    fn is_spinning(&self) -> bool {
        matches!(self.idle, Idle::Spinning)
    }

    #[inline(never)]
    fn pause(&mut self, happened: bool) {
        if happened {
            self.start_over();
        } else if self.is_spinning() && self.polls < spins(self.key) {
            let has_looked = !lock::is_threaded() && lanes::is_first_the_only() && !super::wake::wants_service();
            self.polls += if has_looked { LOOKS } else { 1 };
            self.key.released(std::hint::spin_loop);
        } else {
            self.rest();
        }
    }

    fn start_over(&mut self) {
        if self.long.as_mut().is_none_or(|long| long.stir()) {
            (self.polls, self.idle) = (0, Idle::Spinning);
        }
        self.key.released(|| ());
    }

    #[inline(never)]
    fn rest(&mut self) {
        let key = self.key;
        // With a core of its own, a sender has had time enough by now. Without, it needs a turn first.
        let is_overdue = lanes::has_own_core() || !matches!(self.idle, Idle::Spinning);
        if (is_overdue && get_one_overdue(key)) || (key.is_alone() && progress::attend_to_others(key)) {
            return self.start_over();
        }
        if let Idle::Spinning = self.idle {
            self.idle = Idle::Yielding { since: Instant::now() };
        }
        if let Idle::Yielding { since } = self.idle {
            if !give_way(key, since) {
                call::widen(key);
                self.idle = Idle::Sleeping;
            }
            return;
        }
        self.long.get_or_insert_with(|| Box::new(LongWait::begin())).pause(
            self.call,
            self.awaited.map(Cell::get),
            self.enlist,
        );
    }
}

#[inline(always)]
fn spins(key: LaneKey) -> u32 {
    match (lanes::has_own_core(), lock::is_threaded()) {
        (false, _) => 0,
        (true, true) => SPINS_AMONG_THREADS,
        (true, false) if !key.is_alone() && lanes::first(|lane| lane.transports.has_fabric()) => SPINS_WITH_FABRIC,
        (true, false) => SPINS,
    }
}

/// See [`Lane::get_one_overdue`].
fn get_one_overdue(key: LaneKey) -> bool {
    let has_got = if key.is_alone() {
        lanes::with(key, Lane::get_one_overdue)
    } else {
        lanes::map(Lane::get_one_overdue).any(|it| it)
    };
    if has_got {
        super::wake::wake_curious();
    }
    has_got
}

/// Lets other processes run. False if it is time to sleep instead.
fn give_way(key: LaneKey, since: Instant) -> bool {
    if since.elapsed() > YIELD_FOR || YIELDS.get(key).get().shunned > 0 {
        YIELDS.get(key).update(Yields::after_sleep);
        return false;
    }
    time_yield(key, || key.released(std::thread::yield_now));
    true
}

#[inline(always)]
fn time_yield(key: LaneKey, yield_core: impl FnOnce()) {
    let began = clock::ticks();
    yield_core();
    let was_slow = clock::ticks().wrapping_sub(began) > SLOW_YIELD;
    YIELDS.get(key).update(|yields| if was_slow { yields.after_slow(clock::worked()) } else { yields.after_quick() });
}

/// While one exists, other ranks may have requests that cost them dearly if they lie for a few microseconds.
pub struct Attention(());

impl Attention {
    #[expect(clippy::new_without_default, reason = "it has an effect")]
    pub fn new() -> Self {
        ATTENTION.update(|count| count + 1);
        Self(())
    }
}

impl Drop for Attention {
    fn drop(&mut self) {
        ATTENTION.update(|count| count - 1);
    }
}

/// Watches `ready` for a few microseconds, or a few turns on a shared core. It makes progress only for [`Attention`].
#[inline(always)]
pub fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    if lanes::has_own_core() { spin(QUICK_SPINS, ready) } else { take_turns_until(&mut ready) }
}

/// After a context switch, each page that a rank touches costs a walk of the page tables. This touches next to none.
#[inline(never)]
fn take_turns_until(ready: &mut dyn FnMut() -> bool) -> bool {
    let key = LaneKey::number(0);
    for _ in 0..QUICK_TURNS {
        if ready() {
            return true;
        }
        if lock::is_threaded() || YIELDS.get(key).get().shunned > 0 {
            return false;
        }
        // The lock stays held: the caller may have state borrowed, and a second thread can come at any time.
        time_yield(key, std::thread::yield_now);
    }
    ready()
}

/// Watches `ready` alone for some tens of microseconds, for a rank that knows that nobody needs its shared core.
pub fn linger_until(ready: impl FnMut() -> bool) -> bool {
    spin(SPINS, ready)
}

#[inline(always)]
fn spin(spins: u32, mut ready: impl FnMut() -> bool) -> bool {
    // The engine lock stays held, so other threads would be kept out.
    for _ in 0..if lock::is_threaded() { 0 } else { spins } {
        if ready() {
            return true;
        }
        if ATTENTION.get() == 0 { std::hint::spin_loop() } else { _ = progress::progress() }
    }
    ready()
}

/// Looks, and if that finds nothing, looks again with all that has arrived by now. `awaited` is for a report of a hang.
#[inline(always)]
pub fn test_on<T>(key: LaneKey, awaited: Option<&Awaited<'_>>, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    // A ring may be read a message at a time, but only so far.
    let mut depths = [PollDepth::Awaited, PollDepth::Awaited, PollDepth::Messages].into_iter();
    loop {
        if let Some(value) = look() {
            return Some(value);
        }
        if !depths.next().is_some_and(|depth| step_without_waiting(key, depth)) {
            break;
        }
    }
    if lanes::is_started() && lanes::board().question() != POLLED_AT.load(Relaxed) {
        report_polling(key, awaited.copied());
    }
    None
}

/// Progress for a call that does not wait.
pub fn progress_once(key: LaneKey) {
    step_without_waiting(key, PollDepth::Messages);
}

/// A program that spins on such steps gives way like one that waits. False if nothing has changed.
fn step_without_waiting(key: LaneKey, depth: PollDepth) -> bool {
    let (happened, idle_tests) = (progress::step(key, depth), IDLE_TESTS.get(key));
    idle_tests.update(|tests| if happened { 0 } else { tests + 1 });
    if idle_tests.get() <= SPINS_AMONG_THREADS || idle_tests.get() <= spins(key).min(SPINS) {
        return happened;
    }
    idle_tests.set(0);
    if key.is_alone() {
        progress::attend_to_others(key);
    }
    if !key.is_alone() || clock::has_passed(&LOOKED_AT, SLOW_YIELD) {
        key.widened(long::look_for_deaths);
    }
    if !get_one_overdue(key) && (!lanes::has_own_core() || lock::is_threaded()) {
        key.released(std::thread::yield_now);
    }
    true
}

/// After a test that found nothing, once for each of the launcher's questions.
#[cold]
fn report_polling(key: LaneKey, awaited: Option<Awaited<'_>>) {
    let call = call::current_on(key);
    key.widened(|| {
        let question = lanes::board().question();
        POLLED_AT.store(question, Relaxed);
        lanes::job().polled(question, call, || snapshot::picture(awaited));
    });
}
