//! Looking at messages that have arrived, and claiming one before it is received.

use super::channel::Channel;
use super::ids::{Rank, Status, Tag};
use super::lane::state::{Arrival, Body};
use super::packet::Envelope;
use super::progress::snapshot::Awaited;
use super::progress::{lanes, task};
use super::transfer::Transfer;
use super::wait;
use crate::datatype::{Buffer, Datatype};
use crate::error::{Class, Result};
use std::cell::Cell;
use std::rc::Rc;
use std::task::Waker;

/// A message that a matched probe has taken out of the queue.
pub struct Message {
    channel: Rc<Channel>,
    envelope: Envelope,
    arrival: Arrival,
}

impl Message {
    pub fn status(&self) -> Status {
        self.envelope.status(self.arrival.bytes())
    }

    pub fn receive(self, buffer: &Buffer) -> Transfer {
        let Message { channel, envelope, arrival } = self;
        let started = lanes::with(channel.lane(), |lane| lane.receive_claimed(&channel, envelope, arrival, buffer));
        Transfer::started(channel.lane(), started)
    }
}

/// The message that a receive would get now, if it has arrived. Makes no progress.
#[inline(always)]
pub fn probe(channel: &Channel, from: Option<Rank>, tag: Tag) -> Result<Option<Status>> {
    let found = lanes::with(channel.lane(), |lane| {
        let queue = &mut lane.state.unexpected;
        queue
            .find(&channel.pattern(from, tag))
            .map(|place| queue.get(place))
            .map(|found| found.0.status(found.1.bytes()))
    });
    if !channel.is_troubled() || (found.is_some() && !channel.is_revoked()) {
        return Ok(found);
    }
    let doom = channel.doom(from.map(|rank| channel.peers().peer(rank)), tag);
    doom.or_else(|| from.is_none().then(|| channel.stall(Class::ProcFailed))?).map_or(Ok(None), Err)
}

/// Like [`probe`], but no other receive can get the message.
pub fn claim(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag) -> Result<Option<Message>> {
    let take = |_| {
        lanes::with(channel.lane(), |lane| {
            let place = lane.state.unexpected.find(&channel.pattern(from, tag))?;
            Some(lane.state.take_unexpected(place)).inspect(|_| lane.obey())
        })
    };
    let taken = probe(channel, from, tag)?.and_then(take);
    Ok(taken.map(|(envelope, arrival)| Message { channel: channel.clone(), envelope, arrival }))
}

/// [`probe`] that makes progress, until there is a message if it `waits`. No lock is let go once one has been found, so
/// the caller can still [`claim`] it.
#[inline(always)]
pub fn await_message(awaited: Awaited<'_>, waits: bool) -> Result<Option<Status>> {
    if waits { wait_for_message(awaited).map(Some) } else { test_for_message(awaited).transpose() }
}

#[inline(always)]
fn wait_for_message(awaited: Awaited<'_>) -> Result<Status> {
    let Awaited { channel, from, tag } = awaited;
    let enlist = |waker: &Waker| {
        lanes::with(channel.lane(), |lane| {
            if !lane.state.probers.iter().any(|(_, other)| other.will_wake(waker)) {
                lane.state.probers.push((channel.pattern(from, tag), waker.clone()));
            }
        });
        true
    };
    wait::wait_on(
        channel.lane(),
        Some(&Cell::new(awaited)),
        &enlist,
        #[inline(always)]
        || probe(channel, from, tag).transpose(),
    )
}

/// [`wait_for_message`] for a call that does not wait. It passes over a message that has overtaken a barrier.
#[inline(always)]
fn test_for_message(awaited: Awaited<'_>) -> Option<Result<Status>> {
    let Awaited { channel, from, tag } = awaited;
    let found = wait::test_on(
        channel.lane(),
        Some(&awaited),
        #[inline(always)]
        || {
            if channel.barriers.are_unshown() && has_overtaken(awaited) {
                None
            } else {
                probe(channel, from, tag).transpose()
            }
        },
    );
    channel.barriers.show();
    found
}

/// Whether the message that a probe would find has overtaken the end of a barrier, which is then ended.
fn has_overtaken(Awaited { channel, from, tag }: Awaited<'_>) -> bool {
    let proven = lanes::with(channel.lane(), |lane| {
        let queue = &mut lane.state.unexpected;
        match queue.find(&channel.pattern(from, tag)).map(|place| &queue.get(place).1.body) {
            Some(Body::Rts(rts, _)) => Some(rts.barriers),
            _ => None,
        }
    });
    let has_overtaken = proven.is_some_and(|proven| channel.barriers.release(proven));
    if has_overtaken {
        wait::progress_once(channel.lane());
    }
    has_overtaken
}

/// Receives a message of unknown length.
pub async fn recv_bytes(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag) -> Result<(Status, Vec<u8>)> {
    let message = task::poll_until(|| claim(channel, from, tag).transpose()).await?;
    let buffer = Buffer::scratch(message.status().bytes, &Datatype::byte())?;
    Ok((message.receive(&buffer).status().await?, buffer.to_bytes()))
}
