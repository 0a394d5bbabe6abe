//! Getting the data of an offer that a receive has matched: in pieces, by a single copy, or in bulk over the fabric.

use super::engine::{self, Engine, State};
use super::ledger::{Id, Phase};
use super::packet::{Header, Kind, Offer};
use super::receive::Reach;
use super::shm::{LONG_PIECE, Load, gaps};
use super::{Peer, wait};
use crate::datatype::Buffer;
use crate::error;
use crate::error::Result;
use crate::os::{copy, lock, valgrind};
use crate::runtime::settings::{self, Choice};

/// Below this, a system call costs more than the copy that it saves.
const WORTH_PULLING: usize = 16 << 10;

impl Engine {
    #[inline(never)]
    pub fn accept_matched(&mut self) {
        let mut matched = std::mem::take(&mut self.state.matched);
        for receive in matched.drain(..) {
            self.accept(receive);
        }
        self.state.matched = matched;
    }

    fn accept(&mut self, receive: Id) {
        let Some(record) = self.state.ledger.get(receive) else { return };
        let (Phase::Receiving { offer, .. }, Some(peer)) = (record.phase, record.peer) else { return };
        if let Some(error) = self.state.failures.dooming(&record.channel, Some(peer), record.envelope.tag) {
            record.outcome.error = Some(error);
            return self.release_sender(receive, peer, offer);
        }
        let (wanted, head) = (record.outcome.status.bytes, record.head);
        if peer == engine::me() {
            return self.state.copy_own(receive, Id(offer.send), wanted);
        }
        let memory = record.buffer.contiguous().filter(|_| offer.address.is_some());
        let (mut key, may_pull) = (0, settings::get().single_copy != Choice::Off);
        match (memory, self.wires.remote_for(peer)) {
            _ if wanted == 0 => return self.release_sender(receive, peer, offer),
            (None, _) => {}
            (Some(start), Some(remote)) => {
                // SAFETY: the buffer stays valid until the transfer finishes, which only the fabric's event or `forget`
                // allows.
                key = unsafe { remote.expect_bulk(peer, start, wanted, receive) } + 1;
                self.state.ledger[receive].phase = Phase::InBulk;
            }
            (Some(_), None) if wanted < WORTH_PULLING || !may_pull => {}
            (Some(_), None) => {
                if self.pull_if_faster(receive, peer, offer, wanted) {
                    return self.release_sender(receive, peer, offer);
                }
                self.state.note_fetchable(receive);
            }
        }
        let header = Header::control(Kind::Accept, 0, head.is_some().into());
        self.send_control(peer, header, &[offer.send, receive.0, wanted as u64, key]);
    }

    /// Tries a single copy, if that is likely to be faster than the pool.
    fn pull_if_faster(&mut self, receive: Id, peer: Peer, offer: Offer, bytes: usize) -> bool {
        let load = match (wait::has_own_core(), self.state.ledger.unfinished_sends() > 0) {
            (false, _) => Load::Crowded,
            (true, true) => Load::BothWays,
            (true, false) => Load::OneWay,
        };
        // Waiting for the sender's half would keep other threads out.
        let with_help =
            load == Load::OneWay && bytes >= 2 * WORTH_PULLING && !lock::is_threaded() && !valgrind::is_watching();
        let missing = self.state.ledger[receive].missing();
        let is_forced = settings::get().single_copy == Choice::On || self.state.pulling_calls > 0;
        (is_forced || self.wires.shm.prefers_pull(peer, missing, load)) && self.pull(receive, peer, offer, with_help)
    }

    /// Leaves a head that has arrived alone: if this copy turns out to be stale, no piece would mend that part.
    fn pull(&mut self, receive: Id, peer: Peer, offer: Offer, with_help: bool) -> bool {
        let (record, asked) = (&self.state.ledger[receive], with_help.then_some(&mut self.wires.packets_sent));
        self.wires.shm.pull(peer, offer, &record.buffer, record.missing(), asked)
    }

    /// Ends a receive that needs nothing more from its sender.
    pub fn release_sender(&mut self, receive: Id, peer: Peer, offer: Offer) {
        self.state.ledger.finish(receive);
        self.send_control(peer, Header::control(Kind::Taken, 0, 0), &[offer.send]);
    }

    /// Pulls one message whose sender has not begun to send it, being busy outside the library.
    fn fetch_one_overdue(&mut self) -> bool {
        while let Some(receive) = self.state.fetchable.pop() {
            let Some((peer, offer)) = self.state.unbegun(receive) else { continue };
            if !self.pull(receive, peer, offer, false) {
                continue;
            }
            // The sender cannot finish, and reuse its buffer, without sending pieces. If none has come even now, then
            // what we pulled was the message. Otherwise the pieces overwrite it.
            self.wires.shm.drain(peer, &mut self.state.deliverer(Reach::All));
            if self.state.unbegun(receive).is_some() {
                self.release_sender(receive, peer, offer);
            }
            return true;
        }
        false
    }
}

/// Runs `call`, and meanwhile copies long messages just once where that can be done. For a caller that times them itself.
pub fn with_single_copies<T>(call: impl FnOnce() -> T) -> T {
    engine::with(|engine| engine.state.pulling_calls += 1);
    let result = call();
    engine::with(|engine| engine.state.pulling_calls -= 1);
    result
}

/// For a process with nothing else to do. True if it found something.
pub fn fetch_overdue() -> bool {
    engine::with(Engine::fetch_one_overdue)
}

impl State {
    /// A message to this process itself is copied as soon as it is matched, which programs count on.
    fn copy_own(&mut self, receive: Id, send: Id, bytes: usize) {
        let from = self.ledger.get(send).filter(|send| matches!(send.phase, Phase::Offered | Phase::Withdrawing));
        let Some(from) = from.map(|send| send.buffer.clone()) else {
            return self.ledger.finish_with(receive, error!(Other, "the send of the message has failed"));
        };
        self.ledger[receive].buffer.copy_range(0, &from, 0, bytes);
        self.ledger.finish(send);
        self.ledger.finish(receive);
    }

    fn unbegun(&mut self, receive: Id) -> Option<(Peer, Offer)> {
        let record = self.ledger.get(receive)?;
        let Phase::Receiving { offer, received } = record.phase else { return None };
        (received == record.missing().start).then_some((record.peer?, offer))
    }

    fn note_fetchable(&mut self, receive: Id) {
        let mut fetchable = std::mem::take(&mut self.fetchable);
        if fetchable.len() == fetchable.capacity() {
            fetchable.retain(|&earlier| self.unbegun(earlier).is_some());
            fetchable.reserve(fetchable.len());
        }
        fetchable.push(receive);
        self.fetchable = fetchable;
    }

    pub fn on_data(&mut self, peer: Peer, receive: Id, piece: &[u8]) {
        let Some(record) = self.ledger.get_with(peer, receive) else { return };
        let (Phase::Receiving { received, .. }, wanted) = (&mut record.phase, record.outcome.status.bytes) else {
            return;
        };
        if piece.len() > wanted - *received {
            return;
        }
        unpack_long(piece, &record.buffer, *received);
        *received += piece.len();
        if *received == wanted {
            self.ledger.finish(receive);
        }
    }

    /// The fabric has let go of a transfer's buffer.
    pub fn on_bulk_done(&mut self, id: Id, result: Result<()>) {
        if let Some(record) = self.ledger.get(id).filter(|record| matches!(record.phase, Phase::InBulk)) {
            record.outcome.error = record.outcome.error.take().or(result.err());
            self.ledger.finish(id);
        }
    }
}

/// Unpacks a piece of what may be a long message. A buffer too large for the cache is written past it.
#[inline(always)]
pub fn unpack_long(piece: &[u8], to: &Buffer, offset: usize) {
    if piece.len() >= LONG_PIECE && to.contiguous().is_none() {
        return gaps::unpack(piece, to, offset);
    }
    let is_long =
        piece.len() >= WORTH_PULLING && copy::outgrows_cache(to.bytes()) && offset + piece.len() <= to.bytes();
    match to.contiguous().filter(|_| is_long) {
        Some(start) => {
            // SAFETY: the piece ends within the buffer.
            copy::past_cache(piece, unsafe { std::slice::from_raw_parts_mut(start.add(offset), piece.len()) })
        }
        None => to.unpack(offset, piece),
    }
}
