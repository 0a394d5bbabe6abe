//! The step of progress of the whole process: its lanes, and then the *service* that takes the engine lock.

pub mod active;
pub mod failure;
pub mod lanes;
pub mod snapshot;
pub mod task;

use super::closed::{self, News};
use super::lane::Lane;
use super::packet::PollDepth;
use super::wake;
use crate::os::clock;
use crate::os::lock::{LANES, LaneKey, PerLane};
use crate::per_lane;
use crate::runtime::settings;
use lanes::ACTIVITY;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// One call in 16 that need not wait reads the clock.
const CALLS_STEP: u8 = 16;
/// Some tenths of a millisecond. Progress in mid-stream costs the messages that it finds a second copy, so it is rare.
const OVERDUE_TICKS: u64 = 1 << 20;

/// Moves messages, runs handlers and polls woken tasks, without waiting. True if anything happened.
#[inline]
pub fn progress() -> bool {
    step(LaneKey::number(0), PollDepth::Messages)
}

/// [`progress`] on the lanes that the caller holds.
#[inline]
pub fn progress_on(key: LaneKey) -> bool {
    step(key, PollDepth::Messages)
}

#[inline(always)]
pub fn step(key: LaneKey, depth: PollDepth) -> bool {
    step_when_due(key, depth, 0)
}

/// [`step`], which first takes up to so many `looks` for a packet if there is nothing else to look after.
#[inline(never)]
pub fn step_when_due(key: LaneKey, depth: PollDepth, looks: u32) -> bool {
    let is_only = (key.index() == 0 && lanes::is_first_the_only()) || key.is_alone();
    let mut happened = if is_only { advance(key, depth, looks) } else { advance_all(depth) };
    if wake::wants_service() || failure::is_board_unread() {
        happened |= serve(key);
    }
    if happened {
        wake::wake_curious();
    }
    happened
}

#[inline(never)]
fn advance_all(depth: PollDepth) -> bool {
    lanes::numbers().fold(false, |happened, number| happened | advance(LaneKey::number(number), depth, 0))
}

#[inline(always)]
fn advance(key: LaneKey, depth: PollDepth, looks: u32) -> bool {
    let activity = &ACTIVITY[key.index()];
    activity.steps.store(activity.steps.load(Relaxed).wrapping_add(1), Relaxed);
    lanes::with(
        key,
        #[inline(always)]
        |lane| {
            if looks > 0 && lane.state.backlog.is_empty() && !wake::wants_service() {
                lane.transports.await_packet(looks);
            }
            let happened = lane.advance(depth);
            if activity.is_left_running.load(Relaxed) && !has_long_work(lane) {
                activity.is_left_running.store(false, Relaxed);
            }
            happened
        },
    )
}

fn has_long_work(lane: &Lane) -> bool {
    lane.state.records.unfinished.left_running > 0 || !lane.state.backlog.is_empty() || !lane.transports.is_flushed()
}

#[inline(never)]
fn serve(key: LaneKey) -> bool {
    key.widened(|| {
        wake::begin_service();
        let has_learned = failure::learn();
        tidy();
        has_learned | active::dispatch() | failure::dispatch() | task::run_due()
    })
}

/// Drops the requests and the messages that nobody wants any more.
#[inline]
pub fn tidy() {
    let news = closed::news();
    lanes::each(|lane| {
        lane.state.records.close_orphans();
        if news == News::Overdue || lane.state.flow_control.is_sweep_due(news != News::None) {
            sweep(lane, news != News::None);
        }
    });
}

/// `--check` wants to see all that was never received.
#[cold]
fn sweep(lane: &mut Lane, has_closed_any: bool) {
    if !lane.state.unexpected.is_empty() && !settings::get().check {
        let is_closed = closed::closed_among(lane.state.unexpected.iter().map(|(envelope, _)| envelope.context));
        lane.state.drop_messages(is_closed);
        lane.obey();
    }
    lane.state.flow_control.note_sweep(has_closed_any);
}

/// For an idle thread that holds a lane alone: advances each other lane that nobody has since the last call.
#[inline(never)]
pub fn attend_to_others(key: LaneKey) -> bool {
    static SEEN: PerLane<[Cell<u32>; LANES]> = per_lane!([const { Cell::new(0) }; LANES]);
    let steps = |number: usize| ACTIVITY[number].steps.load(Relaxed);
    let mut happened = false;
    for number in lanes::numbers().filter(|&number| number != key.index()) {
        if SEEN.get(key)[number].get() == steps(number) && key.is_alone() {
            happened |= match key.visit(number, |other| advance(other, PollDepth::Messages, 0)) {
                Err(true) => key.widened(progress),
                visited => visited == Ok(true),
            };
        }
        SEEN.get(key)[number].set(steps(number));
    }
    if happened {
        wake::wake_curious();
    }
    happened
}

/// For a call that may succeed without ever waiting. A program that loops on such calls must not starve the operations
/// that it has under way, nor the peers that need an answer, and a tight loop must not pay for that.
#[inline(always)]
pub fn keep_moving(key: LaneKey) {
    static CALLS: PerLane<Cell<u8>> = per_lane!(Cell::new(0));
    let calls = CALLS.get(key);
    calls.set(calls.get().wrapping_add(CALLS_STEP));
    if calls.get() == 0 {
        progress_if_overdue(key);
    }
}

/// [`keep_moving`] under the engine lock, which lets no call pass while this process has transfers under way.
#[inline(always)]
pub fn keep_moving_now() {
    if lanes::map(|lane| lane.state.records.is_idle()).all(|is_idle| is_idle) {
        keep_moving(LaneKey::number(0))
    } else {
        progress();
    }
}

#[inline(never)]
fn progress_if_overdue(key: LaneKey) {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if lanes::is_started() && clock::has_passed(&LAST, OVERDUE_TICKS) {
        key.widened(progress);
    }
}
