//! Keeps a nonblocking probe from finding a synchronous message before the barrier that its sender has already left.
//!
//! In the NBX exchange (Hoefler, Siebert and Lumsdaine), ranks probe for synchronous messages until a nonblocking
//! barrier ends. Programs run two of these in a row under one tag, and break if a probe of the first takes a message of
//! the second. So an offer tells how many such barriers its sender has left. The receiver's is then bound to end too,
//! and the message stays out of sight until the program has had a chance to learn of that.

use super::packet::Envelope;
use super::receive::Body;
use super::{Channel, Rank, Tag, engine};
use std::cell::Cell;

/// Wrapping counts of a channel's nonblocking barriers.
#[derive(Default)]
pub struct Barriers {
    begun: Cell<u32>,
    ended: Cell<u32>,
    /// Those that had ended when a nonblocking probe last returned.
    shown: Cell<u32>,
}

/// Counts a barrier as ended when it is dropped.
pub struct Underway<'a>(&'a Barriers);

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        self.0.ended.update(|count| count.wrapping_add(1));
    }
}

impl Barriers {
    pub fn begin(&self) -> Underway<'_> {
        self.begun.update(|count| count.wrapping_add(1));
        Underway(self)
    }

    pub(super) fn ended(&self) -> u32 {
        self.ended.get()
    }

    /// A nonblocking probe is about to return.
    #[inline]
    pub fn show(&self) {
        self.shown.set(self.ended.get());
    }
}

/// Whether the message that a probe would find has overtaken the end of a barrier.
#[inline]
pub fn has_overtaken(channel: &Channel, from: Option<Rank>, tag: Tag) -> bool {
    let shown = channel.barriers.shown.get();
    channel.barriers.begun.get() != shown
        && engine::with(|engine| {
            let queue = &mut engine.state.unexpected;
            let body = queue.find(&Envelope::pattern(channel, from, tag)).map(|place| &queue.get(place).1.body);
            matches!(body, Some(Body::Offered(offer)) if offer.barriers.wrapping_sub(shown).cast_signed() > 0)
        })
}
