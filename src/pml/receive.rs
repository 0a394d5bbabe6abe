//! Posting receives and probing, and matching them with the messages that arrive.

use super::engine::{self, Engine, State};
use super::ledger::{Id, Outcome, Phase};
use super::matching::Keyed;
use super::packet::{Envelope, Header, Help, Kind, Offer, read_words};
use super::stash::Payload;
use super::watch::Label;
use super::{Channel, Peer, Rank, Status, Tag, Transfer, express, task};
use crate::datatype::Buffer;
use crate::error;
use crate::error::{Error, Result};
use crate::os::copy;
use std::rc::Rc;

/// How far a step of progress reads in the rings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    All,
    /// It may stop after a whole message if no receive is left waiting. For a caller that steps on until it is content.
    Awaited,
}

/// A message that came before its receive.
pub struct Arrival {
    pub peer: Peer,
    pub body: Body,
    label: Option<Box<Label>>,
}

pub enum Body {
    Whole(Payload),
    Offered(Box<Offer>),
}

fn offer_key(from: Peer, send: u64) -> u128 {
    u128::from(from.0) << 64 | u128::from(send)
}

impl Keyed for Arrival {
    fn key(&self) -> Option<u128> {
        if let Body::Offered(offer) = &self.body { Some(offer_key(self.peer, offer.send)) } else { None }
    }
}

impl Keyed for Id {
    fn key(&self) -> Option<u128> {
        Some(self.0.into())
    }
}

impl Arrival {
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Whole(bytes) => bytes.len(),
            Body::Offered(offer) => offer.bytes,
        }
    }
}

/// A message that a matched probe has taken out of the queue.
pub struct Message {
    channel: Rc<Channel>,
    envelope: Envelope,
    arrival: Arrival,
}

/// What a receive into `buffer` will report of a message this long.
#[inline(always)]
fn outcome_of(envelope: &Envelope, bytes: usize, buffer: &Buffer) -> Outcome {
    let error = (bytes > buffer.bytes()).then(|| truncated(envelope, bytes, buffer));
    Outcome { status: envelope.status(bytes.min(buffer.bytes())), error }
}

#[cold]
fn truncated(envelope: &Envelope, bytes: usize, buffer: &Buffer) -> Error {
    let (source, tag, room, count, datatype) =
        (envelope.source, envelope.tag, buffer.bytes(), buffer.count(), buffer.datatype());
    error!(
        Truncate,
        "{bytes} bytes arrived from rank {source} with {tag}, but the buffer holds {room} ({count} x {datatype})"
    )
}

#[inline(always)]
fn unpack(envelope: &Envelope, payload: &[u8], buffer: &Buffer) -> Outcome {
    let outcome = outcome_of(envelope, payload.len(), buffer);
    buffer.unpack(0, &payload[..outcome.status.bytes]);
    outcome
}

/// Receives, and returns once the message is in the buffer.
#[inline(always)]
pub fn recv(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: &Buffer) -> Outcome {
    if let Some(status) = from.and_then(
        #[inline(always)]
        |from| express::receive(channel, from, tag, buffer),
    ) {
        return status.into();
    }
    irecv(channel, from, tag, buffer).wait()
}

/// Starts a receive. `None` stands for any source.
pub fn irecv(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag, buffer: &Buffer) -> Transfer {
    let (peer, pattern) = (from.map(|rank| channel.peers().peer(rank)), Envelope::pattern(channel, from, tag));
    engine::with(
        #[inline(always)]
        |engine| {
            if !engine.state.unexpected.is_empty()
                && !channel.is_revoked()
                && let Some((envelope, arrival)) = engine.state.take_unexpected(&pattern)
            {
                return engine.receive(channel, envelope, arrival, buffer);
            }
            if let Some(error) = engine.state.failures.dooming(channel, peer, tag) {
                return Transfer::finished(error);
            }
            engine.state.post(channel, pattern, peer, || buffer.clone())
        },
    )
}

/// The message that a receive would get now, if it has arrived. Makes no progress.
pub fn probe(channel: &Channel, from: Option<Rank>, tag: Tag) -> Result<Option<Status>> {
    engine::with(|Engine { state, .. }| {
        let place = state.unexpected.find(&Envelope::pattern(channel, from, tag)).filter(|_| !channel.is_revoked());
        if let Some((envelope, arrival)) = place.map(|place| state.unexpected.get(place)) {
            return Ok(Some(envelope.status(arrival.bytes())));
        }
        let doom = state.failures.dooming(channel, from.map(|rank| channel.peers().peer(rank)), tag);
        let stall = || from.is_none().then(|| state.failures.stalling(channel, error::Class::ProcFailed))?;
        doom.or_else(stall).map_or(Ok(None), Err)
    })
}

/// Like [`probe`], but no other receive can get the message.
pub fn claim(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag) -> Result<Option<Message>> {
    let taken = probe(channel, from, tag)?
        .and_then(|_| engine::with(|e| e.state.take_unexpected(&Envelope::pattern(channel, from, tag))));
    Ok(taken.map(|(envelope, arrival)| Message { channel: channel.clone(), envelope, arrival }))
}

impl Message {
    pub fn status(&self) -> Status {
        self.envelope.status(self.arrival.bytes())
    }

    pub fn receive(self, buffer: &Buffer) -> Transfer {
        engine::with(|engine| engine.receive(&self.channel, self.envelope, self.arrival, buffer))
    }
}

/// Receives a message of unknown length.
pub async fn recv_bytes(channel: &Rc<Channel>, from: Option<Rank>, tag: Tag) -> Result<(Status, Vec<u8>)> {
    let message = task::poll_until(|| claim(channel, from, tag).transpose()).await?;
    let buffer = Buffer::scratch(message.status().bytes, &crate::datatype::Datatype::byte())?;
    Ok((message.receive(&buffer).await?, buffer.to_bytes()))
}

impl Engine {
    fn receive(&mut self, channel: &Rc<Channel>, envelope: Envelope, arrival: Arrival, buffer: &Buffer) -> Transfer {
        arrival.label.inspect(|label| label.show(channel, buffer));
        match arrival.body {
            Body::Whole(payload) => {
                let outcome = unpack(&envelope, &payload, buffer);
                self.state.stash.give_back(payload);
                Transfer::finished(outcome)
            }
            Body::Offered(offer) => {
                let receive = self.state.ledger.open(Phase::Posted, channel, envelope, None, || buffer.clone());
                self.state.match_offer(receive, arrival.peer, envelope, *offer);
                self.accept_matched();
                Transfer::pending(receive)
            }
        }
    }
}

impl State {
    #[inline(always)]
    pub fn post(
        &mut self, channel: &Rc<Channel>, pattern: Envelope, peer: Option<Peer>, buffer: impl FnOnce() -> Buffer,
    ) -> Transfer {
        let receive = self.ledger.open(Phase::Posted, channel, pattern, peer, buffer);
        self.posted.push(pattern, receive);
        Transfer::pending(receive)
    }

    /// [`State::deliver`], which also tells whether more is wanted.
    #[inline(always)]
    pub fn deliverer(&mut self, reach: Reach) -> impl FnMut(Peer, Header, &[u8]) -> bool {
        #[inline(always)]
        move |peer, header, payload| {
            self.deliver(peer, header, payload);
            reach == Reach::All || header.kind != Kind::Eager || !self.posted.is_empty()
        }
    }

    /// Acts on a packet. One that is malformed, or is about a transfer that has ended, is dropped.
    #[inline(always)]
    pub fn deliver(&mut self, peer: Peer, header: Header, payload: &[u8]) {
        self.packets_received += 1;
        if header.kind != Kind::Eager {
            self.deliver_control(peer, header, payload);
            return;
        }
        let label = self.labels.take(peer, &header.envelope);
        if let Some(receive) = self.posted.take(&header.envelope) {
            let record = &mut self.ledger[receive];
            label.inspect(|label| label.show(&record.channel, &record.buffer));
            match record.buffer.contiguous().filter(|_| payload.len() <= record.buffer.bytes()) {
                Some(start) => {
                    // SAFETY: the payload fits the buffer.
                    unsafe { copy::short(payload.as_ptr(), start, payload.len()) };
                    record.outcome.status = header.envelope.status(payload.len());
                }
                None => record.outcome = unpack(&header.envelope, payload, &record.buffer),
            }
            self.ledger.finish(receive);
        } else {
            let is_too_much = self.throttle.hold(peer, payload.len(), &mut self.outboxes);
            let body = Body::Whole(self.stash.store(payload));
            self.unexpected.push(header.envelope, Arrival { peer, body, label });
            if is_too_much || self.throttle.held() > self.marks.arrival {
                self.sweep_on_arrival();
            }
        }
    }

    #[inline(never)]
    fn deliver_control(&mut self, peer: Peer, Header { kind, envelope }: Header, payload: &[u8]) -> Option<()> {
        let named_send = || read_words(payload).map(|[send]| Id(send));
        match kind {
            Kind::Eager => unreachable!("the caller handles whole messages"),
            Kind::Offer => {
                let offer = Offer::from_words(read_words(payload)?);
                let label = self.labels.take(peer, &envelope);
                match self.posted.take(&envelope) {
                    Some(receive) => {
                        label.inspect(|label| label.show(&self.ledger[receive].channel, &self.ledger[receive].buffer));
                        self.match_offer(receive, peer, envelope, offer);
                        self.expect_head(peer, receive);
                    }
                    None => {
                        self.unexpected.push(envelope, Arrival { peer, body: Body::Offered(Box::new(offer)), label })
                    }
                }
            }
            Kind::Accept => self.on_accept(peer, read_words(payload)?, envelope.tag.0 != 0),
            Kind::Head => self.on_head(peer, Id(envelope.tag.0 as u64), payload)?,
            Kind::Data => self.on_data(peer, Id(envelope.tag.0 as u64), payload),
            Kind::Taken => self.on_taken(peer, named_send()?),
            Kind::Withdraw => {
                let Id(send) = named_send()?;
                self.unexpected.remove_keyed(offer_key(peer, send))?;
                self.outboxes.push_control(peer, Header::control(Kind::Withdrawn, 0, 0), &[send]);
            }
            Kind::Withdrawn => self.on_withdrawn(peer, named_send()?),
            Kind::Active => self.mail.collect(peer, envelope.source, envelope.tag.0 as usize, payload),
            Kind::Help => self.calls_for_help.push((peer, Help::from_words(read_words(payload)?))),
            Kind::Label => self.labels.keep(peer, envelope, payload),
            Kind::Throttle => self.throttle.set_held_back(peer, envelope.tag.0 != 0),
        }
        Some(())
    }

    #[inline]
    fn take_unexpected(&mut self, pattern: &Envelope) -> Option<(Envelope, Arrival)> {
        let place = self.unexpected.find(pattern)?;
        let taken = self.unexpected.remove(place);
        if let Body::Whole(payload) = &taken.1.body {
            self.throttle.release(payload.len(), &mut self.outboxes);
        }
        Some(taken)
    }

    fn match_offer(&mut self, receive: Id, peer: Peer, envelope: Envelope, offer: Offer) {
        let record = &mut self.ledger[receive];
        record.outcome = outcome_of(&envelope, offer.bytes, &record.buffer);
        (record.phase, record.peer, record.envelope) = (Phase::Receiving { offer, received: 0 }, Some(peer), envelope);
        self.matched.push(receive);
    }
}
