//! Matching, and the effect of each packet on a lane's requests. It does no I/O: what must be sent or copied next is
//! left as [`Order`]s, since a transport is borrowed while it delivers.

use super::backlog::Backlog;
use super::bounce::{BounceBuffers, Payload};
use super::bundle;
use super::device::{Answer, Blocks, Offer, Staging};
use super::flow_control::FlowControl;
use super::labels::{Label, Labels};
use super::mail::Mail;
use super::records::{Phase, Record, Records};
use crate::datatype::Buffer;
use crate::error;
use crate::error::Error;
use crate::pml::ids::{Context, Peer, RequestId, Status, Tag};
use crate::pml::matching::{Keyed, Place, Posted, Unexpected};
use crate::pml::packet::{Cts, Delivery, Envelope, Header, Kind, Rts, Sink, Token, read_words};
use crate::pml::protocol::select::Protocol;
use crate::pml::protocol::{receiver, sender};
use crate::pml::transport::fabric::Exposure;
use crate::pml::transport::shm;
use crate::pml::wake;
use crate::runtime::settings;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::task::Waker;

/// What an unreceived message takes beside its payload.
const OVERHEAD: usize = size_of::<(Envelope, Arrival)>();

/// A message that came before its receive.
pub struct Arrival {
    pub peer: Peer,
    pub body: Body,
    pub label: Option<Box<Label>>,
}

pub enum Body {
    Eager(Payload),
    /// With the payload, if that came too.
    Rts(Rts, Option<Box<[u8]>>),
}

impl Arrival {
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Eager(bytes) => bytes.len(),
            Body::Rts(rts, _) => rts.bytes,
        }
    }

    /// What it counts for in flow control.
    #[inline(always)]
    fn held(&self) -> usize {
        match &self.body {
            Body::Eager(payload) => OVERHEAD + payload.len(),
            Body::Rts(_, payload) => payload.as_ref().map_or(0, |payload| payload.len()),
        }
    }
}

fn key_of_rts(from: Peer, send: RequestId) -> u128 {
    u128::from(from.0) << 64 | u128::from(send.0)
}

impl Keyed for Arrival {
    fn key(&self) -> Option<u128> {
        if let Body::Rts(rts, _) = &self.body { Some(key_of_rts(self.peer, rts.send)) } else { None }
    }
}

impl Keyed for RequestId {
    fn key(&self) -> Option<u128> {
        Some(self.0.into())
    }
}

/// An action of a protocol that needs a transport.
pub enum Order {
    Control(Peer, Header, SmallVec<[u64; 4]>),
    Choose(RequestId, Rts),
    Get(RequestId, Rts),
    Read(RequestId, Rts),
    Invalidate,
}

#[derive(Default)]
pub struct State {
    pub records: Records,
    pub posted: Posted<RequestId>,
    pub unexpected: Unexpected<Arrival>,
    pub orders: VecDeque<Order>,
    pub backlog: Backlog,
    pub flow_control: FlowControl,
    pub bounce_buffers: BounceBuffers,
    /// The patterns of probes whose threads are asleep.
    pub probers: Vec<(Envelope, Waker)>,
    pub labels: Labels,
    pub mail: Mail,
    pub unreachable: Vec<(Peer, Error)>,
    /// The sends whose receivers may read by a key. Each says whether its receiver has been asked not to.
    pub exposed: FxHashMap<RequestId, (Exposure, bool)>,
    /// Those that have ended so.
    pub direct_sends: u64,
    pub blocks: Blocks,
    pub packets_received: u64,
    /// Messages received, by protocol.
    pub messages: [u64; Protocol::COUNT],
}

/// Notes what a receive will report of a message this long. Gives how much of that fits its buffer.
#[inline(always)]
fn note_message(record: &mut Record, envelope: Envelope, bytes: usize) -> usize {
    let fitting = bytes.min(record.buffer.bytes());
    record.outcome.status = envelope.status(fitting);
    if fitting < bytes {
        record.outcome.error = Some(truncated(envelope.source, envelope.tag, bytes, &record.buffer));
    }
    fitting
}

#[cold]
fn truncated(source: u32, tag: Tag, bytes: usize, buffer: &Buffer) -> Error {
    let (room, count, datatype) = (buffer.bytes(), buffer.count(), buffer.datatype());
    error!(
        Truncate,
        "{bytes} bytes arrived from rank {source} with {tag}, but the buffer holds {room} ({count} x {datatype})"
    )
}

#[cold]
fn unreadable(source: u32) -> Error {
    error!(Truncate, "rank {source} could not read its buffer on the device")
}

impl Sink for State {
    /// A packet that is malformed, or is about a request that has ended, is dropped.
    #[inline(always)]
    fn deliver(&mut self, peer: Peer, header: Header, payload: &[u8], may_decline: bool) -> Delivery {
        let mut delivery = Delivery::Taken;
        if header.kind != Kind::Eager {
            self.deliver_control(peer, header, payload);
        } else if let Some(receive) = self.posted.take(&header.envelope) {
            if !self.labels.is_empty() {
                let label = self.labels.take(peer, header.envelope);
                self.show(receive, label);
            }
            self.match_eager(receive, header.envelope, payload);
            delivery = Delivery::Matched;
        } else if may_decline {
            return Delivery::Declined;
        } else {
            self.keep_eager(peer, header.envelope, payload);
        }
        self.packets_received += 1;
        delivery
    }

    fn transferred(&mut self, peer: Peer, token: Token, has_succeeded: bool) {
        match token {
            Token::Receive(receive) if self.records.get(receive).is_some() => {
                self.messages[Protocol::Direct as usize] += u64::from(has_succeeded);
                self.on_rendezvous(receive, receiver::Event::Read { has_succeeded }, &[]);
            }
            Token::Receive(_) => {}
            Token::Service { service, id } => {
                let report = [id, has_succeeded.into()].map(u64::to_le_bytes);
                self.mail.collect_whole(peer, service, report.as_flattened().into());
            }
        }
    }

    fn unreachable(&mut self, peer: Peer, cause: Error) {
        self.unreachable.push((peer, cause));
        wake::request_service();
    }
}

impl State {
    #[inline(never)]
    fn deliver_control(&mut self, peer: Peer, Header { kind, envelope }: Header, payload: &[u8]) -> Option<()> {
        let named = || read_words(payload).map(|[id]| RequestId(id));
        let (send, event) = match kind {
            Kind::Cts => {
                let cts = Cts::from_words(read_words(payload)?);
                if envelope.tag.0 != 0 {
                    *self.records.get(cts.send)?.staging().0 = Staging::Blocks;
                }
                (cts.send, sender::Event::Cts(cts))
            }
            Kind::Block => {
                return Offer::parse(payload).map(|it| self.on_block(peer, RequestId(envelope.tag.0 as u64), it));
            }
            Kind::BlockRead => {
                let answer = Answer::from_tag(envelope.tag.0)?;
                let (send, bytes) = self.blocks.take_back(peer, answer == Answer::Unmappable)?;
                if answer != Answer::Taken {
                    return self.records.get(send).map(|record| *record.staging().0 = Staging::NotBegun);
                }
                (send, sender::Event::Sent(bytes))
            }
            Kind::Failed => {
                let receive = RequestId(envelope.tag.0 as u64);
                let record = self.records.get(receive).filter(|record| record.peer == Some(peer))?;
                record.note(Err(unreadable(record.envelope.source)));
                self.on_rendezvous(receive, receiver::Event::Doom { is_sender_dead: false }, &[]);
                return None;
            }
            Kind::Bundle => {
                for (header, payload) in bundle::messages(payload).filter(|(header, _)| header.kind == Kind::Eager) {
                    self.deliver(peer, header, payload, false);
                    self.packets_received -= 1;
                }
                return None;
            }
            Kind::Fin => (named()?, sender::Event::Fin),
            Kind::Cancelled => (named()?, sender::Event::Cancelled),
            Kind::Rts => {
                let (rts, carried) = Rts::parse(payload)?;
                self.on_rts(peer, envelope, rts, carried.map(Box::from));
                return None;
            }
            Kind::Conceal => {
                let send = named()?;
                if let Body::Rts(rts, _) = &mut self.unexpected.get_keyed(key_of_rts(peer, send))?.body {
                    rts.key = None;
                    self.tell(peer, Kind::Concealed, send);
                }
                return None;
            }
            Kind::Concealed => return self.exposed.remove(&named()?).map(drop),
            Kind::Data => {
                let receive = RequestId(envelope.tag.0 as u64);
                let is_ours = self.records.get(receive)?.peer == Some(peer);
                return is_ours.then(|| self.on_rendezvous(receive, receiver::Event::Data(payload.len()), payload));
            }
            Kind::Cancel => {
                let send = named()?;
                let forgotten = self.unexpected.remove_keyed(key_of_rts(peer, send))?;
                self.release(forgotten.held());
                self.tell(peer, Kind::Cancelled, send);
                return None;
            }
            Kind::Active | Kind::Label | Kind::Throttle | Kind::Eager => {
                match kind {
                    Kind::Active => self.mail.collect(peer, envelope.source as usize, envelope.tag.0 as usize, payload),
                    Kind::Label => self.labels.keep(peer, envelope, payload),
                    _ => self.flow_control.set_throttled_by(peer, envelope.tag.0 != 0),
                }
                return None;
            }
        };
        (self.records.get(send)?.peer == Some(peer)).then(|| self.on_send(send, event))
    }

    /// The sender hears in any case, as it keeps the block until then.
    fn on_block(&mut self, peer: Peer, receive: RequestId, offer: Offer) {
        let record = self.records.get(receive).filter(|record| record.peer == Some(peer));
        let answer = record.map_or(Answer::Declined, |record| match record.phase {
            Phase::Receive(receiver::Receiver::Pipelined { received, .. }) => {
                offer.take(&record.buffer, received..record.outcome.status.bytes)
            }
            _ => Answer::Declined,
        });
        self.orders.push_back(Order::Control(
            peer,
            Header::control(Kind::BlockRead, 0, answer as i64),
            SmallVec::new(),
        ));
        if answer == Answer::Taken {
            self.blocks.bytes_received += offer.bytes as u64;
            self.on_rendezvous(receive, receiver::Event::Data(offer.bytes), &[]);
        }
    }

    fn on_rts(&mut self, peer: Peer, envelope: Envelope, rts: Rts, payload: Option<Box<[u8]>>) {
        let arrival = Arrival { peer, body: Body::Rts(rts, payload), label: self.labels.take(peer, envelope) };
        match self.posted.take(&envelope) {
            Some(receive) => self.match_arrival(receive, envelope, arrival),
            None => {
                if arrival.held() > 0 && self.flow_control.hold(peer, arrival.held()) {
                    self.throttle(peer, true);
                }
                self.unexpected.push(envelope, arrival);
                self.wake_probers(envelope);
            }
        }
    }

    /// For a receive that is not, or no longer, in the queue.
    #[inline(always)]
    pub fn match_arrival(&mut self, receive: RequestId, envelope: Envelope, Arrival { peer, body, label }: Arrival) {
        self.show(receive, label);
        match body {
            Body::Eager(payload) => {
                self.match_eager(receive, envelope, &payload);
                self.bounce_buffers.give_back(payload);
            }
            Body::Rts(rts, payload) => {
                let record = &mut self.records[receive];
                let fitting = note_message(record, envelope, rts.bytes);
                (record.peer, record.envelope) = (Some(peer), envelope);
                if rts.address == Some(Rts::UNREADABLE) && rts.bytes == 0 {
                    record.note(Err(unreadable(envelope.source)));
                }
                let Some(payload) = payload else { return self.on_rendezvous(receive, receiver::Event::Rts(rts), &[]) };
                record.note(record.buffer.store(0, &payload[..fitting]));
                self.messages[Protocol::Eager as usize] += 1;
                self.on_rendezvous(receive, receiver::Event::Carried(rts), &[]);
            }
        }
    }

    #[inline(always)]
    fn match_eager(&mut self, receive: RequestId, envelope: Envelope, payload: &[u8]) {
        let record = &mut self.records[receive];
        let fitting = note_message(record, envelope, payload.len());
        record.note(record.buffer.store(0, &payload[..fitting]));
        self.messages[Protocol::Eager as usize] += 1;
        self.on_receive(receive, receiver::Event::Eager, &[]);
    }

    #[inline(always)]
    fn show(&self, receive: RequestId, label: Option<Box<Label>>) {
        label.inspect(|label| label.show(&self.records[receive].channel, &self.records[receive].buffer));
    }

    /// For a receive that has not joined the queue.
    #[cold]
    pub fn fail_unstarted(&mut self, receive: RequestId, error: Error) {
        let record = &mut self.records[receive];
        (record.phase, record.outcome.error) = (Phase::Receive(receiver::Receiver::Done), Some(error));
        self.records.finish(receive);
    }

    #[inline(never)]
    fn keep_eager(&mut self, peer: Peer, envelope: Envelope, payload: &[u8]) {
        if self.flow_control.hold(peer, OVERHEAD + payload.len()) {
            self.throttle(peer, true);
        }
        let label = self.labels.take(peer, envelope);
        self.unexpected.push(envelope, Arrival { peer, body: Body::Eager(Payload::new()), label });
        if let Some(Arrival { body: Body::Eager(place), .. }) = self.unexpected.newest() {
            self.bounce_buffers.store(payload, place, self.flow_control.held());
        }
        self.wake_probers(envelope);
    }

    #[inline(always)]
    fn wake_probers(&mut self, envelope: Envelope) {
        if !self.probers.is_empty() {
            self.probers.extract_if(.., |(pattern, _)| pattern.matches(&envelope)).for_each(|(_, waker)| waker.wake());
        }
    }

    #[inline(always)]
    pub fn take_unexpected(&mut self, place: Place) -> (Envelope, Arrival) {
        let taken = self.unexpected.remove(place);
        self.release(taken.1.held());
        taken
    }

    /// Drops the eager messages that nobody can receive any more. An RTS stays until its sender cancels it.
    pub fn drop_messages(&mut self, is_lost: impl Fn(Context) -> bool) {
        let mut dropped = 0;
        self.unexpected.retain(|envelope, arrival| match &arrival.body {
            Body::Eager(payload) if is_lost(envelope.context) => {
                dropped += OVERHEAD + payload.len();
                false
            }
            _ => true,
        });
        self.release(dropped);
    }

    #[inline(always)]
    fn release(&mut self, bytes: usize) {
        if let Some(peers) = self.flow_control.release(bytes) {
            peers.into_iter().for_each(|peer| self.throttle(peer, false));
        }
    }

    #[cold]
    fn throttle(&mut self, peer: Peer, is_on: bool) {
        self.orders.push_back(Order::Control(peer, Header::control(Kind::Throttle, 0, is_on.into()), SmallVec::new()));
    }

    pub fn tell(&mut self, peer: Peer, kind: Kind, RequestId(send): RequestId) {
        self.orders.push_back(Order::Control(peer, Header::control(kind, 0, 0), SmallVec::from_slice(&[send])));
    }

    fn clear_to_send(&mut self, receive: RequestId, rts: Rts) {
        let record = &self.records[receive];
        let cts = Cts { send: rts.send, receive, wanted: record.outcome.status.bytes };
        let peer = record.peer.expect("a matched receive has a peer");
        let takes_blocks = record.buffer.is_on_device() && settings::get().gpu_ipc;
        self.orders.push_back(Order::Control(
            peer,
            Header::control(Kind::Cts, 0, takes_blocks.into()),
            SmallVec::from_slice(&cts.to_words()),
        ));
    }

    /// Steps the protocol of an open send.
    pub fn on_send(&mut self, send: RequestId, event: sender::Event) {
        use sender::Action::*;
        let record = &mut self.records[send];
        let (Phase::Send(sender), Some(peer)) = (&mut record.phase, record.peer) else { return };
        let action = sender.on(event, record.buffer.bytes());
        if !self.exposed.is_empty() && !matches!(action, None | SendCancel) && self.exposed.remove(&send).is_some() {
            self.direct_sends += u64::from(matches!(event, sender::Event::Fin));
        }
        match action {
            None => {}
            Stream => self.backlog.to(peer).streams.push_back(send),
            SendCancel => self.tell(peer, Kind::Cancel, send),
            Complete => {
                shm::before_reuse();
                self.records.finish(send);
            }
            CompleteCancelled => {
                record.outcome.status = Status::CANCELLED;
                self.records.finish(send);
            }
            GiveUp { sends_cancel } => {
                self.orders.push_back(Order::Invalidate);
                if sends_cancel {
                    self.tell(peer, Kind::Cancel, send);
                }
                self.records.finish(send);
            }
        }
    }

    /// [`State::on_receive`], compiled once.
    #[inline(never)]
    pub fn on_rendezvous(&mut self, receive: RequestId, event: receiver::Event, piece: &[u8]) {
        self.on_receive(receive, event, piece);
    }

    /// Steps the protocol of an open receive. `piece` goes with a data event.
    #[inline(always)]
    fn on_receive(&mut self, receive: RequestId, event: receiver::Event, piece: &[u8]) {
        use receiver::Action::*;
        let record = &mut self.records[receive];
        let Phase::Receive(receiver) = &mut record.phase else { return };
        match receiver.on(event, record.outcome.status.bytes) {
            None => {}
            Choose(rts) => self.orders.push_back(Order::Choose(receive, rts)),
            Get(rts) => self.orders.push_back(Order::Get(receive, rts)),
            Read(rts) => self.orders.push_back(Order::Read(receive, rts)),
            SendCts(rts) => self.clear_to_send(receive, rts),
            Store { offset, is_last } => {
                if !record.buffer.is_on_device() {
                    shm::unpack_long(piece, &record.buffer, offset);
                } else if !piece.is_empty() {
                    let rest = offset..record.outcome.status.bytes;
                    let (staging, buffer) = record.staging();
                    let stored = staging.store(buffer, rest, piece);
                    record.note(stored);
                }
                if is_last {
                    self.messages[Protocol::Pipeline as usize] += 1;
                    self.records.finish(receive);
                }
            }
            Complete => self.records.finish(receive),
            CompleteWithFin(rts) => {
                let peer = record.peer.expect("a matched receive has a peer");
                self.tell(peer, Kind::Fin, rts.send);
                self.records.finish(receive);
            }
            Withdraw { is_cancelled } => {
                record.outcome.status.cancelled = is_cancelled;
                self.posted.remove_keyed(receive.0.into());
                self.records.finish(receive);
            }
        }
    }
}
