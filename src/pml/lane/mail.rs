//! Puts the pieces of active messages together, and keeps them until their handlers run.

use crate::pml::ids::Peer;
use crate::pml::wake;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

type Bytes = smallvec::SmallVec<[u8; 64]>;

pub struct ActiveMessage {
    pub from: Peer,
    pub service: usize,
    pub bytes: Bytes,
}

#[derive(Default)]
pub struct Mail {
    pub whole: VecDeque<ActiveMessage>,
    partial: FxHashMap<Peer, Bytes>,
}

impl Mail {
    /// Takes the next piece of a message of `length` in all.
    pub fn collect(&mut self, from: Peer, service: usize, length: usize, piece: &[u8]) {
        let mut bytes = if self.partial.is_empty() { None } else { self.partial.remove(&from) }.unwrap_or_default();
        bytes.extend_from_slice(piece);
        if bytes.len() < length {
            self.partial.insert(from, bytes);
        } else {
            self.collect_whole(from, service, bytes);
        }
    }

    pub fn collect_whole(&mut self, from: Peer, service: usize, bytes: Bytes) {
        self.whole.push_back(ActiveMessage { from, service, bytes });
        wake::request_service();
    }

    pub fn discard_partial(&mut self, from: Peer) {
        self.partial.remove(&from);
    }
}
