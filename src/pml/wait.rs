//! The one way to wait: drive progress, and go from spinning to yielding to sleeping while nothing happens.

use super::engine::{self, Engine, progress, progress_as_far_as};
use super::receive::Reach;
use super::yielding::{SLOW_YIELD, Yields};
use super::{Awaited, fetch, sleep};
use crate::os::lock::{self, Guarded};
use crate::os::{call, clock};
use crate::runtime::{Job, Sleeper, Stall};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Idle polls before the first yield, some tens of microseconds, for a rank that has a core to itself.
const SPINS: u32 = 1000;
/// Another thread of this process may need the core.
const SPINS_AMONG_THREADS: u32 = 50;
/// A poll of the fabric is a system call.
const SPINS_WITH_FABRIC: u32 = 100;
/// Looks at one condition alone before the wait proper begins.
const QUICK_SPINS: u32 = 200;
const QUICK_TURNS: u32 = 3;
/// Waking from sleep takes tens of microseconds, which is little after this long.
const YIELD_FOR: Duration = Duration::from_millis(2);
/// The first nap is short, because a waker uses no fence and may miss the instant at which we fall asleep.
const FIRST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(100);

struct Habits {
    job: Cell<Option<&'static Job>>,
    sleeper: Cell<Option<&'static Sleeper>>,
    spins: Cell<u32>,
    /// Test calls in a row that found nothing.
    idle_tests: Cell<u32>,
    yields: Cell<Yields>,
    staying_awake: Cell<bool>,
    /// Waits and work that something outside the job will end.
    outside: Cell<u32>,
    /// Counts the beginnings and ends of waits that sleep.
    long_waits: Cell<u64>,
    /// The launcher's last question that a test has seen.
    polled_at: Cell<u32>,
}

static HABITS: Guarded<Habits> = Guarded::new(Habits {
    job: Cell::new(None),
    sleeper: Cell::new(None),
    spins: Cell::new(SPINS),
    idle_tests: Cell::new(0),
    yields: Cell::new(Yields::NONE),
    staying_awake: Cell::new(false),
    outside: Cell::new(0),
    long_waits: Cell::new(0),
    polled_at: Cell::new(0),
});

pub fn configure(job: &'static Job, sleeper: &'static Sleeper) {
    HABITS.job.set(Some(job));
    HABITS.sleeper.set(Some(sleeper));
}

pub fn adapt_to_fabric() {
    HABITS.spins.set(SPINS_WITH_FABRIC);
}

/// Whether each rank on this host has a core to itself.
#[inline(always)]
pub fn has_own_core() -> bool {
    HABITS.job.get().is_some_and(Job::has_own_core)
}

/// Drives progress until `ready` gives a value. The engine lock is let go in between.
#[inline]
pub fn wait_until<T>(ready: impl FnMut() -> Option<T>) -> T {
    wait(None, ready)
}

/// Like [`wait_until`], and tells a report of a deadlock what is awaited.
#[inline]
pub fn wait_for<T>(awaited: Awaited<'_>, ready: impl FnMut() -> Option<T>) -> T {
    wait(Some(&awaited), ready)
}

#[inline(always)]
fn wait<T>(awaited: Option<&Awaited<'_>>, mut ready: impl FnMut() -> Option<T>) -> T {
    if let Some(value) = ready() {
        return value;
    }
    let mut patience = Patience { call: call::current(), awaited, polls: 0, idle: None };
    loop {
        let happened = progress_as_far_as(Reach::Awaited);
        if let Some(value) = ready() {
            return value;
        }
        patience.pause(happened);
    }
}

/// Like [`wait_until`], for something that does not depend on other ranks and so cannot be a deadlock.
pub fn wait_outside<T>(ready: impl FnMut() -> Option<T>) -> T {
    let _outside = Outside::begin();
    wait_until(ready)
}

/// While one exists, this process is not stuck.
pub struct Outside(());

impl Outside {
    pub fn begin() -> Outside {
        HABITS.outside.update(|count| count + 1);
        Outside(())
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        HABITS.outside.update(|count| count - 1);
    }
}

/// Watches `ready` alone, for a few microseconds or a few turns on a shared core. Makes no progress.
#[inline(always)]
pub fn spin_until(mut ready: impl FnMut() -> bool) -> bool {
    if has_own_core() { spin(QUICK_SPINS, ready) } else { take_turns_until(&mut ready) }
}

/// After a context switch, each page that a rank touches costs a walk of the page tables. This touches next to none.
#[inline(never)]
fn take_turns_until(ready: &mut dyn FnMut() -> bool) -> bool {
    for _ in 0..QUICK_TURNS {
        if ready() {
            return true;
        }
        if lock::is_threaded() || HABITS.yields.get().shunned > 0 {
            return false;
        }
        // The lock stays held: the caller may have the engine borrowed, and a second thread can come at any time.
        time_yield(std::thread::yield_now);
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
        std::hint::spin_loop();
    }
    ready()
}

/// Looks, and if that finds nothing, looks again with all that has arrived by now.
#[inline]
pub fn test<T>(look: impl FnMut() -> Option<T>) -> Option<T> {
    test_for(None, look)
}

/// Like [`test`], and tells a report of a hang what is awaited.
#[inline]
pub fn test_for<T>(awaited: Option<Awaited<'_>>, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let found =
        look().or_else(|| step(Reach::Awaited).then(|| look().or_else(|| progress().then(look).flatten())).flatten());
    if found.is_none() && HABITS.job.get().is_some_and(|job| job.board().question() != HABITS.polled_at.get()) {
        report_polling(awaited);
    }
    found
}

/// Progress for a call that does not wait.
pub fn progress_once() {
    step(Reach::All);
}

/// A program that spins on such steps gives way like one that waits. False if nothing has changed.
fn step(reach: Reach) -> bool {
    if progress_as_far_as(reach) {
        HABITS.idle_tests.set(0);
        return true;
    }
    HABITS.idle_tests.update(|tests| tests + 1);
    if HABITS.idle_tests.get() > spins().max(SPINS_AMONG_THREADS) {
        HABITS.idle_tests.set(0);
        engine::with(Engine::look_for_deaths);
        if !fetch::fetch_overdue() && (!has_own_core() || lock::is_threaded()) {
            lock::released(std::thread::yield_now);
        }
        return true;
    }
    false
}

/// Makes the other threads of this process look at their conditions again.
#[inline]
pub fn wake_own_threads() {
    if let Some(sleeper) = HABITS.sleeper.get().filter(|_| lock::is_threaded()) {
        sleeper.wake();
    }
}

/// The waiting future has work of its own to go on with.
pub fn stay_awake() {
    HABITS.staying_awake.set(true);
}

fn spins() -> u32 {
    match (has_own_core(), lock::is_threaded()) {
        (false, _) => 0,
        (true, true) => SPINS_AMONG_THREADS,
        (true, false) => HABITS.spins.get(),
    }
}

/// One wait, and how long nothing has happened.
struct Patience<'a> {
    call: &'static str,
    awaited: Option<&'a Awaited<'a>>,
    polls: u32,
    /// Once spinning is over.
    idle: Option<Idle>,
}

enum Idle {
    Yielding { since: Instant },
    Sleeping(Slumber),
}

struct Slumber {
    nap: Duration,
    /// Set from telling others that we sleep until we do; the wait polls once more in between.
    plan: Option<sleep::Plan>,
}

impl Slumber {
    fn begin() -> Slumber {
        HABITS.long_waits.update(|count| count + 1);
        Slumber { nap: FIRST_NAP, plan: None }
    }
}

impl Drop for Slumber {
    fn drop(&mut self) {
        HABITS.long_waits.update(|count| count + 1);
    }
}

impl Patience<'_> {
    fn pause(&mut self, happened: bool) {
        if happened || HABITS.staying_awake.take() {
            (self.polls, self.idle) = (0, None);
            return lock::released(|| ());
        }
        if self.polls < spins() {
            self.polls += 1;
            return lock::released(std::hint::spin_loop);
        }
        // With a core of its own, a sender has had time enough by now. Without, it needs a turn first.
        if (has_own_core() || self.idle.is_some()) && fetch::fetch_overdue() {
            return stay_awake();
        }
        match self.idle.get_or_insert_with(|| Idle::Yielding { since: Instant::now() }) {
            Idle::Yielding { since } => {
                if !give_way(*since) {
                    self.idle = Some(Idle::Sleeping(Slumber::begin()));
                }
            }
            Idle::Sleeping(slumber) => match slumber.plan.take() {
                Some(plan) => {
                    lock::released(|| plan.sleep(slumber.nap));
                    slumber.nap = (4 * slumber.nap).min(LONGEST_NAP);
                }
                None => {
                    if slumber.nap > FIRST_NAP {
                        report_stall(self.call, self.awaited.copied());
                    }
                    let sleeper = HABITS.sleeper.get().expect("messaging has started");
                    slumber.plan = engine::with(|engine| engine.announce_sleep(sleeper));
                }
            },
        }
    }
}

/// Lets other processes run. False if it is time to sleep instead.
fn give_way(since: Instant) -> bool {
    if since.elapsed() > YIELD_FOR || HABITS.yields.get().shunned > 0 {
        HABITS.yields.update(Yields::after_sleep);
        return false;
    }
    time_yield(|| lock::released(std::thread::yield_now));
    true
}

#[inline(always)]
fn time_yield(yield_core: impl FnOnce()) {
    let began = clock::ticks();
    yield_core();
    let was_slow = clock::ticks().wrapping_sub(began) > SLOW_YIELD;
    HABITS.yields.update(|yields| if was_slow { yields.after_slow(clock::worked()) } else { yields.after_quick() });
}

/// After a nap and a look for work that found none.
#[cold]
fn report_stall(call: &str, awaited: Option<Awaited<'_>>) {
    engine::with(|engine: &mut Engine| {
        let epoch = engine.wires.packets_sent + engine.state.packets_received + HABITS.long_waits.get();
        let outside = (HABITS.outside.get() > 0).then_some("a file or a port");
        let outside = outside.or_else(|| engine.awaits_network().then_some("a send that the network has yet to take"));
        engine.look_for_deaths();
        let stall = Stall { epoch, outside, thread_multiple: lock::is_threaded() };
        engine.job.stalled(stall, || engine.picture(call, awaited));
    });
}

/// After a test that found nothing, once for each of the launcher's questions.
#[cold]
fn report_polling(awaited: Option<Awaited<'_>>) {
    engine::with(|engine: &mut Engine| {
        let question = engine.job.board().question();
        HABITS.polled_at.set(question);
        engine.job.polled(question, || engine.picture(call::current(), awaited));
    });
}
