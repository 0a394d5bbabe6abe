//! The progress thread: it moves what a rank has left under way while it is outside the library.
//!
//! Waking a thread for every long message would cost the ranks that wait at once. So the thread looks at the lanes'
//! counts of steps on a timer, without a lock, and takes over only when they stand still. It then sleeps like any waiter,
//! and never spins. After it has been of use, the next operation wakes it, as that is likely to be left alone too.

use super::long;
use super::sleep::{self, FIRST_NAP, Plan};
use crate::error;
use crate::os::arch::FloatModes;
use crate::os::lock::{self, Guarded, LaneKey};
use crate::os::{futex, threads};
use crate::pml::lane::Lane;
use crate::pml::progress::lanes::{self, ACTIVITY};
use crate::pml::progress::{self, task};
use crate::pml::wake;
use crate::runtime::{self, settings};
use std::cell::{Cell, RefCell};
use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A rank that makes no step for this long has left.
const ABSENCE: Duration = Duration::from_micros(100);
/// The pause between looks doubles up to this while they are in vain. A look costs the rank some microseconds.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);
/// Other ranks wait for a rank that serves them.
const LONGEST_PAUSE_OF_SERVER: Duration = Duration::from_millis(1);
/// The timer stops when no operation has been left running for this long.
const RETIREMENT: Duration = Duration::from_secs(1);

/// What the thread is doing, and the word that it sleeps on. All but `ARMED` need [`rouse`] for a new operation.
static STATE: AtomicU32 = AtomicU32::new(ABSENT);
const ABSENT: u32 = 0;
const DORMANT: u32 = 1;
const TIMING: u32 = 2;
/// As `TIMING`, and an operation has been left running since the last look.
const ARMED: u32 = 3;
const STOPPING: u32 = 4;

static IS_SERVER: AtomicBool = AtomicBool::new(false);
static THREAD: Guarded<RefCell<Option<JoinHandle<()>>>> = Guarded::new(RefCell::new(None));
/// Of the thread that started the latest collective, so that a reduction rounds alike whoever makes it.
static ROUNDING: Guarded<Cell<Option<FloatModes>>> = Guarded::new(Cell::new(None));

/// What a call that returns to the program leaves under way, and may go on without it.
#[derive(Clone, Copy)]
#[must_use]
pub enum LeftRunning {
    Nothing,
    Transfer(LaneKey),
    Task,
}

impl LeftRunning {
    /// It may take the engine lock, so nothing may be borrowed.
    #[inline(always)]
    pub fn hand_over(self) {
        match self {
            LeftRunning::Nothing => {}
            LeftRunning::Transfer(key) => leave_transfer(key),
            LeftRunning::Task => leave_task(),
        }
    }
}

#[inline(never)]
fn leave_transfer(key: LaneKey) {
    ACTIVITY[key.index()].is_left_running.store(true, Relaxed);
    arm(key);
}

#[inline(never)]
fn leave_task() {
    ROUNDING.set(Some(FloatModes::current()));
    arm(LaneKey::number(0));
}

#[inline]
fn arm(key: LaneKey) {
    wake::wake_listeners();
    if STATE.load(Relaxed) != ARMED && settings::get().background_progress {
        // Without a thread, the operation moves in the program's next call.
        _ = rouse(key);
    }
}

/// Keeps messages and handlers moving from now on, whatever this rank has under way itself.
pub fn serve_others() {
    IS_SERVER.store(true, Relaxed);
    if let Err(cause) = rouse(LaneKey::number(0)) {
        runtime::fatal(&error!(Other, "cannot start the progress thread: {cause}"));
    }
}

#[cold]
fn rouse(key: LaneKey) -> io::Result<()> {
    let before = STATE.fetch_update(SeqCst, SeqCst, |state| (state != STOPPING).then_some(ARMED));
    if before == Ok(DORMANT) {
        futex::wake_all(&STATE);
    }
    if before != Ok(ABSENT) && !IS_SERVER.load(Relaxed) {
        return Ok(());
    }
    key.widened(|| {
        if THREAD.borrow().is_none() {
            THREAD.replace(Some(threads::start(runtime::PROGRESS_THREAD, run)?));
        }
        Ok(())
    })
}

pub fn has_progress_thread() -> bool {
    STATE.load(Relaxed) != ABSENT
}

pub fn stop() {
    if let Some(thread) = THREAD.take() {
        STATE.store(STOPPING, SeqCst);
        futex::wake_all(&STATE);
        wake::sleeper().wake();
        // A panic of the thread has been printed already.
        let _ = lock::released(|| thread.join());
        task::set_progress_thread(false);
    }
    IS_SERVER.store(false, Relaxed);
    STATE.store(ABSENT, SeqCst);
}

fn has_work() -> bool {
    IS_SERVER.load(Relaxed)
        || task::are_any_in_background()
        || ACTIVITY.iter().any(|activity| activity.is_left_running.load(Relaxed))
}

fn steps() -> u32 {
    ACTIVITY.iter().fold(0, |sum, activity| sum.wrapping_add(activity.steps.load(Relaxed)))
}

/// Whether the program has been in the library since the count of steps was `before`, or the thread is to end.
fn is_attended(before: u32) -> bool {
    steps() != before || lock::is_held_by_bias() || long::is_any_waiting() || STATE.load(Relaxed) == STOPPING
}

fn pause_for(duration: Duration) {
    let state = STATE.load(SeqCst);
    if state != STOPPING {
        futex::wait(&STATE, state, duration);
    }
}

fn run() {
    task::set_progress_thread(true);
    let (mut pause, mut armed_at) = (ABSENCE, Instant::now());
    while STATE.load(SeqCst) != STOPPING {
        if STATE.compare_exchange(ARMED, TIMING, SeqCst, SeqCst).is_ok() {
            armed_at = Instant::now();
        }
        let (before, is_server) = (steps(), IS_SERVER.load(Relaxed));
        let mut was_of_use = false;
        if has_work() {
            pause_for(if is_server { pause } else { ABSENCE });
            was_of_use = has_work() && !is_attended(before) && take_over();
        }
        pause = if was_of_use { ABSENCE } else { 2 * pause }.min(if is_server {
            LONGEST_PAUSE_OF_SERVER
        } else {
            LONGEST_PAUSE
        });
        if (was_of_use || armed_at.elapsed() > RETIREMENT) && !has_work() {
            lie_dormant();
            pause = ABSENCE;
        } else if !is_server {
            pause_for(pause);
        }
    }
}

/// A call that leaves work after this finds the thread dormant, or else has armed it and so keeps it awake.
fn lie_dormant() {
    if STATE.compare_exchange(TIMING, DORMANT, SeqCst, SeqCst).is_ok() {
        while STATE.load(SeqCst) == DORMANT && !has_work() {
            futex::wait(&STATE, DORMANT, Duration::from_secs(3600));
        }
        _ = STATE.compare_exchange(DORMANT, TIMING, SeqCst, SeqCst);
    }
}

/// Makes progress until the work is done or the program is back. True if it achieved anything.
fn take_over() -> bool {
    let (mut nap, mut was_of_use) = (FIRST_NAP, false);
    loop {
        let held = lock::acquire_briefly();
        ROUNDING.get().inspect(|modes| modes.install_without_traps());
        let mut happened = progress::progress() || (nap > FIRST_NAP && lanes::map(Lane::get_one_overdue).any(|it| it));
        let plan = (!happened && has_work()).then(|| Plan::announce(false, false)).flatten();
        happened |= plan.is_some() && progress::progress();
        let before = steps();
        drop(held);
        if happened {
            (nap, was_of_use) = (FIRST_NAP, true);
        } else if let Some(plan) = plan.as_ref().filter(|_| STATE.load(SeqCst) != STOPPING) {
            plan.sleep(nap);
            nap = sleep::nap_after(nap);
        }
        // Without the lock, the word must stay as it is: one of the program's threads may be about to sleep on it.
        plan.into_iter().for_each(Plan::leave_set);
        if !has_work() || is_attended(before) {
            return was_of_use;
        }
    }
}
