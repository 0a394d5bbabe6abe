//! The record of every send and receive that is under way on a lane.

use crate::datatype::Buffer;
use crate::pml::channel::Channel;
use crate::pml::ids::{Outcome, Peer, RequestId, Status};
use crate::pml::packet::Envelope;
use crate::pml::protocol::receiver::Receiver;
use crate::pml::protocol::select::EAGER_LIMIT;
use crate::pml::protocol::sender::Sender;
use crate::pml::wake;
use std::rc::Rc;
use std::task::Waker;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Send(Sender),
    Receive(Receiver),
}

pub struct Record {
    pub phase: Phase,
    pub channel: Rc<Channel>,
    pub buffer: Buffer,
    /// For a posted receive, its pattern.
    pub envelope: Envelope,
    /// `None` for a wildcard receive that has not matched an RTS.
    pub peer: Option<Peer>,
    /// Filled in as it becomes known.
    pub outcome: Outcome,
    pub waker: Option<Waker>,
    pub is_finished: bool,
    /// Nobody will ask for the outcome.
    is_detached: bool,
    serial: u32,
}

impl Record {
    #[inline(always)]
    pub fn is_send(&self) -> bool {
        matches!(self.phase, Phase::Send(_))
    }

    #[inline(always)]
    pub fn is_long(&self) -> bool {
        self.buffer.bytes() > EAGER_LIMIT
    }
}

/// How many requests are unfinished.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sends: usize,
    pub receives: usize,
    pub long: usize,
}

#[derive(Default)]
pub struct Records {
    /// Records are built and dropped where they lie: moving one would cost more than the rest of a short receive.
    slots: Vec<Option<Record>>,
    vacant: Vec<u32>,
    serial: u32,
    pub unfinished: Counts,
    /// Finished and detached. Each may hold the last reference to its channel, which takes the engine lock to drop.
    orphans: Vec<RequestId>,
}

#[inline(always)]
fn slot_of(id: RequestId) -> usize {
    id.0 as u32 as usize
}

impl Records {
    #[inline(always)]
    pub fn open(
        &mut self, phase: Phase, channel: &Rc<Channel>, envelope: Envelope, peer: Option<Peer>, buffer: &Buffer,
    ) -> RequestId {
        self.serial = self.serial.wrapping_add(1);
        *if let Phase::Send(_) = phase { &mut self.unfinished.sends } else { &mut self.unfinished.receives } += 1;
        self.unfinished.long += usize::from(buffer.bytes() > EAGER_LIMIT);
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        let place = &mut self.slots[slot as usize];
        let (channel, buffer) = (channel.clone(), buffer.clone());
        // A vacant slot holds nothing, so there is nothing to drop.
        std::mem::forget(place.replace(Record {
            phase,
            channel,
            buffer,
            envelope,
            peer,
            outcome: Status::EMPTY.into(),
            waker: None,
            is_finished: false,
            is_detached: false,
            serial: self.serial,
        }));
        RequestId(u64::from(self.serial) << 32 | u64::from(slot))
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.slots.push(None);
        self.slots.len() as u32 - 1
    }

    /// `None` if the request has finished or is gone.
    #[inline]
    pub fn get(&mut self, id: RequestId) -> Option<&mut Record> {
        let record = self.slots.get_mut(slot_of(id))?.as_mut()?;
        (record.serial == (id.0 >> 32) as u32 && !record.is_finished).then_some(record)
    }

    /// Ends a request with the outcome in its record.
    #[inline(always)]
    pub fn finish(&mut self, id: RequestId) {
        let record = self.slots[slot_of(id)].as_mut().expect("the request is open");
        record.is_finished = true;
        *if record.is_send() { &mut self.unfinished.sends } else { &mut self.unfinished.receives } -= 1;
        self.unfinished.long -= usize::from(record.is_long());
        if let Some(waker) = record.waker.take() {
            waker.wake();
        }
        if record.is_detached {
            self.orphan(id);
        }
    }

    /// Lets a request go on with nobody waiting for it.
    pub fn detach(&mut self, id: RequestId) {
        self[id].is_detached = true;
        if self[id].is_finished {
            self.orphan(id);
        }
    }

    #[cold]
    fn orphan(&mut self, id: RequestId) {
        self.orphans.push(id);
        wake::request_service();
    }

    /// For the holder of the engine lock.
    #[inline]
    pub fn close_orphans(&mut self) {
        while let Some(id) = self.orphans.pop() {
            self.close(id);
        }
    }

    /// Forgets a finished request.
    #[inline(always)]
    pub fn close(&mut self, id: RequestId) {
        let place = &mut self.slots[slot_of(id)];
        // SAFETY: the place is overwritten at once. Plain assignment would copy a whole empty record over it.
        unsafe {
            std::ptr::drop_in_place(place);
            std::ptr::write(place, None);
        }
        self.vacant.push(slot_of(id) as u32);
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.unfinished.sends + self.unfinished.receives == 0
    }

    /// The unfinished requests.
    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &Record)> {
        let records = self.slots.iter().enumerate().filter_map(|(slot, record)| Some((slot, record.as_ref()?)));
        let unfinished = records.filter(|(_, record)| !record.is_finished);
        unfinished.map(|(slot, record)| (RequestId(u64::from(record.serial) << 32 | slot as u64), record))
    }
}

impl std::ops::Index<RequestId> for Records {
    type Output = Record;

    #[inline(always)]
    fn index(&self, id: RequestId) -> &Record {
        self.slots[slot_of(id)].as_ref().expect("the request is open")
    }
}

impl std::ops::IndexMut<RequestId> for Records {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Record {
        self.slots[slot_of(id)].as_mut().expect("the request is open")
    }
}
