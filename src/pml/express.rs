//! The common case of a message, with no record and no queue: it is short, its peer is on this host, and nothing is
//! in its way. Whatever does not qualify is left untouched, for the general path.

use super::engine::{self, Engine, State};
use super::packet::{Envelope, Header, Kind};
use super::shm::{Inlet, Shm};
use super::{Channel, Peer, Rank, Service, Status, Tag, Transfer, wait, watch};
use crate::datatype::{Buffer, Datatype};
use crate::os::copy;
use std::rc::Rc;

/// The memory of a message.
pub trait Data {
    fn bytes(&self) -> usize;
    fn send(&self, shm: &mut Shm, peer: Peer, header: Header) -> bool;
    /// The payload is no longer than this.
    fn receive(&mut self, payload: &[u8]);
}

impl Data for &Buffer {
    #[inline(always)]
    fn bytes(&self) -> usize {
        Buffer::bytes(self)
    }

    #[inline(always)]
    fn send(&self, shm: &mut Shm, peer: Peer, header: Header) -> bool {
        Buffer::bytes(self) <= super::send::EAGER_LIMIT && shm.try_send_from(peer, header, self, 0, Buffer::bytes(self))
    }

    #[inline(always)]
    fn receive(&mut self, payload: &[u8]) {
        self.unpack(0, payload);
    }
}

/// Contiguous memory. It lives in registers, which a [`Buffer`] cannot.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Plain {
    pub start: *mut u8,
    pub bytes: usize,
}

impl Plain {
    /// # Safety
    /// The memory can be read, and written if it is received into, for as long as the result is used.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, bytes: usize) -> Plain {
        Plain { start, bytes }
    }
}

impl From<Plain> for Buffer {
    fn from(Plain { start, bytes }: Plain) -> Buffer {
        // SAFETY: the maker of the `Plain` vouched for the memory.
        unsafe { Buffer::from_raw(start, bytes, Datatype::byte()) }
    }
}

impl Data for Plain {
    #[inline(always)]
    fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    fn send(&self, shm: &mut Shm, peer: Peer, header: Header) -> bool {
        #[inline(never)]
        fn send_long(data: Plain, shm: &mut Shm, peer: Peer, header: Header) -> bool {
            (&Buffer::from(data)).send(shm, peer, header)
        }
        let start = self.start;
        if self.bytes >= super::LONG_PIECE {
            return self.bytes <= super::send::EAGER_LIMIT && send_long(*self, shm, peer, header);
        }
        // SAFETY: the packet is as long as this memory.
        shm.try_send(
            peer,
            header,
            self.bytes,
            #[inline(always)]
            move |out| unsafe { copy::short(start, out.as_mut_ptr(), out.len()) },
        )
    }

    #[inline(always)]
    fn receive(&mut self, payload: &[u8]) {
        // SAFETY: the payload is no longer than this memory.
        unsafe { copy::short(payload.as_ptr(), self.start, payload.len().min(self.bytes)) };
    }
}

/// True if the message has gone.
#[inline(always)]
pub fn send(channel: &Channel, to: Rank, tag: Tag, data: impl Data) -> bool {
    let peer = channel.peers().peer(to);
    let header = Header { kind: Kind::Eager, envelope: Envelope::from_here(channel, tag) };
    engine::with(
        #[inline(always)]
        |Engine { wires, state, .. }| {
            let is_clear =
                state.outboxes.is_empty() && state.throttle.is_open() && state.failures.are_none() && watch::is_off();
            let sent = is_clear && data.send(&mut wires.shm, peer, header);
            wires.packets_sent += u64::from(sent);
            sent
        },
    )
}

/// Whether a new receive can only join the queue: no message waits for one, and nothing has failed.
#[inline(always)]
pub fn can_post() -> bool {
    engine::with(|Engine { state, .. }| state.unexpected.is_empty() && state.failures.are_none() && watch::is_off())
}

/// Starts a receive, where [`can_post`] holds.
#[inline(always)]
pub fn post(channel: &Rc<Channel>, from: Rank, tag: Tag, buffer: impl FnOnce() -> Buffer) -> Transfer {
    let (peer, pattern) = (channel.peers().peer(from), Envelope::pattern(channel, Some(from), tag));
    engine::with(
        #[inline(always)]
        |engine| engine.state.post(channel, pattern, Some(peer), buffer),
    )
}

/// Takes the message straight from its ring, if it is the next packet there and comes within microseconds. It prefetches
/// for what a program is likely to do next: answer, if it has sent to that rank since its last receive, or else receive.
#[inline(always)]
pub fn receive(channel: &Channel, from: Rank, tag: Tag, data: impl Data) -> Option<Status> {
    let (peer, pattern) = (channel.peers().peer(from), Envelope::pattern(channel, Some(from), tag));
    engine::with(
        #[inline(always)]
        |Engine { wires, state, .. }| {
            if !(state.ledger.is_idle() && state.unexpected.is_empty() && state.failures.are_none() && watch::is_off())
            {
                return None;
            }
            let (inlet, back) = wires.shm.both_ways(peer)?;
            let answer = inlet.line_of_likely_answer(back.filter(|_| tag.is_user()));
            if tag.is_user() && wait::has_own_core() && answer.is_none() && inlet.is_ready() {
                inlet.read_ahead();
            }
            if !wait::spin_until(
                #[inline(always)]
                || inlet.is_ready(),
            ) {
                return None;
            }
            let status = take(inlet, pattern, data).inspect(|_| state.packets_received += 1);
            // The line of an answer then crosses over while the program gets to its send. Any sooner, and the peer's
            // polling would take it back first.
            answer.inspect(|&line| copy::prepare_to_write(line));
            status
        },
    )
}

/// Takes a message that is already in its ring, where [`can_post`] holds. Earlier receives get theirs first.
#[inline(always)]
pub fn receive_arrived(channel: &Channel, from: Rank, tag: Tag, data: impl Data) -> Option<Status> {
    let (peer, pattern) = (channel.peers().peer(from), Envelope::pattern(channel, Some(from), tag));
    engine::with(
        #[inline(always)]
        |Engine { wires, state, .. }| {
            let inlet = wires.shm.inlet_with_packet(peer)?;
            if !state.posted.is_empty() && !serve_posted(inlet, peer, state) {
                return None;
            }
            take(inlet, pattern, data).inspect(|_| state.packets_received += 1)
        },
    )
}

/// Delivers whole messages for as long as they go to the oldest receive. True if none is left, but a packet is.
#[inline(never)]
fn serve_posted(inlet: &mut Inlet, peer: Peer, state: &mut State) -> bool {
    while inlet.is_ready() {
        if state.posted.is_empty() {
            return true;
        }
        let deliver = |header: Header, payload: &[u8]| {
            let is_awaited = header.kind == Kind::Eager && state.posted.oldest_takes(&header.envelope);
            is_awaited.then(|| state.deliver(peer, header, payload))
        };
        if inlet.offer(deliver).is_none() {
            break;
        }
    }
    false
}

/// Consumes the ready packet, if it is a whole message that matches and fits.
#[inline(always)]
fn take(inlet: &mut Inlet, pattern: Envelope, mut data: impl Data) -> Option<Status> {
    inlet.offer(
        #[inline(always)]
        |Header { kind, envelope }, payload| {
            if kind != Kind::Eager || !pattern.matches(&envelope) || payload.len() > data.bytes() {
                return None;
            }
            data.receive(payload);
            Some(envelope.status(payload.len()))
        },
    )
}

/// Like [`super::post`]. True if the message has gone.
#[inline(always)]
pub fn post_active(to: Peer, service: Service, message: &[u8]) -> bool {
    let header = Header::control(Kind::Active, service as u32, message.len() as i64);
    let data = Plain { start: message.as_ptr().cast_mut(), bytes: message.len() };
    engine::with(
        #[inline(always)]
        |Engine { wires, state, .. }| {
            let sent = state.outboxes.is_empty() && state.failures.are_none() && data.send(&mut wires.shm, to, header);
            wires.packets_sent += u64::from(sent);
            sent
        },
    )
}

/// Shows `read` an active message in its ring, if it is the next packet there and comes within microseconds. If that
/// gives a value, the service's handler never sees the message.
#[inline(always)]
pub fn intercept<T>(from: Peer, service: Service, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    engine::with(
        #[inline(always)]
        |Engine { wires, state, .. }| {
            let is_clear = state.ledger.is_idle() && state.mail.is_empty() && state.failures.are_none();
            let inlet = wires.shm.inlet(from).filter(|_| is_clear)?;
            if !wait::spin_until(
                #[inline(always)]
                || inlet.is_ready(),
            ) {
                return None;
            }
            inlet.offer(
                #[inline(always)]
                |header, payload| {
                    if header != Header::control(Kind::Active, service as u32, payload.len() as i64) {
                        return None;
                    }
                    read(payload).inspect(|_| state.packets_received += 1)
                },
            )
        },
    )
}
