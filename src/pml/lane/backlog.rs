//! What waits for room on the way to each peer.

use crate::pml::ids::{Peer, RequestId};
use crate::pml::packet::Header;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;

pub enum Waiting {
    Eager(RequestId),
    /// Goes in as many packets as it takes.
    Bytes {
        header: Header,
        bytes: SmallVec<[u8; 32]>,
        sent: usize,
    },
}

#[derive(Default)]
pub struct Queues {
    pub ordered: VecDeque<Waiting>,
    /// Sends that are cleared to go in pieces. They give way to the rest, which would otherwise wait behind them.
    pub streams: VecDeque<RequestId>,
    /// Matched receives whose protocol is chosen at the next step, when the program has started its own sends.
    pub undecided: Vec<RequestId>,
}

/// Only peers that have something waiting have an entry.
#[derive(Default)]
pub struct Backlog(pub FxHashMap<Peer, Queues>);

impl Backlog {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a new packet to `peer` would overtake an earlier one.
    #[inline(always)]
    pub fn blocks(&self, peer: Peer) -> bool {
        !self.is_empty() && self.has_ordered(peer)
    }

    #[inline(never)]
    fn has_ordered(&self, peer: Peer) -> bool {
        self.0.get(&peer).is_some_and(|queues| !queues.ordered.is_empty())
    }

    pub fn to(&mut self, peer: Peer) -> &mut Queues {
        self.0.entry(peer).or_default()
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.0.keys().copied()
    }
}
