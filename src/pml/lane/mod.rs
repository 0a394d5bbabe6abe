//! A lane: the matching queues, requests and transports of some communicators, and the step that advances them.
//!
//! Lanes share nothing, so threads on different ones run in parallel. Ordering and wildcards stay within one.

mod backlog;
mod bounce;
mod bundle;
mod device;
mod flow_control;
pub mod labels;
pub mod mail;
pub mod records;
mod requests;
pub mod state;

use super::ids::{Peer, RequestId};
use super::packet::{Header, Kind, PollDepth, Rts, Sink, Token};
use super::protocol::receiver::{self, Receiver};
use super::protocol::select::{Incoming, Path, Policy, Protocol, Verdict};
use super::protocol::sender::{self, Counterpart, Sender};
use super::transport::fabric::{Direction, Place};
use super::transport::{Transports, shm};
use crate::datatype::{Buffer, RawBytes};
use crate::error;
use crate::error::Result;
use crate::os::copy;
use crate::runtime::{Job, settings};
use backlog::{Queues, Waiting};
use records::Phase;
use smallvec::SmallVec;
use state::{Order, State};
use std::collections::VecDeque;
use std::ops::Range;

const SHORTEST_PIECE: usize = 8 << 10;
const LONGEST_PIECE: usize = 32 << 10;

pub struct Lane {
    pub transports: Transports,
    pub state: State,
    pub packets_sent: u64,
    /// See [`Policy::always_eager_below`]. Zero while each message needs a label.
    eager_below: usize,
    policy: Policy,
    me: Peer,
    /// Receives that have sent a CTS for data which they could also get.
    gettable: Vec<RequestId>,
    burst: bundle::Burst,
}

/// A long message goes in equal pieces, so that both sides copy at once.
fn piece_of(bytes: usize) -> usize {
    let pieces = bytes.div_ceil(copy::best_piece(bytes).clamp(SHORTEST_PIECE, LONGEST_PIECE));
    bytes.div_ceil(pieces.max(1)).next_multiple_of(copy::LINE)
}

impl Lane {
    pub fn open(job: &'static Job, number: usize) -> Result<Lane> {
        let (transports, policy) = (Transports::open(job, number)?, Policy::new(settings::get()));
        let (state, eager_below, me) = (State::default(), policy.always_eager_below(), Peer(job.id().rank));
        Ok(Lane {
            transports,
            state,
            packets_sent: 0,
            eager_below,
            policy,
            me,
            gettable: Vec::new(),
            burst: Default::default(),
        })
    }

    pub fn label_all_messages(&mut self) {
        self.eager_below = 0;
    }

    /// The step of progress. True if anything happened.
    #[inline(always)]
    pub fn advance(&mut self, depth: PollDepth) -> bool {
        let received = self.transports.poll(depth, &mut self.state);
        self.obey();
        received | (!self.state.backlog.is_empty() && self.send_backlog())
    }

    /// Carries out what the protocols have ordered. It follows every event, before the lane is let go.
    #[inline(always)]
    pub fn obey(&mut self) {
        if !self.state.orders.is_empty() {
            self.obey_all();
        }
    }

    #[inline(never)]
    fn obey_all(&mut self) {
        while let Some(order) = self.state.orders.pop_front() {
            match order {
                Order::Control(peer, header, words) => self.send_words(peer, header, &words),
                Order::Invalidate => self.transports.shm.validity().invalidate(),
                Order::Choose(receive, rts) => _ = self.choose(receive, rts),
                Order::Get(receive, rts) => _ = self.get(receive, rts),
                Order::Read(receive, rts) => _ = self.read(receive, rts),
            }
        }
    }

    fn path_to(&self, peer: Peer) -> Path {
        match self.transports.is_remote(peer) {
            _ if peer == self.me => Path::Own,
            true => Path::Fabric,
            false => Path::Shm { is_crowded: self.transports.shm.is_crowded(), swapped_payload: shm::MIGRATORY },
        }
    }

    fn choose(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes) = (record.peer?, record.outcome.status.bytes);
        if let Some(error) = record.channel.doom(Some(peer), record.envelope.tag) {
            record.outcome.error = Some(error);
            let doom = receiver::Event::Doom { is_sender_dead: self.transports.is_dead(peer) };
            self.state.on_rendezvous(receive, doom, &[]);
            return None;
        }
        let (are_both_contiguous, path) =
            (record.buffer.contiguous().is_some() && rts.address.is_some(), self.path_to(peer));
        let verdict = self.policy.rendezvous(Incoming {
            are_both_contiguous,
            bytes,
            path,
            can_get: if path == Path::Fabric { rts.key.is_some() } else { self.transports.shm.can_get(peer) },
            sends_under_way: self.state.records.unfinished.sends,
        });
        let is_get_faster = self.transports.shm.is_get_faster(peer, (verdict == Verdict::Timed).then_some(bytes));
        let protocol = match verdict {
            Verdict::By(protocol) => protocol,
            Verdict::Timed if is_get_faster => Protocol::Get,
            Verdict::Timed | Verdict::PipelineOrLateGet => {
                self.note_gettable(receive);
                Protocol::Pipeline
            }
        };
        self.state.on_rendezvous(receive, receiver::Event::Chosen(protocol), &[]);
        Some(())
    }

    fn get(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes, to) = (record.peer?, record.outcome.status.bytes, record.buffer.clone());
        let is_late = matches!(record.phase, Phase::Receive(Receiver::Pipelined { .. }));
        let (protocol, is_valid) = if peer == self.me {
            let copied = match self.state.records.get(rts.send) {
                Some(send) => to.transfer(0, &send.buffer, 0, bytes),
                None => Err(error!(Other, "the send of the message has failed")),
            };
            self.state.records[receive].note(copied);
            (Protocol::Local, true)
        } else {
            (Protocol::Get, self.transports.shm.get(peer, rts, &to, bytes))
        };
        if is_late {
            self.transports.shm.drain(peer, &mut self.state);
        }
        self.state.records.get(receive)?;
        self.state.on_rendezvous(receive, receiver::Event::Got { is_valid }, &[]);
        self.state.messages[protocol as usize] += u64::from(self.state.records[receive].is_finished);
        Some(())
    }

    fn is_unbegun(&mut self, receive: RequestId) -> bool {
        let phase = self.state.records.get(receive).map(|record| record.phase);
        matches!(phase, Some(Phase::Receive(Receiver::Pipelined { received: 0, .. })))
    }

    fn note_gettable(&mut self, receive: RequestId) {
        let mut gettable = std::mem::take(&mut self.gettable);
        if gettable.len() == gettable.capacity() {
            gettable.retain(|&earlier| self.is_unbegun(earlier));
            gettable.reserve(gettable.len());
        }
        gettable.push(receive);
        self.gettable = gettable;
    }

    /// For a process with nothing else to do: gets one message whose sender has not begun to send it, being busy outside
    /// the library. False if there is none.
    pub fn get_one_overdue(&mut self) -> bool {
        while let Some(receive) = self.gettable.pop() {
            if self.is_unbegun(receive) {
                self.state.on_rendezvous(receive, receiver::Event::Overdue, &[]);
                self.obey();
                return true;
            }
        }
        false
    }

    fn read(&mut self, receive: RequestId, rts: Rts) -> Option<()> {
        let record = self.state.records.get(receive)?;
        let (peer, bytes, token) = (record.peer?, record.outcome.status.bytes, Token::Receive(receive));
        let place = rts.address.zip(rts.key).map(|(start, key)| Place { start: start.get(), offset: 0, key });
        let has_begun = place.zip(record.buffer.contiguous()).is_some_and(|(place, start)| {
            // SAFETY: in this state, only the fabric's event or the peer's death ends the receive.
            unsafe { self.transports.transfer(peer, Direction::Read, start, bytes, place, token) }
        });
        if !has_begun {
            self.state.transferred(peer, token, false);
        }
        Some(())
    }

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
    fn try_send(&mut self, peer: Peer, header: Header, from: &Buffer) -> bool {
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

    fn send_words(&mut self, peer: Peer, header: Header, words: &[u64]) {
        let words: SmallVec<[u64; 4]> = words.iter().map(|word| word.to_le()).collect();
        self.send_bytes(peer, header, bytemuck::cast_slice(&words));
    }

    /// True if anything left.
    #[inline(never)]
    pub fn send_backlog(&mut self) -> bool {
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
        self.obey();
        has_emptied || self.packets_sent > sent
    }

    /// Sends as much as there is room for. True if that was all.
    fn send_queued(&mut self, peer: Peer, Queues { ordered, streams }: &mut Queues) -> Result<bool> {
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
            // On the fabric, a packet costs more than overlapping a plain copy gains.
            let overlaps = is_last && !(self.transports.is_remote(peer) && record.buffer.contiguous().is_some());
            let longest = if overlaps { piece_of(wanted) } else { wanted }.min(self.transports.max_payload(peer));
            let bytes =
                longest.min(wanted - sent).min(self.transports.shm.longest_migratory(peer, wanted).unwrap_or(longest));
            let header = Header::control(Kind::Data, 0, receive.0 as i64);
            if !self.transports.try_send(peer, header, &record.buffer, sent, bytes)? {
                return Ok(false);
            }
            self.packets_sent += 1;
            self.state.on_send(send, sender::Event::Sent(bytes));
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
