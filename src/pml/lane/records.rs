//! The record of every send and receive that is under way on a lane.

use super::device::Staging;
use crate::datatype::Buffer;
use crate::error::{Class, Error, Result};
use crate::pml::channel::{self, Channel};
use crate::pml::ids::{Outcome, Peer, RequestId, Status};
use crate::pml::packet::Envelope;
use crate::pml::protocol::receiver::Receiver;
use crate::pml::protocol::select::EAGER_LIMIT;
use crate::pml::protocol::sender::Sender;
use crate::pml::wake;
use std::any::Any;
use std::rc::Rc;
use std::task::Waker;

/// What the program knows a request's channel as.
pub type Owner = Rc<dyn Any>;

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
    /// Set while the program holds the request by a ticket.
    pub owner: Option<Owner>,
    /// Most requests have none.
    aftermath: Option<Box<Aftermath>>,
    pub is_finished: bool,
    serial: u32,
}

/// What is to happen when a request finishes.
#[derive(Default)]
struct Aftermath {
    waker: Option<Waker>,
    /// Nobody will ask for the outcome.
    is_detached: bool,
    is_left_running: bool,
    staging: Staging,
}

impl Record {
    #[inline(always)]
    pub fn is_send(&self) -> bool {
        matches!(self.phase, Phase::Send(_))
    }

    /// For a buffer on a device, which comes with it. The staging ends as the request does.
    pub fn staging(&mut self) -> (&mut Staging, &Buffer) {
        (&mut self.aftermath.get_or_insert_default().staging, &self.buffer)
    }

    #[inline(always)]
    fn is_left_running(&self) -> bool {
        self.aftermath.as_ref().is_some_and(|it| it.is_left_running)
    }

    /// Keeps the first error.
    #[inline(always)]
    pub fn note(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.outcome.error.get_or_insert(error);
        }
    }

    /// Has `waker` woken when the request finishes.
    #[inline]
    pub fn set_waker(&mut self, waker: &Waker) {
        if !self.is_finished && !wake::is_idle(waker) {
            self.aftermath.get_or_insert_default().waker.get_or_insert_with(|| waker.clone()).clone_from(waker);
        }
    }

    /// Whether the wait that has enlisted `waker` is for this request. A blocking collective enlists none.
    pub fn is_awaited_with(&self, waker: &Waker) -> bool {
        match self.aftermath.as_deref() {
            Some(Aftermath { is_detached: true, .. }) => false,
            Some(Aftermath { waker: Some(own), .. }) => own.data() == waker.data(),
            _ => self.envelope.tag.is_collective(),
        }
    }

    /// For an unmatched wildcard receive, the error of `class` that an unacknowledged death gives it.
    #[inline(always)]
    pub fn stall(&self, class: Class) -> Option<Error> {
        let is_wildcard = || self.phase == Phase::Receive(Receiver::Posted) && self.peer.is_none();
        if channel::failure_epoch() != 0 && is_wildcard() { self.channel.stall(class) } else { None }
    }
}

/// How many requests are unfinished.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub sends: usize,
    pub receives: usize,
    pub left_running: u32,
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

impl Records {
    #[inline(always)]
    pub fn open(
        &mut self, phase: Phase, channel: &Rc<Channel>, envelope: Envelope, peer: Option<Peer>, buffer: &Buffer,
    ) -> RequestId {
        let serial = self.tick();
        *if let Phase::Send(_) = phase { &mut self.unfinished.sends } else { &mut self.unfinished.receives } += 1;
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
            owner: None,
            aftermath: None,
            is_finished: false,
            serial,
        }));
        RequestId(u64::from(serial) << 32 | u64::from(slot))
    }

    /// Takes the next serial number.
    #[inline(always)]
    pub fn tick(&mut self) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        self.serial
    }

    #[inline(always)]
    pub fn clock(&self) -> u32 {
        self.serial
    }

    /// The request in a slot, if the program holds it by a ticket.
    #[inline(always)]
    pub fn owned_at(&self, slot: usize) -> Option<RequestId> {
        let record = self.slots.get(slot)?.as_ref().filter(|record| record.owner.is_some())?;
        Some(RequestId(u64::from(record.serial) << 32 | slot as u64))
    }

    /// For a request of `bytes` whose call returns to the program: whether the background must finish it.
    #[inline(always)]
    pub fn needs_background(&mut self, id: RequestId, bytes: usize) -> bool {
        (bytes > EAGER_LIMIT || self[id].is_left_running()) && self.leave_running(id)
    }

    /// Counts a request as left for the background. False if it has finished.
    #[inline(never)]
    pub fn leave_running(&mut self, id: RequestId) -> bool {
        let Some(record) = self.get(id) else { return false };
        let was_left = std::mem::replace(&mut record.aftermath.get_or_insert_default().is_left_running, true);
        self.unfinished.left_running += u32::from(!was_left);
        true
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.slots.push(None);
        self.slots.len() as u32 - 1
    }

    /// `None` if the request has finished or is gone.
    #[inline]
    pub fn get(&mut self, id: RequestId) -> Option<&mut Record> {
        let record = self.slots.get_mut(id.slot())?.as_mut()?;
        (record.serial == id.serial() && !record.is_finished).then_some(record)
    }

    /// The request in a slot that is in use.
    #[inline(always)]
    pub fn id_at(&self, slot: usize) -> RequestId {
        RequestId(u64::from(self[RequestId(slot as u64)].serial) << 32 | slot as u64)
    }

    /// Shows `read` the outcome in a slot that is in use, if there is one, and then forgets it if it is to be `taken`.
    #[inline(always)]
    pub fn if_finished<T>(&mut self, slot: usize, taken: bool, read: impl FnOnce(&Outcome) -> T) -> Option<T> {
        let record = Some(&self[RequestId(slot as u64)]).filter(|record| record.is_finished)?;
        let value = read(&record.outcome);
        if taken {
            self.close(RequestId(slot as u64));
        }
        Some(value)
    }

    /// Ends a request with the outcome in its record.
    #[inline(always)]
    pub fn finish(&mut self, id: RequestId) {
        let record = self.slots[id.slot()].as_mut().expect("the request is open");
        record.is_finished = true;
        *if record.is_send() { &mut self.unfinished.sends } else { &mut self.unfinished.receives } -= 1;
        if record.aftermath.is_some() {
            self.follow_up(id);
        }
    }

    #[inline(never)]
    fn follow_up(&mut self, id: RequestId) {
        let Some(aftermath) = self[id].aftermath.take() else { return };
        self.unfinished.left_running -= u32::from(aftermath.is_left_running);
        aftermath.waker.into_iter().for_each(Waker::wake);
        if aftermath.is_detached {
            self.orphans.push(id);
            wake::request_service();
        }
    }

    /// Lets a request go on with nobody waiting for it.
    pub fn detach(&mut self, id: RequestId) {
        self[id].aftermath.get_or_insert_default().is_detached = true;
        if self[id].is_finished {
            self.follow_up(id);
        }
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
    pub fn close(&mut self, id: RequestId) -> Option<Owner> {
        let place = &mut self.slots[id.slot()];
        let record = place.as_mut().filter(|record| record.is_finished).expect("the request has finished");
        // SAFETY: these are the fields that own anything once it has finished, and the place is overwritten at once.
        // Dropping the record as a whole would take a call, and plain assignment would copy an empty one over it.
        let owner = unsafe {
            let owner = std::ptr::read(&record.owner);
            drop((std::ptr::read(&record.channel), std::ptr::read(&record.outcome.error)));
            std::ptr::read(&record.buffer).discard();
            std::ptr::write(place, None);
            owner
        };
        self.vacant.push(id.slot() as u32);
        owner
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
        self.slots[id.slot()].as_ref().expect("the request is open")
    }
}

impl std::ops::IndexMut<RequestId> for Records {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Record {
        self.slots[id.slot()].as_mut().expect("the request is open")
    }
}
