//! Describes what this process is waiting for, for reports of deadlocks and of unreceived messages.

use super::{lanes, task};
use crate::pml::channel::{self, Channel};
use crate::pml::ids::{Peer, Rank, Tag};
use crate::pml::lane::records::{Phase, Record};
use crate::pml::packet::Envelope;
use crate::pml::protocol::receiver::Receiver;
use crate::pml::protocol::sender::Sender;
use crate::runtime::ProcessId;
use crate::runtime::protocol::{Direction, Pending, Picture};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::task::Waker;

/// Enough of each direction to show a pattern.
const MOST_SHOWN: usize = 64;

/// What a wait is for, where no transfer says so.
#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    pub channel: &'a Channel,
    pub from: Option<Rank>,
    pub tag: Tag,
}

/// A request or a message, as copied out of its lane.
struct Entry {
    peer: Option<Peer>,
    envelope: Envelope,
    channel: Option<Rc<Channel>>,
    bytes: usize,
}

pub fn picture(awaited: Option<Awaited<'_>>) -> Picture {
    let awaited = awaited.map(|Awaited { channel, from, tag }| {
        let peer = from.map(|rank| channel.peers().peer(rank));
        describe(Direction::Receive, peer, channel.envelope(tag), Some(channel), 0)
    });
    let mut pending: Vec<Pending> = awaited.into_iter().chain(unfinished(true)).chain(unfinished(false)).collect();
    let communicator = pending.first().map(|first| first.communicator.clone()).unwrap_or_default();
    pending.extend(unmatched_messages(MOST_SHOWN));
    Picture { communicator, pending, needs: Vec::new(), traffic: lanes::first(|lane| lane.transports.traffic()) }
}

/// See [`Picture::needs`]. The wait has enlisted `waker` with its requests.
pub fn needs(call: &str, awaited: Option<Awaited<'_>>, waker: &Waker) -> Vec<ProcessId> {
    let mut peers = BTreeSet::from_iter(awaited.and_then(|it| Some(it.channel.peers().peer(it.from?))));
    // A task, a backlog or a matched transfer may go on because of a third rank, and so free another.
    let mut is_still = !task::are_any_unfinished();
    lanes::each(|lane| {
        let unfinished = || lane.state.records.iter().map(|(_, record)| record).filter(|record| !record.is_finished);
        is_still &= lane.state.backlog.is_empty() && unfinished().all(is_unmatched);
        // Other tags belong to services, which a rank renders even while it is blocked.
        let is_of_program = |tag: Tag| tag.is_user() || tag == Tag::ANY || tag.is_collective();
        let awaited = unfinished().filter(|record| is_of_program(record.envelope.tag) && record.is_awaited_with(waker));
        peers.extend(awaited.filter_map(|record| record.peer));
    });
    let needs_all = !matches!(call, "MPI_Waitany" | "MPI_Waitsome");
    peers.into_iter().filter(|_| is_still && needs_all).take(MOST_SHOWN).map(process_id).collect()
}

fn is_unmatched(record: &Record) -> bool {
    matches!(record.phase, Phase::Send(Sender::Announced) | Phase::Receive(Receiver::Posted))
}

fn process_id(peer: Peer) -> ProcessId {
    lanes::first(|lane| lane.transports.directory.process_id(peer))
}

fn unfinished(is_send: bool) -> Vec<Pending> {
    let mut entries = Vec::new();
    lanes::each(|lane| {
        let records = lane.state.records.iter().map(|(_, record)| record).filter(|record| record.is_send() == is_send);
        entries.extend(records.take(MOST_SHOWN - entries.len()).map(|record| Entry {
            peer: record.peer,
            envelope: record.envelope,
            channel: Some(record.channel.clone()),
            bytes: record.buffer.bytes(),
        }));
    });
    describe_all(if is_send { Direction::Send } else { Direction::Receive }, entries)
}

/// Up to `most` of the messages that have arrived and that no receive has matched.
pub fn unmatched_messages(most: usize) -> Vec<Pending> {
    let mut entries = Vec::new();
    lanes::each(|lane| {
        entries.extend(lane.state.unexpected.iter().take(most - entries.len()).map(|&(envelope, ref arrival)| Entry {
            peer: Some(arrival.peer),
            envelope,
            channel: channel::channel_of(envelope.context),
            bytes: arrival.bytes(),
        }));
    });
    describe_all(Direction::Unmatched, entries)
}

fn describe_all(direction: Direction, entries: Vec<Entry>) -> Vec<Pending> {
    entries.iter().map(|it| describe(direction, it.peer, it.envelope, it.channel.as_deref(), it.bytes)).collect()
}

fn describe(
    direction: Direction, peer: Option<Peer>, Envelope { context, tag, .. }: Envelope, channel: Option<&Channel>,
    bytes: usize,
) -> Pending {
    Pending {
        direction,
        peer: peer.map(process_id),
        tag: tag.is_user().then_some(tag.0 as i32),
        internal: !tag.is_user() && tag != Tag::ANY,
        context: context.0,
        communicator: channel.map(|channel| channel.outermost().name.borrow().clone()).unwrap_or_default(),
        bytes: bytes as u64,
    }
}
