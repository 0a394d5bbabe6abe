//! Buffered sends. The copy is made in memory of our own: an attached buffer only says how much may be outstanding.

use super::channel::Channel;
use super::ids::{Mode, Outcome, Rank, Status, Tag};
use super::progress::progress;
use super::progress::task::{Signal, spawn};
use super::transfer::isend;
use crate::datatype::Buffer;
use crate::ensure;
use crate::error::Result;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Default)]
pub struct Allowance {
    capacity: usize,
    used: Cell<usize>,
    /// Messages are numbered, so that a flush need not wait for later ones.
    issued: Cell<u64>,
    outstanding: RefCell<BTreeSet<u64>>,
    sent: Signal,
}

impl Allowance {
    pub fn new(capacity: usize) -> Rc<Allowance> {
        Rc::new(Allowance { capacity, ..Allowance::default() })
    }

    /// Makes progress if that may free the room.
    pub fn has_room(&self, bytes: usize) -> bool {
        while bytes > self.free() && progress() {}
        bytes <= self.free()
    }

    fn free(&self) -> usize {
        self.capacity - self.used.get()
    }

    /// Returns at once, with `buffer` free for reuse.
    pub fn send(self: Rc<Self>, channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer) -> Result<()> {
        let bytes = buffer.bytes();
        ensure!(
            self.has_room(bytes),
            Buffer,
            "a message of {bytes} bytes does not fit the attached buffer: {} of its {} bytes are free",
            self.free(),
            self.capacity
        );
        let mut transfer = isend(channel, to, tag, &buffer.packed_copy()?, Mode::Immediate);
        if let Some(result) = transfer.if_ended(true, Outcome::result) {
            return result;
        }
        transfer.left_running().hand_over();
        let number = self.issued.replace(self.issued.get() + 1);
        self.outstanding.borrow_mut().insert(number);
        self.used.update(|used| used + bytes);
        spawn(async move {
            // The call has returned, so a failure has nowhere to go but the receiver's side.
            let _ = transfer.await;
            self.outstanding.borrow_mut().remove(&number);
            self.used.update(|used| used - bytes);
            self.sent.notify();
            Ok(Status::EMPTY)
        });
        Ok(())
    }

    /// Ends when the messages that are outstanding now have gone.
    pub fn flushed(self: &Rc<Self>) -> impl Future<Output = ()> + use<> {
        let (this, issued) = (self.clone(), self.issued.get());
        async move {
            this.sent
                .until(|| this.outstanding.borrow().first().is_none_or(|&oldest| oldest >= issued).then_some(()))
                .await
        }
    }
}
