//! Sends and receives that the program holds itself. Its handle names the record, so nothing else is kept for them.

use super::channel::Channel;
use super::ids::{Mode, Outcome, Rank, RequestId, Tag};
use super::lane::Lane;
use super::lane::records::Owner;
use super::progress::lanes;
use super::transfer::Transfer;
use super::wait::background::LeftRunning;
use crate::datatype::Buffer;
use crate::error::{Class, Error};
use crate::os::lock::LaneKey;
use std::rc::Rc;
use std::task::Waker;

/// What the program's handle must tell.
#[derive(Clone, Copy)]
pub struct Ticket {
    /// `None` for a send that has succeeded already, and has no record.
    pub slot: Option<usize>,
    /// Its lane's [`clock`] at the start.
    pub serial: u32,
}

#[inline(always)]
fn issue(
    channel: &Channel, buffer: &Buffer, owner: impl FnOnce() -> Owner,
    start: impl FnOnce(&mut Lane) -> Option<RequestId>,
) -> Ticket {
    let (ticket, is_long) = lanes::with(
        channel.lane(),
        #[inline(always)]
        |lane| {
            let Some(id) = start(lane) else {
                return (Ticket { slot: None, serial: lane.state.records.tick() }, false);
            };
            // A new record has no owner, so there is nothing to drop.
            std::mem::forget(lane.state.records[id].owner.replace(owner()));
            (
                Ticket { slot: Some(id.slot()), serial: id.serial() },
                lane.state.records.needs_background(id, buffer.bytes()),
            )
        },
    );
    if is_long {
        LeftRunning::Transfer(channel.lane()).hand_over();
    }
    ticket
}

/// Starts a send, which keeps `owner` for as long as it has a record.
#[inline(always)]
pub fn issue_send(
    channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode, owner: impl FnOnce() -> Owner,
) -> Ticket {
    issue(
        channel,
        buffer,
        owner,
        #[inline(always)]
        |lane| lane.send(channel, to, tag, buffer, mode),
    )
}

#[inline(always)]
pub fn issue_receive(
    channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: &Buffer, owner: impl FnOnce() -> Owner,
) -> Ticket {
    issue(
        channel,
        buffer,
        owner,
        #[inline(always)]
        |lane| lane.receive(channel, from, tag, buffer),
    )
}

/// Advances a lane's count of requests, by which their ages are told. It wraps.
#[inline(always)]
pub fn tick(key: LaneKey) -> u32 {
    if lanes::is_open(key) { lanes::with(key, |lane| lane.state.records.tick()) } else { 0 }
}

/// That count. It is zero for a lane that is not open.
#[inline(always)]
pub fn clock(key: LaneKey) -> u32 {
    if lanes::is_open(key) { lanes::with(key, |lane| lane.state.records.clock()) } else { 0 }
}

/// The request of a ticket, with its lane borrowed.
pub struct Ticketed<'a> {
    lane: &'a mut Lane,
    key: LaneKey,
    id: RequestId,
}

/// Lends `work` the request in a slot, if it has a ticket whose serial number `fits`. It must not reach the lane again.
#[inline(always)]
pub fn with_ticketed<T>(
    key: LaneKey, slot: usize, fits: impl FnOnce(u32) -> bool, work: impl FnOnce(Ticketed<'_>) -> T,
) -> Option<T> {
    lanes::if_open(
        key,
        #[inline(always)]
        |lane| {
            let id = lane.state.records.owned_at(slot).filter(|id| fits(id.serial()))?;
            Some(work(Ticketed { lane, key, id }))
        },
    )?
}

impl Ticketed<'_> {
    #[inline(always)]
    pub fn outcome(&self) -> Option<&Outcome> {
        Some(&self.lane.state.records[self.id]).filter(|record| record.is_finished).map(|record| &record.outcome)
    }

    /// The error of a wildcard receive that stays pending after a death.
    #[inline(always)]
    pub fn stall(&self) -> Option<Error> {
        self.lane.state.records[self.id].stall(Class::ProcFailedPending)
    }

    #[inline(always)]
    pub fn age(&self) -> u32 {
        self.lane.state.records.clock().wrapping_sub(self.id.serial())
    }

    pub fn owner(&self) -> Option<Owner> {
        self.lane.state.records[self.id].owner.clone()
    }

    pub fn set_waker(&mut self, waker: &Waker) {
        self.lane.state.records[self.id].set_waker(waker);
    }

    pub fn cancel(&mut self) {
        self.lane.cancel(self.id);
    }

    /// Forgets a request that has its outcome.
    #[inline(always)]
    pub fn close(self) -> Option<Owner> {
        self.lane.state.records.close(self.id)
    }

    /// Ends the ticket. The transfer must not be dropped before the lane is let go.
    pub fn redeem(self) -> (Transfer, Option<Owner>) {
        (Transfer::started(self.key, Some(self.id)), self.lane.state.records[self.id].owner.take())
    }
}
