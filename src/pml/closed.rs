//! Remembers the latest contexts for which no receive will be posted again, as they were revoked or have ended here.
//!
//! A message for an unknown context may just be early, so it takes such a record to tell. The record is bounded, and is
//! searched only when unreceived messages pile up, or before its entries are overwritten.

use super::ids::Context;
use super::wake;
use crate::os::lock::Guarded;
use rustc_hash::FxHashSet;
use std::cell::RefCell;

/// At least half as many of the latest closings are remembered. Stragglers come within a few.
const REMEMBERED: usize = 1 << 14;

struct Closed {
    /// A ring of the contexts' low halves.
    latest: Vec<u64>,
    count: usize,
    /// The counts when [`news`] last gave anything, and [`News::Overdue`].
    told: [usize; 2],
}

static CLOSED: Guarded<RefCell<Closed>> =
    Guarded::new(RefCell::new(Closed { latest: Vec::new(), count: 0, told: [0; 2] }));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    None,
    Some,
    /// Entries will soon be overwritten.
    Overdue,
}

#[inline]
pub fn close(context: Context) {
    let mut closed = CLOSED.borrow_mut();
    let place = closed.count % REMEMBERED;
    match closed.latest.get_mut(place) {
        Some(oldest) => *oldest = context.0 as u64,
        None => closed.latest.push(context.0 as u64),
    }
    closed.count += 1;
    wake::request_service();
}

#[inline]
pub fn is_overdue() -> bool {
    let closed = CLOSED.borrow();
    closed.count - closed.told[1] >= REMEMBERED / 2
}

/// What has been closed since the last call.
#[inline]
pub fn news() -> News {
    let is_overdue = is_overdue();
    let Closed { count, told, .. } = &mut *CLOSED.borrow_mut();
    match (std::mem::replace(&mut told[0], *count) == *count, is_overdue) {
        (_, true) => {
            told[1] = *count;
            News::Overdue
        }
        (true, _) => News::None,
        (false, _) => News::Some,
    }
}

/// Whether `context` is among the latest closings. It looks at them all.
pub fn has_closed(context: Context) -> bool {
    CLOSED.borrow().latest.contains(&(context.0 as u64))
}

/// [`has_closed`] for any of `contexts`, after one look.
pub fn closed_among(contexts: impl Iterator<Item = Context>) -> impl Fn(Context) -> bool + 'static {
    let asked: FxHashSet<u64> = contexts.map(|context| context.0 as u64).collect();
    let closed: FxHashSet<u64> = CLOSED.borrow().latest.iter().copied().filter(|half| asked.contains(half)).collect();
    move |context| closed.contains(&(context.0 as u64))
}
