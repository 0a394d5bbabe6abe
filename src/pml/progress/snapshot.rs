//! Describes what this process is waiting for, for reports of deadlocks and of unreceived messages.

use super::lanes;
use crate::pml::channel::{self, Channel};
use crate::pml::ids::{Peer, Rank, Tag};
use crate::pml::packet::Envelope;
use crate::runtime::protocol::{Direction, Pending, Picture};
use std::rc::Rc;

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

pub fn picture(call: &str, awaited: Option<Awaited<'_>>) -> Picture {
    let awaited = awaited.map(|Awaited { channel, from, tag }| {
        let peer = from.map(|rank| channel.peers().peer(rank));
        describe(Direction::Receive, peer, channel.envelope(tag), Some(channel), 0)
    });
    let mut pending: Vec<Pending> = awaited.into_iter().chain(unfinished(true)).chain(unfinished(false)).collect();
    let communicator = pending.first().map(|first| first.communicator.clone()).unwrap_or_default();
    pending.extend(unmatched_messages(MOST_SHOWN));
    Picture { call: call.to_owned(), communicator, pending, traffic: lanes::first(|lane| lane.transports.traffic()) }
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

/// The watcher's labels of all [`unmatched_messages`], in the same order.
pub fn unmatched_labels() -> Vec<Option<Vec<u8>>> {
    let mut labels = Vec::new();
    lanes::each(|lane| {
        labels.extend(lane.state.unexpected.iter().map(|(_, it)| Some(it.label.as_ref()?.bytes.clone())))
    });
    labels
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
        peer: peer.map(|peer| lanes::first(|lane| lane.transports.directory.process_id(peer))),
        tag: tag.is_user().then_some(tag.0 as i32),
        internal: !tag.is_user() && tag != Tag::ANY,
        context: context.0,
        communicator: channel.map(|channel| channel.outermost().name.borrow().clone()).unwrap_or_default(),
        bytes: bytes as u64,
    }
}
