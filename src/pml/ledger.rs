//! The record of every transfer that is under way.

use super::packet::{Envelope, Offer};
use super::{Channel, Peer, Status};
use crate::datatype::Buffer;
use crate::error::{Error, Result};
use std::ops::Range;
use std::rc::Rc;
use std::task::Waker;

/// Names a transfer, also to its peer. A serial number in the upper half tells it from others that had its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u64);

impl Id {
    #[inline(always)]
    fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

/// How an operation ended. A truncated receive has both a status and an error.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

impl Outcome {
    #[inline(always)]
    pub(super) fn show_success(&self, report: impl FnOnce(&Status)) -> bool {
        if self.error.is_none() {
            report(&self.status);
        }
        self.error.is_none()
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> Outcome {
        Outcome { status: self.status, error: self.error.take() }
    }

    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Status> for Outcome {
    #[inline]
    fn from(status: Status) -> Self {
        Outcome { status, error: None }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Outcome { status: Status::EMPTY, error: Some(error) }
    }
}

impl From<Result<Status>> for Outcome {
    #[inline]
    fn from(result: Result<Status>) -> Self {
        result.map_or_else(Outcome::from, Outcome::from)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// A short send that waits for room.
    Queued,
    /// A send that waits for its receive.
    Offered,
    /// An offered send that we have asked to withdraw.
    Withdrawing,
    Sending {
        receive: Id,
        sent: usize,
        wanted: usize,
    },
    /// A receive that waits for its message.
    Posted,
    Receiving {
        offer: Offer,
        received: usize,
    },
    /// The fabric is using the buffer.
    InBulk,
    Finished,
}

pub struct Record {
    pub phase: Phase,
    pub is_send: bool,
    pub channel: Rc<Channel>,
    pub buffer: Buffer,
    /// For a posted receive, its pattern.
    pub envelope: Envelope,
    /// `None` for a wildcard receive that has not matched.
    pub peer: Option<Peer>,
    /// Filled in as it becomes known.
    pub outcome: Outcome,
    /// The length of the [`super::head`] that has been sent or received. Zero while a receive is ready to take one.
    pub head: Option<u32>,
    pub waker: Option<Waker>,
    /// Nobody will ask for the outcome.
    pub detached: bool,
    serial: u32,
}

impl Record {
    /// The bytes of a matched message that its head has not brought.
    pub fn missing(&self) -> Range<usize> {
        self.head.unwrap_or(0) as usize..self.outcome.status.bytes
    }
}

#[derive(Default)]
pub struct Ledger {
    /// Records are built and dropped where they lie: moving one would cost more than the rest of a short receive.
    records: Vec<Option<Record>>,
    vacant: Vec<u32>,
    serial: u32,
    unfinished: usize,
    unfinished_sends: usize,
}

impl Ledger {
    #[inline(always)]
    pub fn open(
        &mut self, phase: Phase, channel: &Rc<Channel>, envelope: Envelope, peer: Option<Peer>,
        buffer: impl FnOnce() -> Buffer,
    ) -> Id {
        self.serial = self.serial.wrapping_add(1);
        let is_send = !matches!(phase, Phase::Posted);
        self.unfinished += 1;
        self.unfinished_sends += usize::from(is_send);
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        let place = &mut self.records[slot as usize];
        let (channel, buffer) = (channel.clone(), buffer());
        // A vacant slot holds nothing, so there is nothing to drop.
        std::mem::forget(place.replace(Record {
            phase,
            is_send,
            channel,
            buffer,
            envelope,
            peer,
            outcome: Status::EMPTY.into(),
            head: None,
            waker: None,
            detached: false,
            serial: self.serial,
        }));
        Id(u64::from(self.serial) << 32 | u64::from(slot))
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.records.push(None);
        self.records.len() as u32 - 1
    }

    /// `None` if the transfer is gone.
    #[inline]
    pub fn get(&mut self, id: Id) -> Option<&mut Record> {
        self.records.get_mut(id.slot())?.as_mut().filter(|record| record.serial == (id.0 >> 32) as u32)
    }

    /// The transfer that a packet from `peer` names, if it is one with that peer.
    #[inline]
    pub fn get_with(&mut self, peer: Peer, id: Id) -> Option<&mut Record> {
        self.get(id).filter(|record| record.peer == Some(peer))
    }

    /// Ends a transfer with the outcome in its record.
    #[inline(always)]
    pub fn finish(&mut self, id: Id) {
        let record = &mut self[id];
        record.phase = Phase::Finished;
        if let Some(waker) = record.waker.take() {
            waker.wake();
        }
        let (is_send, detached) = (record.is_send, record.detached);
        self.unfinished -= 1;
        self.unfinished_sends -= usize::from(is_send);
        if detached {
            self.close(id);
        }
    }

    pub fn finish_with(&mut self, id: Id, outcome: impl Into<Outcome>) {
        self[id].outcome = outcome.into();
        self.finish(id);
    }

    /// Forgets a finished transfer.
    #[inline(always)]
    pub fn close(&mut self, id: Id) {
        let place = &mut self.records[id.slot()];
        // SAFETY: the place is overwritten at once. Plain assignment would copy a whole empty record over it.
        unsafe {
            std::ptr::drop_in_place(place);
            std::ptr::write(place, None);
        }
        self.vacant.push(id.slot() as u32);
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    pub fn unfinished_sends(&self) -> usize {
        self.unfinished_sends
    }

    pub fn unfinished_receives(&self) -> usize {
        self.unfinished - self.unfinished_sends
    }

    pub fn unfinished(&self) -> impl Iterator<Item = (Id, &Record)> {
        let records = self.records.iter().enumerate().filter_map(|(slot, record)| Some((slot, record.as_ref()?)));
        let open = records.filter(|(_, record)| !matches!(record.phase, Phase::Finished));
        open.map(|(slot, record)| (Id(u64::from(record.serial) << 32 | slot as u64), record))
    }
}

impl std::ops::Index<Id> for Ledger {
    type Output = Record;

    #[inline(always)]
    fn index(&self, id: Id) -> &Record {
        self.records[id.slot()].as_ref().expect("the transfer is open")
    }
}

impl std::ops::IndexMut<Id> for Ledger {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Record {
        self.records[id.slot()].as_mut().expect("the transfer is open")
    }
}
