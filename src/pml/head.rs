//! The first piece of a long message, sent behind its offer so that the copying overlaps the handshake.
//!
//! A receive takes it only if it was waiting when the offer came; otherwise it is dropped, and sent again. So it is
//! never stored, and a sender risks it only while that peer's last answer showed that it would have been used.

use super::engine::{Engine, State};
use super::ledger::{Id, Phase};
use super::packet::{Header, Kind};
use super::send::EAGER_LIMIT;
use super::{Peer, wait};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Heads {
    welcome_at: FxHashSet<Peer>,
    /// The receive that has matched each peer's latest offer on arrival.
    takers: FxHashMap<Peer, Id>,
}

impl Heads {
    pub fn set_welcome(&mut self, peer: Peer, is_welcome: bool) {
        _ = if is_welcome { self.welcome_at.insert(peer) } else { self.welcome_at.remove(&peer) };
    }
}

impl Engine {
    /// Follows the offer of `send`, if no other send can keep the pair busy meanwhile.
    pub fn send_head(&mut self, peer: Peer, send: Id) {
        let Engine { wires, state, .. } = self;
        let is_alone = state.ledger.unfinished_sends() == 1 && state.outboxes.is_empty();
        let record = &mut state.ledger[send];
        let (length, header) = (record.buffer.bytes(), Header::control(Kind::Head, 0, send.0 as i64));
        let bytes = super::outbox::piece_of(length);
        if is_alone
            && length > EAGER_LIMIT
            && wait::has_own_core()
            && wires.shm.has_outlet(peer)
            && state.heads.welcome_at.contains(&peer)
            && wires.try_send_from(peer, header, &record.buffer, 0, bytes) == Ok(true)
        {
            record.head = Some(bytes as u32);
        }
    }
}

impl State {
    /// For a receive that has just matched an offer as it arrived.
    pub fn expect_head(&mut self, peer: Peer, receive: Id) {
        let record = &mut self.ledger[receive];
        if record.outcome.error.is_none() && record.outcome.status.bytes > EAGER_LIMIT {
            record.head = Some(0);
            self.heads.takers.insert(peer, receive);
        }
    }

    pub fn on_head(&mut self, peer: Peer, send: Id, piece: &[u8]) -> Option<()> {
        let receive = *self.heads.takers.get(&peer)?;
        let record = self.ledger.get(receive)?;
        matches!(record.phase, Phase::Receiving { offer, received: 0 } if offer.send == send.0).then(|| {
            self.ledger[receive].head = Some(piece.len() as u32);
            self.on_data(peer, receive, piece);
        })
    }
}
