//! What waits for room on the way to each peer.

use super::Peer;
use super::engine::Engine;
use super::ledger::{Id, Ledger, Phase};
use super::packet::{Header, Kind, write_words};
use super::wires::Wires;
use crate::datatype::Buffer;
use crate::error::Result;
use crate::os::copy;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;

const SHORTEST_PIECE: usize = 8 << 10;
const LONGEST_PIECE: usize = 32 << 10;

pub enum Outgoing {
    Eager(Id),
    Control(Header, SmallVec<[u64; 4]>),
    /// Goes in as many packets as it takes.
    Bytes {
        header: Header,
        bytes: Vec<u8>,
        sent: usize,
    },
}

#[derive(Default)]
struct Outbox {
    ordered: VecDeque<Outgoing>,
    /// Accepted long messages. They give way to the rest, which would otherwise wait behind them.
    streams: VecDeque<Id>,
}

/// Only peers that have something waiting have an entry.
#[derive(Default)]
pub struct Outboxes(FxHashMap<Peer, Outbox>);

impl Outboxes {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a new packet to `peer` would overtake an earlier one.
    #[inline]
    pub fn blocks(&self, peer: Peer) -> bool {
        !self.is_empty() && self.0.get(&peer).is_some_and(|outbox| !outbox.ordered.is_empty())
    }

    pub fn push(&mut self, peer: Peer, outgoing: Outgoing) {
        self.0.entry(peer).or_default().ordered.push_back(outgoing);
    }

    pub fn push_control(&mut self, peer: Peer, header: Header, words: &[u64]) {
        self.push(peer, Outgoing::Control(header, SmallVec::from_slice(words)));
    }

    pub fn push_stream(&mut self, peer: Peer, send: Id) {
        self.0.entry(peer).or_default().streams.push_back(send);
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.0.keys().copied()
    }

    pub fn discard(&mut self, peer: Peer) {
        self.0.remove(&peer);
    }
}

impl Engine {
    /// Sends a packet now if it can, and says whether it did.
    pub fn try_send(&mut self, peer: Peer, header: Header, bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        // If the peer cannot be reached, the attempt from the outbox reports it.
        !self.state.outboxes.blocks(peer) && self.wires.try_send(peer, header, bytes, fill).unwrap_or(false)
    }

    pub fn send_control(&mut self, peer: Peer, header: Header, words: &[u64]) {
        if !self.try_send(peer, header, size_of_val(words), |out| write_words(words, out)) {
            self.state.outboxes.push_control(peer, header, words);
        }
    }

    /// True if anything left.
    #[inline(never)]
    pub fn send_queued(&mut self) -> bool {
        let Engine { wires, state, .. } = self;
        let before = wires.packets_sent;
        let mut emptied = false;
        state.outboxes.0.retain(|&peer, outbox| {
            let empty = state.failures.is_dead(peer)
                || outbox.send(peer, wires, &mut state.ledger).unwrap_or_else(|error| {
                    state.failures.report(peer, Some(error));
                    true
                });
            emptied |= empty;
            !empty
        });
        emptied || wires.packets_sent > before
    }

    /// A process that has finalized makes no more room.
    pub fn drop_traffic_to_finalized(&mut self) {
        self.state.outboxes.0.retain(|&peer, _| !self.wires.shm.has_closed(peer));
    }
}

impl Wires {
    /// [`Wires::try_send`] for `bytes` of a buffer's packed form, from `offset` on.
    pub fn try_send_from(
        &mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize,
    ) -> Result<bool> {
        if !self.shm.has_outlet(peer) {
            return self.try_send(peer, header, bytes, |out| from.pack(offset, out));
        }
        let sent = self.shm.try_send_from(peer, header, from, offset, bytes);
        self.packets_sent += u64::from(sent);
        Ok(sent)
    }
}

impl Outbox {
    /// Sends as much as there is room for. True if that was all.
    fn send(&mut self, peer: Peer, wires: &mut Wires, ledger: &mut Ledger) -> Result<bool> {
        while let Some(outgoing) = self.ordered.front_mut() {
            if !outgoing.send(peer, wires, ledger)? {
                return Ok(false);
            }
            self.ordered.pop_front();
        }
        while let Some(&send) = self.streams.front() {
            if !stream(send, self.streams.len() == 1, peer, wires, ledger)? {
                return Ok(false);
            }
            self.streams.pop_front();
        }
        Ok(true)
    }
}

impl Outgoing {
    fn send(&mut self, peer: Peer, wires: &mut Wires, ledger: &mut Ledger) -> Result<bool> {
        match self {
            Outgoing::Eager(send) => {
                // It may have been cancelled.
                let Some(record) = ledger.get(*send).filter(|record| matches!(record.phase, Phase::Queued)) else {
                    return Ok(true);
                };
                let header = Header { kind: Kind::Eager, envelope: record.envelope };
                let sent = wires.try_send_from(peer, header, &record.buffer, 0, record.buffer.bytes())?;
                if sent {
                    ledger.finish(*send);
                }
                Ok(sent)
            }
            Outgoing::Control(header, words) => {
                wires.try_send(peer, *header, 8 * words.len(), |out| write_words(words, out))
            }
            Outgoing::Bytes { header, bytes, sent } => loop {
                let piece = &bytes[*sent..bytes.len().min(*sent + wires.max_payload(peer))];
                if !wires.try_send(peer, *header, piece.len(), |out| out.copy_from_slice(piece))? {
                    return Ok(false);
                }
                *sent += piece.len();
                if *sent == bytes.len() {
                    return Ok(true);
                }
            },
        }
    }
}

/// A long message goes in equal pieces, so that both sides copy at once. One with others behind it needs no more pieces than
/// packets, as the sender goes on to the next.
pub fn piece_of(bytes: usize) -> usize {
    let pieces = bytes.div_ceil(copy::best_piece(bytes).clamp(SHORTEST_PIECE, LONGEST_PIECE));
    bytes.div_ceil(pieces.max(1)).next_multiple_of(copy::LINE)
}

/// Sends the pieces of an accepted message. True once none is left.
fn stream(send: Id, is_last: bool, peer: Peer, wires: &mut Wires, ledger: &mut Ledger) -> Result<bool> {
    let Some(record) = ledger.get(send) else { return Ok(true) };
    let Phase::Sending { receive, sent, wanted } = &mut record.phase else { return Ok(true) };
    let header = Header::control(Kind::Data, 0, receive.0 as i64);
    let longest = if is_last { piece_of(*wanted) } else { *wanted }.min(wires.max_payload(peer));
    while sent < wanted {
        let bytes = longest.min(*wanted - *sent).min(wires.shm.longest_on_tray(peer, *wanted).unwrap_or(longest));
        if !wires.try_send_from(peer, header, &record.buffer, *sent, bytes)? {
            return Ok(false);
        }
        *sent += bytes;
    }
    ledger.finish(send);
    Ok(true)
}
