//! Bounds the memory that unreceived messages take. A process that holds too many tells their senders to offer even
//! short messages, so that each further send waits for its receive.

use super::Peer;
use super::outbox::Outboxes;
use super::packet::{Envelope, Header, Kind};
use super::receive::Arrival;
use crate::runtime::settings;
use rustc_hash::FxHashSet;

const OVERHEAD: usize = size_of::<(Envelope, Arrival)>();

pub struct Throttle {
    held: usize,
    limit: usize,
    /// Peers that we hold back, and peers that hold us back.
    told: Vec<Peer>,
    told_by: FxHashSet<Peer>,
}

impl Default for Throttle {
    fn default() -> Self {
        let limit = (settings::get().unexpected_mib as usize).saturating_mul(1 << 20);
        Throttle { held: 0, limit, told: Vec::new(), told_by: FxHashSet::default() }
    }
}

impl Throttle {
    /// Whether no peer holds us back.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.told_by.is_empty()
    }

    /// The bytes of unreceived messages.
    #[inline]
    pub fn held(&self) -> usize {
        self.held
    }

    #[inline]
    pub fn is_holding_back(&self) -> bool {
        !self.told.is_empty()
    }

    pub fn holds_back(&self, peer: Peer) -> bool {
        self.told_by.contains(&peer)
    }

    pub fn set_held_back(&mut self, by: Peer, held_back: bool) {
        if held_back {
            self.told_by.insert(by);
        } else {
            self.told_by.remove(&by);
        }
    }

    /// True if this makes us hold `from` back.
    #[inline]
    pub fn hold(&mut self, from: Peer, bytes: usize, outboxes: &mut Outboxes) -> bool {
        self.held += OVERHEAD + bytes;
        let tells = self.held > self.limit && !self.told.contains(&from);
        if tells {
            self.told.push(from);
            outboxes.push_control(from, Header::control(Kind::Throttle, 0, 1), &[]);
        }
        tells
    }

    #[inline]
    pub fn release(&mut self, bytes: usize, outboxes: &mut Outboxes) {
        self.held -= OVERHEAD + bytes;
        if !self.told.is_empty() && self.held <= self.limit / 2 {
            for peer in self.told.drain(..) {
                outboxes.push_control(peer, Header::control(Kind::Throttle, 0, 0), &[]);
            }
        }
    }
}
