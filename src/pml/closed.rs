//! Drops the messages that nobody can receive any more, as their channel was revoked or has ended here.
//!
//! A message for an unknown context may just be early, so it takes a record of the closed ones to tell. That record is
//! bounded, and is consulted only when unreceived messages pile up, so neither a message nor a communicator pays for it.

use super::Context;
use super::engine::{self, State};
use super::receive::Body;
use crate::os::lock::Guarded;
use crate::runtime::settings;
use rustc_hash::FxHashSet;
use std::cell::RefCell;

/// At least half as many of the latest closings are remembered. Stragglers come within a few.
const REMEMBERED: usize = 1 << 14;
/// Fewer bytes of unreceived messages are not worth a sweep.
const LEAST_SWEPT: usize = 64 << 10;
/// So few are looked at on every closing, since even one waiting message turns the fastest paths off.
const FEW_BYTES: usize = 4 << 10;

struct Closed {
    /// A ring of the contexts' low halves.
    latest: Vec<u64>,
    count: usize,
    /// The count at which the next sweep is due, before entries are overwritten.
    due: usize,
}

static CLOSED: Guarded<RefCell<Closed>> =
    Guarded::new(RefCell::new(Closed { latest: Vec::new(), count: 0, due: REMEMBERED / 2 }));

/// The bytes of unreceived messages above which an arrival, or a closing, starts a sweep. Each is twice what its last
/// sweep left, so sweeps cost a constant for each message.
pub struct Marks {
    pub arrival: usize,
    closing: usize,
}

impl Default for Marks {
    fn default() -> Self {
        Marks { arrival: LEAST_SWEPT, closing: LEAST_SWEPT }
    }
}

/// No receive will be posted for `context` again.
#[inline]
pub fn close(context: Context) {
    let mut closed = CLOSED.borrow_mut();
    let place = closed.count % REMEMBERED;
    match closed.latest.get_mut(place) {
        Some(oldest) => *oldest = context.0 as u64,
        None => closed.latest.push(context.0 as u64),
    }
    closed.count += 1;
    let is_due = closed.count >= closed.due;
    drop(closed);
    // A channel may end inside the engine, with its last transfer. A later closing or arrival then does the sweep.
    engine::if_free(|engine| {
        let state = &mut engine.state;
        if is_due || state.throttle.held() > state.marks.closing || state.throttle.is_holding_back() {
            state.sweep();
            state.marks.closing = 2 * state.throttle.held() + LEAST_SWEPT;
        } else if (1..FEW_BYTES).contains(&state.throttle.held()) && !settings::get().check {
            state.drop_messages(|other| other == context);
        }
    });
}

/// Whether `context` is among the latest closings. It looks at them all.
pub fn has_closed(context: Context) -> bool {
    CLOSED.borrow().latest.contains(&(context.0 as u64))
}

impl State {
    #[cold]
    pub fn sweep_on_arrival(&mut self) {
        self.sweep();
        self.marks.arrival = 2 * self.throttle.held() + LEAST_SWEPT;
    }

    /// `--check` wants to see all that was never received.
    #[cold]
    fn sweep(&mut self) {
        let mut closed = CLOSED.borrow_mut();
        closed.due = closed.count + REMEMBERED / 2;
        if closed.count == 0 || self.unexpected.is_empty() || settings::get().check {
            return;
        }
        let waiting: FxHashSet<u64> = self.unexpected.iter().map(|(envelope, _)| envelope.context.0 as u64).collect();
        let lost: FxHashSet<u64> = closed.latest.iter().copied().filter(|half| waiting.contains(half)).collect();
        self.drop_messages(|context| lost.contains(&(context.0 as u64)));
    }

    /// Offers stay until their senders withdraw them.
    pub fn drop_messages(&mut self, is_lost: impl Fn(Context) -> bool) {
        self.unexpected.retain(|envelope, arrival| match &arrival.body {
            Body::Whole(payload) if is_lost(envelope.context) => {
                self.throttle.release(payload.len(), &mut self.outboxes);
                false
            }
            _ => true,
        });
    }
}
