//! Describes what this process is waiting for, for reports of deadlocks and of unreceived messages.

use super::engine::{self, Engine};
use super::packet::Envelope;
use super::{Channel, Peer, Rank, Tag, channel};
use crate::runtime::protocol::{Direction, Pending, Picture, Traffic};

/// Enough of each direction to show a pattern.
const MOST_SHOWN: usize = 64;

/// What a wait is for, where no transfer says so.
#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    pub channel: &'a Channel,
    pub from: Option<Rank>,
    pub tag: Tag,
}

impl Engine {
    pub fn picture(&self, call: &str, awaited: Option<Awaited<'_>>) -> Picture {
        let unfinished = |is_send: bool, direction: Direction| {
            let records = self.state.ledger.unfinished().filter(move |(_, record)| record.is_send == is_send);
            records.take(MOST_SHOWN).map(move |(_, record)| {
                self.describe(direction, record.peer, &record.envelope, Some(&record.channel), record.buffer.bytes())
            })
        };
        let awaited = awaited.map(|Awaited { channel, from, tag }| {
            let envelope = Envelope { context: channel.context(), tag, source: 0 };
            self.describe(Direction::Receive, from.map(|rank| channel.peers().peer(rank)), &envelope, Some(channel), 0)
        });
        let mut pending: Vec<Pending> = awaited
            .into_iter()
            .chain(unfinished(true, Direction::Send))
            .chain(unfinished(false, Direction::Receive))
            .collect();
        let communicator = pending.first().map(|first| first.communicator.clone()).unwrap_or_default();
        pending.extend(self.unmatched().take(MOST_SHOWN));
        Picture { call: call.to_owned(), communicator, pending, traffic: self.traffic() }
    }

    fn unmatched(&self) -> impl Iterator<Item = Pending> {
        self.state.unexpected.iter().map(|(envelope, arrival)| {
            let channel = channel::channel_of(envelope.context);
            self.describe(Direction::Unmatched, Some(arrival.peer), envelope, channel.as_deref(), arrival.bytes())
        })
    }

    fn describe(
        &self, direction: Direction, peer: Option<Peer>, envelope: &Envelope, channel: Option<&Channel>, bytes: usize,
    ) -> Pending {
        let tag = envelope.tag;
        Pending {
            direction,
            peer: peer.map(|peer| self.wires.directory.process_id(peer)),
            tag: tag.is_user().then_some(tag.0 as i32),
            internal: !tag.is_user() && tag != Tag::ANY,
            context: envelope.context.0,
            communicator: channel.map(|channel| channel.outermost().name.borrow().clone()).unwrap_or_default(),
            bytes: bytes as u64,
        }
    }

    pub fn traffic(&self) -> Vec<Traffic> {
        let directory = &self.wires.directory;
        let mut traffic = self.wires.remote.as_ref().map(|remote| remote.traffic(directory)).unwrap_or_default();
        let living = |&peer: &Peer| !self.wires.shm.has_closed(peer) && !self.state.failures.is_dead(peer);
        for peer in directory.adopted_peers().filter(living).map(|peer| directory.process_id(peer)) {
            if !traffic.iter().any(|row| row.peer == peer) {
                traffic.push(Traffic { peer, sent: 0, received: 0 });
            }
        }
        traffic
    }
}

/// Up to `most` of the messages that have arrived and that no receive has matched.
pub fn unmatched_messages(most: usize) -> Vec<Pending> {
    engine::with(|engine| engine.unmatched().take(most).collect())
}
