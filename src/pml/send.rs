//! Sending. A short message goes at once; a long or synchronous one is offered, and goes when it is accepted.

use super::engine::{self, Engine, State};
use super::ledger::{Id, Phase};
use super::outbox::Outgoing;
use super::packet::{Envelope, Header, Kind, Offer};
use super::{Channel, Mode, Peer, Rank, Status, Tag, Transfer, express, shm, wait};
use crate::datatype::Buffer;
use crate::error::Result;
use crate::runtime::settings::{self, Choice};
use std::num::NonZero;
use std::rc::Rc;

/// Above this, a handshake costs less than is gained by the two sides copying at the same time.
pub const EAGER_LIMIT: usize = 16 << 10;
/// With up to this many receives under way, a rank is taken to be swapping messages, so both sides copy anyway. With
/// more, all that it sent before it received would outgrow the cache.
const FEW_RECEIVES: usize = 8;

/// Sends, and returns once the buffer may be reused.
#[inline(always)]
pub fn send(channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode) -> Result<()> {
    if mode == Mode::Standard && express::send(channel, to, tag, buffer) {
        return Ok(());
    }
    start_send(channel, to, tag, buffer, mode).wait().into_result().map(drop)
}

/// Starts a send.
#[inline(always)]
pub fn isend(channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode) -> Transfer {
    if mode == Mode::Standard && express::send(channel, to, tag, buffer) {
        return Transfer::finished(Status::EMPTY);
    }
    start_send(channel, to, tag, buffer, mode)
}

#[inline(never)]
fn start_send(channel: &Rc<Channel>, to: Rank, tag: Tag, buffer: &Buffer, mode: Mode) -> Transfer {
    let (peer, bytes, envelope) = (channel.peers().peer(to), buffer.bytes(), Envelope::from_here(channel, tag));
    engine::with(|engine| {
        if let Some(error) = engine.state.failures.dooming(channel, Some(peer), tag) {
            return Transfer::finished(error);
        }
        engine.announce(peer, envelope, buffer);
        if mode == Mode::Synchronous || bytes > engine.eager_limit(peer) || engine.state.throttle.holds_back(peer) {
            let send = engine.state.ledger.open(Phase::Offered, channel, envelope, Some(peer), || buffer.clone());
            let address = buffer.contiguous().and_then(|start| NonZero::new(start as u64));
            let (abandoned, barriers) = (engine.wires.shm.abandoned_offers(), channel.barriers.proven());
            let offer = Offer { bytes, send: send.0, address, abandoned, barriers };
            engine.send_control(peer, Header { kind: Kind::Offer, envelope }, &offer.to_words());
            engine.send_head(peer, send);
            return Transfer::pending(send);
        }
        let header = Header { kind: Kind::Eager, envelope };
        if !engine.state.outboxes.blocks(peer) && engine.wires.try_send_from(peer, header, buffer, 0, bytes) == Ok(true)
        {
            return Transfer::finished(Status::EMPTY);
        }
        let send = engine.state.ledger.open(Phase::Queued, channel, envelope, Some(peer), || buffer.clone());
        engine.state.outboxes.push(peer, Outgoing::Eager(send));
        Transfer::pending(send)
    })
}

impl Engine {
    fn eager_limit(&mut self, peer: Peer) -> usize {
        match self.wires.remote_for(peer) {
            Some(remote) => remote.max_payload(),
            // Where ranks share cores, a handshake costs two context switches.
            None if !wait::has_own_core() || peer == engine::me() => shm::MAX_PAYLOAD,
            None if (1..=FEW_RECEIVES).contains(&self.state.ledger.unfinished_receives()) => shm::TRAY,
            None => EAGER_LIMIT,
        }
    }

    /// Asks the receiver to forget an offered send, unless it has matched it.
    pub fn ask_to_withdraw(&mut self, send: Id) {
        let record = &mut self.state.ledger[send];
        record.phase = Phase::Withdrawing;
        let (peer, envelope) = (record.peer.expect("a send has a peer"), record.envelope);
        self.send_control(peer, Header { kind: Kind::Withdraw, envelope }, &[send.0]);
    }

    #[inline(never)]
    pub fn help_receivers(&mut self) {
        let Engine { wires, state, .. } = self;
        for (peer, help) in state.calls_for_help.drain(..).filter(|_| settings::get().single_copy != Choice::Off) {
            let record = state.ledger.get_with(peer, Id(help.send)).filter(|it| matches!(it.phase, Phase::Offered));
            if let Some((start, bytes)) = record.and_then(|it| Some((it.buffer.contiguous()?, it.buffer.bytes()))) {
                // SAFETY: the buffer of an unfinished send is valid, and nobody changes it.
                wires.shm.help(peer, help, unsafe { std::slice::from_raw_parts(start, bytes) });
            }
        }
    }

    #[inline(never)]
    pub fn start_bulk_sends(&mut self) {
        for (send, bytes, key) in std::mem::take(&mut self.state.bulk) {
            let Some(record) = self.state.ledger.get(send).filter(|r| matches!(r.phase, Phase::InBulk)) else {
                continue;
            };
            let (Some(peer), Some(start), Some(remote)) =
                (record.peer, record.buffer.contiguous(), &mut self.wires.remote)
            else {
                unreachable!("only contiguous messages over the fabric go in bulk")
            };
            // SAFETY: the buffer stays valid until the transfer finishes, which only the fabric's event or `forget` allows.
            unsafe { remote.send_bulk(peer, start, bytes, key, send) };
        }
    }
}

impl State {
    pub fn on_accept(&mut self, peer: Peer, [send, receive, wanted, key]: [u64; 4], takes_head: bool) {
        let (send, receive, wanted) = (Id(send), Id(receive), wanted as usize);
        let Some(record) = self.ledger.get_with(peer, send) else { return };
        if !matches!(record.phase, Phase::Offered | Phase::Withdrawing) || wanted > record.buffer.bytes() {
            return;
        }
        if key == 0 {
            let sent = record.head.filter(|_| takes_head).unwrap_or(0) as usize;
            record.phase = Phase::Sending { receive, sent, wanted };
            self.heads.set_welcome(peer, takes_head);
            self.outboxes.push_stream(peer, send);
        } else if record.buffer.contiguous().is_some() {
            record.phase = Phase::InBulk;
            self.bulk.push((send, wanted, key - 1));
        }
    }

    pub fn on_taken(&mut self, peer: Peer, send: Id) {
        let phase = self.ledger.get_with(peer, send).map(|record| record.phase);
        if let Some(Phase::Offered | Phase::Withdrawing | Phase::Sending { .. }) = phase {
            self.heads.set_welcome(peer, false);
            self.ledger.finish(send);
        }
    }

    pub fn on_withdrawn(&mut self, peer: Peer, send: Id) {
        if let Some(record) = self.ledger.get_with(peer, send).filter(|r| matches!(r.phase, Phase::Withdrawing)) {
            record.outcome.status = Status::CANCELLED;
            self.ledger.finish(send);
        }
    }
}
