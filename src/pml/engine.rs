//! The state of this process's messaging, and the progress step that advances it.

use super::active::{self, Mail};
use super::closed::Marks;
use super::failure::{self, Failures};
use super::head::Heads;
use super::ledger::{Id, Ledger};
use super::matching::{Posted, Unexpected};
use super::outbox::Outboxes;
use super::packet::Help;
use super::receive::{Arrival, Reach};
use super::stash::Stash;
use super::throttle::Throttle;
use super::watch::Labels;
use super::wires::Wires;
use super::{Peer, task, threads, wait};
use crate::error::{Error, Result};
use crate::os::clock;
use crate::os::lock::{self, Guarded};
use crate::runtime::{self, Job};
use std::cell::{Cell, RefCell};

static ENGINE: Guarded<RefCell<Option<Engine>>> = Guarded::new(RefCell::new(None));
static ME: Guarded<Cell<Peer>> = Guarded::new(Cell::new(Peer(0)));

/// One call in 16 that need not wait reads the clock.
const CALLS_STEP: u8 = 16;
/// Some tenths of a millisecond. Progress in mid-stream takes messages off the express path, so it must be rare.
const OVERDUE_TICKS: u64 = 1 << 20;

pub struct Engine {
    pub job: &'static Job,
    pub wires: Wires,
    pub state: State,
}

/// All but the transports, so that they can deliver into it while they are borrowed.
#[derive(Default)]
pub struct State {
    pub ledger: Ledger,
    pub posted: Posted<Id>,
    pub unexpected: Unexpected<Arrival>,
    pub marks: Marks,
    pub stash: Stash,
    /// Receives that have matched an offer, and must now get its data.
    pub matched: Vec<Id>,
    /// Receives that have asked for data which they could also fetch themselves.
    pub fetchable: Vec<Id>,
    /// Calls under way that want single copies, whatever the timings of messages say.
    pub pulling_calls: usize,
    /// Sends that the fabric is to carry in one piece: the send, its length and the key.
    pub bulk: Vec<(Id, usize, u64)>,
    pub calls_for_help: Vec<(Peer, Help)>,
    pub heads: Heads,
    pub outboxes: Outboxes,
    pub throttle: Throttle,
    pub mail: Mail,
    pub labels: Labels,
    pub failures: Failures,
    pub packets_received: u64,
}

/// Runs `work` on the engine. It must not call back into this module, wait, or run a user's code.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Engine) -> T) -> T {
    work(ENGINE.borrow_mut().as_mut().expect("messaging has started"))
}

/// [`with`], unless the engine is in use further up the stack or has not started.
#[inline]
pub fn if_free(work: impl FnOnce(&mut Engine)) {
    if let Ok(Some(engine)) = ENGINE.try_borrow_mut().as_deref_mut() {
        work(engine);
    }
}

/// Joins the job and opens the transports, unless that has been done.
pub fn start() -> Result<()> {
    if !is_started() {
        let job = runtime::job()?;
        ME.set(Peer(job.id().rank));
        let wires = Wires::open(job)?;
        wait::configure(job, wires.shm.own_sleeper());
        *ENGINE.borrow_mut() = Some(Engine { job, wires, state: State::default() });
    }
    with(|engine| engine.wires.shm.set_closed(false));
    Ok(())
}

#[inline]
pub fn is_started() -> bool {
    ENGINE.borrow().is_some()
}

/// Waits until nothing is left to send.
pub fn flush() {
    wait::wait_until(|| {
        with(|engine| {
            engine.drop_traffic_to_finalized();
            (engine.state.outboxes.is_empty() && engine.wires.is_flushed()).then_some(())
        })
    });
}

/// Ends the helper threads, closes the fabric and tells this host's processes that we take no more.
pub fn stop() {
    threads::stop();
    with(|engine| {
        engine.job.leave(engine.traffic());
        engine.wires.close();
    });
}

#[inline]
pub fn me() -> Peer {
    ME.get()
}

pub fn packets_sent() -> u64 {
    with(|engine| engine.wires.packets_sent)
}

pub fn packets_received() -> u64 {
    with(|engine| engine.state.packets_received)
}

/// Moves messages, runs handlers and polls woken tasks, without waiting. True if anything happened.
#[inline]
pub fn progress() -> bool {
    progress_as_far_as(Reach::All)
}

pub fn progress_as_far_as(reach: Reach) -> bool {
    step(reach, task::run_woken)
}

/// [`progress`] for a thread of the library's. Tasks may call the user's functions, so they are left alone.
pub fn progress_without_tasks() -> bool {
    step(Reach::All, || false)
}

#[inline(always)]
fn step(reach: Reach, run_tasks: impl FnOnce() -> bool) -> bool {
    let (moved, has_news) =
        with(|engine| (engine.advance(reach), engine.state.mail.is_due() || engine.state.failures.is_due()));
    if has_news {
        active::dispatch();
        failure::dispatch();
    }
    let happened = moved | has_news | run_tasks();
    if happened && lock::is_threaded() {
        wait::wake_own_threads();
    }
    happened
}

/// For a call that may succeed without ever waiting. A program that loops on such calls must not starve the operations
/// that it has under way, nor the peers that need an answer, and a tight loop must not pay for that.
#[inline(always)]
pub fn keep_moving() {
    static CALLS: Guarded<Cell<u8>> = Guarded::new(Cell::new(0));
    CALLS.set(CALLS.get().wrapping_add(CALLS_STEP));
    if CALLS.get() == 0 {
        progress_if_overdue();
    }
}

/// [`keep_moving`], which lets no call pass while this process has transfers under way.
#[inline(always)]
pub fn keep_moving_now() {
    if with(|engine| engine.state.ledger.is_idle()) { keep_moving() } else { _ = progress() }
}

#[inline(never)]
fn progress_if_overdue() {
    static LAST: Guarded<Cell<u64>> = Guarded::new(Cell::new(0));
    let now = clock::ticks();
    if now.wrapping_sub(LAST.get()) > OVERDUE_TICKS {
        LAST.set(now);
        progress();
    }
}

impl Engine {
    #[inline]
    pub fn advance(&mut self, reach: Reach) -> bool {
        let mut moved = self.wires.poll(reach, &mut self.state);
        if !self.state.matched.is_empty() {
            self.accept_matched();
        }
        if !self.state.bulk.is_empty() {
            self.start_bulk_sends();
        }
        if !self.state.outboxes.is_empty() {
            moved |= self.send_queued();
        }
        if self.state.failures.has_news(self.job.board()) {
            self.learn_of_deaths();
            moved = true;
        }
        // After the deaths, as a dead receiver's process id may be another's by now.
        if !self.state.calls_for_help.is_empty() {
            self.help_receivers();
        }
        moved
    }
}

/// Ends the job over an error that no call could report.
#[cold]
pub fn fatal(error: &Error) -> ! {
    runtime::job().expect("messaging has started").abort(1, &error.to_string())
}
