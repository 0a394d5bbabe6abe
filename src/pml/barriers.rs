//! Keeps a nonblocking probe from finding a synchronous message before the barrier that its sender has already left.
//!
//! In the NBX exchange (Hoefler, Siebert and Lumsdaine), ranks probe for synchronous messages until a nonblocking
//! barrier ends. Programs run two of these in a row under one tag, and break if a probe of the first takes a message of
//! the second. So an RTS tells which barrier its sender has left. That proves that every rank has entered it, so the
//! receiver's ends at once, whatever other ranks do. The message stays out of sight for just that one probe.

use std::cell::{Cell, RefCell};
use std::task::Waker;

/// Wrapping counts of a channel's nonblocking barriers.
#[derive(Default)]
pub struct Barriers {
    begun: Cell<u32>,
    ended: Cell<u32>,
    /// Those that had ended when a nonblocking probe last returned.
    shown: Cell<u32>,
    /// Those that every rank is known to have begun.
    proven: Cell<u32>,
    /// Of the barriers under way, by number.
    wakers: RefCell<Vec<(u32, Waker)>>,
}

fn is_after(count: u32, other: u32) -> bool {
    count.wrapping_sub(other).cast_signed() > 0
}

/// Counts a barrier as ended when it is dropped.
pub struct Underway<'a> {
    barriers: &'a Barriers,
    /// From 1.
    number: u32,
}

impl Underway<'_> {
    /// Whether every rank is known to have begun this barrier. If not, `waker` is woken once that is so.
    pub fn is_proven(&self, waker: &Waker) -> bool {
        let mut wakers = self.barriers.wakers.borrow_mut();
        if wakers.iter().all(|(number, _)| *number != self.number) {
            wakers.push((self.number, waker.clone()));
        }
        !is_after(self.number, self.barriers.proven.get())
    }

    pub fn succeed(self) {
        self.barriers.prove(self.number);
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        self.barriers.wakers.borrow_mut().retain(|(number, _)| *number != self.number);
        self.barriers.ended.update(|count| count.wrapping_add(1));
    }
}

impl Barriers {
    pub fn begin(&self) -> Underway<'_> {
        self.begun.update(|count| count.wrapping_add(1));
        Underway { barriers: self, number: self.begun.get() }
    }

    pub(super) fn proven(&self) -> u32 {
        self.proven.get()
    }

    fn prove(&self, count: u32) {
        if is_after(count, self.proven.get()) {
            self.proven.set(count);
        }
    }

    /// A nonblocking probe is about to return.
    #[inline]
    pub fn show(&self) {
        self.shown.set(self.ended.get());
    }

    /// Whether a message could have overtaken the end of a barrier.
    #[inline]
    pub(super) fn are_unshown(&self) -> bool {
        self.begun.get() != self.shown.get()
    }

    /// Whether a message whose sender had left `proven` barriers has done so. If so, they are woken to end.
    pub(super) fn release(&self, proven: u32) -> bool {
        let has_overtaken = is_after(proven, self.shown.get());
        if has_overtaken {
            self.prove(proven);
            self.wakers.borrow().iter().for_each(|(_, waker)| waker.wake_by_ref());
        }
        has_overtaken
    }
}
