//! Hands packets to the transports: at once, or from the backlog when there is room.

use super::backlog::{Queues, Waiting};
use super::records::Phase;
use super::state::{Order, State};
use super::{Lane, bundle};
use crate::datatype::{Buffer, RawBytes};
use crate::error::Result;
use crate::os::copy;
use crate::pml::ids::{Peer, RequestId};
use crate::pml::packet::{Header, Kind, Sink};
use crate::pml::protocol::sender::{self, Counterpart, Sender};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::ops::Range;

const LONGEST_PIECE: usize = 32 << 10;

/// A long message goes in equal pieces, so that both sides copy at once.
fn piece_of(bytes: usize) -> usize {
    copy::flowing_piece(bytes, LONGEST_PIECE)
}

impl Lane {
    /// Sends a packet of `bytes` of a buffer's packed form, from `offset` on, whatever is in the backlog.
    fn transmit(&mut self, peer: Peer, header: Header, from: &Buffer, offset: usize, bytes: usize) -> Result<bool> {
        let is_sent = peer == self.me || self.transports.try_send(peer, header, from, offset, bytes)?;
        if peer == self.me {
            from.with_packed(offset..offset + bytes, |payload| self.state.deliver(peer, header, payload, false));
        }
        self.packets_sent += u64::from(is_sent);
        Ok(is_sent)
    }

    /// Sends the whole of a buffer now, if that overtakes nothing and there is room.
    pub(super) fn try_send(&mut self, peer: Peer, header: Header, from: &Buffer) -> bool {
        // If the peer cannot be reached, the attempt from the backlog reports it.
        !self.state.backlog.blocks(peer) && self.transmit(peer, header, from, 0, from.bytes()).unwrap_or(false)
    }

    fn transmit_bytes(&mut self, peer: Peer, header: Header, bytes: &[u8]) -> Result<bool> {
        // SAFETY: sending only reads the bytes, and only during the call.
        let from = unsafe { RawBytes::new(bytes.as_ptr().cast_mut(), bytes.len()) };
        self.transmit(peer, header, &from.into(), 0, bytes.len())
    }

    /// Sends now, or else in its turn and in as many packets as it takes. What is for a dead peer is dropped.
    pub fn send_bytes(&mut self, peer: Peer, header: Header, bytes: &[u8]) {
        let may_go = !self.state.backlog.blocks(peer) && bytes.len() <= self.transports.max_payload(peer);
        if !(self.transports.is_dead(peer) || (may_go && self.transmit_bytes(peer, header, bytes).unwrap_or(false))) {
            let waiting = Waiting::Bytes { header, bytes: SmallVec::from_slice(bytes), sent: 0 };
            self.state.backlog.to(peer).ordered.push_back(waiting);
        }
    }

    pub(super) fn send_words(&mut self, peer: Peer, header: Header, words: &[u64]) {
        let words: SmallVec<[u64; 4]> = words.iter().map(|word| word.to_le()).collect();
        self.send_bytes(peer, header, bytemuck::cast_slice(&words));
    }

    /// True if anything left. It may leave orders.
    pub(super) fn drain_backlog(&mut self) -> bool {
        let (mut backlog, sent) = (std::mem::take(&mut self.state.backlog), self.packets_sent);
        let peers = backlog.0.len();
        backlog.0.retain(|&peer, queues| {
            !self.transports.is_dead(peer)
                && !self.send_queued(peer, queues).unwrap_or_else(|error| {
                    self.state.unreachable(peer, error);
                    true
                })
        });
        let has_emptied = backlog.0.len() < peers;
        debug_assert!(self.state.backlog.is_empty(), "sending queues nothing");
        self.state.backlog = backlog;
        has_emptied || self.packets_sent > sent
    }

    /// Sends as much as there is room for. True if that was all.
    fn send_queued(&mut self, peer: Peer, Queues { ordered, streams, undecided }: &mut Queues) -> Result<bool> {
        undecided.drain(..).for_each(|receive| self.resume_choice(receive));
        while !ordered.is_empty() {
            let sent = match self.send_bundle(peer, ordered)? {
                Some(sent) => sent,
                None => self.send_waiting(peer, &mut ordered[0])?.into(),
            };
            if ordered.drain(..sent).len() == 0 {
                return Ok(false);
            }
        }
        while let Some(&send) = streams.front() {
            if !self.stream(send, streams.len() == 1, peer)? {
                return Ok(false);
            }
            streams.pop_front();
        }
        Ok(true)
    }

    /// How many of the first messages have left in one packet. `None` if the first is to go alone.
    fn send_bundle(&mut self, peer: Peer, ordered: &VecDeque<Waiting>) -> Result<Option<usize>> {
        if ordered.len() < 2 || !self.transports.is_remote(peer) {
            return Ok(None);
        }
        let (mut packet, room, mut sends) = (Vec::new(), self.transports.max_payload(peer), SmallVec::<[_; 64]>::new());
        for waiting in ordered.iter().take(bundle::MOST_BUNDLED) {
            let &Waiting::Eager(send) = waiting else { break };
            let Some(record) = self.state.records.get(send) else { break };
            if !bundle::push(&mut packet, room, Header { kind: Kind::Eager, envelope: record.envelope }, &record.buffer)
            {
                break;
            }
            sends.push((send, record.buffer.bytes()));
        }
        if sends.len() < 2 {
            return Ok(None);
        }
        if !self.transmit_bytes(peer, Header::control(Kind::Bundle, 0, 0), &packet)? {
            return Ok(Some(0));
        }
        sends.iter().for_each(|&(send, bytes)| self.state.on_send(send, sender::Event::Sent(bytes)));
        Ok(Some(sends.len()))
    }

    fn send_waiting(&mut self, peer: Peer, waiting: &mut Waiting) -> Result<bool> {
        match waiting {
            &mut Waiting::Eager(send) => {
                // It may have been cancelled.
                let Some(record) = self.state.records.get(send) else { return Ok(true) };
                let (header, from) = (Header { kind: Kind::Eager, envelope: record.envelope }, record.buffer.clone());
                let is_sent = self.transmit(peer, header, &from, 0, from.bytes())?;
                if is_sent {
                    self.state.on_send(send, sender::Event::Sent(from.bytes()));
                }
                Ok(is_sent)
            }
            Waiting::Bytes { header, bytes, sent } => loop {
                let piece = &bytes[*sent..bytes.len().min(*sent + self.transports.max_payload(peer))];
                if !self.transmit_bytes(peer, *header, piece)? {
                    return Ok(false);
                }
                *sent += piece.len();
                if *sent == bytes.len() {
                    return Ok(true);
                }
            },
        }
    }

    /// Sends the pieces of a message. True once none is left. One with others behind it needs no more pieces than packets,
    /// as the sender goes on to the next.
    fn stream(&mut self, send: RequestId, is_last: bool, peer: Peer) -> Result<bool> {
        while let Some(record) = self.state.records.get(send)
            && let Phase::Send(Sender::Streaming { receive, sent, wanted }) = record.phase
        {
            if record.buffer.is_on_device() {
                if self.stream_from_device(send, peer, receive, sent..wanted)? {
                    continue;
                }
                return Ok(false);
            }
            let longest = self.transports.shm.migratory_piece(peer, wanted).unwrap_or_else(|| {
                // On the fabric, a packet costs more than overlapping a plain copy gains.
                let overlaps = is_last && !(self.transports.is_remote(peer) && record.buffer.contiguous().is_some());
                if overlaps { piece_of(wanted) } else { wanted }.min(self.transports.max_payload(peer))
            });
            let bytes = longest.min(wanted - sent);
            let header = Header::control(Kind::Data, 0, receive.0 as i64);
            if !self.transports.try_send(peer, header, &record.buffer, sent, bytes)? {
                return Ok(false);
            }
            self.packets_sent += 1;
            self.state.on_send(send, sender::Event::Sent(bytes));
            // In a swap, a piece that is read at once frees a buffer for the next, whose lines are still in our cache.
            if bytes > LONGEST_PIECE / 2 {
                self.transports.shm.deliver_piece(peer, &mut self.state);
            }
        }
        Ok(true)
    }

    /// Takes one step with the `rest` of a send. False if it must wait for room.
    #[inline(never)]
    fn stream_from_device(
        &mut self, send: RequestId, peer: Peer, receive: RequestId, rest: Range<usize>,
    ) -> Result<bool> {
        let State { records, orders, .. } = &mut self.state;
        let (transports, (staging, buffer)) = (&mut self.transports, records[send].staging());
        let header = |kind| Header::control(kind, 0, receive.0 as i64);
        let longest = if transports.is_remote(peer) { usize::MAX } else { piece_of(rest.end) };
        let sent = staging.with_next(buffer, rest, |piece| {
            let bytes = piece.bytes().min(longest).min(transports.max_payload(peer));
            transports.try_send(peer, header(Kind::Data), piece, 0, bytes).map(|is_sent| is_sent.then_some(bytes))
        });
        let event = match sent {
            Ok(sent) => match sent? {
                Some(bytes) => sender::Event::Sent(bytes),
                None => return Ok(false),
            },
            Err(error) => {
                records[send].note(Err(error));
                orders.push_back(Order::Control(peer, header(Kind::Failed), SmallVec::new()));
                sender::Event::Doom(Counterpart::OnThisHost)
            }
        };
        self.packets_sent += u64::from(matches!(event, sender::Event::Sent(_)));
        self.state.on_send(send, event);
        Ok(true)
    }
}
