//! Calls that all ranks begin in one order, and so can share slots: a team's blocking ones, its nonblocking ones, or the
//! runs of one persistent call.
//!
//! A stream gets its slots only once it has done enough to pay for them. Every decision here rests on what all ranks know
//! alike, so they take this path together or not at all.

use super::slots::Region;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Counting,
    /// The call whose turn it is gets the slots.
    Due,
    Attached,
    /// It keeps to messages for good.
    Without,
}

/// Slots, and what counts them against the process's limit.
pub struct Attached {
    pub region: Region,
    pub _permit: Permit,
}

pub struct Permit(&'static Cell<usize>);

impl Permit {
    /// `None` if `count` has come to `limit`.
    pub fn take(count: &'static Cell<usize>, limit: usize) -> Option<Self> {
        (count.get() < limit).then(|| count.update(|count| count + 1)).map(|()| Self(count))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

#[derive(Default)]
pub struct Stream {
    pub stage: Cell<Stage>,
    /// Rounds of messages so far.
    rounds: Cell<u64>,
    /// With the call whose turn it is, if any.
    slots: Cell<Option<Box<Attached>>>,
    issued: Cell<u64>,
    served: Cell<u64>,
    /// Most streams never have a call that waits for its turn.
    queue: OnceCell<Box<RefCell<VecDeque<Waker>>>>,
}

impl Stream {
    /// Counts a call of so many `rounds`, and tells whether it is to take a turn. Lengths do not count, since ranks that
    /// once disagreed on one would then attach in different calls.
    #[inline(always)]
    pub fn admits(&self, rounds: u32, enough: impl FnOnce() -> u64) -> bool {
        if self.stage.get() == Stage::Counting {
            self.rounds.update(|before| before + u64::from(rounds));
            if self.rounds.get() <= enough() {
                return false;
            }
            self.stage.set(Stage::Due);
        }
        self.stage.get() != Stage::Without
    }

    /// The turn, unless another call has it.
    #[inline(always)]
    pub fn free_turn(&self) -> Option<Turn<'_>> {
        (self.issued.get() == self.served.get()).then(|| {
            self.issued.update(|issued| issued + 1);
            Turn { stream: self, slots: self.slots.take() }
        })
    }

    /// Takes a place in the queue at once, and waits there.
    #[inline(always)]
    pub fn turn(&self) -> impl Future<Output = Turn<'_>> {
        let ticket = self.issued.replace(self.issued.get() + 1);
        poll_fn(move |context| {
            if ticket != self.served.get() {
                // A call is polled as it is made, so its waker joins the queue in its turn.
                let mut queue = self.queue.get_or_init(Box::default).borrow_mut();
                if ticket - self.served.get() > queue.len() as u64 {
                    queue.push_back(context.waker().clone());
                }
                return Poll::Pending;
            }
            Poll::Ready(Turn { stream: self, slots: self.slots.take() })
        })
    }
}

pub struct Turn<'a> {
    stream: &'a Stream,
    pub slots: Option<Box<Attached>>,
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn wake_next(stream: &Stream) {
            stream.queue.get().and_then(|queue| queue.borrow_mut().pop_front()).inspect(Waker::wake_by_ref);
        }
        // There is nothing to drop, as the turn had the slots.
        std::mem::forget(self.stream.slots.replace(self.slots.take()));
        self.stream.served.update(|served| served + 1);
        if self.stream.served.get() != self.stream.issued.get() {
            wake_next(self.stream);
        }
    }
}
