//! The message path: what an origin sends, and how a target serves it.
//!
//! Messages between two processes keep their order. So answers need no labels, and an answer shows that everything
//! sent before its question has been done.

use super::control::{LockKind, Turn};
use super::memory::{Action, total_length};
use super::window::{Target, Window};
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Error, Result};
use crate::os::process_memory::Extent;
use crate::pml::{self, Peer, Rank, Service};
use crate::runtime::wire::{self, Wire};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

/// An origin waits for a target to catch up once it has sent this many bytes, each message counting a little extra.
const BACKLOG_BYTES: usize = 4 << 20;
const MESSAGE_BYTES: usize = 256;

/// Operations wait for company, or for a synchronisation, until they fill about one frame of a card.
const QUEUED_BYTES: usize = 12 << 10;

/// A packet holds the window's number and some of these, each with the length of the operand or the fetched bytes that follow.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Operation { action: Action, extents: SmallVec<[Extent; 1]>, fetch: bool },
    Flush,
    Answer,
    // Comes before the answer, if there is one, to an operation that lay outside the window.
    Refusal { extent: Extent },
    // Likewise for one that the target's device has failed at. The driver's text follows.
    Failure,
    Lock { exclusive: bool },
    Grant,
    Unlock { exclusive: bool },
    // To a host's first rank, for the shared locks of its ranks within a range.
    TryLocks { from: u32 },
    Tried { refused: u32 },
    Unlocks { from: u32, to: u32 },
    Batch { index: u8, number: u64 },
    // A process of the target's host has let go of the lock.
    Released,
    Post,
    Complete,
    // An origin has lost its direct path, and needs the target's progress thread from now on.
    Serve,
}

/// An origin's traffic with one target.
#[derive(Default)]
pub struct Link {
    /// Where each awaited answer goes: a buffer, and an offset in its packed form.
    awaited: RefCell<VecDeque<(Buffer, usize)>>,
    answered: Cell<u64>,
    /// The start of the next packet.
    queued: RefCell<Vec<u8>>,
    /// The reads and writes that the fabric has under way.
    pub transfers: Cell<usize>,
    /// Whether operations have been sent since the last question.
    unconfirmed: Cell<bool>,
    backlog: Cell<usize>,
    refused: Cell<Option<Error>>,
    pub granted: Cell<bool>,
    /// The first rank whose lock a host could not take, once it has said so.
    pub tried: Cell<Option<usize>>,
}

impl Link {
    /// The number of questions so far.
    pub fn asked(&self) -> u64 {
        self.answered.get() + self.awaited.borrow().len() as u64
    }

    pub fn has_answered(&self, questions: u64) -> bool {
        self.answered.get() >= questions
    }

    fn expect(&self, landing: Buffer, offset: usize) {
        self.awaited.borrow_mut().push_back((landing, offset));
        self.unconfirmed.set(false);
    }
}

/// A target's own state.
#[derive(Default)]
pub struct Server {
    /// The origins on other hosts that wait for the lock.
    queue: RefCell<VecDeque<(Rank, Turn)>>,
}

#[cold]
pub fn outside(rank: Rank, extent: Extent) -> Error {
    error!(RmaRange, "the {} bytes at {:#x} are outside the window of rank {rank}", extent.length, extent.start)
}

impl Target {
    pub fn send(&self, message: Message, data: &[u8]) {
        self.queue(message, data);
        self.dispatch();
    }

    fn queue(&self, message: Message, data: &[u8]) {
        let mut queued = self.link.queued.borrow_mut();
        if queued.is_empty() {
            queued.extend_from_slice(&wire::encode_in(&mut [0; 16], &self.id));
        }
        queued.extend_from_slice(&wire::encode_in(&mut [0; 64], &(message, data.len())));
        if queued.len() + data.len() <= QUEUED_BYTES {
            return queued.extend_from_slice(data);
        }
        pml::post(self.peer, Service::Window, &[&queued, data]);
        queued.clear();
    }

    /// Sends what has been queued.
    #[inline]
    pub fn dispatch(&self) {
        let mut queued = self.link.queued.borrow_mut();
        if !queued.is_empty() {
            pml::post(self.peer, Service::Window, &[&queued]);
            queued.clear();
        }
    }

    /// Queues one piece of an operation. What it fetches will go to `landing`, at an offset in its packed form.
    pub fn send_operation(
        &self, action: Action, extents: &[Extent], operand: &[u8], landing: Option<(&Buffer, usize)>,
    ) {
        let link = &self.link;
        link.backlog.set(link.backlog.get() + total_length(extents) + size_of_val(extents) + MESSAGE_BYTES);
        match landing {
            Some((buffer, offset)) => link.expect(buffer.clone(), offset),
            None => link.unconfirmed.set(true),
        }
        self.queue(Message::Operation { action, extents: extents.into(), fetch: landing.is_some() }, operand);
    }

    /// Asks the target to confirm all operations so far, unless an answer on its way will.
    pub fn request_confirmation(&self) {
        if self.link.unconfirmed.get() {
            self.link.expect(Buffer::empty(), 0);
            self.queue(Message::Flush, &[]);
        }
        self.dispatch();
    }

    /// Reports, once, an operation that the target refused.
    pub fn take_refusal(&self) -> Result<()> {
        self.link.refused.take().map_or(Ok(()), Err)
    }
}

impl Window {
    /// Waits for a target that has fallen far behind.
    pub(super) fn limit_backlog(&self, target: &Target) -> Result<()> {
        if target.link.backlog.get() < BACKLOG_BYTES {
            return Ok(());
        }
        target.request_confirmation();
        self.await_answers(target)
    }

    /// Waits for the transfers, and the answers to all questions so far.
    pub(super) fn await_answers(&self, target: &Target) -> Result<()> {
        target.dispatch();
        if !target.has_ended_transfers() {
            pml::wait_until(|| target.has_ended_transfers().then_some(()));
        }
        let asked = target.link.asked();
        let outcome = self.wait(Some(target), || target.link.has_answered(asked));
        if outcome.is_err() {
            // The caller may now free its buffers.
            target.link.awaited.borrow_mut().iter_mut().for_each(|landing| *landing = (Buffer::empty(), 0));
        } else if !target.link.unconfirmed.get() {
            target.link.backlog.set(0);
        }
        outcome.and_then(|()| target.take_refusal())
    }

    fn serve(&self, from: &Target, message: Message, data: &[u8]) {
        let kind = |exclusive| if exclusive { LockKind::Exclusive } else { LockKind::Shared };
        match message {
            Message::Operation { action, extents, fetch } => return self.operate(from, action, &extents, data, fetch),
            Message::Flush => return from.queue(Message::Answer, &[]),
            Message::Lock { exclusive } => return self.enqueue(from.rank, kind(exclusive)),
            Message::Unlock { exclusive } => return self.release(self.me(), kind(exclusive)),
            Message::TryLocks { from: first } => {
                return from.send(Message::Tried { refused: self.try_locks(first as usize) as u32 }, &[]);
            }
            Message::Unlocks { from, to } => return self.release_locks(from as usize..to as usize),
            Message::Batch { index, number } => return self.serve_batch(from, index.into(), number),
            Message::Tried { refused } => from.link.tried.set(Some(self.targets.len().min(refused as usize))),
            Message::Released => return self.grant_turns(),
            Message::Serve => return pml::serve_others(),
            Message::Answer => {
                let Some((landing, offset)) = from.link.awaited.borrow_mut().pop_front() else { return };
                landing.unpack(offset, &data[..data.len().min(landing.bytes() - offset)]);
                from.link.answered.set(from.link.answered.get() + 1);
            }
            Message::Refusal { extent } => from.link.refused.set(Some(outside(from.rank, extent))),
            Message::Failure => {
                from.link.refused.set(Some(error!(Other, "on rank {}, {}", from.rank, String::from_utf8_lossy(data))))
            }
            Message::Grant => from.link.granted.set(true),
            Message::Post => from.posts.set(from.posts.get() + 1),
            Message::Complete => self.epochs.count_completion(),
        }
        self.changed.notify();
    }

    fn operate(&self, origin: &Target, action: Action, extents: &[Extent], operand: &[u8], fetch: bool) {
        let (bytes, mut fetched) = (total_length(extents), Vec::new());
        if let Some(extent) = self.first_outside(self.me(), extents) {
            origin.queue(Message::Refusal { extent }, &[]);
        } else if bytes <= BACKLOG_BYTES && action.accepts(operand.len(), bytes) && (fetch || action != Action::Read) {
            fetched.resize(if fetch { bytes } else { 0 }, 0);
            let mutex = (self.near_control(self.me()), self.pid);
            if let Err(error) = self.own_memory().act(mutex, action, extents, operand, &mut fetched) {
                origin.queue(Message::Failure, error.to_string().as_bytes());
                fetched.clear();
            }
        }
        if fetch {
            origin.queue(Message::Answer, &fetched);
        }
    }

    fn enqueue(&self, origin: Rank, kind: LockKind) {
        let control = self.near_control(self.me());
        control.proxied.fetch_add(1, SeqCst);
        self.server.queue.borrow_mut().push_back((origin, control.enqueue(kind)));
        self.grant_turns();
    }

    pub(super) fn grant_turns(&self) {
        let control = self.near_control(self.me());
        loop {
            let next = self.server.queue.borrow().front().copied();
            let Some((origin, _)) = next.filter(|&(_, turn)| control.has_come(turn)) else { return };
            self.server.queue.borrow_mut().pop_front();
            control.proxied.fetch_sub(1, SeqCst);
            self.target(origin).send(Message::Grant, &[]);
        }
    }
}

/// Drops what is malformed, or is for a window that has been freed.
pub fn on_message(from: Peer, mut bytes: &[u8]) {
    if let Some(window) = u64::take(&mut bytes).and_then(Window::find)
        && let Some(sender) = window.target_of(from)
    {
        while let Some((message, length)) = <(Message, usize)>::take(&mut bytes)
            && let Some(data) = bytes.split_off(..length)
        {
            window.serve(sender, message, data);
        }
        sender.dispatch();
    }
}
